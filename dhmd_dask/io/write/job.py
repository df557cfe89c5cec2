"""A job whose passes and written chunks outlive the process, so that it can be resumed."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask.config
import locket

from dhmd_dask._version import package_version
from dhmd_dask.errors import InputError
from dhmd_dask.io._marks import COMPLETE, JOB, SETTINGS, STAGE_SUFFIX, STATUS, marks_of
from dhmd_dask.io._paths import PARTIAL_SUFFIX, Location, Place, matches, reaching, shown
from dhmd_dask.io.write.destination import check_replaceable
from dhmd_dask.io.write.staging import Stage, stage_of_job

_IDENTITY, _LOCK = "job.json", "lock"
_SIGNS_OF_CHANGE = ("size", "mtime", "ETag", "etag", "LastModified", "updated")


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
    # Dask takes a key with hyphens and one with underscores for the same.
    sizes = {key.replace("_", "-"): value for key, value in dask.config.get("dhmd", {}).items()}
    identity = {
        "the version of dhmd-dask": package_version(),
        **{f"the setting {name}": value for name, value in public.items() if name != "input"},
        "the dhmd section of Dask's configuration": _digest(sizes),
        "the input": _digest([_fingerprint(place) for given in inputs for place in matches(given)]),
    }
    marks = {SETTINGS: json.dumps(public), JOB: _digest(identity)}
    stage = Stage(destination, destination.extended(STAGE_SUFFIX), marks)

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
        except InputError:
            if not earlier:  # Bad input leaves nothing, but it never costs earlier work.
                with reaching(destination):
                    stage.remove()
            raise
        stage.remove()


def _lock(stage: Stage, stack: ExitStack) -> None:
    if stage.folder.local is None:
        return
    try:
        stack.enter_context(locket.lock_file(stage.folder.local / _LOCK, timeout=0))
    except locket.LockError:
        raise InputError(
            f"another dhmd is writing {stage.destination.shown}; wait for it, or stop it"
        ) from None


def _stored_identity(stage: Stage) -> dict[str, Any]:
    with suppress(ValueError):  # A machine that lost power may leave the file empty.
        return dict(json.loads(stage.read(_IDENTITY) or "{}"))
    return {}


def _carry_on(
    stage: Stage, earlier: dict[str, Any], identity: dict[str, Any], resume: bool
) -> None:
    if not resume:
        raise InputError(
            f"{stage.folder.shown} holds an unfinished job; "
            "pass --resume to carry on, or --overwrite to start again"
        )
    if changed := [key for key in earlier | identity if earlier.get(key) != identity.get(key)]:
        raise InputError(
            f"cannot resume, as {changed[0]} has changed since the job in {stage.folder.shown} "
            "began; restore it, or pass --overwrite instead of --resume to start again"
        )
    for name in stage.folder.names():
        if name.endswith(PARTIAL_SUFFIX):
            (stage.folder / name).remove()


def _start_afresh(stage: Stage, identity: dict[str, Any]) -> None:
    with reaching(stage.destination):
        # The identity goes first, so that a half-cleared stage is never resumed.
        for name in (_IDENTITY, *stage.folder.names() - {_LOCK}):
            (stage.folder / name).remove()
        stage.write(_IDENTITY, json.dumps(identity).encode())


def _fingerprint(place: Place) -> str:
    """From the listing alone: to hash the contents would cost a pass."""
    with reaching(place):
        files = place.files().items()
    return _digest({name: [info.get(key) for key in _SIGNS_OF_CHANGE] for name, info in files})


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]
