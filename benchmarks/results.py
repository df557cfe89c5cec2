"""The file of results: a list with one record for each case of each part."""

import json
from pathlib import Path

FILE = Path(__file__).with_name("results.json")


def load(file: Path) -> list[dict]:
    return json.loads(file.read_text()) if file.exists() else []


def merge(file: Path, record: dict) -> None:
    """Replace the record of the same part and case, and keep the rest."""
    record = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.4g}"))
    lines = {(each["part"], *each["case"]): json.dumps(each) for each in [*load(file), record]}
    file.write_text("[\n" + ",\n".join(lines.values()) + "\n]\n")
    print(json.dumps(record), flush=True)
