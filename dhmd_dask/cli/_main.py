"""Parsing the command line, and turning failures into one line and an exit status."""

import argparse
import gc
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import NoReturn

from dhmd_dask.cli import demo, denoise, fit, limits, plan, report, simulate, validate
from dhmd_dask.cli._cluster import ClusterError
from dhmd_dask.cli._signals import Stopped, stopping_on_signals
from dhmd_dask.errors import InputError, without_credentials

COMMANDS = {
    "denoise": denoise,
    "fit": fit,
    "plan": plan,
    "validate": validate,
    "report": report,
    "limits": limits,
    "simulate": simulate,
    "demo": demo,
}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def program() -> int:
    """`main`, for a process that does nothing else.

    The libraries make a million lasting objects. Searching those for garbage again and again, and
    once more at the exit, would take a quarter of a short command's time.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # A write carries the model in its graph, and the user can do nothing about its size.
    warnings.filterwarnings("ignore", "Sending large graph")
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 on success, 2 for bad input, 1 if the machine failed, and 128 plus any signal."""
    try:
        with stopping_on_signals():
            words = denoise.with_joined_variables(sys.argv[1:] if argv is None else argv)
            args = _parser().parse_args(words)
            COMMANDS[args.command].run(args)
    except InputError as error:
        return _report(error, status=2)
    except (ClusterError, OSError) as error:
        return _report(error, status=1)
    except Stopped as stop:
        return _report(stop, stop.status)
    except Exception:  # A library's message may hold a URL.
        print(without_credentials(traceback.format_exc()), end="", file=sys.stderr)
        return 1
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


def _report(problem: BaseException, status: int) -> int:
    line = "; ".join([str(problem), *getattr(problem, "__notes__", [])])
    print("dhmd:", *without_credentials(line).split(), file=sys.stderr)
    return status
