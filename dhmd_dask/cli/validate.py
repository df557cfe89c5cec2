"""Hide some of the data, and compare how well each method gets them back."""

import argparse
from typing import TYPE_CHECKING

from dhmd_dask.cli import _cluster, _convergence, _options

if TYPE_CHECKING:
    import xarray as xr

_HEADINGS = {"scattered": "scattered readings", "gaps": "readings in gaps", "given": "readings"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_input(parser)
    parser.add_argument(
        "--hide",
        metavar="NAME",
        help="a variable or path, not zero at the readings to hide "
        "(default: scattered readings, and copies of the real gaps)",
    )
    _options.add_fit(parser)
    _cluster.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    cluster = _cluster.Cluster.prepare(args, small=_cluster.is_small(args.input))

    from dhmd_dask import io
    from dhmd_dask.validation import validate

    # Refuse what can be refused before any worker starts.
    survey = io.open_survey(args.input, hide=args.hide, **_options.input_options(args))
    _options.check_fit(args, survey)
    with cluster.client(), _convergence.held_warnings() as unconverged:
        report = validate(survey, **_options.fit_options(args))
    if (share := report.attrs["share_of_data"]) < 1:
        print(f"judged on an excerpt: {100 * share:.2g}% of the data\n")
    print("\n\n".join(_table(report.sel(hidden=name)) for name in report["hidden"].values))
    if unconverged:
        _convergence.say_not_converged()


def _table(report: xr.Dataset) -> str:
    heading = _HEADINGS[report["hidden"].item()]
    errors = report.drop_vars(["hidden", "coverage", "n_hidden"]).to_dataframe()
    table = errors.rename_axis(None).to_string(float_format="{:#.4g}".format)
    return (
        f"{int(report['n_hidden']):,} {heading} hidden\n{table}\n"
        f"95% intervals cover {float(report['coverage']):.1%}"
    )
