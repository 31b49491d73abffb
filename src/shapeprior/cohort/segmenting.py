"""The `segment` command's call."""

from functools import partial
from typing import Any

import numpy as np

from shapeprior.cohort.case import Case
from shapeprior.cohort.measurements import MEASUREMENT_COLUMNS, measure
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.outputs import save_mask
from shapeprior.cohort.runner import Run, run_cases
from shapeprior.files.listing import PathLike, Paths
from shapeprior.files.writing import Row
from shapeprior.grid.parallel import Progress, no_progress
from shapeprior.model.model import Model, load_model
from shapeprior.model.outlining import paint
from shapeprior.report.outlines import segment_page

SEGMENTING = "Segmenting"
"""The stage of this command, which also names its ledger."""

_COLUMNS = ("confidence", "review", "novelty", "nearest_examples")
_COORDINATES = ("coordinate_1", "coordinate_2")


def segment_files(
    model: Model | PathLike,
    inputs: Paths,
    output: PathLike,
    options: RunOptions = DEFAULT_RUN,
    *,
    progress: Progress = no_progress,
    **settings: Any,
) -> Run:
    """Outline the object in every file or folder of `inputs`.

    The folder `output` gets a mask for each case, its outlines in `overlays/`, `results.csv` with
    a row for each case and label, and `report.html`. A case that fails gets a row with its cause
    and no mask. `settings` are keywords of `Model.segment`, such as `prior_weight`, or of
    `RunOptions`.
    """
    options, settings = options.split(settings)
    loaded = model if isinstance(model, Model) else load_model(model)
    loaded.check(**settings)
    options.check_exports(loaded.ndim)
    return run_cases(
        partial(_segment_case, loaded, settings),
        inputs,
        output,
        ["instance", *MEASUREMENT_COLUMNS, *_COLUMNS, *_COORDINATES],
        options.suited_to(loaded),
        stage=SEGMENTING,
        also_read=[] if isinstance(model, Model) else [model],
        reporter=partial(segment_page, loaded),
        progress=progress,
    )


def _segment_case(model: Model, settings: dict[str, Any], case: Case) -> list[Row]:
    image = case.read_image()
    result = model.segment(image, **settings)
    rows = save_mask(case, image, result.mask, list(result.labels), result.probability)
    table: list[Row] = []
    for number, instance in enumerate(result.instances, 1):
        if len(result.instances) > 1:
            own = np.where(paint(instance.labels, image.grid), result.mask, 0)
            rows = [measure(image, own, label) for label in instance.labels]
        for row, found in zip(rows, instance.labels.values(), strict=True):
            table.append(
                {
                    "instance": number,
                    **row,
                    "confidence": found.confidence,
                    "review": "yes" if found.review else "no",
                    "novelty": found.novelty,
                    "nearest_examples": " ".join(map(str, found.neighbours)),
                    **dict(zip(_COORDINATES, found.coordinates, strict=False)),
                    "status": found.status,
                }
            )
    return table
