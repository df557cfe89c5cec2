"""Markdown tables, and their places in a page."""

from pathlib import Path


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def fill(page: Path, texts: dict[str, str]) -> None:
    """Put each text between the marker comments that bear its name."""
    whole = page.read_text(encoding="utf-8")
    for name, text in texts.items():
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        start, stop = whole.index(opening) + len(opening), whole.index(closing)
        whole = f"{whole[:start]}\n{text}\n{whole[stop:]}"
    page.write_text(whole, encoding="utf-8")
