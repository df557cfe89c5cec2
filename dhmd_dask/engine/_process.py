"""Two settings of the process that hold only while our tasks run."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GLIBC_MMAP_THRESHOLD = 2**17

_lock = threading.Lock()
_settings = ExitStack()
_running = 0


@contextmanager
def tuned_process() -> Iterator[None]:
    """The first task to start makes the settings, and the last to end takes them back."""
    global _running
    with _lock:
        if not _running:
            # Dask already runs a task on each core.
            _settings.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            _settings.enter_context(_reusing_memory())
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _settings.close()


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Dask starts workers with MALLOC_TRIM_THRESHOLD_, under which glibc maps every temporary
    array afresh. The page faults then cost as much as the arithmetic.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**27)
    mallopt(_M_MMAP_THRESHOLD, 2**25)
    try:
        yield
    finally:
        mallopt(_M_TRIM_THRESHOLD, int(trim))
        mallopt(_M_MMAP_THRESHOLD, _GLIBC_MMAP_THRESHOLD)
