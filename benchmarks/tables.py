"""Write the tables of docs/performance.md from the results of run.py."""

import argparse
from pathlib import Path

import results
from accuracy.pages import fill, table
from parts import PARTS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=results.FILE)
    parser.add_argument("--page", type=Path, default=PAGE)
    args = parser.parse_args()
    records, tables = results.load(args.results), {}
    for name, part in PARTS.items():
        if rows := list(part.rows([record for record in records if record["part"] == name])):
            header = list(dict.fromkeys(heading for row in rows for heading in row))
            tables[name] = table(header, [[str(row.get(h, "")) for h in header] for row in rows])
    fill(args.page, tables)


if __name__ == "__main__":
    main()
