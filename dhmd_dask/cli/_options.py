"""Options that several commands share."""

import argparse
from typing import TYPE_CHECKING, Any

from dhmd_dask.cli import _values
from dhmd_dask.cli._summary import STANDARD_OUTPUT

if TYPE_CHECKING:
    from dhmd_dask.io import Survey

_INPUT_OPTIONS = (
    *("var", "dim", "ivar", "sigma", "variance", "mask", "mask_bits"),
    *("labels", "header", "decimal", "area"),
)
FIT_OPTIONS = (
    *("n_components", "max_components", "center", "random_state"),
    *("normalize", "use_coslat", "bounds", "max_extrapolation"),
    *("likelihood", "outliers", "smooth", "local"),
)


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        metavar="IN",
        help="a path, URL or quoted glob: zarr, NetCDF, HDF5, .npy, FITS, CSV or Parquet",
    )
    group = parser.add_argument_group("input")
    group.add_argument("--var", metavar="NAME", help="the data, if several variables could be")
    group.add_argument(
        "--dim",
        type=_values.names,
        action="extend",
        metavar="NAME,...",
        help="the sample dimensions; the rest are features (default: the first)",
    )
    noise = group.add_mutually_exclusive_group()
    for flag, meaning in (
        ("--ivar", "inverse variance"),
        ("--sigma", "standard deviation"),
        ("--variance", "variance"),
    ):
        noise.add_argument(
            flag,
            type=_values.number_or_name,
            metavar="NAME",
            help=f"each entry's noise {meaning}: a variable, a path or a number",
        )
    group.add_argument("--mask", metavar="NAME", help="a variable or path, not zero at bad entries")
    group.add_argument(
        "--mask-bits", type=_values.counts, metavar="N,...", help="heed only these bits of the mask"
    )
    group.add_argument(
        "--area",
        metavar="NAME",
        help="how much each feature counts in the modes: a variable or path",
    )
    table = parser.add_argument_group("tables")
    table.add_argument(
        "--labels", type=_values.names, metavar="NAME,...", help="the columns that are not data"
    )
    table.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a CSV's first row is names"
    )
    table.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="a CSV's decimal mark")


def input_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _INPUT_OPTIONS if getattr(args, name) is not None}


def add_fit(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("fit", argument_default=argparse.SUPPRESS)
    group.add_argument(
        "--n-components",
        type=_values.count_or_auto,
        metavar="K",
        help="keep the leading K components (default: all that are found)",
    )
    group.add_argument(
        "--max-components", type=_values.positive, metavar="K", help="look for at most K"
    )
    group.add_argument(
        "--no-center", dest="center", action="store_false", help="fit no column means"
    )
    group.add_argument(
        "--normalize", action="store_true", help="scale each sample to the same size for the fit"
    )
    group.add_argument(
        "--likelihood",
        choices=("auto", "normal", "poisson"),
        help="poisson is for noise that grows with the signal (default: chosen by the evidence)",
    )
    group.add_argument(
        "--no-outliers",
        dest="outliers",
        action="store_false",
        help="take every entry for a measurement",
    )
    smooth = group.add_mutually_exclusive_group()
    smooth.add_argument(
        "--smooth",
        type=_values.names,
        action="extend",
        metavar="DIM,...",
        help="the only dimensions whose order may count (default: found from the data)",
    )
    smooth.add_argument(
        "--no-smooth", dest="smooth", action="store_false", help="keep the components' priors white"
    )
    group.add_argument(
        "--no-local",
        dest="local",
        action="store_false",
        help="leave out what stands above the noise in the residual",
    )
    group.add_argument(
        "--use-coslat", action="store_true", help="take the cosine of latitude as the area"
    )
    group.add_argument(
        "--bounds",
        type=_values.bounds,
        metavar="LOW,HIGH",
        help="keep estimates within these; leave one out for no bound, as in 0,",
    )
    group.add_argument(
        "--max-extrapolation",
        type=_values.non_negative,
        metavar="STEPS",
        help="fill at most this far before a feature's first reading or after its last",
    )
    group.add_argument(
        "--seed",
        dest="random_state",
        type=_values.non_negative,
        metavar="N",
        help="seed of the random steps (default: 0)",
    )


def fit_options(args: argparse.Namespace) -> dict[str, Any]:
    """Only those that were given, so that the defaults stay `Denoiser`'s."""
    return {name: getattr(args, name) for name in FIT_OPTIONS if name in args}


def check_fit(args: argparse.Namespace, survey: Survey) -> None:
    """Refuse options of the fit that do not go with the input."""
    from dhmd_dask.api.options import Options
    from dhmd_dask.api.ordering import require_dims
    from dhmd_dask.api.problem import Problem

    options, problem = Options(**fit_options(args)), Problem.of(survey, {})
    options.check_noise(is_given=problem.stated)
    require_dims(problem, options)


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier output of dhmd"
    )


def add_quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="print no progress and no summary")


def is_quiet(args: argparse.Namespace) -> bool:
    """JSON on standard output must be alone there. Not every command has these options."""
    given = vars(args)
    return bool(given.get("quiet")) or given.get("summary_json") == STANDARD_OUTPUT
