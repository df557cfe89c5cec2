"""The Dask cluster that a command runs on: its own, or one that is running."""

import argparse
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from dhmd_dask.cli import _local, _scheduler
from dhmd_dask.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

# Below this, starting processes costs more than sharing one interpreter does.
SMALL_INPUT_BYTES = 256 * 2**20


class ClusterError(RuntimeError):
    """The workers could not finish the job."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _local.add_arguments(parser)
    _scheduler.add_arguments(parser)


@dataclass(frozen=True)
class Cluster:
    _kind: _local.Local | _scheduler.Scheduler

    @classmethod
    def prepare(cls, args: argparse.Namespace, *, small: bool) -> Self:
        """Call this before importing Dask, so that the workers' imports overlap with ours."""
        address = args.scheduler
        if address is None and not _given(args, _local.SIZE_OPTIONS):
            address = os.environ.get(_scheduler.ADDRESS_VARIABLE) or None
        if address is not None:
            if local := _given(args, _local.OPTIONS):
                raise InputError(
                    f"{local} is for a local cluster; "
                    f"leave it out with --scheduler or {_scheduler.ADDRESS_VARIABLE}"
                )
            return cls(_scheduler.Scheduler.at(address, args))
        if remote := _given(args, _scheduler.OPTIONS):
            raise InputError(f"{remote} is for a running cluster; name it with --scheduler")
        return cls(_local.Local.prepare(args, small=small))

    @contextmanager
    def client(self) -> Iterator[Client]:
        from distributed import KilledWorker

        logging.getLogger("asyncio").addFilter(_is_not_abandoned_wait)
        with self._kind.client() as client:
            try:
                yield client
            except KilledWorker as error:
                raise ClusterError(
                    "workers kept dying on one task, most likely for lack of memory; "
                    + self._kind.memory_remedy
                ) from error


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> str | None:
    """The flag of the first of these options that was given."""
    flags = (f"--{name.replace('_', '-')}" for name in names if getattr(args, name) is not None)
    return next(flags, None)


def _is_not_abandoned_wait(record: logging.LogRecord) -> bool:
    """A closing client drops what it waits for, such as a result or its next batch's timer."""
    return "exception was never retrieved" not in record.getMessage()


def is_small(location: str) -> bool:
    """Judged by its size on disk, which takes no heavy import to learn."""
    if "://" in location or "*" in location:
        return False
    path, total = Path(location), 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        total += file.stat().st_size if file.is_file() else 0
        if total > SMALL_INPUT_BYTES:
            return False
    return True
