"""The `dhmd` command.

Each command is a module with `add_arguments(parser)` and `run(args)`, and its docstring is its
help. Modules import NumPy, Dask and the rest inside `run`, so that `--help` is instant.
"""

from dhmd_dask.cli._main import main, program

__all__ = ["main", "program"]
