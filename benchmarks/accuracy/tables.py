"""Write the outcomes into the page, between its marker comments."""

from pathlib import Path
from statistics import geometric_mean

from pages import fill, table
from scoring import METHODS, Outcome

TITLES = {
    "dhmd": "dhmd",
    "svd": "SVD",
    "wls": "WLS",
    "robusta": "Robusta",
    "dyson": "Dyson",
    "screenot": "ScreeNOT",
    "gaussian": "Gaussian",
    "bm4d": "BM4D",
}
RIVALS = METHODS[1:]
Line = dict[str, Outcome]  # by method
Lines = dict[tuple[str, str], Line]  # by set and protocol


def write(page: Path, lines: Lines) -> None:
    fill(page, {"summary": _summary(lines), "losses": _losses(lines), "errors": _errors(lines)})


def _summary(lines: Lines) -> str:
    rivals = {TITLES[peer]: [(line, peer) for line in lines.values()] for peer in RIVALS}
    rivals["the best peer of each trial"] = [(line, _best_peer(line)) for line in lines.values()]
    rows = []
    for title, pairs in rivals.items():
        ratios = [ratio for line, peer in pairs if (ratio := _ratio(line, peer)) is not None]
        if ratios:
            wins = f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
            rows.append([title, wins, f"{geometric_mean(ratios):.3f}", f"{max(ratios):.3f}"])
    return table(["against", "dhmd is better in", "geometric mean ratio", "worst ratio"], rows)


def _losses(lines: Lines) -> str:
    rows = []
    for (name, protocol), line in lines.items():
        peer = _best_peer(line)
        ratio = _ratio(line, peer)
        if ratio is not None and ratio > 1:
            ahead = [TITLES[other] for other in RIVALS if (_ratio(line, other) or 0) > 1]
            rows.append([f"`{name}`", protocol, ", ".join(ahead), TITLES[peer], f"{ratio - 1:.2%}"])
    header = ["set", "protocol", "beaten by", "best", "dhmd's error is higher by"]
    return table(header, rows) if rows else "No peer has a lower error in any trial."


def _errors(lines: Lines) -> str:
    rows, failures = [], []
    for (name, protocol), line in lines.items():
        ratio = _ratio(line, _best_peer(line))
        cells = [_cell(line, method) for method in METHODS]
        rows.append([f"`{name}`", protocol, *cells, "" if ratio is None else f"{ratio:.3f}"])
        failures += [
            f"\n\n{TITLES[method]} failed on `{name}`, {protocol}: `{outcome.failure}`."
            for method, outcome in line.items()
            if outcome.failure
        ]
    header = ["set", "protocol", *(TITLES[method] for method in METHODS), "ratio"]
    return table(header, rows) + "".join(failures)


def _cell(line: Line, method: str) -> str:
    if method not in line:
        return ""
    if line[method].failure:
        return "failed"
    errors = _finished(line)
    text = f"{errors[method]:#.4g}".rstrip(".")
    if errors[method] == min(errors.values()):
        text = f"**{text}**"
    return text if line[method].rank is None else f"{text} ({line[method].rank})"


def _finished(line: Line) -> dict[str, float]:
    return {method: outcome.error for method, outcome in line.items() if not outcome.failure}


def _best_peer(line: Line) -> str | None:
    errors = _finished(line)
    return min((peer for peer in RIVALS if peer in errors), key=errors.get, default=None)


def _ratio(line: Line, peer: str | None) -> float | None:
    errors = _finished(line)
    return errors["dhmd"] / errors[peer] if {"dhmd", peer} <= errors.keys() else None
