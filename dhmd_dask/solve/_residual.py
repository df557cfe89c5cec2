"""The residual of a pass as a Gram operator, with the known scores taken out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.linalg import Operator
from dhmd_dask.model import Model
from dhmd_dask.solve._sketch import RowScaling, Sketch
from dhmd_dask.theory.spikes import Scaling


@dataclass(frozen=True)
class Residual:
    """R with its rows scaled by G1, and with noise of about unit variance in each column."""

    model: Model
    columns: Array
    precision: Array
    """Of those columns, in the data's units."""
    rows: Scaling
    gram: Operator

    @classmethod
    def sketched(cls, scaling: RowScaling, sketch: Sketch, read: Model, now: Model) -> Residual:
        """`read` is the model that the pass used, and `now` the one that it led to."""
        rows = scaling.classes(sketch.signal)
        fill = sketch.expected / rows.total(rows.weight)
        used = fill > 0
        columns = (np.arange(len(fill)) if scaling.columns is None else scaling.columns)[used]
        explained = sketch.cross[used] @ _inverse_root(sketch.inner)
        rows = replace(
            rows, count=rows.count * max(1 - explained.shape[1] / rows.count.sum(), 1e-9)
        )

        def gram(vectors: Array) -> Array:
            padded = np.zeros((len(used), vectors.shape[1]))
            padded[used] = vectors
            return np.asarray(sketch.gram.times(padded)[used] - explained @ (explained.T @ vectors))

        precision, fill = read.column_precision[columns] * fill[used], fill[used]
        level = usual = (now.columns.noise / read.columns.noise)[columns]
        if now.column_covariance is None:
            # By its own variance here, so that no column stands out by its noise alone.
            root = np.sqrt(precision)[:, None]
            known = np.linalg.qr(root * now.columns.mean[columns, now.free("row")])[0]
            unit = fill[:, None] ** -0.5
            image = unit * gram(unit * known)
            level = (sketch.diagonal[used] - np.vecdot(explained, explained)) / fill
            level += np.vecdot(known @ (known.T @ image) - 2 * image, known)
            level /= rows.total(rows.weight) * np.maximum(1 - np.vecdot(known, known), 0.05)
            level = np.maximum(level, usual / 2)
        return cls(now, columns, precision / level, rows, between(gram, (fill * level) ** -0.5))

    @classmethod
    def streamed(
        cls, model: Model, fill: Array, multiply: Callable[[RowScaling], Sketch]
    ) -> Residual:
        """Of a converged model, in all columns. Each product is a pass."""
        scaling, columns = RowScaling.of(model, all_columns=True), np.flatnonzero(fill)
        scaling = replace(scaling, least_signal=0.0)

        def gram(vectors: Array) -> Array:
            probe = np.zeros((len(fill), vectors.shape[1]), np.float32)
            probe[columns] = vectors
            return multiply(replace(scaling, probe=probe)).image[columns].astype(float)

        rows, precision = scaling.classes(model.histograms.signal), model.column_precision * fill
        return cls(model, columns, precision[columns], rows, between(gram, fill[columns] ** -0.5))


def between(operator: Operator, scale: Array) -> Operator:
    """diag(scale) operator diag(scale)."""
    return lambda vectors: scale[:, None] * operator(scale[:, None] * vectors)


def _inverse_root(matrix: Array) -> Array:
    unit = 1 / np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    values, vectors = np.linalg.eigh(matrix * np.outer(unit, unit))
    return np.asarray(unit[:, None] * vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6]))
