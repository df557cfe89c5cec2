"""Ctrl-C and SIGTERM, as an exception that cannot be lost."""

import os
import signal
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

_MESSAGES: dict[int, str] = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}
_PAUSE = 0.02


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(_MESSAGES[number])
        self.status = 128 + number


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Python drops an exception that is raised inside a destructor or a callback from C.

    If ours is freed before it gets here, the signal is sent again.
    """

    def watched(number: int) -> Stopped:
        error, repeat = Stopped(number), threading.Timer(_PAUSE, os.kill, (os.getpid(), number))
        undo.callback(repeat.cancel)
        undo.callback(weakref.finalize(error, repeat.start).detach)
        return error

    def stop(number: int, _frame: object) -> NoReturn:
        raise watched(number)

    def unless_ours(dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_type is not Stopped:
            earlier_hook(dropped)

    with ExitStack() as undo:
        earlier_hook, sys.unraisablehook = sys.unraisablehook, unless_ours
        undo.callback(setattr, sys, "unraisablehook", earlier_hook)
        for number in _MESSAGES:
            if signal.getsignal(number) != signal.SIG_IGN:  # As for a shell's background job.
                undo.callback(signal.signal, number, signal.signal(number, stop))
        yield
