"""Denoise a matrix, and write the result."""

import argparse
import time

from dhmd_dask.cli import _cluster, _options, _values
from dhmd_dask.cli._job import run_job
from dhmd_dask.cli._progress import show_progress
from dhmd_dask.cli._summary import print_summary
from dhmd_dask.errors import InputError

DATA_SIZED = (
    *("denoised", "denoised_std", "residual", "outlier"),
    *("filled", "was_missing", "predictive_std"),
)
CATALOGUE = ("n_observed", "chi2", "outlier_score")
"""Small, but they take arithmetic on every entry."""
OPTIONAL = (*DATA_SIZED, *CATALOGUE)
GROUPS = {"catalogue": CATALOGUE, "all": OPTIONAL}
SMALL = (
    "components",
    "scores",
    "scores_std",
    "column_mean",
    "explained_variance_ratio",
    "row_variance",
    "column_variance",
    "sample_scale",
    "amplitude",
    "strength",
    "scores_overlap",
    "components_overlap",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_input(parser)
    parser.add_argument("output", metavar="OUT", help="where to write, ending in .zarr or .nc")
    parser.add_argument(
        "--write",
        type=_variables,
        action="extend",
        metavar="NAME,...",
        help=f"which of {', '.join(DATA_SIZED)} and catalogue to write, or all "
        "(default: denoised); "
        "the small variables are always written",
    )
    parser.add_argument("--model", help="apply this saved model, and fit nothing")
    _options.add_overwrite(parser)
    _options.add_resume(parser)
    _options.add_quiet(parser)
    _options.add_fit(parser)
    _cluster.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    started = time.monotonic()
    fitting = args.model is None
    if not fitting and (_options.fit_options(args) or args.area):
        raise InputError(
            "options such as --n-components, --normalize and --bounds are kept in the model; "
            "leave them out with --model"
        )
    cluster = _cluster.Cluster.prepare(args, small=_cluster.is_small(args.input))

    from dhmd_dask import io
    from dhmd_dask.denoiser import Denoiser

    # Refuse what can be refused before any worker starts.
    survey = io.open_survey(
        args.input, **_options.input_options(args), min_samples=2 if fitting else 1
    )
    inputs = survey.locations if fitting else (*survey.locations, args.model)
    io.check_output(args.output, overwrite=args.overwrite or args.resume, inputs=inputs)
    model = Denoiser(**_options.fit_options(args)) if fitting else Denoiser.load(args.model)
    model.progress = progress = None if args.quiet else show_progress
    wanted = [name for name in OPTIONAL if name in (args.write or ["denoised"])]

    def work() -> None:
        result = (model.fit_denoise if fitting else model.denoise)(survey)
        io.write_dataset(
            result.drop_vars(set(OPTIONAL) - set(wanted)),
            args.output,
            overwrite=args.overwrite,
            progress=progress,
            chunks=survey.layout.chunks,
        )

    settings = {"write": wanted, "model": args.model}
    if run_job(work, args, cluster, model, args.output, inputs, settings) and not args.quiet:
        passes = f"{model.summary_['n_passes']} to fit" if fitting else "none to fit"
        print_summary(model.summary_, passes=passes, wrote=args.output, started=started)


def _variables(text: str) -> list[str]:
    asked = _values.names(text)
    if unknown := [name for name in asked if name not in (*OPTIONAL, *SMALL, *GROUPS)]:
        raise argparse.ArgumentTypeError(
            f"no variable {unknown[0]!r}; "
            f"choose from {', '.join(DATA_SIZED)}, catalogue, scores or all"
        )
    return [member for name in asked for member in GROUPS.get(name, [name])]
