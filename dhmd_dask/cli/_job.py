"""Running a command's work so that `--resume` can carry it on."""

import argparse
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dhmd_dask.cli import _options
from dhmd_dask.cli._cluster import Cluster, ClusterError
from dhmd_dask.cli._values import without_credentials

if TYPE_CHECKING:
    from dhmd_dask.denoiser import Denoiser


def run_job(
    work: Callable[[], None],
    args: argparse.Namespace,
    cluster: Cluster,
    model: "Denoiser",
    output: str,
    inputs: Iterable[str | os.PathLike[str]],
    own_settings: Mapping[str, Any],
) -> bool:
    """False if an earlier run had done it all."""
    from dhmd_dask import io
    from dhmd_dask.engine.journal import journal

    settings = {
        "command": args.command,
        "input": args.input,
        **_options.input_options(args),
        **{name: getattr(model, name) for name in _options.FIT_OPTIONS},
        **own_settings,
    }

    def say(line: str) -> None:
        if not args.quiet:
            print(line, flush=True)

    with io.job(output, inputs, settings, resume=args.resume, overwrite=args.overwrite) as stage:
        if stage is None:
            say(f"{without_credentials(output)} is finished already")
            return False
        try:
            with cluster.client(), journal(stage, lambda label: say(f"{label}: done earlier")):
                work()
        except (KeyboardInterrupt, ClusterError, OSError) as error:
            error.add_note("run again with --resume to carry on")
            raise
    return True
