"""The `repair` command's call."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from shapeprior.cohort.case import Case
from shapeprior.cohort.measurements import MEASUREMENT_COLUMNS
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.outputs import save_mask
from shapeprior.cohort.runner import Run, run_cases
from shapeprior.files.listing import Entry, PathLike, Paths
from shapeprior.files.matching import match_cases
from shapeprior.files.pairing import on_grid_of
from shapeprior.files.reading import read_image
from shapeprior.files.writing import Row
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import Progress, no_progress
from shapeprior.grid.sampling import resample
from shapeprior.model.model import Model, load_model
from shapeprior.model.repairing import ABSENT, repair_mask
from shapeprior.report.outlines import labels_before, repair_page
from shapeprior.report.pictures import filled

_COLUMNS = ("changed", "added", "removed", "novelty_before", "novelty")


def repair_files(
    model: Model | PathLike,
    masks: Paths,
    output: PathLike,
    options: RunOptions = DEFAULT_RUN,
    *,
    images: Paths | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Run:
    """Repair every file or folder of `masks`, with the `images` of the same names if given.

    The folder `output` gets a mask for each case, its outlines in `overlays/`, `results.csv` with
    how much of each label changed and how unusual its shape is, and `report.html`. `settings` are
    keywords of `RunOptions`.
    """
    options = replace(options, **settings)
    loaded = model if isinstance(model, Model) else load_model(model)
    options.check_exports(loaded.ndim)
    partners: dict[tuple[Path, str], Entry] = {}
    if images is not None:
        cases, pictures = options.list_cases(masks, masks=True), options.list_cases(images)
        partners = {(m.path, m.name): found for m, found in match_cases(cases, pictures).pairs}
    return run_cases(
        partial(_repair_case, loaded, images is not None),
        masks,
        output,
        [*MEASUREMENT_COLUMNS, *_COLUMNS, "nearest_examples"],
        options,
        stage="Repairing",
        masks=True,
        also_read=[] if isinstance(model, Model) else [model],
        companions=lambda case: filter(None, [partners.get((case.path, case.name))]),
        reporter=partial(repair_page, loaded),
        progress=progress,
    )


def _repair_case(model: Model, needs_image: bool, case: Case) -> list[Row]:
    mask, image = case.read_mask(), None
    if needs_image:
        if not case.companions:
            raise InputError("No image has this mask's name. Add one, or leave out --images.")
        image = read_image(case.companions[0], case.options.reading)
        if case.options.reading.mask_grid is not None:
            mask = on_grid_of(mask, image, case.options.reading)
    repair = repair_mask(model, mask, image)
    backdrop, before = _backdrop(repair.original, image), labels_before(repair)
    rows = save_mask(case, backdrop, repair.mask, list(repair.labels), reference=before)
    return [
        {
            **row,
            **{column: getattr(outcome, column) for column in _COLUMNS},
            "nearest_examples": " ".join(map(str, outcome.neighbours)),
            "status": ABSENT if outcome.status == ABSENT else "ok",
        }
        for row, outcome in zip(rows, repair.labels.values(), strict=True)
    ]


def _backdrop(original: Image, image: Image | None) -> Image:
    """Return what the new outline is drawn over: the image, or else the mask as it was."""
    if image is None:
        return filled(original)
    if image.grid.matches(original.grid):
        return original.with_array(image.array)
    return original.with_array(resample(image.array, image.grid, original.grid))
