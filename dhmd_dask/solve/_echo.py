"""What each row put into the columns on the last pass, and so hears from them on the next.

A row that is solved from the columns alone must take that echo for the one of its new scores. The
fixed point is the same, but on a wide matrix the echo is many times the signal of a faint
component, and the quiet rows then move only a tenth of the way to it in a pass.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._evidence import Evidence
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._stacks import apply

_TALL = 2


@dataclass(frozen=True)
class Echo:
    scores: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """Times each row's precision. Slots that were born since then have none."""
    boldness: float = 1.0

    @classmethod
    def if_useful(cls, model: Model) -> "Echo | None":
        """On a tall matrix it is faint, and would take more room than the model."""
        tall = model.census.signal.size > _TALL * len(model.stated)
        return None if tall or model.row_spectrum is not None else cls()

    @classmethod
    def of(cls, pieces: Mapping[int, Array], row_map: Array, boldness: float) -> "Echo":
        """From each slab's, by its first row."""
        return cls(np.vstack([pieces[start] for start in sorted(pieces)]) @ row_map.T, boldness)

    def of_rows(self, band: Band) -> "Echo":
        return replace(self, scores=self.scores[band.start : band.start + len(band.values)])

    def removed(self, evidence: Evidence, mean: Array, precision: Array, scale: Array) -> Array:
        """The step of message passing, from the `mean` that took its own echo for the real one."""
        if not self.scores.size:
            return mean
        lag, known = np.zeros_like(mean), slice(self.scores.shape[1])
        lag[:, known] = mean[:, known] - self.scores / precision[:, None]
        step = evidence.response(precision, scale, apply(evidence.reaction, lag))
        return np.asarray(mean + self.boldness * step)
