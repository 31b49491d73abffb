"""Where to start a contour when only masks were learned.

A few typical examples are slid over the image near their usual place. The best is the one whose
inside differs most from its surroundings, whichever is brighter.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import in_view, resample
from shapeprior.model.contrast import intensities
from shapeprior.model.shapes import LabelShape

_TEMPLATES = {2: 10, 3: 4}
_SIZES = {2: (0.8, 1.0, 1.25), 3: (0.9, 1.0, 1.1)}  # multiples of an example's own
_CELLS = {2: 11, 3: 8}  # to a radius
_RIM = 0.25  # width of the surroundings, in radii
_LEAST_SPREAD = 0.06  # of positions in radii, and of log sizes
_SEARCH = {2: 12.0, 3: 0.7}  # least distance searched from the usual position, in radii
_HABIT = 0.1  # loss of log score at one spread from the usual position or size
_ANYWHERE = 0.5  # so an object that stands out three times as much may be anywhere
_FAINT = 0.05  # below this share of variance, habit decides


@dataclass(frozen=True, eq=False)
class Layout:
    """One example of each label, `rows[i]` of `shapes[i]`, each at `poses[i]`."""

    shapes: Sequence[LabelShape]
    rows: list[int]
    poses: list[Pose]

    @classmethod
    def of(cls, shapes: Sequence[LabelShape], number: int) -> Layout:
        """Lay out example `number` about its image's middle; others lend the labels it lacks."""
        rows = [s.examples.index(number) if number in s.examples else 0 for s in shapes]
        pairs = zip(shapes, rows, strict=True)
        return cls(shapes, rows, [Pose.at(-s.middles[r]) @ s.prior.pose_of(r) for s, r in pairs])

    @property
    def centre(self) -> Array:
        return np.mean([pose.position for pose in self.poses], axis=0)

    @property
    def radii(self) -> Array:
        """Each label's physical radius."""
        pairs = zip(self.shapes, self.poses, strict=True)
        return np.array([shape.prior.radius * pose.scale for shape, pose in pairs])

    @property
    def frames(self) -> list[Grid]:
        pairs = zip(self.shapes, self.poses, strict=True)
        return [shape.prior.frame.moved(pose.matrix) for shape, pose in pairs]

    def moved(self, centre: Array, factor: float) -> Layout:
        """Return the layout at another `centre`, `factor` times as large."""
        move = Pose.at(centre, factor) @ Pose.at(-self.centre)
        return Layout(self.shapes, self.rows, [move @ pose for pose in self.poses])

    def distances(self, grid: Grid) -> Array:
        """Return each label's physical signed distance, (labels, *grid.shape)."""
        parts = zip(self.shapes, self.rows, self.poses, self.frames, strict=True)
        return np.array(
            [
                resample(shape.prior.maps[row], frame, grid, shape.prior.radius) * pose.scale
                for shape, row, pose, frame in parts
            ]
        )


def best_layout(shapes: Sequence[LabelShape], image: Image) -> tuple[Layout, float]:
    """Return the layout that stands out most in `image`, and the share of variance it explains."""
    lead, ndim = max(shapes, key=lambda shape: len(shape.examples)), image.ndim
    # A picture has no physical size, so one with more pixels shows a larger object.
    zooms = image.grid.diagonal / lead.diagonals
    zooms = zooms if image.unit == "px" else np.ones(len(zooms))
    some = range(0, len(zooms), len(zooms) // 100 + 1)
    offsets = np.array([Layout.of(shapes, lead.examples[n]).centre * zooms[n] for n in some])
    trials = list(itertools.product(lead.prior.representatives(_TEMPLATES[ndim]), _SIZES[ndim]))
    layouts = [
        Layout.of(shapes, lead.examples[row]).moved(np.zeros(ndim), zooms[row] * size)
        for row, size in trials
    ]
    # Examples of like shape show how much the size varies for no other reason.
    sizes = np.log(lead.prior.scales * zooms)
    alike = np.argsort(lead.prior.between, axis=1)[:, :3]
    size_spread = np.sqrt(np.mean(np.square(sizes[alike] - sizes[:, None]))) + _LEAST_SPREAD
    radius = float(np.median([layout.radii.mean() for layout in layouts]))
    usual, spread = (
        image.grid.centre + offsets.mean(axis=0),
        offsets.std(axis=0) + _LEAST_SPREAD * radius,
    )
    if not in_view(image.grid, Grid.covering([usual], radius)).all():
        usual, spread = image.grid.centre, np.ptp(image.grid.corners, axis=0)

    cell = max(radius / _CELLS[ndim], image.spacing.min())
    corners = np.concatenate([frame.corners for layout in layouts for frame in layout.frames])
    half = np.ceil(np.abs(corners).max(axis=0) / cell).astype(int)
    window = Grid.covering([-half * cell - cell / 2, half * cell + cell / 2], cell)
    reach = np.maximum(4 * spread, _SEARCH[ndim] * radius)
    low = np.maximum(usual - reach, image.grid.corners.min(axis=0))
    high = np.minimum(usual + reach, image.grid.corners.max(axis=0))
    scene = Grid.covering([low - half * cell, high + half * cell], cell)
    valid = tuple(slice(2 * h, n) for h, n in zip(half, scene.shape, strict=True))
    centres = scene.points()[tuple(slice(h, -h) for h in half)]
    habit = np.exp(-_HABIT * np.square((centres - usual) / spread).sum(axis=-1))

    from scipy import fft

    values = intensities(image, scene)
    layers = np.moveaxis(np.concatenate([values, np.square(values).sum(-1)[..., None]], -1), -1, 0)
    size, axes = [fft.next_fast_len(n, True) for n in scene.shape], tuple(range(1, ndim + 1))
    spectra = fft.rfftn(layers, size, axes)

    def means(weights: Array) -> Array:
        kernel = fft.rfftn((np.flip(weights) / weights.sum()).astype(np.float32), size)
        return fft.irfftn(spectra * kernel, size, axes)[(slice(None), *valid)]

    scored = []
    for layout, (_, factor) in zip(layouts, trials, strict=True):
        phi = layout.distances(window).min(axis=0)
        inside = np.clip(0.5 - phi / cell, 1e-9, 1)
        inner, outer = (
            means(inside),
            means(np.clip(0.5 - (phi - _RIM * radius) / cell, inside, 1) - inside + 1e-9),
        )
        between = np.square(inner[:-1] - outer[:-1]).sum(axis=0) / 4
        total = (inner[-1] + outer[-1]) / 2 - np.square(inner[:-1] + outer[:-1]).sum(axis=0) / 4
        explained = between / (np.abs(total) + 0.02)
        usualness = habit * np.exp(-_HABIT * (np.log(factor) / size_spread) ** 2)
        scores = (explained + _FAINT) * (usualness + _ANYWHERE)
        place = np.unravel_index(scores.argmax(), scores.shape)
        scored.append((scores[place], layout.moved(centres[place], 1), float(explained[place])))
    return max(scored, key=lambda entry: entry[0])[1:]
