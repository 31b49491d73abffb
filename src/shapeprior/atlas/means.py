"""The sharp mean of curves, pictures or volumes, from files or arrays."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shapeprior.atlas.estimator import Estimate, Estimator, MeanSettings
from shapeprior.atlas.modes import Modes, deformation_modes, intensity_modes
from shapeprior.atlas.placing import (
    Member,
    Placed,
    Placer,
    in_common_units,
    name_of,
    typical,
    value_range,
)
from shapeprior.atlas.samples import Mapper, Sample, Shelf, at_most
from shapeprior.atlas.update import Aligned, accumulate, as_it_lies
from shapeprior.atlas.warps import Family, Match
from shapeprior.deform.deformation import Deformation
from shapeprior.files.listing import PathLike, list_cases
from shapeprior.files.options import ReadOptions
from shapeprior.files.reading import Source
from shapeprior.grid.display import Displayed
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import Progress, no_progress, ordered_map
from shapeprior.grid.sampling import downsample

Sources = PathLike | Iterable[Source]

_WORKING = {1: 2048, 2: 40_000, 3: 600_000}  # samples, for fitting the warps
_SHARPENING_STEPS = {1: 4, 2: 4, 3: 1}
_MOST_SHARPENED = 4_000_000  # values; beyond, the blur of interpolation is too fine to matter


@dataclass(frozen=True, eq=False)
class Mean(Displayed):
    """The mean of deformed images, on the grid of the input of median size.

    Attributes
    ----------
    image, pixel_mean
        The mean, and the plain average beside it: float32, in the inputs' units and channels.
    variance
        The variance of the aligned images about the mean, averaged over channels.
    contrast
        The mean squared residual of the pixel mean, and after each full-size round, on
        intensities of 0 to 1.
    matches
        For each input, its warp, `status`, `contrast` and `correlation` with the mean.
    deformation_modes, intensity_modes
        The principal modes, if any were asked for.
    """

    image: Image
    pixel_mean: Image
    variance: Image
    contrast: tuple[float, ...]
    matches: tuple[Match, ...]
    family: Family
    placings: tuple[Array, ...]
    deformation_modes: Modes | None = None
    intensity_modes: Modes | None = None

    @property
    def statuses(self) -> tuple[str, ...]:
        """For each input "ok", or "folded" or "diverged" if it was left out."""
        return tuple(match.status for match in self.matches)

    def deformation(self, index: int) -> Deformation:
        """Return the map that carries input `index`, or its labels, onto the mean's grid."""
        field = self.family.backward(self.matches[index].warp)
        return Deformation(self.image, field, self.placings[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.image.__array__(dtype, copy)


def mean_image(
    images: Sources,
    *,
    modes: int = 0,
    jobs: int | None = None,
    executor: Executor | None = None,
    reading: ReadOptions | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Mean:
    """Estimate the image of which `images` are deformed, noisy copies.

    Parameters
    ----------
    images
        A folder; or paths, arrays or `Image`s; or an array that stacks them on its first axis.
        They may differ in size, geometry and intensity scale. Files are read as they are needed.
    modes
        How many principal modes of deformation and of intensity to find.
    jobs, executor
        Threads to use, or an executor instead. The result does not depend on either.
    settings
        Any of `MeanSettings`, such as `transform="translation"` or `basis="wavelet"`.
    """
    chosen, mapper = MeanSettings(**settings), partial(ordered_map, jobs=jobs, executor=executor)
    return mean_of(survey(images, reading, mapper), chosen, modes, mapper, progress)


def survey(images: Sources, reading: ReadOptions | None, mapper: Mapper) -> list[Member]:
    """Read each image once, to check it and to note its geometry and intensity scale."""
    if isinstance(images, Image):
        raise InputError("A mean takes several images, not one Image. Give a list of them.")
    is_path = isinstance(images, str | os.PathLike)
    sources: list[Any] = list(list_cases(images, options=reading) if is_path else images)  # type: ignore[arg-type]
    if not sources:
        raise InputError("No image was given. Give two or more.")
    named = ((name_of(source, index), source) for index, source in enumerate(sources))
    return list(mapper(partial(Member.of, reading), named))


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the inputs lie on the `reference`, their copies on `grid`, and shifts to try."""

    reference: Member
    grid: Grid
    placed: list[Placed]
    shifts: Array
    samples: Shelf


def laid_out(members: Sequence[Member], sizes: dict[int, int], mapper: Mapper) -> Layout:
    """Put the members on one grid, of at most `sizes[ndim]` samples."""
    reference = typical(members)
    grid = at_most(reference.grid, sizes[reference.grid.ndim])
    placer = Placer.on(reference, grid, max(member.channels for member in members))
    placed, shifts = [], []

    def copies() -> Iterator[Sample]:
        for place, shift, copy in mapper(placer.place, members):
            placed.append(place)
            shifts.append(shift)
            yield copy

    shelf = Shelf(copies())
    return Layout(reference, grid, placed, np.array(shifts), shelf)


def mean_of(
    members: Sequence[Member],
    settings: MeanSettings,
    modes: int,
    mapper: Mapper,
    progress: Progress,
    stage: str = "Averaging",
) -> Mean:
    """Fit the warps on small working copies, and average the originals under them."""
    if modes < 0:
        raise InputError(f"modes={modes} is not usable. Give 0 or more.")
    layout, fits = laid_out(members, _WORKING, mapper), itertools.count(1)
    family = Family(layout.grid, settings.transform)
    estimator = Estimator(
        family, layout.samples, settings, mapper, lambda: progress(stage, next(fits), total)
    )
    total: int = (estimator.rounds(layout.shifts) + 1) * len(members)
    estimate = estimator.run(layout.shifts)
    mean = _rendered(layout, estimator, estimate)
    if modes and len(estimate.warps) > 1:
        warps = list(dict(estimate.warps).items())
        aligned = Aligned(family, in_common_units(layout.placed, layout.grid), warps, mapper)
        template = downsample(mean.image.as_float(), mean.image.grid, layout.grid)
        mean = replace(
            mean,
            deformation_modes=deformation_modes(aligned, modes),
            intensity_modes=intensity_modes(aligned, template, modes),
        )
    progress(stage, total, total)
    return mean


def _rendered(layout: Layout, estimator: Estimator, estimate: Estimate) -> Mean:
    """Average the originals at the reference's own resolution."""
    placed, mapper = in_common_units(layout.placed, layout.reference.grid), estimator.mapper
    aligned = Aligned(estimator.family.on(layout.reference.grid), placed, estimate.warps, mapper)
    average = aligned.average()
    steps = _SHARPENING_STEPS[layout.grid.ndim] if average.values.size <= _MOST_SHARPENED else 0
    values = estimator.against_noise("wavelet").template(aligned, average, steps)
    limits = value_range(placed)
    values.clip(*limits, out=values)
    plain = accumulate(mapper(as_it_lies, placed)).values
    plain.clip(*limits, out=plain)
    like = layout.reference.read()
    has_channels = like.array.ndim > like.ndim or values.shape[-1] > 1
    return Mean(
        like.with_array(values if has_channels else values[..., 0]),
        like.with_array(plain if has_channels else plain[..., 0]),
        like.with_array(average.variance),
        estimate.contrast,
        tuple(estimate.matches),
        aligned.family,
        tuple(p.matrix for p in placed),
    )
