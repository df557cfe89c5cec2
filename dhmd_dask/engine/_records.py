"""Arrays, within any nesting of this package's dataclasses, as an .npz file with no pickle."""

import io
import json
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from dhmd_dask import noise

_TREE = "tree"


def to_bytes(value: Any) -> bytes:
    arrays: dict[str, Any] = {}
    tree = json.dumps(_described(value, arrays)).encode()
    arrays[_TREE] = np.frombuffer(tree, np.uint8)
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def from_bytes(content: bytes) -> Any:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return _rebuilt(json.loads(arrays[_TREE].tobytes()), arrays)


def _described(value: Any, arrays: dict[str, Any]) -> Any:
    def each(parts: Any) -> list[Any]:
        return [_described(part, arrays) for part in parts]

    if isinstance(value, np.ndarray) and value.dtype == object:
        return ["boxes", value.shape, each(value.flat)]
    if isinstance(value, np.ndarray | np.generic):
        arrays[name := str(len(arrays))] = value
        return ["array" if isinstance(value, np.ndarray) else "scalar", name]
    if isinstance(value, noise.Covariance):
        return ["covariance", _described(noise.to_arrays(value), arrays)]
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return ["dataclass", value.__module__, type(value).__name__, _described(parts, arrays)]
    if type(value) is dict:
        return ["dict", each(value), each(value.values())]
    if type(value) in (tuple, list):
        return [type(value).__name__, each(value)]
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"the result of a pass holds a {type(value)}, which the journal cannot store")


def _rebuilt(node: Any, arrays: Mapping[str, Any]) -> Any:
    def each(parts: list[Any]) -> list[Any]:
        return [_rebuilt(part, arrays) for part in parts]

    match node:
        case ["boxes", shape, parts]:
            return np.fromiter(each(parts), object).reshape(shape)
        case ["array", name]:
            return arrays[name]
        case ["scalar", name]:
            return arrays[name][()]
        case ["covariance", parts]:
            return noise.from_arrays(_rebuilt(parts, arrays))
        case ["dataclass", module, name, parts]:
            return _instance(module, name, _rebuilt(parts, arrays))
        case ["dict", keys, values]:
            return dict(zip(each(keys), each(values), strict=True))
        case ["tuple", parts]:
            return tuple(each(parts))
        case ["list", parts]:
            return each(parts)
    return node


def _instance(module: str, name: str, parts: dict[str, Any]) -> Any:
    """No constructor runs, since one that normalises its fields would change their last bits."""
    kind = getattr(sys.modules.get(module), name, None)
    if not (module.startswith("dhmd_dask.") and isinstance(kind, type) and is_dataclass(kind)):
        raise ValueError(f"{module}.{name} is no dataclass of this package")
    if parts.keys() != {field.name for field in fields(kind)}:
        raise ValueError(f"{module}.{name} has other fields than it was stored with")
    instance: Any = object.__new__(kind)
    for field in fields(kind):
        object.__setattr__(instance, field.name, parts[field.name])
    return instance
