"""Score dhmd and its peers on real data, and write the tables of docs/accuracy.md.

Outcomes are kept in results.json beside this file. Only the missing ones are computed,
unless --only names methods to compute again.
"""

import argparse
import json
import time
from dataclasses import asdict
from pathlib import Path

import matrices
import protocols
import tables
from scoring import METHODS, Outcome, methods, score

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results.json"
PAGE = HERE.parents[1] / "docs" / "accuracy.md"


def load() -> tables.Lines:
    lines: tables.Lines = {}
    for record in json.loads(RESULTS.read_text()) if RESULTS.exists() else []:
        trial, method = (record.pop("set"), record.pop("protocol")), record.pop("method")
        lines.setdefault(trial, {})[method] = Outcome(**record)
    return dict(sorted(lines.items(), key=lambda item: matrices.NAMES.index(item[0][0])))


def save(lines: tables.Lines) -> None:
    records = [
        json.dumps({"set": name, "protocol": protocol, "method": method, **asdict(outcome)})
        for (name, protocol), line in lines.items()
        for method, outcome in line.items()
    ]
    RESULTS.write_text("[\n" + ",\n".join(records) + "\n]\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds SET.nc for each set")
    parser.add_argument("cube", type=Path, help="minicube.fits from the mpdaf 3.6 wheel")
    parser.add_argument("--only", nargs="+", choices=METHODS, help="compute these methods again")
    parser.add_argument("--sets", nargs="+", choices=matrices.NAMES, default=matrices.NAMES)
    arguments = parser.parse_args()

    lines = load()
    for name in arguments.sets:
        matrix = matrices.read(name, arguments.folder, arguments.cube)
        print(name, matrix.data.shape)
        for protocol, trial in protocols.trials(matrix).items():
            line = lines.setdefault((name, protocol), {})
            wanted = arguments.only or set(METHODS) - set(line)
            for method in filter(wanted.__contains__, methods(name, protocol)):
                started = time.process_time()
                line[method] = score(method, trial)
                seconds = time.process_time() - started
                print(f"  {protocol} {method}: {line[method]}, {seconds:.1f} s of CPU", flush=True)
                save(lines)
    tables.write(PAGE, load())


if __name__ == "__main__":
    main()
