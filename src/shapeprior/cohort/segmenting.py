"""The `segment` command's call."""

import math
from functools import partial

from shapeprior.cohort.outputs import MEASUREMENT_COLUMNS, measure, save_mask
from shapeprior.cohort.runner import Case, Run, run_cases
from shapeprior.files.listing import PathLike, Paths
from shapeprior.files.reading import read_image
from shapeprior.files.writing import Row
from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import Progress, no_progress
from shapeprior.model.model import Model, load_model


def segment_files(
    model: Model | PathLike,
    inputs: Paths,
    output: PathLike,
    *,
    prior_weight: float = 1.0,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Run:
    """Outline the object in every file or folder of `inputs`.

    The folder `output` gets a mask for each case, its outlines in `overlays/`, and `results.csv`
    with a row for each case and label. A case that fails gets a row with its cause and no mask.
    `prior_weight` scales the shape prior's pull on the contour, and 0 turns it off.
    """
    if not (math.isfinite(prior_weight) and prior_weight >= 0):
        raise InputError(f"A prior weight of {prior_weight} is not usable. Give 0 or more.")
    loaded = model if isinstance(model, Model) else load_model(model)
    return run_cases(
        partial(_segment_case, loaded, prior_weight),
        inputs,
        output,
        [*MEASUREMENT_COLUMNS, "confidence"],
        stage="Segmenting",
        also_read=[] if isinstance(model, Model) else [model],
        jobs=jobs,
        progress=progress,
    )


def _segment_case(model: Model, prior_weight: float, case: Case) -> list[Row]:
    image = read_image(case.path)
    result = model.segment(image, prior_weight=prior_weight)
    save_mask(case, image, result.mask, model.labels)
    return [
        {
            **measure(image, result.mask, label),
            "confidence": float(found.confidence),
            "status": found.status,
        }
        for label, found in result.labels.items()
    ]
