"""Time dhmd beside its peers, and merge each result into a JSON file as it comes.

`python benchmarks/tables.py` then writes the tables of docs/performance.md.
"""

import argparse
import sys
import traceback
from pathlib import Path

import results
from options import Options
from parts import PARTS


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:<10}{p.__doc__.splitlines()[0]}" for name, p in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="default: all of those below")
    add("--only", nargs="+", default=[], metavar="NAME", help="workloads, peers, features or sizes")
    add("--seeds", nargs="+", type=int, default=[1], help="fits takes all, the rest the first")
    add("--scale", type=float, default=1.0, help="this share of the entries, for a trial")
    add("--folder", type=Path, default=Path(__file__).with_name("stores"), help="for the stores")
    add("--peer-limit", type=float, default=20, metavar="SCANS", help="default: 20")
    add("--file", type=Path, help="a small input with `data` and `ivar`, such as boss_qso.nc")
    add("--results", type=Path, help="default: results.json here, or trial.json in the folder")
    return parser


def main() -> int:
    args = vars(parser().parse_args())
    parts, file, options = args.pop("parts") or PARTS, args.pop("results"), Options(**args)
    names = [name for part in PARTS.values() for name in getattr(part, "NAMES", ())]
    for asked, known in (parts, PARTS), (options.only, dict.fromkeys(names)):
        if unknown := set(asked) - set(known):
            parser().error(f"no {unknown.pop()!r}; choose from {', '.join(known)}")
    file = file or (results.FILE if options.scale == 1 else options.folder / "trial.json")
    options.folder.mkdir(parents=True, exist_ok=True)
    status = 0
    for name in parts:
        try:
            for record in PARTS[name].measure(options):
                results.merge(file, {"part": name, **record})
        except Exception:  # The other parts of a long run are still worth having.
            traceback.print_exc()
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
