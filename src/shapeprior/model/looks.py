"""Finding the object in an image, and weighing the evidence around it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shapeprior.appearance.evidence import Evidence, soft_dice
from shapeprior.appearance.fusion import Fusion
from shapeprior.appearance.intensity import Normalised
from shapeprior.appearance.network import Network, network_inputs
from shapeprior.appearance.palette import sharpened
from shapeprior.appearance.probe import Probe
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import in_view, resample_labels
from shapeprior.model.finder import Finder
from shapeprior.model.framing import Frame, Scene
from shapeprior.model.outlining import Weights, main_pieces
from shapeprior.model.reader import Reader
from shapeprior.search.templates import PoseRange

_MOST_MOVES = 2
_SETTLED = 0.15  # shift in radii plus change of log scale
# Shares of the best match's score at which another may be a further object, or the true one.
_FAINTEST, _RIVALS = 0.5, 0.7


@dataclass(frozen=True, eq=False)
class Sighting:
    """The `evidence` on `grid`, the object's frame placed near `pose`.

    `values` is the normalised image there, `visible` its extent, and `votes` the labels of fused
    examples, if they are not part of the evidence. `inside` is where the evidence puts the object, and
    `score`, from 0 to 1, how firmly.
    """

    pose: Pose
    grid: Grid
    values: Array
    visible: Array
    evidence: Evidence
    votes: Array | None
    inside: Array
    score: float

    def weighed(self, weights: Weights) -> Evidence:
        """Return the evidence joined with the votes, or sharpened by a picture's own colours."""
        evidence = self.evidence
        if self.votes is not None:
            labels = evidence.labels + np.float32(weights.votes) * (self.votes - evidence.labels)
            evidence = Evidence(labels, evidence.covered)
        if self.grid.ndim == 3:  # tissues of one brightness lie all over a scan
            return evidence
        return sharpened(evidence, self.values, self.visible, weights.palette)

    def box_in(self, image: Grid) -> tuple[slice, ...]:
        """Return the slices of an array on `image` that hold the object."""
        indices = image.to_index(self.grid.to_physical(np.argwhere(self.inside)))
        reach = np.maximum(self.grid.spacing.min() / image.spacing / 2 - 0.5, 0)
        low = np.clip(np.rint(indices.min(axis=0) - reach), 0, image.shape)
        high = np.clip(np.rint(indices.max(axis=0) + reach) + 1, 0, image.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))

    def repeats(self, other: Sighting) -> bool:
        """Say whether both are mostly the same object."""
        shared = np.count_nonzero(
            self.inside & resample_labels(other.inside, other.grid, self.grid)
        )
        others = np.count_nonzero(other.inside) * other.grid.cell_volume / self.grid.cell_volume
        return bool(shared > 0.4 * min(np.count_nonzero(self.inside), others))


@dataclass(frozen=True, eq=False)
class Looks:
    """What the examples' images, of `channels` channels, say about the object.

    The evidence comes from the `networks`, which a backbone's `probe` or the `fusion` of examples
    may advise, or without them from the `reader`.
    """

    channels: int
    scene: Scene
    frame: Frame
    finder: Finder
    reader: Reader | None = None
    networks: tuple[Network, ...] = ()
    probe: Probe | None = None
    fusion: Fusion | None = None

    def sight(self, image: Image, pieces: int) -> Sighting:
        """Return the best sighting of an object that has up to `pieces` separate parts."""
        return self.sightings(self.normalised(image), pieces)[0]

    def normalised(self, image: Image) -> Normalised:
        return Normalised.of(image, self.channels, self.scene.grid(image.grid))

    def sightings(
        self, image: Normalised, pieces: int, count: int = 1, allowed: PoseRange | None = None
    ) -> list[Sighting]:
        """Return from 1 to `count` different sightings, the firmest first."""
        chance = None
        if self.networks and image.grid.ndim == 2:
            grid = self.scene.grid(image.grid)
            inputs = network_inputs(self._advised(image.on(grid)), np.ones(grid.shape), None)
            chance = Evidence.mean([n.predict(inputs) for n in self.networks]).anything
        matches = self.finder.find(image, self.scene, count + 2, allowed, chance)
        best = matches[0].score
        wanted = [m for m in matches[1:count] if m.score > _FAINTEST * best]
        # A pixel classifier is too sure of anything in its frame to choose between matches.
        rivals = [m for m in matches[count:] if m.score > _RIVALS * best and chance is not None]
        seen = [
            (self.follow(image, m.pose, pieces), m.score) for m in matches[:1] + wanted + rivals
        ]
        kept: list[Sighting] = []
        for sighting, _ in sorted(seen, key=lambda pair: -(pair[0].score + 0.3 * pair[1])):
            if not any(sighting.repeats(other) for other in kept):
                kept.append(sighting)
        return kept[:count]

    def follow(self, image: Normalised, pose: Pose, pieces: int) -> Sighting:
        """Weigh the evidence at `pose`, and move the frame until it is centred on the object."""
        for moves_left in range(_MOST_MOVES, -1, -1):
            grid = self.frame.place(pose, image.grid)
            values, visible = image.on(grid), in_view(image.grid, grid)
            if self.reader is None:
                inputs = network_inputs(self._advised(values), visible, grid.shape)
                evidence = self.networks[0].predict(inputs).within(visible)
            else:
                evidence = self.reader.read(values, grid).within(visible)
            inside = main_pieces(evidence.anything > 0.5, pieces)
            better = self._better_pose(pose, inside, grid) if moves_left else None
            if better is None:
                break
            pose = better
        votes = None
        if self.fusion is not None:
            fused = self.fusion.fuse(values, evidence.distrust(grid))
            inputs = network_inputs(np.concatenate([values, fused.advice], -1), visible, grid.shape)
            votes = fused.labels * visible[..., None]
        if others := [network.predict(inputs).within(visible) for network in self.networks[1:]]:
            evidence = Evidence.mean([evidence, *others])
            inside = main_pieces(evidence.anything > 0.5, pieces)
        if inside.any():
            pose = self.frame.pose_of(inside, grid, pose.rotation)
        score = soft_dice(evidence.anything, inside)
        return Sighting(pose, grid, values, visible, evidence, votes, inside, score)

    def _advised(self, values: Array) -> Array:
        if self.fusion is not None:
            return np.concatenate([values, self.fusion.fuse(values, vote=False).advice], axis=-1)
        return values if self.probe is None else self.probe.with_hints(values)

    def _better_pose(self, pose: Pose, inside: Array, grid: Grid) -> Pose | None:
        if not inside.any():
            return None
        better = self.frame.pose_of(inside, grid, pose.rotation)
        if any(inside.take([0, -1], axis=axis).any() for axis in range(inside.ndim)):
            return replace(better, scale=max(better.scale, 1.15 * pose.scale))
        # Only a network sees through a cover; otherwise a hidden part would drag the frame away.
        change = pose.inverse() @ better
        size = np.linalg.norm(change.position) / self.frame.radius + abs(np.log(change.scale))
        if not self.networks or size < _SETTLED:
            return None
        return replace(better, scale=max(better.scale, 0.7 * pose.scale))
