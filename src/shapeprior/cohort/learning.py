"""The `learn` command's call."""

from collections.abc import Sequence
from pathlib import Path

from shapeprior.cohort.guards import check_outputs
from shapeprior.files.listing import PathLike, list_files
from shapeprior.grid.parallel import Progress, no_progress
from shapeprior.model.learning import learn
from shapeprior.model.model import Model


def learn_files(
    masks: PathLike | Sequence[PathLike],
    images: PathLike | Sequence[PathLike] | None,
    output: PathLike,
    *,
    labels: Sequence[int] | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Model:
    """Learn from folders of masks and images as `learn` does, and save the model at `output`.

    A path that cannot be written, or that is one of the examples, is refused before learning.
    """
    check_outputs([Path(output)], list_files(masks) + (list_files(images) if images else []))
    model = learn(masks, images or None, labels=labels, jobs=jobs, progress=progress)
    model.save(output)
    return model
