"""A job whose passes and written chunks outlive the process, so that it can be resumed."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask.config
import locket

from dhmd_dask._version import package_version
from dhmd_dask.errors import InputError
from dhmd_dask.io._marks import COMPLETE, JOB, SETTINGS, STAGE_SUFFIX, STATUS
from dhmd_dask.io._paths import (
    PARTIAL_SUFFIX,
    Location,
    Place,
    changed,
    matches,
    reaching,
    shown,
    version_of,
)
from dhmd_dask.io._remote import RefusedError
from dhmd_dask.io.write.destination import check_replaceable, marks_of
from dhmd_dask.io.write.staging import IDENTITY, Stage, stage_of_job

_LOCK, _RELEASE = "lock", "the version of dhmd-dask"
_BEFORE_THE_IDENTITY = rf"{_LOCK}|\.DS_Store|[0-9a-f]{{32}}\{PARTIAL_SUFFIX}"
_WORK = r"job\.json|new|old|blocks|tmp\w{8}|\d{3,}-.*\.npz"
_SAMPLED_BYTES = 2**16


@contextmanager
def job(
    output: Location,
    inputs: Iterable[Location],
    settings: Mapping[str, Any],
    *,
    resume: bool,
    overwrite: bool,
) -> Iterator[Stage | None]:
    """While this is open, whatever is written to `output` is built in the stage that it yields.

    It yields None if `resume` finds that this very job has finished.
    """
    destination = Place.of(output)
    public = {name: shown(v) if isinstance(v, str) else v for name, v in settings.items()}
    public = json.loads(json.dumps(public))  # As a stored identity has them: a tuple is a list.
    # Dask takes a key with hyphens and one with underscores for the same.
    sizes = {key.replace("_", "-"): value for key, value in dask.config.get("dhmd", {}).items()}
    places = [place for given in inputs for place in matches(given)]
    fingerprints = [_fingerprint(place) for place in places]
    identity = {
        _RELEASE: package_version(),
        **{f"the setting {name}": value for name, value in public.items() if name != "input"},
        "the dhmd section of Dask's configuration": _digest(sizes),
        "the input": _digest(fingerprints),
    }
    marks = {SETTINGS: json.dumps(public), JOB: _digest(identity)}

    def check_inputs() -> None:
        for place, fingerprint in zip(places, fingerprints, strict=True):
            if _fingerprint(place) != fingerprint:
                raise changed(place.shown)

    stage = Stage(destination, destination.extended(STAGE_SUFFIX), marks, check_inputs)
    _refuse_foreign(stage)
    with ExitStack() as stack:
        stage.make()
        _lock(stage, stack)
        with reaching(destination):
            earlier, found = _stored_identity(stage), marks_of(destination)
        try:
            if resume and (found.get(STATUS), found.get(JOB)) == (COMPLETE, marks[JOB]):
                yield None
            else:
                check_replaceable(destination, overwrite)
                if earlier and (resume or not overwrite):
                    _carry_on(stage, earlier, identity, resume)
                else:
                    earlier = {}
                    _start_afresh(stage, identity)
                stack.callback(stage_of_job.reset, stage_of_job.set(stage))
                yield stage
        except InputError as error:
            # Bad input leaves nothing, but neither it nor a lapsed credential costs finished work.
            if not earlier and not isinstance(error, RefusedError):
                stage.remove()
            raise
        stage.remove()


def _refuse_foreign(stage: Stage) -> None:
    with reaching(stage.folder):
        is_ours = not stage.folder.fs.isfile(stage.folder.path)
    if is_ours:
        has_identity = stage.read(IDENTITY) == b"" or _RELEASE in _stored_identity(stage)
        known = f"{_BEFORE_THE_IDENTITY}|{_WORK}" if has_identity else _BEFORE_THE_IDENTITY
        is_ours = all(re.fullmatch(known, name) for name in stage.folder.names())
    if not is_ours:
        raise InputError(
            f"{stage.folder.shown} is where this job would work, and it holds something that dhmd "
            "did not write; move it, or choose another output"
        )


def _lock(stage: Stage, stack: ExitStack) -> None:
    if stage.folder.local is None:
        return
    try:
        stack.enter_context(locket.lock_file(stage.folder.local / _LOCK, timeout=0))
    except locket.LockError:
        raise InputError(
            f"another dhmd is writing {stage.destination.shown}; wait for it, or stop it"
        ) from None
    stage.restore_old()


def _stored_identity(stage: Stage) -> dict[str, Any]:
    with suppress(json.JSONDecodeError, UnicodeError, AttributeError):
        return dict(json.loads(stage.read(IDENTITY) or "{}").items())
    return {}


def _carry_on(
    stage: Stage, earlier: dict[str, Any], identity: dict[str, Any], resume: bool
) -> None:
    if not resume:
        raise InputError(
            f"{stage.folder.shown} holds an unfinished job; "
            "pass --resume to carry on, or --overwrite to start again"
        )
    if differing := [key for key in earlier | identity if earlier.get(key) != identity.get(key)]:
        raise InputError(
            f"cannot resume, as {differing[0]} has changed since the job in {stage.folder.shown} "
            "began; restore it, or pass --overwrite instead of --resume to start again"
        )
    for name in stage.folder.names():
        if name.endswith(PARTIAL_SUFFIX):
            (stage.folder / name).remove()


def _start_afresh(stage: Stage, identity: dict[str, Any]) -> None:
    stage.write(IDENTITY, b"")  # So that a half-cleared stage is never resumed.
    for name in stage.folder.names() - {IDENTITY, _LOCK}:
        (stage.folder / name).remove()
    stage.write(IDENTITY, json.dumps(identity).encode())


def _fingerprint(place: Place) -> str:
    """From names, sizes, times and a file's first bytes: to hash it all would cost a pass."""
    name = place.local.name if place.local else place.shown
    if place.is_folder():
        return _digest([name, {file: version_of(info) for file, info in place.files().items()}])
    # Archives and web servers may give every file the same time, or none.
    with (place := place.pinned()).open() as stream:
        return _digest([name, place.version, stream.read(_SAMPLED_BYTES).hex()])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]
