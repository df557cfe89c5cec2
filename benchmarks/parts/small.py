"""Small inputs, with no cluster."""

from collections.abc import Callable, Iterator
from statistics import median

from measuring import command, seconds_of
from options import Options

import dhmd_dask as dhmd
from dhmd_dask.simulate import simulate


def measure(options: Options) -> Iterator[dict]:
    data = simulate(2000, 300, seed=options.seeds[0])["data"].values
    yield _record("2,000 x 300 from NumPy", 1, lambda: dhmd.denoise(data)["denoised"].values)
    yield _record("`dhmd --help`", 0.5, lambda: command("--help"))
    if (file := options.file) is None:
        return
    yield _record(
        f"`{file.name}` from Python",
        10,
        lambda: dhmd.denoise(file, var="data", ivar="ivar")["denoised"].values,
    )
    with options.scratch() as folder:
        line = file, folder / "out.nc", "--var", "data", "--ivar", "ivar", "--overwrite"
        yield _record(f"`dhmd denoise {file.name}`", 10, lambda: command("denoise", *line))


def _record(name: str, target: float, work: Callable) -> dict:
    """The median of three runs, where those are short."""
    seconds = median(seconds_of(work) for _ in range(3 if target <= 1 else 1))
    return {"case": [name], "seconds": seconds, "target": target}


def rows(records: list[dict]) -> Iterator[dict]:
    for record in records:
        seconds = f"{record['seconds']:.2f}"
        yield {"input": record["case"][0], "seconds": seconds, "target": record["target"]}
