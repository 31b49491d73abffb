"""The `contour` command's call."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from shapeprior.cohort.case import Case
from shapeprior.cohort.measurements import MEASUREMENT_COLUMNS
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.outputs import save_mask
from shapeprior.cohort.runner import Run, run_cases
from shapeprior.files.atomic import atomic_write
from shapeprior.files.listing import Entry, PathLike, Paths
from shapeprior.files.pairing import on_grid_of
from shapeprior.files.reading import read_mask
from shapeprior.files.writing import Row
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.overlay import overlay
from shapeprior.grid.parallel import Progress, no_progress
from shapeprior.levelset.contours import ContourSettings, evolve
from shapeprior.levelset.engine import StopReason
from shapeprior.levelset.starts import Box
from shapeprior.model.result import FOUND

_LABEL = 255
_MOST_FRAMES = 60


def contour_files(
    inputs: Paths,
    output: PathLike,
    options: RunOptions = DEFAULT_RUN,
    *,
    init: PathLike | None = None,
    box: Box | None = None,
    template: PathLike | None = None,
    animate: bool = False,
    progress: Progress = no_progress,
    **settings: Any,
) -> Run:
    """Outline every file or folder of `inputs` with `evolve`.

    The folder `output` gets a mask for each case, its outline in `overlays/`, with `animate` a
    GIF in `animations/`, and `results.csv`, whose status says why any contour did not converge.
    `init` is one mask, or a folder with a mask for each case. `settings` are fields of
    `ContourSettings` or of `RunOptions`.
    """
    options, settings = options.split(settings)
    chosen = ContourSettings(**settings)
    if init is not None and box is not None:
        raise InputError("There are two starts, a mask and a box. Give one of them.")
    shape = None if template is None else read_mask(template, options.reading)
    ranges = box and [(s.start, s.stop) if isinstance(s, slice) else s for s in box]
    return run_cases(
        partial(_contour_case, chosen, init is not None, ranges, shape, animate),
        inputs,
        output,
        [*MEASUREMENT_COLUMNS, "steps"],
        options,
        stage="Contouring",
        also_read=[] if template is None else [template],
        companions=_starts(init, options),
        progress=progress,
    )


def _starts(init: PathLike | None, options: RunOptions) -> Callable[[Entry], list[Entry]]:
    masks = [] if init is None else options.list_cases(init, masks=True)
    if init is None or not Path(init).is_dir():
        return lambda case: masks
    by_name = {mask.name: [mask] for mask in masks}
    return lambda case: by_name.get(case.name, [])


def _contour_case(
    settings: ContourSettings,
    needs_start: bool,
    box: Box | None,
    template: Image | None,
    animate: bool,
    case: Case,
) -> list[Row]:
    image, start = case.read_image(), None
    if needs_start:
        if not case.companions:
            raise InputError(f"No start is named '{case.name}'. Add its mask to the --init folder.")
        start = on_grid_of(
            read_mask(case.companions[0], case.options.reading), image, case.options.reading
        )
    film = _Film(image)
    callback = film.record if animate else None
    result = evolve(
        image, init=start, box=box, template=template, callback=callback, **asdict(settings)
    )
    (row,) = save_mask(case, image, result.mask * np.uint8(_LABEL), [_LABEL])
    if animate:
        film.save(case.folder / "animations" / f"{case.name}.gif", result.mask)
    status = FOUND if result.reason is StopReason.CONVERGED else result.reason.value
    return [{**row, "steps": result.steps, "status": status}]


class _Film:
    """Evenly spaced pictures of one evolution, however many steps it takes."""

    def __init__(self, image: Image) -> None:
        self._image, self._every = image, 1
        self._frames: list[Array] = []

    def record(self, step: int, phi: Array) -> None:
        if (step - 1) % self._every == 0:
            self._frames.append(self._drawn(phi < 0))
        if len(self._frames) == _MOST_FRAMES:
            self._frames, self._every = self._frames[::2], 2 * self._every

    def save(self, path: Path, last: Array) -> None:
        frames = [
            PIL.Image.fromarray(frame).quantize(method=PIL.Image.Quantize.MAXCOVERAGE)
            for frame in (*self._frames, self._drawn(last))
        ]
        milliseconds = [80] * len(self._frames) + [1500]
        with atomic_write(path) as temporary:
            frames[0].save(
                temporary, save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
            )

    def _drawn(self, inside: Array) -> Array:
        return overlay(self._image, inside.view(np.uint8), [1])
