"""Learning a model from outlined examples."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from shapeprior.files.examples import Sources, load_examples
from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import Progress, no_progress, ordered_map
from shapeprior.model.looks import Looks
from shapeprior.model.model import Model
from shapeprior.model.outlining import Weights
from shapeprior.model.shapes import LabelShape

MOST_LABELS = 32


def learn(
    masks: Sources,
    images: Sources | None = None,
    *,
    labels: Sequence[int] | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Model:
    """Learn the shapes, and with `images` the appearance, of one kind of object.

    Parameters
    ----------
    masks, images
        A folder, a list of folders, or a list of paths, arrays or `Image`s. Folders are paired by
        case name, and other lists in order.
    labels
        The label values to learn; all by default.
    jobs
        Threads to use; all cores by default. The model does not depend on it.
    """
    examples = load_examples(masks, images, labels)
    outlines = [example.mask for example in examples]
    values = tuple(sorted({int(v) for m in outlines for v in np.unique(m.array[m.array > 0])}))
    if len(values) > MOST_LABELS:
        raise InputError(
            f"The masks have {len(values)} label values, and a model holds at most {MOST_LABELS}. "
            "Choose some with --labels."
        )
    shapes: list[LabelShape] = []
    for shape in ordered_map(lambda value: LabelShape.learn(value, outlines), values, jobs):
        shapes.append(shape)
        progress("Learning the shapes", len(shapes), len(values))
    with threadpool_limits(1, user_api="blas"):
        looks = None if images is None else Looks.learn(examples, values, jobs, progress)
    return Model(len(examples), tuple(shapes), looks, Weights())
