"""Keep BLAS to one thread while tasks run, since Dask already runs one task on each core."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits = ExitStack()
_running = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the first task sets it and the last lifts it."""
    global _running
    with _lock:
        if not _running:
            _limits.enter_context(_controller().limit(limits=1, user_api="blas"))
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _limits.close()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
