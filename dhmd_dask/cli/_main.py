"""Parsing the command line, and turning failures into one line and an exit status."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from dhmd_dask.cli import demo, denoise, fit, limits, simulate
from dhmd_dask.cli._cluster import ClusterError
from dhmd_dask.errors import InputError

COMMANDS = {"denoise": denoise, "fit": fit, "limits": limits, "simulate": simulate, "demo": demo}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 on success, 2 for bad input, 1 if the machine failed and 130 if interrupted."""
    try:
        args = _parser().parse_args(argv)
        COMMANDS[args.command].run(args)
    except InputError as error:
        return _report(error, status=2)
    except (ClusterError, OSError) as error:
        return _report(error, status=1)
    except KeyboardInterrupt:
        return _report("interrupted", status=130)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="dhmd", description="Denoise a low-rank matrix whose noise differs by row and column."
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    return parser


def _report(problem: object, status: int) -> int:
    print("dhmd:", *str(problem).split(), file=sys.stderr)
    return status
