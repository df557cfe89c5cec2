"""The columns in units of their noise: what all slabs of a task share."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._evidence import Evidence
from dhmd_dask.solve._model import Model


class Frame:
    """For long rows or many components, this work would outweigh that on a slab."""

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        """`dtype` is that of the data."""
        self.model = model
        self.root = np.sqrt(model.column_precision)
        self.anchor = np.zeros((1, 1), dtype)
        """The columns' rough means, where they have any."""
        self.design = model.columns.mean * self.root[:, None]
        """The columns' means, less the anchor."""
        if model.offset == "column":
            self.anchor = model.columns.mean[None, :, 0].astype(dtype)
            self.design[:, 0] = (model.columns.mean[:, 0] - self.anchor[0]) * self.root
        self.precision = model.column_precision * (model.columns.count > 0)
        self.floor = float(np.mean(model.floor * model.column_precision))
        self._evidence: dict[tuple[float, bool], Evidence] = {}

    def design_in(self, dtype: np.dtype[Any]) -> Array:
        return self._single if dtype == np.float32 else self.design

    def reaction(self, *, in_sample: bool) -> Array:
        """R for a row with no gaps."""
        return self._reaction if in_sample else np.zeros((self.model.slots, self.model.slots, 1))

    def evidence(self, field: Array, typical: float, *, in_sample: bool) -> Evidence:
        """For rows with no gaps. They share their systems, which are factored once."""
        key = 10.0 ** round(np.log10(typical)), in_sample
        if key not in self._evidence:
            signal = (self.design.T @ self.design)[:, :, None]
            reaction = self.reaction(in_sample=in_sample)
            self._evidence[key] = Evidence(self.model, "row", signal, reaction, field, key[0])
        evidence = self._evidence[key] = copy(self._evidence[key])
        evidence.field = field
        return evidence

    @cached_property
    def filters(self) -> Array:
        """The design under the inverse of the columns' correlation."""
        return self.model.decorrelated(self.design)

    @cached_property
    def _single(self) -> Array:
        return self.design.astype(np.float32)

    @cached_property
    def _reaction(self) -> Array:
        return self.model.columns.spread.reaction(self.precision)[:, :, None]
