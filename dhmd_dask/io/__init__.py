"""Opening data, carrying its labels, and writing results and models."""

from dhmd_dask.io._job import job
from dhmd_dask.io._layout import Layout
from dhmd_dask.io._model import check_model_output, load_model, save_model
from dhmd_dask.io._survey import Survey, open_survey
from dhmd_dask.io._write import check_output, write_dataset

__all__ = [
    "Layout",
    "Survey",
    "check_model_output",
    "check_output",
    "job",
    "load_model",
    "open_survey",
    "save_model",
    "write_dataset",
]
