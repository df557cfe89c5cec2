"""Progress of each pass: a bar in a notebook or a terminal, and plain lines in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

from dask.callbacks import Callback
from tqdm import tqdm

from dhmd_dask.engine import Progress, local_step
from dhmd_dask.errors import InputError

type ProgressChoice = Progress | Literal["auto"] | bool | None

_SECONDS_BETWEEN_REDRAWS = 0.2
_SECONDS_BETWEEN_LOG_LINES = 15.0
_SECONDS_BEFORE_UNASKED_BAR = 0.5
_COUNTS = "{n}/{total} tasks, {elapsed_s:.1f} s"


@contextmanager
def reporting(choice: ProgressChoice) -> Iterator[Progress | None]:
    """Yields what the engine calls under a client, and meanwhile watches local threads itself."""
    if callable(choice):
        yield choice
    elif choice not in ("auto", True, False, None):
        raise InputError(f"progress is {choice!r}; give 'auto', True, False or a function")
    elif not choice or (choice == "auto" and not _is_watched()):
        yield None
    else:
        delay = _SECONDS_BEFORE_UNASKED_BAR if choice == "auto" else 0.0
        with _watching_threads(delay):
            yield partial(show_progress, delay=delay)


def show_progress(label: str, futures: list[Any], delay: float = 0.0) -> None:
    """Block until the futures finish or one fails. Raising the failure is left to the caller."""
    from distributed import as_completed

    meter = _Meter(label, len(futures), delay)
    try:
        for future in as_completed(futures):
            if future.status != "finished":
                break
            meter.done += 1
    finally:
        meter.close()


@contextmanager
def _watching_threads(delay: float) -> Iterator[None]:
    # Dask's callbacks are global, so each thread's computations are told apart.
    owner = threading.get_ident()
    meters: dict[int, _Meter] = {}

    def start(_: Any, state: dict[str, Any]) -> None:
        if threading.get_ident() == owner and (label := local_step.get()):
            total = len(state["ready"]) + len(state["waiting"])
            meters[owner] = _Meter(label, total, delay)

    def advance(*_: Any) -> None:
        if meter := meters.get(threading.get_ident()):
            meter.done += 1

    def finish(*_: Any) -> None:
        if meter := meters.pop(threading.get_ident(), None):
            meter.close()

    with Callback(start_state=start, posttask=advance, finish=finish):
        yield


def _is_watched() -> bool:
    """Whether the output is a screen, on which a line can be redrawn."""
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_notebook or (sys.stdout is not None and sys.stdout.isatty())


class _Meter:
    """A thread redraws it, so that its clock runs on through one long task."""

    def __init__(self, label: str, total: int, delay: float) -> None:
        self.done = 0
        watched = _is_watched()
        # Text rather than a widget: it needs no extension, and survives in a saved notebook.
        layout = "{desc:<16} [{bar:24}] " if watched else "{desc}: "
        self._bar = _Bar(
            desc=label,
            total=total,
            file=sys.stdout if watched else _Log(),
            bar_format=layout + _COUNTS,
            ascii=" #",
            ncols=80,
            nrows=24,
            mininterval=0,
            miniters=0,
            delay=delay,
        )
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._redraw, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._bar.n = self.done
        self._bar.close()

    def _redraw(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_REDRAWS):
            self._bar.update(self.done - self._bar.n)


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0


# The default lock is a semaphore between processes, which a killed job would leak.
_Bar.set_lock(threading.RLock())


class _Log:
    """A stream that prints a redrawn line now and then, and when it ends."""

    def __init__(self) -> None:
        self._line, self._printed = "", time.monotonic()

    def write(self, text: str) -> None:
        self._line = text.strip() or self._line
        if text == "\n" or time.monotonic() - self._printed > _SECONDS_BETWEEN_LOG_LINES:
            print(self._line, flush=True)
            self._printed = time.monotonic()

    def flush(self) -> None:
        """Each line is flushed as it is printed."""
