"""Fit a model and save it, for `dhmd denoise --model`."""

import argparse
import time

from dhmd_dask.cli import _cluster, _options
from dhmd_dask.cli._progress import show_progress
from dhmd_dask.cli._summary import print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_input(parser)
    parser.add_argument("model", metavar="MODEL", help="where to save the model, a zarr store")
    _options.add_overwrite(parser)
    _options.add_quiet(parser)
    _options.add_fit(parser)
    _cluster.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    started = time.monotonic()
    cluster = _cluster.Cluster.prepare(args, small=_cluster.is_small(args.input))

    from dhmd_dask import io
    from dhmd_dask.denoiser import Denoiser

    # Refuse what can be refused before any worker starts.
    reading = _options.input_options(args)
    io.open_survey(args.input, **reading)
    io.check_model_output(args.model, overwrite=args.overwrite, inputs=_options.input_paths(args))
    model = Denoiser(**_options.fit_options(args), progress=None if args.quiet else show_progress)

    with cluster.client():
        model.fit(args.input, **reading)
        model.save(args.model, overwrite=args.overwrite)
    if not args.quiet:
        passes = str(model.summary_["n_passes"])
        print_summary(model.summary_, passes=passes, wrote=args.model, started=started)
