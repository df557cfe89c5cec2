"""`python -m dhmd_dask` is the `dhmd` command."""

from dhmd_dask.cli import program

if __name__ == "__main__":
    raise SystemExit(program())
