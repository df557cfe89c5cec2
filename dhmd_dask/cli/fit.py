"""Fit a model and save it, for `dhmd denoise --model`."""

import argparse

from dhmd_dask.cli import _job, _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_input(parser)
    parser.add_argument("model", metavar="MODEL", help="where to save the model, a zarr store")
    _job.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    job = _job.Job(args, args.model)

    from dhmd_dask import io
    from dhmd_dask.api.denoiser import Denoiser

    # Refuse what can be refused before any worker starts.
    survey = io.open_survey(args.input, **_options.input_options(args))
    _options.check_fit(args, survey)
    inputs = survey.locations
    io.check_model_output(args.model, overwrite=args.overwrite or args.resume, inputs=inputs)
    io.check_labels(survey.layout, args.model)
    model = Denoiser(**_options.fit_options(args), progress=job.progress)
    job.run(
        lambda: model.fit(survey).save(args.model, overwrite=args.overwrite),
        model,
        inputs,
        settings={},
        stored_summary=lambda: Denoiser.load(args.model).summary_,
        passes="{}",
    )
