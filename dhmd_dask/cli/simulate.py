"""Write a noisy low-rank matrix of any size, with its true factors and noise."""

import argparse

from dhmd_dask.cli import _cluster, _options, _values
from dhmd_dask.errors import without_credentials

_PASSED_ON = ("strengths", "row_spread", "column_spread", "chunks", "dtype", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="where to write, ending in .zarr or .nc")
    _options.add_overwrite(parser)
    _options.add_quiet(parser)
    group = parser.add_argument_group("matrix", argument_default=argparse.SUPPRESS)
    for side, default in (("rows", 20_000), ("columns", 1_000)):
        group.add_argument(
            f"--{side}", type=_values.positive, default=default, metavar="N", help=f"({default})"
        )
    group.add_argument(
        "--strengths",
        type=_values.numbers,
        metavar="S,...",
        help="one for each component, in multiples of the weakest that can be found (20,8,5,3,2)",
    )
    for side in ("row", "column"):
        group.add_argument(
            f"--{side}-spread",
            type=float,
            metavar="S",
            help=f"standard deviation of the log of each {side}'s noise variance (1)",
        )
    group.add_argument(
        "--chunks", type=_values.sizes, metavar="ROWS,COLUMNS", help="(64 MB of whole rows)"
    )
    group.add_argument("--dtype", choices=("float32", "float64"), help="(float32)")
    group.add_argument("--seed", type=_values.non_negative, metavar="N", help="(0)")
    _cluster.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    small = 4 * args.rows * args.columns <= _cluster.SMALL_INPUT_BYTES
    cluster = _cluster.Cluster.prepare(args, small=small)

    from dhmd_dask import io
    from dhmd_dask._progress import show_progress
    from dhmd_dask.simulate import simulate

    io.check_output(args.output, overwrite=args.overwrite)
    options = {name: getattr(args, name) for name in _PASSED_ON if name in args}
    dataset = simulate(args.rows, args.columns, **options).drop_vars("signal")
    # As coordinates, the factors leave `data` as the only candidate for `dhmd denoise`.
    dataset = dataset.set_coords(["row_factors", "column_factors"])
    with cluster.client():
        progress = None if args.quiet else show_progress
        io.write_dataset(dataset, args.output, overwrite=args.overwrite, progress=progress)
    if not args.quiet:
        where = without_credentials(args.output)
        print(f"wrote {where}: {args.rows} x {args.columns}, rank {dataset.sizes['mode']}")
