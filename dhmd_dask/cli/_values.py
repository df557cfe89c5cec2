"""Types of option values."""

import argparse


def positive(text: str) -> int:
    return _at_least(1, text)


def non_negative(text: str) -> int:
    return _at_least(0, text)


def count_or_auto(text: str) -> int | str:
    return text if text == "auto" else non_negative(text)


def number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def numbers(text: str) -> list[float]:
    return [float(part) for part in names(text)]


def counts(text: str) -> list[int]:
    return [non_negative(part) for part in names(text)]


def sizes(text: str) -> tuple[int, int]:
    parts = names(text.replace("x", ","))
    if len(parts) != 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form ROWS,COLUMNS")
    return positive(parts[0]), positive(parts[1])


def bounds(text: str) -> tuple[float | None, float | None]:
    if text.count(",") != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form LOW,HIGH or LOW, or ,HIGH")
    low, high = (float(part) if part.strip() else None for part in text.split(","))
    return low, high


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


def _at_least(least: int, text: str) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
    return int(text)
