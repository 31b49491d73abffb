"""Which examples are most likely to be mislabelled."""

from dataclasses import dataclass

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.shape.flaws import Flaw, find_flaws
from shapeprior.shape.prior import ODD_NOVELTY, ShapePrior

_EXAMINED = 100  # the loneliest examples are searched for flaws


@dataclass(frozen=True, eq=False)
class Verdict:
    """The example in `row` of a prior, judged by the others.

    `novelty` is its distance to the nearest, as a multiple of the usual one. `flaws` lie on the
    prior's frame. `suspicion` is above 1 if it lies far from all others or has a clear flaw.
    """

    row: int
    novelty: float
    flaws: tuple[Flaw, ...]
    suspicion: float


def judge_examples(prior: ShapePrior) -> list[Verdict]:
    """Return a verdict on each example, the most suspect first."""
    count = len(prior.maps)
    if count == 1:
        return [Verdict(0, 0.0, (), 0.0)]
    novelties: Array = np.sqrt(np.partition(prior.between, 1)[:, 1]) / prior.typical_gap
    verdicts = []
    for rank, row in enumerate(np.argsort(-novelties).tolist()):
        flaws: list[Flaw] = []
        if rank < _EXAMINED:
            flaws, _ = find_flaws(prior, prior.maps[row] < 0, prior.frame, prior.tolerance, row)
        worst = flaws[0].severity / prior.tolerance if flaws else 0.0
        clear = tuple(flaw for flaw in flaws if flaw.severity > prior.tolerance)
        novelty = float(novelties[row])
        verdicts.append(Verdict(row, novelty, clear, max(novelty / ODD_NOVELTY, worst)))
    return sorted(verdicts, key=lambda verdict: -verdict.suspicion)
