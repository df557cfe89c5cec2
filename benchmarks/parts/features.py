"""Each public feature on a small and a large input, with default settings and no client."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from measuring import command, described, seconds_of
from options import Options
from uses import USES
from uses.common import Sample, pca

import dhmd_dask as dhmd

SIZES = {"small": (3000, 240), "large": (60_000, 1200)}
NAMES = [*SIZES, *USES]
_WAYS = "read", "python", "command", "alternative"


def measure(options: Options) -> Iterator[dict]:
    for size in options.chosen(SIZES):
        shape = [max(round(side * options.scale**0.5), 60) for side in SIZES[size]]
        sample = Sample(*shape)
        for warm_up in pca, dhmd.denoise:  # Imports are not the first feature's cost.
            _attempt(partial(warm_up, sample.values[:60, :60]))
        for name in options.chosen(USES):
            with options.scratch() as folder, ExitStack() as stack:
                yield {"case": [name, size], **_times(USES[name], sample, folder, stack)}


def _times(prepare: Callable, *arguments: object) -> dict:
    try:
        use = prepare(*arguments)
    except Exception as error:
        return {"python": f"failed: {described(error)}"}
    work = use.read, use.python, use.line and partial(command, *use.line), use.alternative
    times = {way: _attempt(each) for way, each in zip(_WAYS, work, strict=True) if each}
    return {**times, "rival": use.rival}


def _attempt(work: Callable) -> float | str:
    try:
        return seconds_of(work)
    except Exception as error:
        return f"failed: {described(error)}"


def rows(records: list[dict]) -> Iterator[dict]:
    for name in USES:
        by_size = {record["case"][1]: record for record in records if record["case"][0] == name}
        if by_size:
            times = {
                f"{way}, s": " / ".join(_shown(by_size.get(size, {}).get(way)) for size in SIZES)
                for way in _WAYS
            }
            rival = next(iter(by_size.values())).get("rival", "")
            yield {"feature": name, **times, "alternative": rival}


def _shown(seconds: float | str | None) -> str:
    return f"{seconds:.2f}" if isinstance(seconds, float) else seconds or "–"
