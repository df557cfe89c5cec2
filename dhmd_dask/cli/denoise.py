"""Denoise a matrix, and write the result."""

import argparse
from collections.abc import Iterable

from dhmd_dask.cli import _job, _options, _values
from dhmd_dask.errors import InputError

# What is written only when asked for. The rest of the result is always written.
DATA_SIZED = (
    *("denoised", "low_rank", "local", "denoised_std", "residual", "outlier"),
    *("filled", "was_missing", "predictive_std"),
)
CATALOGUE = ("n_observed", "chi2", "outlier_score")
"""Small, but they take arithmetic on every entry."""
OPTIONAL = (*DATA_SIZED, *CATALOGUE)
GROUPS = {"catalogue": CATALOGUE, "all": OPTIONAL}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_input(parser)
    parser.add_argument("output", metavar="OUT", help="where to write, ending in .zarr or .nc")
    parser.add_argument(
        "--write",
        type=_values.names,
        action="extend",
        metavar="NAME,...",
        help=f"which of {', '.join(DATA_SIZED)} and catalogue to write, or all "
        "(default: denoised); the small variables are always written",
    )
    parser.add_argument("--model", help="apply this saved model, and fit nothing")
    _job.add_arguments(parser)


def with_joined_variables(words: Iterable[str]) -> list[str]:
    """Reads `--write a b` as `--write a,b`. With `nargs`, it would take a following IN and OUT."""
    joined: list[str] = []
    for word in words:
        if joined[-2:-1] == ["--write"] and word in (*OPTIONAL, *GROUPS, "scores"):
            joined[-1] += f",{word}"
        else:
            joined.append(word)
    return joined


def run(args: argparse.Namespace) -> None:
    fitting = args.model is None
    if not fitting and (_options.fit_options(args) or args.area):
        raise InputError(
            "options such as --n-components, --normalize and --bounds are kept in the model; "
            "leave them out with --model"
        )
    job = _job.Job(args, args.output)

    from dhmd_dask import io
    from dhmd_dask.api.denoiser import Denoiser

    # Refuse what can be refused before any worker starts.
    wanted = _variables(args.write or ["denoised"])
    model = Denoiser(**_options.fit_options(args)) if fitting else Denoiser.load(args.model)
    features = None if fitting else model.features_["column_mean"]
    survey = io.open_survey(args.input, **_options.input_options(args), model=features)
    _options.check_fit(args, survey)
    inputs = survey.locations if fitting else (*survey.locations, args.model)
    io.check_output(args.output, overwrite=args.overwrite or args.resume, inputs=inputs)
    io.check_labels(survey.layout, args.output)
    model.progress = job.progress

    def work() -> None:
        result = (model.fit_denoise if fitting else model.denoise)(survey)
        io.write_dataset(
            result.drop_vars(set(OPTIONAL) - set(wanted)),
            args.output,
            overwrite=args.overwrite,
            progress=job.progress,
            chunks=survey.layout.chunks,
        )

    job.run(
        work,
        model,
        inputs,
        settings={"write": wanted, "model": args.model},
        stored_summary=lambda: io.stored_summary(args.output),
        passes="{} to fit" if fitting else "none to fit",
    )


def _variables(asked: list[str]) -> list[str]:
    from dhmd_dask.api.result import DESCRIPTIONS

    if unknown := [name for name in asked if name not in (*DESCRIPTIONS, *GROUPS)]:
        raise InputError(
            f"no variable {unknown[0]!r} to --write; "
            f"choose from {', '.join(DATA_SIZED)}, catalogue, scores or all"
        )
    members = {member for name in asked for member in GROUPS.get(name, [name])}
    return [name for name in OPTIONAL if name in members]
