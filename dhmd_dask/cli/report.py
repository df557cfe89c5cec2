"""Draw an output of `dhmd denoise` on one self-contained web page."""

import argparse

from dhmd_dask.errors import without_credentials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="what dhmd denoise wrote, or a saved model")
    parser.add_argument("report", metavar="REPORT", help="where to write, ending in .html")
    parser.add_argument(
        "--input",
        metavar="IN",
        help="the data that were denoised (default: the local path that OUT records)",
    )
    parser.add_argument("--title", metavar="TEXT", help="the page's heading (default: OUT)")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a page that is not a report of dhmd"
    )


def run(args: argparse.Namespace) -> None:
    from dhmd_dask import plot

    plot.report(args.output, args.report, args.input, title=args.title, overwrite=args.overwrite)
    print(f"wrote {without_credentials(args.report)}")
