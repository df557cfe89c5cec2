"""What `denoise` and `fit` share: work that `--resume` can carry on, and its summary."""

import argparse
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dhmd_dask._version import package_version
from dhmd_dask.cli import _cluster, _convergence, _options, _summary
from dhmd_dask.errors import InputError, without_credentials

if TYPE_CHECKING:
    from dhmd_dask.api.denoiser import Denoiser
    from dhmd_dask.engine import Progress

_SUMMARY = rb'(\{"command": "(denoise|fit)", .*"finished_earlier": .*\}\n)?'
_LONGEST_SUMMARY = 2**16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_overwrite(parser)
    parser.add_argument(
        "--resume", action="store_true", help="carry on where an earlier run stopped, if one did"
    )
    _options.add_quiet(parser)
    parser.add_argument(
        "--summary-json",
        type=lambda path: _summary.STANDARD_OUTPUT if path == "/dev/stdout" else path,
        metavar="FILE",
        help="write the summary as JSON to a path or URL; with -, it is all that is printed",
    )
    _options.add_fit(parser)
    _cluster.add_arguments(parser)


class Job:
    def __init__(self, args: argparse.Namespace, output: str) -> None:
        """Make it before importing Dask, as `Cluster.prepare` asks."""
        self._args, self._output, self._started = args, output, time.monotonic()
        self._cluster = _cluster.Cluster.prepare(args, small=_cluster.is_small(args.input))
        self._quiet = _options.is_quiet(args)

    @property
    def progress(self) -> Progress | None:
        from dhmd_dask._progress import show_progress

        return None if self._quiet else show_progress

    def run(
        self,
        work: Callable[[], None],
        model: Denoiser,
        inputs: Iterable[str | os.PathLike[str]],
        *,
        settings: Mapping[str, Any],
        stored_summary: Callable[[], Mapping[str, Any]],
        passes: str,
    ) -> None:
        """`stored_summary` reads a finished output's. `passes` is a template for their number."""
        json_path, inputs = self._args.summary_json, list(inputs)
        if json_path is not None:
            _summary.check_json_path(json_path, [*inputs, self._output])
            _refuse_foreign_summary(json_path)
        worked = self._resumably(work, model, inputs, settings)
        summary = {
            "command": self._args.command,
            "input": without_credentials(self._args.input),
            "output": without_credentials(self._output),
            "version": package_version(),
            "finished_earlier": not worked,
            "seconds": round(time.monotonic() - self._started, 2),
            **(model.summary_ if worked else stored_summary()),
        }
        if "converged" in summary:  # An output holds it as a number.
            summary["converged"] = bool(summary["converged"])
        if not summary.get("converged", True) and (self._quiet or not worked):
            _convergence.say_not_converged()  # No summary is printed to say so.
        if not worked:
            self._say(f"{summary['output']} is finished already")
        elif not self._quiet:
            _summary.print_summary(summary, passes=passes.format(summary["n_passes"]))
        if json_path is not None:
            _refuse_foreign_summary(json_path)  # It may have appeared since.
            _summary.write_json(summary, json_path)

    def _resumably(
        self,
        work: Callable[[], None],
        model: Denoiser,
        inputs: Iterable[str | os.PathLike[str]],
        own_settings: Mapping[str, Any],
    ) -> bool:
        """False if an earlier run had done it all."""
        from dhmd_dask import io
        from dhmd_dask.engine.journal import journal

        args = self._args
        settings = {
            "command": args.command,
            "input": args.input,
            **_options.input_options(args),
            **{name: getattr(model, name) for name in _options.FIT_OPTIONS},
            **own_settings,
        }
        job = io.job(self._output, inputs, settings, resume=args.resume, overwrite=args.overwrite)
        with job as stage:
            if stage is None:
                return False
            try:
                with (
                    self._cluster.client(),
                    journal(stage, lambda label: self._say(f"{label}: done earlier")),
                    _convergence.held_warnings(),
                ):
                    work()
            except (KeyboardInterrupt, _cluster.ClusterError, OSError) as error:
                error.add_note("run again with --resume to carry on")
                raise
        return True

    def _say(self, line: str) -> None:
        if not self._quiet:
            print(line, flush=True)


def _refuse_foreign_summary(path: str) -> None:
    """Only an earlier summary is replaced, or an empty file, like a Pod's termination message."""
    from dhmd_dask.io import Place, reaching

    place = Place.of(path)
    with reaching(place):
        if path == _summary.STANDARD_OUTPUT or not place.fs.isfile(place.path):
            return
        with place.open() as file:
            content = file.read(_LONGEST_SUMMARY)
    if not re.fullmatch(_SUMMARY, content):
        raise InputError(
            f"--summary-json would write over {place.shown}, which is no summary of dhmd; "
            "name another file"
        )
