"""Pictures and pages of results. `dhmd_dask.plot` is the front door."""

from dhmd_dask.report._comparison import save_comparison
from dhmd_dask.report._components import components
from dhmd_dask.report._denoised import denoised
from dhmd_dask.report._input import with_input
from dhmd_dask.report._noise import noise
from dhmd_dask.report._page import save_page
from dhmd_dask.report._residuals import residuals
from dhmd_dask.report._spectrum import spectrum
from dhmd_dask.report._style import Plot, styled
from dhmd_dask.report._summary import summary_html
from dhmd_dask.report._view import View

__all__ = [
    "Plot",
    "View",
    "components",
    "denoised",
    "noise",
    "residuals",
    "save_comparison",
    "save_page",
    "spectrum",
    "styled",
    "summary_html",
    "with_input",
]
