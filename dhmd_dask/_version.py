"""The installed release."""

PACKAGE = "dhmd-dask"


def package_version() -> str:
    from importlib.metadata import version  # `dhmd --help` should not wait for it.

    return version(PACKAGE)
