"""The saved model. Its names are those of docs/inputs.md, and follow no class's fields.

To change one, raise the format in `io/write/model.py`, migrate the last format, and add a fixture.
"""

import os

from dhmd_dask import io
from dhmd_dask.api.fitted import Fitted
from dhmd_dask.api.saved._mapping import from_dataset, to_dataset
from dhmd_dask.api.saved._migration import from_format_1
from dhmd_dask.errors import InputError


def save(fitted: Fitted, path: str | os.PathLike[str], *, overwrite: bool) -> None:
    io.save_model(to_dataset(fitted), path, overwrite=overwrite)


def load(path: str | os.PathLike[str]) -> Fitted:
    stored = io.load_model(path)
    try:
        return from_dataset(from_format_1(stored) if io.model_format(stored) == 1 else stored)
    except KeyError as error:
        raise InputError(
            f"the model {io.shown(path)} is corrupt (it lacks {error}); save it again"
        ) from None
