"""The variables of an input, and the choice among them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from dhmd_dask.errors import InputError
from dhmd_dask.io._remote import is_outage
from dhmd_dask.io.read.file_array import DECODING_ERRORS
from dhmd_dask.io.read.source import Source


@dataclass(frozen=True)
class Catalogue:
    """Named variables, of which the `candidates` could be the data."""

    names: list[str]
    candidates: list[str]
    load: Callable[[str, str], Source]
    """From a name and a role, such as "data", "ivar" or "mask"."""
    doubt: str | None = None
    """Why even a lone candidate must be asked for by name."""

    @classmethod
    def of_one(cls, source: Source) -> Self:
        name = source.name or "data"
        return cls([name], [name], lambda *_: source)

    def choose(self, name: str | None, role: str, excluding: Collection[str] = ()) -> Source:
        """The named variable, or else the only candidate."""
        if name is not None:
            if (key := name if name in self.names else name.lstrip("/")) not in self.names:
                raise InputError(
                    f"the input has no variable {name!r}; it has {listed(self.names) or 'none'}"
                )
            return self.load(key, role)
        candidates = [name for name in self.candidates if name not in excluding]
        if not candidates:
            raise InputError(
                f"the input has no numeric variable of two or more dimensions to use as {role}; "
                f"it has {listed(self.names) or 'no variables'}"
            )
        if len(candidates) > 1:
            raise InputError(
                f"the input has several variables that could be the {role}: {listed(candidates)}; "
                + ("choose one with var= (--var)" if role == "data" else "give one of them alone")
            )
        if self.doubt:
            raise InputError(f"{self.doubt}, or pass var={candidates[0]!r} (--var) if it is data")
        return self.load(candidates[0], role)


def could_be_data(array: Any) -> bool:
    return array.ndim >= 2 and array.dtype.kind in "iufc"


@contextmanager
def parsing(
    where: str, kind: str, remedy: str = "check that it is of that format"
) -> Iterator[None]:
    """Report a file that its library rejects."""
    try:
        yield
    except DECODING_ERRORS as error:
        if isinstance(error, InputError) or is_outage(error):
            raise
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise InputError(
            f"cannot open {where} as {kind} ({reason}); it may be cut short, or else {remedy}"
        ) from None


def listed(names: Iterable[object]) -> str:
    return ", ".join(repr(name) for name in names)
