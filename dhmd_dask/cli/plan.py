"""Say how a file would be read, and what that would take, without reading its data."""

import argparse
import math

from dhmd_dask.cli import _options
from dhmd_dask.cli._summary import print_lines

_PAUSE = 0.8
"""A Dask worker starts no task while it holds this share of its limit."""
_LIMIT_STEP = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_input(parser)


def run(args: argparse.Namespace) -> None:
    from dask.utils import format_bytes

    from dhmd_dask import engine, io
    from dhmd_dask.api.problem import Problem

    problem = Problem.of(io.open_survey(args.input, **_options.input_options(args)), {})
    plan, layout, arrays = problem.plan, problem.layout, problem.bands.arrays
    stored, itemsize = engine.stored_chunks(problem.survey.values), problem.bands.dtype.itemsize
    cost = engine.Cost.of(plan, stored, itemsize, has_ivar=len(arrays) > 1)
    streamed = ", ".join(str(layout.dims[axis]) for axis in plan.row_axes)
    route = f"{cost.bands} bands along {streamed}, of up to {format_bytes(cost.band_bytes)}"
    sizes = dict(zip(layout.dims, layout.shape, strict=True))
    least, most = cost.passes
    lines = {
        "data": f"{sizes}, {format_bytes(int(arrays[0].nbytes))}",
        "route": "read once and fitted in one task" if plan.in_memory else route,
        "passes to fit": "1"
        if plan.in_memory
        else f"usually {least} to {most}, counting the pilot sample",
        "worker memory": f"up to {format_bytes(cost.peak_bytes)} with one thread",
        "higher ranks": f"add {format_bytes(cost.component_bytes)} for each component "
        f"over {cost.rank}",
        "memory limit": f"{_memory_limit(cost.peak_bytes)}Mi for each thread of a worker",
        "useful threads": f"up to {cost.bands} in all",
    }
    if plan.across:
        lines["rereading"] = (
            "none if the workers together have room to keep the data; otherwise one worker "
            f"reads each chunk {cost.reads} times in every pass, which thinner chunks avoid"
        )
    elif cost.reads > 1:
        lines["rereading"] = (
            f"the write reads each chunk {cost.reads} times, as does each pass unless the store "
            "is a local zarr under zstd; thinner chunks avoid that"
        )
    print_lines(lines)


def _memory_limit(peak_bytes: int) -> int:
    """In MiB, rounded up. Dask and Kubernetes both read the unit when it is written Mi."""
    return _LIMIT_STEP * math.ceil(peak_bytes / _PAUSE / 2**20 / _LIMIT_STEP)
