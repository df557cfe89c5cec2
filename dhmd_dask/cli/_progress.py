"""The package's progress display, imported on first use so that `--help` stays instant."""

from typing import Any


def show_progress(label: str, futures: list[Any]) -> None:
    from dhmd_dask import _progress

    _progress.show_progress(label, futures)
