"""What was learned, as named plain arrays and JSON values, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, cast, get_type_hints

import numpy as np

from dhmd_dask import noise
from dhmd_dask.arrays import Array
from dhmd_dask.solve._learned import Learned


def to_arrays(learned: Learned) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays, and the other values. Renaming a field changes the format of saved models."""
    leaves = dict(_leaves(learned, ""))
    arrays = {name: value for name, value in leaves.items() if np.ndim(value)}
    others = {
        name: np.asarray(value).item() for name, value in leaves.items() if name not in arrays
    }
    return arrays, others


def from_arrays(leaves: Mapping[str, Any]) -> Learned:
    learned: Learned = _built(Learned, leaves, "")
    return learned


def _leaves(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for field in fields(value):
        part = getattr(value, field.name)
        if isinstance(part, noise.Covariance):
            for name, array in noise.to_arrays(part).items():
                yield f"{prefix}{field.name}.{name}", array
        elif is_dataclass(part):
            yield from _leaves(part, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, part


def _built(kind: Any, leaves: Mapping[str, Any], path: str) -> Any:
    if path in leaves:
        return leaves[path]
    prefix = path and f"{path}."
    if is_dataclass(kind):
        hints, make = get_type_hints(kind), cast(Any, kind)
        return make(*(_built(hints[f.name], leaves, prefix + f.name) for f in fields(kind)))
    parts = {
        name.removeprefix(prefix): part for name, part in leaves.items() if name.startswith(prefix)
    }
    return noise.from_arrays(parts)
