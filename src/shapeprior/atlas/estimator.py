"""Alternating between the images' warps and their mean."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from shapeprior.atlas.langevin import Langevin
from shapeprior.atlas.samples import Loaded, Mapper, Sample, Samples, Shelf, each
from shapeprior.atlas.shrinkage import BASES, above_noise, noise_variance, shrunk
from shapeprior.atlas.update import Aligned, Average, accumulate, as_it_lies
from shapeprior.atlas.warps import Family, Fitter, Match, Warp, centred
from shapeprior.deform.aligner import reduced
from shapeprior.deform.optimisers import Optimiser
from shapeprior.deform.registration import OPTIMISERS, SIMILARITIES, TRANSFORMS
from shapeprior.deform.similarities import Similarity
from shapeprior.grid.errors import InputError, check_choice
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import resample_labels

METHODS = (*OPTIMISERS, "stochastic-em")

_ROUNDS = {1: 4, 2: 3, 3: 1}  # at full size
_STEPS = {1: 12, 2: 12, 3: 6}  # a round
_MOST_SHARPENED = 5000  # samples; in larger images the blur does not steer the warps
_STIFFNESS = {1: 8.0, 2: 4.0, 3: 0.1}  # the penalty, over the residual's variance
_NOISY = 0.03**2
_NOISE_WEIGHT = 20.0  # a supple warp would find the mean in noise alone
_LEAST_VARIANCE = 1e-3
_DRAWS, _CHAIN = 4, 30


@dataclass(frozen=True)
class MeanSettings:
    """How a mean is fitted. The defaults suit any images.

    Attributes
    ----------
    transform
        "translation", "rigid", "similarity" or "affine"; or an affine map with B-splines, as a
        displacement ("small") or as a velocity ("diffeomorphic").
    similarity
        What each warp minimises: the "squared" difference, local "correlation", which ignores
        uneven light, or "mutual" information. By default it is the squared difference for
        curves and noisy images, and local correlation for others.
    method
        "descent"; "annealing", which can leave a local minimum in the first rounds; or
        "stochastic-em", which goes on to average over random draws of each warp.
    iterations
        Most rounds of fitting at full size. They stop when the contrast does not fall.
    stiffness
        Multiplies the penalty on each warp's mean squared slope.
    bound
        Largest size of a spline's coefficient, as a share of the longest side.
    basis
        "wavelet" or "cosine", to penalise the mean's coefficients in that basis, or "none". By
        default it is "wavelet" for noisy images and "none" for others.
    shrinkage
        Multiplies that penalty, which is set from the noise.
    seed
        Seeds "stochastic-em" and the first guess of clusters.
    """

    transform: str = "diffeomorphic"
    similarity: str | None = None
    method: str = "descent"
    iterations: int | None = None
    stiffness: float = 1.0
    bound: float | None = None
    basis: str | None = None
    shrinkage: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("transform", self.transform, TRANSFORMS)
        check_choice("similarity", self.similarity or "squared", SIMILARITIES)
        check_choice("method", self.method, METHODS)
        check_choice("basis", BASES[0] if self.basis is None else self.basis, BASES)
        for name in "iterations", "stiffness", "bound", "shrinkage":
            if (size := getattr(self, name)) is not None and not 0 < size < math.inf:
                raise InputError(f"{name}={size} is not usable. Give a number above zero.")
        if self.method == "stochastic-em" and self.similarity not in (None, "squared"):
            raise InputError("The stochastic-em method models squared noise. Drop the similarity.")

    def measure(self, ndim: int, variance: float, noise: float) -> tuple[Similarity, float]:
        """Return the similarity and the weight of roughness beside it.

        `variance` is that of the residual, and `noise` that of the images' white noise.
        """
        plain = ndim == 1 or noise > _NOISY or self.method == "stochastic-em"
        name = self.similarity or ("squared" if plain else "correlation")
        similarity, penalty = SIMILARITIES[name]
        if name == "squared":
            penalty = _STIFFNESS[ndim] * max(variance + _NOISE_WEIGHT * noise, _LEAST_VARIANCE)
        return similarity, self.stiffness * penalty

    def template(self, aligned: Aligned, average: Average, steps: int) -> Array:
        """Return the mean after `steps` of least squares, and after its penalty if it has one."""
        images = len({index for index, _ in aligned.warps})
        values, noise = average.values, average.variance / max(images - 1, 1)
        if steps:
            change = above_noise(aligned.sharpened(average, steps) - values, noise)
            # Where all images agree, interpolation blurred nothing, and a change is only ringing.
            reach = 3 * np.sqrt(average.variance)[..., None]
            values = values + np.clip(change, -reach, reach)
        return shrunk(values, self.basis or "none", self.shrinkage * float(np.median(noise)))


@dataclass(frozen=True, eq=False)
class Estimate:
    """Each image's match, the (index, warp) to average, and the full-size rounds' contrast."""

    matches: Sequence[Match]
    warps: Sequence[tuple[int, Warp]]
    contrast: tuple[float, ...] = ()

    @classmethod
    def of(cls, matches: Sequence[Match], contrast: tuple[float, ...] = ()) -> Estimate:
        matches = centred(matches)
        warps = [(index, m.warp) for index, m in enumerate(matches) if m.status == "ok"]
        return cls(matches, warps, contrast)


@dataclass(frozen=True, eq=False)
class Level:
    """The images at one resolution."""

    family: Family
    samples: Samples


@dataclass(frozen=True, eq=False)
class Estimator:
    """Fits the warps of `samples`, whose intensities span about 0 to 1 on the family's grid.

    `tick` is called after each fit of one image.
    """

    family: Family
    samples: Samples
    settings: MeanSettings = field(default_factory=MeanSettings)
    mapper: Mapper = map
    tick: Callable[[], None] = lambda: None

    def run(self, shifts: Array | None = None) -> Estimate:
        """Fit from the pixel mean, or from physical `shifts` (n, d) if those end better."""
        plain = accumulate(map(as_it_lies, each(self.samples)))
        start = float(np.average(plain.variance, weights=plain.mass))
        estimate = replace(self.posed(shifts), contrast=(start,))
        for number, level in enumerate(self._bending_levels()):
            later = self._round(estimate, level, self.family.bends, first=not number)
            if len(later.contrast) > 2 and later.contrast[-1] >= later.contrast[-2]:
                break
            estimate = later
        return self._drawn(estimate) if self.settings.method == "stochastic-em" else estimate

    def rounds(self, shifts: Array | None = None) -> int:
        """Return how many times at most `run` fits each image."""
        draws = _DRAWS if self.settings.method == "stochastic-em" else 0
        posing = len(self._starts(shifts)) * len(self._posing_levels())
        return posing + len(self._bending_levels()) + draws

    def posed(self, shifts: Array | None = None) -> Estimate:
        """Fit the linear maps alone, on coarse copies."""
        trials = []
        for start in self._starts(shifts):
            estimate = Estimate.of([Match(self.family.shifted(shift)) for shift in start])
            for number, level in enumerate(self._posing_levels()):
                estimate = self._round(estimate, level, False, first=not number)
            trials.append(estimate)
        return min(trials, key=lambda trial: np.mean([m.contrast for m in trial.matches]))

    def template(self, estimate: Estimate, level: Level | None = None) -> Array:
        """Return the mean under the warps of `estimate`, on the family's grid or on a `level`."""
        level = level or self._levels[-1]
        aligned = Aligned(level.family, level.samples, estimate.warps, self.mapper)
        steps = 2 * (level is self._levels[-1] and level.family.grid.size < _MOST_SHARPENED)
        # Unless the mean is rid of noise, each image matches its own noise there.
        return self.against_noise("cosine").template(aligned, aligned.average(), steps)

    def against_noise(self, basis: str) -> MeanSettings:
        """Return the settings, with this `basis` if they leave it open and the images are noisy."""
        if self.settings.basis is None and self.noise > _NOISY:
            return replace(self.settings, basis=basis)
        return self.settings

    @cached_property
    def noise(self) -> float:
        """The variance of white noise in a typical image."""
        some = itertools.islice(each(self.samples), 8)
        return float(np.median([noise_variance(sample.values) for sample in some]))

    @cached_property
    def _levels(self) -> list[Level]:
        """The pyramid, coarsest first."""
        levels = [Level(self.family, self.samples)]
        for factor in self.family.factors()[-2::-1]:
            finer, spacing = levels[0], factor * self.family.unit
            grid = reduced(finer.samples[0].values, finer.family.grid, spacing)[1]
            copies = self.mapper(partial(_reduced, finer.family.grid, spacing), each(finer.samples))
            levels.insert(0, Level(self.family.on(grid), Shelf(copies)))
        return levels

    def _posing_levels(self) -> list[Level]:
        coarse = self._levels[:-1] or self._levels
        return [coarse[0], *coarse[:3]]

    def _bending_levels(self) -> list[Level]:
        levels = self._levels
        finest = self.settings.iterations or _ROUNDS[self.family.grid.ndim]
        return [*levels[1:-1][-3:], *levels[-2:-1] * 2, *levels[-1:] * finest]

    def _starts(self, shifts: Array | None) -> list[Array]:
        none = np.zeros((len(self.samples), self.family.grid.ndim))
        return [none, shifts] if shifts is not None and shifts.any() else [none]

    def _round(self, estimate: Estimate, level: Level, bending: bool, first: bool) -> Estimate:
        """Fit the mean to the warps, and then every warp to the mean."""
        anneals = first and self.settings.method == "annealing"
        optimiser = OPTIMISERS["annealing" if anneals else "descent"]
        fitter = self._fitter(estimate, level, bending, _STEPS[self.family.grid.ndim], optimiser)
        return self._refitted(estimate, level, fitter, self.template(estimate, level))

    def _fitter(
        self, estimate: Estimate, level: Level, bending: bool, steps: int, optimiser: Optimiser
    ) -> Fitter:
        ndim, schedule = self.family.grid.ndim, ((1.0, steps),)
        variance = typical_contrast(estimate.matches)
        similarity, penalty = self.settings.measure(ndim, variance, self.noise)
        posing, bends = ((), schedule) if bending else (schedule, ())
        bound = self.settings.bound
        return Fitter(level.family, posing, bends, penalty, similarity, bound, optimiser)

    def _refitted(
        self, estimate: Estimate, level: Level, fitter: Fitter, template: Array
    ) -> Estimate:
        items = enumerate(zip(each(level.samples), (m.warp for m in estimate.matches), strict=True))
        matches = []
        for match in self.mapper(partial(_match, fitter, template), items):
            matches.append(match)
            self.tick()
        matches, history = _without_strangers(matches), estimate.contrast
        if level is self._levels[-1]:
            history += (float(np.mean([m.contrast for m in matches if m.status == "ok"])),)
        return Estimate.of(matches, history)

    def _drawn(self, estimate: Estimate) -> Estimate:
        """Draw each warp from its posterior, and average the mean's statistics over the draws."""
        level, draws = self._levels[-1], list[tuple[int, Warp]]()
        for number in range(_DRAWS):
            template = self.template(estimate)
            noise = max(typical_contrast(estimate.matches), 1e-6)
            chain = Langevin(2 * noise / template.size, (self.settings.seed, number))
            fitter = self._fitter(estimate, level, self.family.bends, _CHAIN, chain)
            estimate = self._refitted(estimate, level, fitter, template)
            draws += estimate.warps
            usable = dict(estimate.warps)
            estimate = replace(estimate, warps=[draw for draw in draws if draw[0] in usable])
        return estimate


def typical_contrast(matches: Sequence[Match]) -> float:
    """Return the median of the usable images' mean squared residuals."""
    return float(np.median([match.contrast for match in matches if match.status == "ok"]))


def _reduced(grid: Grid, spacing: float, sample: Sample) -> Sample:
    values, coarse = reduced(sample.values, grid, spacing)
    return Loaded(values, resample_labels(sample.seen.view(np.uint8), grid, coarse).view(bool))


def _match(fitter: Fitter, template: Array, item: tuple[int, tuple[Sample, Warp]]) -> Match:
    index, (sample, warp) = item
    if isinstance(chain := fitter.optimiser, Langevin):
        fitter = replace(fitter, optimiser=replace(chain, seed=(*chain.seed, index)))
    return fitter.match(template, sample, warp)


def _without_strangers(matches: list[Match]) -> list[Match]:
    """Mark as diverged the images that resemble the mean far less than the others do."""
    usual = float(np.median([match.correlation for match in matches]))
    matches = [
        replace(m, status="diverged") if m.status == "ok" and m.correlation < usual / 2 else m
        for m in matches
    ]
    if not any(match.status == "ok" for match in matches):
        raise InputError(
            "Every image's warp folded or diverged. Give images of one kind of object."
        )
    return matches
