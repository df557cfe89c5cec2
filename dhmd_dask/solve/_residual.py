"""The residual of one pass in one view, with the known components taken out on both sides."""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._krylov import Operator
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._sketch import Sketch
from dhmd_dask.solve._views import View
from dhmd_dask.theory._spikes import Scaling

_LEAST_LEVEL = 0.5


class Residual:
    """Its rows are scaled by G1, and each of its columns holds noise of about unit variance."""

    def __init__(self, view: View, sketch: Sketch, gram: Operator, read: Model, now: Model) -> None:
        """`read` is the model that the pass used, and `now` the one that it led to."""
        self.view, self.model, self._read, self._gram = view, now, read, gram
        self._image = sketch.image
        self.exact = view.probe is None
        """Whether products are free, as they are with the Gram matrix at hand."""
        self.row_signal, count = sketch.signal.classes()
        weight = view.row_weight(self.row_signal)
        fill = sketch.expected / (count @ weight)
        self._used = fill > 0
        shown = np.arange(len(now.stated)) if view.columns is None else view.columns
        self.columns, fill = shown[self._used], fill[self._used]
        self.precision = read.column_precision[self.columns] * fill
        self._unit = fill[:, None] ** -0.5
        self._explained = self._unit * sketch.cross[self._used] @ _inverse_root(sketch.inner)
        self._diagonal = sketch.diagonal[self._used] / fill - (self._explained**2).sum(1)
        left = max(1 - self._explained.shape[1] / count.sum(), 0)
        self.rows = Scaling(weight, view.row_signal(self.row_signal), count * left)
        self.known = self._known_directions()

    @property
    def room(self) -> int:
        """How many more components there can be."""
        return int(min(self.rows.count.sum(), len(self.known) - self.known.shape[1])) - 1

    def product(self, filters: Array) -> Array:
        """The Gram matrix times these, before `known` is taken out."""
        return self._unexplained(self._gram(self._padded(filters)), filters)

    def probe(self, filters: Array) -> Array:
        """The filters as a view of all columns takes them."""
        return self.widened(self._unit * filters)

    def probed(self) -> Array:
        """`product` for the view's own probe, which the pass has already applied."""
        assert self.view.probe is not None
        return self._unexplained(self._image, self.view.probe[self._used] / self._unit)

    def widened(self, vectors: Array) -> Array:
        """With zeros for all other columns of the model."""
        full = np.zeros((len(self.model.stated), vectors.shape[1]), np.float32)
        full[self.columns] = vectors
        return full

    def levels(self) -> Array:
        """Each column's variance in this view, so that no column stands out by its noise alone."""
        known, diagonal, left = self.known, self._diagonal, np.ones(1)
        if self.model.has_covariance:
            return np.asarray(
                np.asarray(self.model.columns.noise / self._read.columns.noise)[self.columns]
            )
        if self.exact and known.size:
            image = self.product(known)
            diagonal = diagonal + np.vecdot(known @ (known.T @ image) - 2 * image, known)
            left = np.maximum(1 - (known**2).sum(1), 0.05)
        return np.asarray(
            np.maximum(diagonal / (self.rows.total(self.rows.weight) * left), _LEAST_LEVEL)
        )

    def _padded(self, filters: Array) -> Array:
        padded = np.zeros((len(self._used), filters.shape[1]))
        padded[self._used] = self._unit * filters
        return padded

    def _unexplained(self, image: Array, filters: Array) -> Array:
        explained = self._explained @ (self._explained.T @ filters)
        return np.asarray(self._unit * image[self._used] - explained)

    def _known_directions(self) -> Array:
        root = np.sqrt(self.precision)[:, None]
        new, old = (
            np.linalg.qr(root * model.columns.mean[self.columns, model.free("row")])[0]
            for model in (self.model, self._read)
        )
        # Where a component moved, the residual holds it along the move.
        moves = old - new @ (new.T @ old)
        squared_sines, axes = np.linalg.eigh(moves.T @ moves)
        far = squared_sines > 0.1 * min(1, np.sqrt(len(root) / self.rows.count.sum().clip(1)))
        return np.hstack([new, moves @ axes[:, far] / np.sqrt(squared_sines[far])])


def _inverse_root(matrix: Array) -> Array:
    unit = 1 / np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    values, vectors = np.linalg.eigh(matrix * np.outer(unit, unit))
    return np.asarray(unit[:, None] * vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6]))
