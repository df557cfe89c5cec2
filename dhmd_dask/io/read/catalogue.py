"""The variables of an input, and the choice among them."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

from dhmd_dask.errors import InputError
from dhmd_dask.io.read.source import Source


@dataclass(frozen=True)
class Catalogue:
    """Named variables, of which the `candidates` could be the data."""

    names: list[str]
    candidates: list[str]
    load: Callable[[str], Source]

    @classmethod
    def of_one(cls, source: Source) -> Self:
        name = source.name or "data"
        return cls([name], [name], lambda _: source)

    @classmethod
    def of(cls, sources: dict[str, Source]) -> Self:
        candidates = [name for name, source in sources.items() if could_be_data(source.values)]
        return cls(list(sources), candidates, sources.__getitem__)

    def variable(self, name: str) -> Source:
        if name not in self.names:
            raise InputError(
                f"the input has no variable {name!r}; it has {listed(self.names) or 'none'}"
            )
        return self.load(name)

    def only_candidate(self, excluding: Collection[str] = ()) -> Source:
        candidates = [name for name in self.candidates if name not in excluding]
        if not candidates:
            raise InputError(
                "the input has no numeric variable of two or more dimensions to use as data; "
                f"it has {listed(self.names) or 'no variables'}"
            )
        if len(candidates) > 1:
            raise InputError(
                f"the input has several variables that could be the data: {listed(candidates)}; "
                "choose one with var= (--var)"
            )
        return self.load(candidates[0])


def could_be_data(array: Any) -> bool:
    return array.ndim >= 2 and array.dtype.kind in "iufc"


def unreadable(where: str, kind: str, error: Exception) -> InputError:
    return InputError(
        f"cannot open {where} as {kind} ({type(error).__name__}); "
        "check that it is of that format and was not cut short"
    )


def listed(names: Iterable[object]) -> str:
    return ", ".join(repr(name) for name in names)
