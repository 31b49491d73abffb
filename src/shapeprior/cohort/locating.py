"""The `locate` command's call."""

from functools import partial
from typing import Any

import numpy as np

from shapeprior.cohort.case import Case
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.runner import Run, run_cases
from shapeprior.files.listing import PathLike, Paths
from shapeprior.files.writing import Row, write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image
from shapeprior.grid.overlay import overlay
from shapeprior.grid.parallel import Progress, no_progress
from shapeprior.model.model import Model, load_model
from shapeprior.model.result import NOT_FOUND, Location


def locate_files(
    model: Model | PathLike,
    inputs: Paths,
    output: PathLike,
    options: RunOptions = DEFAULT_RUN,
    *,
    progress: Progress = no_progress,
    **settings: Any,
) -> Run:
    """Find the object in every file or folder of `inputs`.

    The folder `output` gets each case's boxes drawn in `overlays/`, and `results.csv` with a row
    for each object found, or one that says "not found". `settings` are keywords of
    `Model.locate`, such as `instances`, or of `RunOptions`.
    """
    options, settings = options.split(settings)
    if options.exports:
        raise InputError("Locating makes no outlines to export. Segment instead.")
    loaded = model if isinstance(model, Model) else load_model(model)
    if loaded.looks is None:
        raise InputError("This model knows only masks, so it cannot locate. Learn with --images.")
    loaded.check(**settings)
    return run_cases(
        partial(_locate_case, loaded, settings),
        inputs,
        output,
        ["instance", "score", *_pose_columns(loaded.ndim), "unit"],
        options.suited_to(loaded),
        stage="Locating",
        also_read=[] if isinstance(model, Model) else [model],
        progress=progress,
    )


def _pose_columns(ndim: int) -> list[str]:
    positions, angles = (["row", "column"], ["angle"])
    if ndim == 3:
        positions, angles = list("xyz"), [f"angle_{axis}" for axis in "xyz"]
    box = [f"{end}_{axis}" for axis in range(ndim) for end in ("start", "stop")]
    return [*positions, "scale", *angles, *box]


def _locate_case(model: Model, settings: dict[str, Any], case: Case) -> list[Row]:
    image = case.read_image()
    locations = model.locate(image, **settings)
    boxes = np.zeros(image.shape, np.uint8)
    for number, location in reversed(list(enumerate(locations, 1))):
        boxes[location.box] = number
    write_image(case.overlay_path, Image(overlay(image, boxes)))
    rows = [_row(number, location, image) for number, location in enumerate(locations, 1)]
    return rows or [{"status": NOT_FOUND}]


def _row(number: int, location: Location, image: Image) -> Row:
    pose = location.pose
    ends = [end for side in location.box for end in (side.start, side.stop)]
    values = [*pose.position, pose.scale, *np.degrees(pose.angles), *ends]
    cells = dict(zip(_pose_columns(image.ndim), values, strict=True))
    return {"instance": number, "score": location.score, **cells, "unit": image.unit}
