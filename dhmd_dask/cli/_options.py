"""Options that several commands share."""

import argparse
from typing import Any

from dhmd_dask.cli import _values

_FIT_OPTIONS = ("n_components", "max_components", "center", "random_state")


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a zarr store or a NetCDF file")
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
    for flag, meaning in (("--ivar", "inverse variance"), ("--sigma", "standard deviation")):
        noise.add_argument(
            flag,
            type=_values.number_or_name,
            metavar="NAME",
            help=f"each entry's noise {meaning}: a variable, a path or a number",
        )


def input_options(args: argparse.Namespace) -> dict[str, Any]:
    return {"var": args.var, "ivar": args.ivar, "sigma": args.sigma, "dim": args.dim}


def input_paths(args: argparse.Namespace) -> list[str]:
    """What an output must not overlap. A name counts only if such a path exists."""
    return [given for given in (args.input, args.ivar, args.sigma) if isinstance(given, str)]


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
        "--seed",
        dest="random_state",
        type=_values.non_negative,
        metavar="N",
        help="seed of the random steps (default: 0)",
    )


def fit_options(args: argparse.Namespace) -> dict[str, Any]:
    """Only those that were given, so that the defaults stay `Denoiser`'s."""
    return {name: getattr(args, name) for name in _FIT_OPTIONS if name in args}


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier output of dhmd"
    )


def add_quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="print no progress and no summary")
