"""A fit that has not converged, told in the command's words and not as a Python warning."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_WARNING = "the fit has not converged"


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect the warning of each such fit. All other warnings are shown as usual."""
    held: list[str] = []
    with warnings.catch_warnings():
        warnings.filterwarnings("always", _WARNING, RuntimeWarning)
        show = warnings.showwarning

        def hold_or_show(message: Warning | str, *args: Any, **kwargs: Any) -> None:
            if str(message).startswith(_WARNING):
                held.append(str(message))
            else:
                show(message, *args, **kwargs)

        warnings.showwarning = hold_or_show
        yield held


def say_not_converged() -> None:
    print(f"dhmd: {_WARNING}; the results are those of its best step", file=sys.stderr)
