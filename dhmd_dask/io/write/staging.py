"""An output is built beside its path, and appears there whole or not at all."""

import json
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from dhmd_dask.io._marks import (
    ATTRIBUTES_FILE,
    ROOT_FILES,
    STAGE_SUFFIX,
    VARIABLES,
    unfinished_mark,
)
from dhmd_dask.io._paths import Place
from dhmd_dask.io.write.destination import check_replaceable

IDENTITY = "job.json"


@dataclass
class Stage:
    destination: Place
    folder: Place
    marks: Mapping[str, str] = field(default_factory=dict)
    """Attributes for the output."""
    check_inputs: Callable[[], None] = lambda: None
    _made: list[Path] = field(default_factory=list)

    @property
    def new(self) -> Place:
        return self.folder / "new"

    def make(self) -> None:
        if self.folder.local:
            self._made = [parent for parent in self.folder.local.parents if not parent.exists()]
            self.folder.make_folder()

    def read(self, name: str) -> bytes | None:
        return (self.folder / name).read()

    def write(self, name: str, content: bytes) -> None:
        (self.folder / name).write(content, self.folder)

    def publish(self, overwrite: bool) -> None:
        # Much can change during a long job.
        self.check_inputs()
        check_replaceable(self.destination, overwrite)
        new, path = self.new.local, self.destination.local
        if new is None or path is None:
            self._copy_into_place()
            return
        try:
            if path.is_dir() or (path.exists() and new.is_dir()):
                path.rename(new.with_name("old"))
            new.replace(path)
        finally:
            self.restore_old()

    def remove(self) -> None:
        folder = self.folder.local
        if folder is None:
            # The identity goes last, so that what an interruption leaves is still known as ours.
            self.folder.for_each(self.folder.fs.rm_file, self.folder.files().keys() - {IDENTITY})
            self.folder.remove()
            return
        # Tasks may still be running after a failure. The rename takes their folder away at once.
        Place.of(folder.rename(_unique_stage(self.destination).address)).remove()
        with suppress(OSError):  # A folder that we made stays if anything is in it.
            for parent in self._made:
                parent.rmdir()

    def restore_old(self) -> None:
        """Put back an output that was moved aside for a new one that never came."""
        old = Path((self.folder / "old").address)
        if old.exists() and not self.destination.exists():
            old.rename(self.destination.address)

    def _copy_into_place(self) -> None:
        """Object stores cannot rename. The path is marked unfinished until its last object."""
        new, place, fs = self.new, self.destination, self.destination.fs
        names, source, target = set(new.files()), new.path, place.path

        def copy(path: str) -> None:
            fs.cp_file(path, target + path.removeprefix(source))

        if names == {""}:  # It is one file.
            new.for_each(copy, names)
            return
        variables = json.loads((new / ATTRIBUTES_FILE).read() or "{}")[VARIABLES].split("/")
        mark = unfinished_mark({*variables, *place.names()})
        (place / ATTRIBUTES_FILE).write(mark, self.folder)
        old = set(place.files()) - {ATTRIBUTES_FILE}
        for group in reversed(_in_order_of_writing(old)):
            place.for_each(fs.rm_file, group)
        for group in _in_order_of_writing(names):
            new.for_each(copy, group)


def _unique_stage(destination: Place) -> Place:
    return destination.extended(f".{uuid.uuid4().hex[:8]}{STAGE_SUFFIX}")


def _in_order_of_writing(names: set[str]) -> list[list[str]]:
    """Chunks come before the metadata that would let zarr read absent ones as fill values."""
    inner = names.difference(ROOT_FILES)
    metadata = {name for name in inner if "/." in name}
    groups = [inner - metadata, metadata, *(names & {name} for name in ROOT_FILES)]
    return [sorted(group) for group in groups if group]


stage_of_job: ContextVar[Stage | None] = ContextVar("stage_of_job", default=None)


@contextmanager
def staged(destination: Place, overwrite: bool) -> Iterator[Stage]:
    """Publish `stage.new` if nothing goes wrong. Only a job's stage outlives a failure."""
    kept = stage_of_job.get()
    if kept is not None and kept.destination.address == destination.address:
        yield kept
        kept.publish(overwrite)
        return
    stage = Stage(destination, _unique_stage(destination))
    stage.make()
    try:
        yield stage
        stage.publish(overwrite)
    finally:
        stage.remove()
