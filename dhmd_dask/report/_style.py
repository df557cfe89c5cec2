"""The look that all plots share."""

import io
import textwrap
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from dhmd_dask.arrays import Array

BLUE, ORANGE, GREY, INK = "#1b6ca8", "#d9730d", "#8d959e", "#30363d"
WIDTH = 10.0

_SETTINGS: Any = {
    # Names and units are the user's, and a dollar sign in them is no formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-4, 7),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.linewidth": 0.6,
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.06,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
}


class Plot(Figure):
    """A figure that shows itself in a notebook, with no help from pyplot."""

    def __init__(self, height: float) -> None:
        super().__init__(figsize=(WIDTH, height), layout="constrained")
        self.notes: list[str] = []
        """What was drawn from only a part of the data, or could not be drawn."""

    def note(self, text: str) -> None:
        if text:
            self.notes.append(sentence(text))

    def add_footnote(self) -> None:
        if lines := textwrap.wrap(" ".join(self.notes), 160):
            self.supxlabel("\n".join(lines), x=0.005, ha="left", size=8, alpha=0.7)

    def png(self, dpi: int) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=dpi)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png(100)


def styled() -> AbstractContextManager[None]:
    return mpl.rc_context(_SETTINGS)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def log_scale(axes: Axes, which: str) -> None:
    """With plain numbers, since the usual labels are formulas. Call it after drawing."""
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    steps = range(1, 10) if high < 4 * low else (1, 2, 5) if high < 300 * low else (1,)
    axis.set_major_locator(LogLocator(subs=tuple(steps)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def reach(values: Array, tail: float) -> tuple[float, float]:
    """The range of all but this share at each end. It is never empty."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [tail, 1 - tail]) if finite.size else (0.0, 0.0)
    room = 0 if high - low > 1e-6 * abs(high) else 0.05 * abs(high) or 1.0
    return float(low - room), float(high + room)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share >= 1e-5 else "under 0.001%"
