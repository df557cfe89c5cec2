"""Fit a model and save it, for `dhmd denoise --model`."""

import argparse
import time

from dhmd_dask.cli import _cluster, _options
from dhmd_dask.cli._job import run_job
from dhmd_dask.cli._progress import show_progress
from dhmd_dask.cli._summary import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_input(parser)
    parser.add_argument("model", metavar="MODEL", help="where to save the model, a zarr store")
    _options.add_overwrite(parser)
    _options.add_resume(parser)
    _options.add_quiet(parser)
    _options.add_fit(parser)
    _cluster.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    started = time.monotonic()
    cluster = _cluster.Cluster.prepare(args, small=_cluster.is_small(args.input))

    from dhmd_dask import io
    from dhmd_dask.denoiser import Denoiser

    # Refuse what can be refused before any worker starts.
    survey = io.open_survey(args.input, **_options.input_options(args))
    inputs = survey.locations
    io.check_model_output(args.model, overwrite=args.overwrite or args.resume, inputs=inputs)
    model = Denoiser(**_options.fit_options(args), progress=None if args.quiet else show_progress)

    def work() -> None:
        model.fit(survey).save(args.model, overwrite=args.overwrite)

    if run_job(work, args, cluster, model, args.model, inputs, {}) and not args.quiet:
        passes = str(model.summary_["n_passes"])
        print_summary(model.summary_, passes=passes, wrote=args.model, started=started)
