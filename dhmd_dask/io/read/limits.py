"""The largest input that is taken. Shapes alone decide."""

import math

from dhmd_dask.errors import InputError
from dhmd_dask.io._layout import Layout

MOST_ENTRIES = 10**13
"""Each pass then has some 600,000 tasks, about the most that one scheduler handles."""
MOST_FEATURES = 10**8
"""The driver holds the components, at 800 MB each by then."""


def refuse_oversized(layout: Layout, label: str) -> None:
    if (entries := math.prod(layout.shape)) > MOST_ENTRIES:
        raise InputError(
            f"{label} has {entries:,} entries, and the limit is {MOST_ENTRIES:,}; "
            "fit a model to a part, and apply it to each part with --model"
        )
    if (features := math.prod(layout.feature_shape)) > MOST_FEATURES:
        raise InputError(
            f"{label} has {features:,} features, and the limit is {MOST_FEATURES:,}; "
            "make the longer side the samples with --dim (dim=), or split the features"
        )
