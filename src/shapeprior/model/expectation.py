"""The Dice to expect of new images, from the few examples that were held out."""

from collections.abc import Sequence

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import ordered_map
from shapeprior.model.lessons import Lesson
from shapeprior.model.looks import Looks
from shapeprior.model.reader import view_dice

_MOST_GLIMPSES = {2: 32, 3: 20}


def expected_dice(
    dices: Array, held_out: Sequence[int], looks: Looks, lessons: Sequence[Lesson], jobs: int | None
) -> float:
    """Return the mean of the `dices` of the lessons `held_out`, had they been as hard as any.

    A few examples may by chance be the hardest or the easiest. A glimpse of every example tells
    how hard each is, and the error is scaled by that ratio.
    """
    if not looks.networks and looks.fusion is None:
        return float(dices.mean())  # a pixel classifier would find those easier that it learned on

    def hardness(number: int) -> float:
        view = lessons[number].detail.on(lessons[number].frame)
        chances = looks.glimpse(view.values, view.seen > 0.5, view.grid, number)
        return 1.001 - view_dice(chances, view)  # never 0, which would leave no ratio

    others = np.random.default_rng(0).permutation(np.setdiff1d(range(len(lessons)), held_out))
    numbers = [*held_out, *others.tolist()][: _MOST_GLIMPSES[looks.frame.grid.ndim]]
    errors = np.array(list(ordered_map(hardness, numbers, jobs)))
    return max(float(1 - (1 - dices.mean()) * errors.mean() / errors[: len(held_out)].mean()), 0.0)
