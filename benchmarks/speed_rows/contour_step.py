"""One step of a geodesic active contour on a 140 x 75 x 60 volume, band upkeep included.

Both sides get the same edge map, weights and start, and inflate an ellipsoid inside a larger
noisy one. A step's time is the difference between a long and a short run, divided by their
difference in steps, so neither side's set-up counts. The long run ends when the contour holds
nine tenths of the object, so both sides are timed over the same journey, while they move.
Accuracy is the Dice of a run that is long enough to settle.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.levelset.engine import evolve_contour
from shapeprior.levelset.terms import Edges
from speed_rows import Comparison, Setup, Timing, best_time

GRID = Grid.regular((140, 75, 60))
RADII = np.array([50, 24, 18])
START_SCALE = 0.5
SHORT, SETTLED = 4, 400  # steps


def comparisons(setup: Setup) -> Iterator[Comparison]:
    radius = np.linalg.norm((GRID.points() - GRID.centre) / RADII, axis=-1)
    truth, start = radius < 1, ((radius - START_SCALE) * RADII.min()).astype(np.float32)
    edges = Edges(truth + np.random.default_rng(0).normal(0, 0.1, GRID.shape))

    def timing(evolve: Callable[[int], Array]) -> Timing:
        steps = bisect_left(
            range(SETTLED), 0.9 * truth.sum(), lo=SHORT + 1, key=lambda n: evolve(n).sum()
        )
        short, _ = best_time(lambda: evolve(SHORT), 5)
        long, _ = best_time(lambda: evolve(steps), 5)
        mask = evolve(SETTLED)
        dice = 2 * (mask & truth).sum() / (mask.sum() + truth.sum())
        return Timing(
            (long - short) / (steps - SHORT), f"Dice {dice:.3f}; the journey takes {steps} steps"
        )

    def ours() -> Timing:
        force = edges.force(start, GRID)

        class Precomputed:
            interval, everywhere = 0, False

            def force(self, phi, grid):
                return force

        terms = [Precomputed()]
        return timing(lambda n: evolve_contour(start, GRID, terms, max_steps=n).mask)

    def simpleitk() -> Timing:
        import SimpleITK as sitk

        level_set, g = sitk.GetImageFromArray(start), sitk.GetImageFromArray(edges.stopping(GRID))
        contour = sitk.GeodesicActiveContourLevelSetImageFilter()
        contour.SetPropagationScaling(edges.balloon)
        contour.SetCurvatureScaling(edges.smoothing)
        contour.SetAdvectionScaling(edges.attraction)
        contour.SetMaximumRMSError(0)

        def evolve(steps: int) -> Array:
            contour.SetNumberOfIterations(steps)
            return sitk.GetArrayFromImage(contour.Execute(level_set, g)) < 0

        return timing(evolve)

    yield Comparison(
        "One contour step, 140×75×60", ours, {"SimpleITK geodesic active contour": simpleitk}
    )
