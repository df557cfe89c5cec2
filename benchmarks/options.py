"""What one run of the benchmarks was asked for."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from workloads import WORKLOADS, Workload


@dataclass(frozen=True)
class Options:
    only: list[str]
    seeds: list[int]
    scale: float
    folder: Path
    peer_limit: float
    file: Path | None

    def chosen(self, names: Iterable[str]) -> list[str]:
        """Those that --only names, or all if it names none of them."""
        names = list(names)
        return [name for name in names if name in self.only] or names

    def workload(self, name: str, seed: int | None = None) -> Workload:
        seed = self.seeds[0] if seed is None else seed
        return replace(WORKLOADS[name].scaled(self.scale), seed=seed)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)
