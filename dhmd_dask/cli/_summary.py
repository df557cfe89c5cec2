"""The lines that end a run."""

import time
from collections.abc import Mapping
from typing import Any

from dhmd_dask.cli._values import without_credentials

_NOTABLE_ERROR_SCALE = 0.05


def print_summary(summary: Mapping[str, Any], *, passes: str, wrote: str, started: float) -> None:
    lines = {
        "rank": summary["n_components"],
        "noise spread": (
            f"{summary['row_noise_spread']:.3g}x over rows, "
            f"{summary['column_noise_spread']:.3g}x over columns (95th over 5th percentile)"
        ),
        "predicted error": f"{summary['predicted_error']:.3g} of the noise (rms)",
    }
    if abs(summary["error_scale"] - 1) > _NOTABLE_ERROR_SCALE:
        lines["real noise"] = f"{summary['error_scale']:.3g} times the stated errors"
    lines |= {
        "passes": passes,
        "time": f"{time.monotonic() - started:.1f} s",
        "wrote": without_credentials(wrote),
    }
    for name, value in lines.items():
        print(f"{name:<17}{value}")
