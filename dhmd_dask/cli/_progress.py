"""Progress of each pass: a bar on a terminal, and plain lines in a log."""

import sys
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Future

_BAR_WIDTH = 24
_SECONDS_BETWEEN_REDRAWS = 0.1
_SECONDS_BETWEEN_LOG_LINES = 15.0


def show_progress(label: str, futures: "list[Future[Any]]") -> None:
    """Block until the futures finish or one fails. Raising the failure is left to the caller."""
    from distributed import as_completed

    on_terminal = sys.stdout.isatty()
    interval = _SECONDS_BETWEEN_REDRAWS if on_terminal else _SECONDS_BETWEEN_LOG_LINES
    started = last_shown = time.monotonic()

    def show(done: int, *, final: bool = False) -> None:
        counts = f"{done}/{len(futures)} tasks, {time.monotonic() - started:.1f} s"
        if on_terminal:
            bar = "#" * (_BAR_WIDTH * done // max(1, len(futures)))
            line = f"\r{label:<16} [{bar:<{_BAR_WIDTH}}] {counts}"
            print(line, end="\n" if final else "", flush=True)
        else:
            print(f"{label}: {counts}", flush=True)

    done = 0
    if on_terminal:
        show(done)
    try:
        for future in as_completed(futures):
            if future.status != "finished":
                break
            done += 1
            if done < len(futures) and time.monotonic() - last_shown > interval:
                show(done)
                last_shown = time.monotonic()
    finally:
        show(done, final=True)
