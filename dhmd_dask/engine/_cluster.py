"""Run a graph on the active Dask client, or on local threads if there is none."""

import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import dask.array as da
import numpy as np
from dask.base import persist
from dask.utils import format_bytes
from distributed import Client, futures_of, get_client, span, wait
from distributed.system import MEMORY_LIMIT

from dhmd_dask.engine._gather import gathered
from dhmd_dask.engine.journal import journaled
from dhmd_dask.errors import InputError

type Progress = Callable[[str, list[Any]], None]

local_step: ContextVar[str | None] = ContextVar("local_step", default=None)
"""The label of what this thread is computing without a client."""

_KEPT_SHARE = 1 / 8
_COPIES_OF_A_CHUNK = 2.5
"""Decoding holds the stored bytes, the decoded chunk and part of a band at once."""


def active_client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


def run(result: Any, steps: da.Array | None, label: str, progress: Progress | None) -> Any:
    """Compute `result`. Progress counts the blocks of `steps`, which it is made from."""
    return journaled(label, lambda: _compute(result, steps, label, progress))


def _compute(result: Any, steps: da.Array | None, label: str, progress: Progress | None) -> Any:
    client = active_client()
    if client is None:
        token = local_step.set(label)
        try:
            return result.compute()
        finally:
            local_step.reset(token)
    with span(f"dhmd {label}"), warnings.catch_warnings():
        # A model of long rows is large. Unlike scattered data, it survives the loss of a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        # Futures of the steps themselves would keep every partial sum in memory.
        ticks = [] if steps is None or progress is None else [_ticks(steps, label)]
        result, *ticks = persist(result, *ticks)
    futures = futures_of([result, *ticks])
    if progress is None:
        wait(futures)
    else:
        progress(label, futures)
    for future in futures:
        if future.cancelled():
            # This raises. A new graph would wait for ever on a client that is closing.
            future.result()
    return gathered(result) if isinstance(result, da.Array) else result.compute()


def _ticks(steps: da.Array, label: str) -> Any:
    meta = np.empty((0,) * steps.ndim)
    return steps.map_blocks(np.shape, meta=meta, token=f"{label}: done")


def has_room(size: int) -> bool:
    """Whether so many bytes can stay in memory beside the work."""
    return size <= _KEPT_SHARE * (sum(_memory_limits()) or MEMORY_LIMIT)


def _memory_limits() -> list[float]:
    client = active_client()
    workers = {} if client is None else client.scheduler_info(n_workers=-1)["workers"]
    return [worker["memory_limit"] or float("inf") for worker in workers.values()]


def require_room(chunk_bytes: int, label: str) -> None:
    """Refuse a stored chunk that would kill every worker that tried to read it."""
    limits = _memory_limits()
    if limits and _COPIES_OF_A_CHUNK * chunk_bytes > max(limits):
        needed, largest = _COPIES_OF_A_CHUNK * chunk_bytes, max(limits) / _COPIES_OF_A_CHUNK
        raise InputError(
            f"one chunk of {label} is {format_bytes(chunk_bytes)}, too much for workers of "
            f"{format_bytes(int(max(limits)))}; give them {format_bytes(int(needed))}, or "
            f"store chunks of at most {format_bytes(int(largest))}"
        )
