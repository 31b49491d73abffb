"""The Dice to expect of new images, from the few examples that were held out."""

from collections.abc import Sequence

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import ordered_map
from shapeprior.model.lessons import Lesson
from shapeprior.model.looks import Looks
from shapeprior.model.reader import view_dice

_MOST_GLIMPSES = {2: 32, 3: 20}
_LEARNING_CURVE = 0.1  # the error falls at least as this power of the number of examples


def expected_dice(
    dices: Array, held_out: Sequence[int], looks: Looks, lessons: Sequence[Lesson], jobs: int | None
) -> float:
    """Return the mean of the `dices` of the lessons `held_out`, had they been as hard as any.

    A few examples may by chance be the hardest or the easiest. A glimpse of every example tells
    how hard each is, and the error is scaled by that ratio. It is scaled down a little too,
    since they were tested on a model of fewer examples.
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
    harder = errors.mean() / errors[: len(held_out)].mean()
    wiser = (1 - len(held_out) / len(lessons)) ** _LEARNING_CURVE
    return max(float(1 - (1 - dices.mean()) * harder * wiser), 0.0)
