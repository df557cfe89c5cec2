"""Opening data, carrying its labels, and writing results and models."""

from dhmd_dask.io._compare import differing_coordinate
from dhmd_dask.io._layout import Layout
from dhmd_dask.io._paths import Location, Place, local_path, matches, reaching, shown
from dhmd_dask.io.read.outputs import open_output, settings_of
from dhmd_dask.io.read.survey import Survey, open_survey
from dhmd_dask.io.write.dataset import check_labels, check_output, write_dataset
from dhmd_dask.io.write.destination import stored_summary
from dhmd_dask.io.write.job import job
from dhmd_dask.io.write.model import (
    check_model_output,
    is_model,
    load_model,
    model_format,
    save_model,
)

__all__ = [
    "Layout",
    "Location",
    "Place",
    "Survey",
    "check_labels",
    "check_model_output",
    "check_output",
    "differing_coordinate",
    "is_model",
    "job",
    "load_model",
    "local_path",
    "matches",
    "model_format",
    "open_output",
    "open_survey",
    "reaching",
    "save_model",
    "settings_of",
    "shown",
    "stored_summary",
    "write_dataset",
]
