"""Run one method on one trial: dhmd once, and a peer at each rank or setting."""

from dataclasses import dataclass

import numpy as np
from filters import FILTERS, denoised
from peers import PEERS, Peer
from protocols import Trial

METHODS = ("dhmd", *PEERS, *FILTERS)
RANKS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
MISSES_BEFORE_STOPPING = 2


@dataclass(frozen=True)
class Outcome:
    error: float | None = None
    rank: int | None = None
    failure: str | None = None


def methods(name: str, protocol: str) -> list[str]:
    """BM4D needs a cube without gaps."""
    is_full_cube = name == "muse" and protocol != "hidden"
    return [method for method in METHODS if method != "bm4d" or is_full_cube]


def score(method: str, trial: Trial) -> Outcome:
    try:
        if method in FILTERS:
            return _best([Outcome(trial.error(estimate)) for estimate in FILTERS[method](trial)])
        return _at_defaults(trial) if method == "dhmd" else _at_best_rank(PEERS[method], trial)
    except ImportError:
        raise  # a missing package is no failure of the method
    except Exception as failure:
        return Outcome(failure=f"{type(failure).__name__}: {failure}")


def _at_defaults(trial: Trial) -> Outcome:
    result = denoised(trial.given)
    error = trial.error(result["denoised"].to_numpy()[trial.given.grid.kept])
    return _best([Outcome(error, int(result.attrs["n_components"]))])


def _at_best_rank(peer: Peer, trial: Trial) -> Outcome:
    outcomes = []
    for centred in (True, False):
        at_rank = peer(trial.given, centred)
        least, misses = np.inf, 0
        for rank in RANKS:
            # ScreeNOT needs this, and no low-rank fit is of use beyond it.
            if 2 * rank + 1 >= min(trial.target.shape) or misses == MISSES_BEFORE_STOPPING:
                break
            error = trial.error(at_rank(rank))
            outcomes.append(Outcome(error, rank))
            # A tie is no miss: ScreeNOT often picks one rank under several bounds.
            least, misses = (error, 0) if error <= least else (least, misses + 1)
    return _best(outcomes)


def _best(outcomes: list[Outcome]) -> Outcome:
    finite = [outcome for outcome in outcomes if np.isfinite(outcome.error)]
    if not finite:
        return Outcome(failure="the estimate is not finite")
    return min(finite, key=lambda outcome: outcome.error)
