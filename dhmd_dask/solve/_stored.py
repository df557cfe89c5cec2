"""What was learned, as named plain arrays and JSON values, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_type_hints

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._learned import Learned


def to_arrays(learned: Learned) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays, and the other values. Names are paths of fields: renaming one changes the format."""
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
        if is_dataclass(part):
            yield from _leaves(part, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, part


def _built(kind: Any, leaves: Mapping[str, Any], prefix: str) -> Any:
    hints = get_type_hints(kind)
    return kind(
        *(
            _built(hints[field.name], leaves, f"{prefix}{field.name}.")
            if is_dataclass(hints[field.name])
            else leaves[prefix + field.name]
            for field in fields(kind)
        )
    )
