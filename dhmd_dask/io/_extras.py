"""Libraries that only some inputs need."""

import importlib
from typing import Any

from dhmd_dask.errors import InputError

_EXTRA_OF_SCHEME = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise _missing(f"this format needs a library, {module},", extra) from None


def missing_driver(url: str, error: ImportError) -> InputError:
    if extra := _EXTRA_OF_SCHEME.get(url.partition("://")[0]):
        return _missing(f"{url} needs a driver", extra)
    return InputError(f"{url} needs a driver; {error}")


def _missing(need: str, extra: str) -> InputError:
    return InputError(f"{need} that is not installed; run pip install 'dhmd-dask[{extra}]'")
