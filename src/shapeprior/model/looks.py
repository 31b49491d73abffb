"""Finding the object in an image, and weighing the evidence around it."""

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
from shapeprior.grid.parallel import in_parts
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import in_view, resample, resample_labels
from shapeprior.model.finder import Finder
from shapeprior.model.framing import Frame, Scene
from shapeprior.model.outlining import Weights, main_pieces
from shapeprior.model.reader import Reader
from shapeprior.search.refining import Candidate
from shapeprior.search.templates import PoseRange

_MOST_MOVES = 2
_SETTLED = 0.15  # shift in radii plus change of log scale
_FAINTEST = 0.4  # share of the best match's score at which another is worth a look
_CLEAR_MATCH = 0.35  # an example matches at about 1
_CONVINCING = 0.9  # a score that ends the search
_GUIDING_PALETTE = 2.5  # the say of an image's own colours in where a frame moves
_SHAKY = 0.85
_HEAD_START = 0.015  # in score, of the best match
_SIZE_SAY = 0.015  # score lost for each nat of surprise at an object's size
_TINY_DOUBT = 0.25  # a power of the shortfall in size
_LARGEST_FIELD = 4.0  # times the examples' diagonal


@dataclass(frozen=True, eq=False)
class Sighting:
    """The `evidence` on `grid`, the object's frame placed near `pose`.

    `values` is the normalised image there, and `visible` its extent. If the evidence is the mean
    of the networks' and the reader's, `dispute` is the first less the second. `inside` is where
    the evidence puts the object, and `score`, from 0 to 1, how firmly. Where that is
    shaky, `matched_box` is the second opinion of the template that led here.
    """

    pose: Pose
    grid: Grid
    values: Array
    visible: Array
    evidence: Evidence
    dispute: Array | None
    inside: Array
    score: float
    matched_box: tuple[slice, ...] | None = None

    def weighed(self, weights: Weights) -> Evidence:
        """Return the evidence with its sources reweighed, or sharpened by a picture's colours."""
        evidence = self.evidence
        if self.dispute is not None:
            shift = np.float32(weights.networks - 0.5) * self.dispute
            evidence = Evidence(np.maximum(evidence.labels + shift, 0), evidence.covered)
        if self.grid.ndim == 3:  # tissues of one brightness lie all over a scan
            return evidence
        return sharpened(evidence, self.values, self.visible, weights.palette)

    def box_in(self, image: Grid) -> tuple[slice, ...]:
        """Return the slices of an array on `image` that hold the object."""
        indices = image.to_index(self.grid.to_physical(np.argwhere(self.inside)))
        reach = np.maximum(self.grid.spacing.min() / image.spacing / 2 - 0.5, 0)
        low = np.clip(np.rint(indices.min(axis=0) - reach), 0, image.shape)
        high = np.clip(np.rint(indices.max(axis=0) + reach) + 1, 0, image.shape)
        if self.matched_box is not None:
            low = (low + [side.start for side in self.matched_box]) / 2
            high = (high + [side.stop for side in self.matched_box]) / 2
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

    The evidence comes from the `networks`, which a backbone's `probe` may advise, or from the
    `reader`. A volume's networks join the reader, and take the advice of its fused examples.
    `learn` makes one network; models saved before 0.3.0 have two.
    """

    channels: int
    scene: Scene
    frame: Frame
    finder: Finder
    reader: Reader | None = None
    networks: tuple[Network, ...] = ()
    probe: Probe | None = None

    @property
    def fusion(self) -> Fusion | None:
        return None if self.reader is None else self.reader.fusion

    def sight(self, image: Image, pieces: int) -> Sighting:
        """Return the best sighting of an object that has up to `pieces` separate parts."""
        return self.sightings(self.normalised(image), pieces)[0]

    def without(self, held_out: Array) -> Looks:
        """Return the looks with some held-out examples taken out of the reader."""
        return replace(self, reader=self.reader and self.reader.without(held_out.tolist()))

    def normalised(self, image: Image) -> Normalised:
        return Normalised.of(image, self.channels, self.scene.grid(image.grid))

    def sightings(
        self, image: Normalised, pieces: int, count: int = 1, allowed: PoseRange | None = None
    ) -> list[Sighting]:
        """Return from 1 to `count` different sightings, the firmest first."""
        searches = [
            self._search(image, scene, count, allowed) for scene in self._scenes(image.grid)
        ]
        (best, *others), chance, zoom = max(searches, key=lambda search: search[0][0].score)

        def examine(match: Candidate) -> Sighting:
            """Follow a match, and cut its score where the whole scene denies it."""
            seen = self.follow(image, match.pose, pieces, chance)
            if chance is None:
                support = 0.3 + 0.7 * float(np.clip(match.score / _CLEAR_MATCH, 0, 1))
                if seen.score < _SHAKY:
                    seen = replace(seen, matched_box=self.finder.box(match, image.grid))
            else:
                support = 0.8 + 0.2 * soft_dice(_on(chance, seen.grid), seen.inside)
            return replace(seen, score=seen.score * support)

        others = [match for match in others if match.score > _FAINTEST * best.score]
        seen = [examine(match) for match in [best, *others[: count - 1]]]
        # A pixel classifier is too sure of anything in its frame to choose between matches.
        if chance is not None:
            # Clutter beside an object makes it seem larger, and so the frame too wide.
            smaller = [replace(best.pose, scale=share * best.pose.scale) for share in (0.7, 0.5)]
            for match in [*(replace(best, pose=pose) for pose in smaller), *others[count - 1 :]]:
                if sum(s.score > _CONVINCING for s in seen) < count:
                    seen.append(examine(match))
        sizes = np.log([sighting.pose.scale for sighting in seen])
        merits = [s.score for s in seen] - _SIZE_SAY * self.finder.habits.of_size(zoom)(sizes)
        merits[0] += _HEAD_START
        kept: list[Sighting] = []
        for sighting in (seen[number] for number in np.argsort(-merits, kind="stable")):
            if not any(sighting.repeats(other) for other in kept):
                kept.append(sighting)
        smallest = (allowed or self.finder.poses).scales[0] * zoom
        return [_unless_tiny(sighting, smallest) for sighting in kept[:count]]

    def _scenes(self, image: Grid) -> list[Scene]:
        """If the examples had one size, another may be another resolution or another field."""
        change = abs(np.log(self.scene.zoom(image)))
        if self.finder.one_size and 0.1 < change < np.log(_LARGEST_FIELD):
            return [self.scene, replace(self.scene, relative=False)]
        return [self.scene]

    def _search(
        self, image: Normalised, scene: Scene, count: int, allowed: PoseRange | None
    ) -> tuple[list[Candidate], Image | None, float]:
        """Return some matches, any networks' chance of the object, and the scene's zoom."""
        grid, chance = scene.grid(image.grid), None
        if self.reader is None:
            inputs = network_inputs(self._hinted(image.on(grid)), np.ones(grid.shape), None)
            chance = Evidence.mean([n.predict(inputs) for n in self.networks]).anything
        matches = self.finder.find(image, scene, count + 2, allowed, chance, count > 1)
        placed = None if chance is None else Image(chance, affine=grid.affine)
        return matches, placed, scene.zoom(image.grid)

    def follow(
        self, image: Normalised, pose: Pose, pieces: int, chance: Image | None = None
    ) -> Sighting:
        """Weigh the evidence at `pose`, and move the frame until it is centred on the object.

        Within a frame the networks expect an object. Its `chance` in the whole scene has no such
        bias, and so has an equal say in the moves.
        """
        for moves_left in range(_MOST_MOVES, -1, -1):
            grid = self.frame.place(pose, image.grid)
            values, visible = image.on(grid), in_view(image.grid, grid)
            first, advised = self._first_opinion(values, visible, grid)
            if not moves_left:
                break
            guide = first
            if chance is not None:
                both = (first.anything + _on(chance, grid) * visible) / 2
                guide = Evidence(both[..., None], first.covered)
                guide = sharpened(guide, values, visible, _GUIDING_PALETTE)
            better = self._better_pose(pose, main_pieces(guide.anything > 0.5, pieces), grid)
            if better is None:
                break
            pose = better
        evidence, dispute = self._all_opinions(first, advised, visible)
        # A volume's network has only met frames with the object, so the reader says if it is there.
        judged = evidence if self.reader is None else first
        inside = main_pieces(judged.anything > 0.5, pieces)
        hidden = judged.covered[inside].sum() / max(np.count_nonzero(inside), 1)
        score = soft_dice(judged.anything, inside) * float(1 - 0.2 * hidden)
        if inside.any():
            pose = self.frame.pose_of(inside, grid, pose.rotation)
        return Sighting(pose, grid, values, visible, evidence, dispute, inside, score)

    def _first_opinion(self, values: Array, visible: Array, grid: Grid) -> tuple[Evidence, Array]:
        """Return the reader's evidence, or else one network's, and `values` with any advice."""
        if self.reader is None:
            advised = self._hinted(values)
            return _ask(self.networks[0], advised, visible), advised
        evidence, advice = self.reader.read(values, grid)
        return evidence.within(visible), np.concatenate([values, advice], -1)

    def _all_opinions(
        self, first: Evidence, advised: Array, visible: Array
    ) -> tuple[Evidence, Array | None]:
        """Return the mean of `first` and the networks not yet asked, and a sighting's dispute."""
        rest = self.networks[1:] if self.reader is None else self.networks
        others = in_parts(lambda network: _ask(network, advised, visible), rest)
        if self.reader is None or not others:
            return Evidence.mean([first, *others]), None
        dispute = Evidence.mean(others).labels - first.labels
        # The reader sees more widely than a network's patches, so it alone marks covers.
        return Evidence(first.labels + dispute / 2, first.covered), dispute

    def glimpse(self, values: Array, visible: Array, grid: Grid, number: int) -> Array:
        """Return quick chances of the labels in the frame of the example `number`.

        They come from the other examples where those are fused, and else from what learned on it.
        """
        if self.fusion is not None:
            return self.fusion.fuse(values, leave_out=[number]).labels
        return self._first_opinion(values, visible, grid)[0].labels

    def _hinted(self, values: Array) -> Array:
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
        if self.reader is not None or size < _SETTLED:
            return None
        return replace(better, scale=max(better.scale, 0.7 * pose.scale))


def _unless_tiny(seen: Sighting, smallest: float) -> Sighting:
    """Cut the score below the `smallest` scale sought: any photo has a scrap that looks right."""
    return replace(seen, score=seen.score * min(seen.pose.scale / smallest, 1) ** _TINY_DOUBT)


def _ask(network: Network, values: Array, visible: Array) -> Evidence:
    return network.predict(network_inputs(values, visible, visible.shape)).within(visible)


def _on(chance: Image, grid: Grid) -> Array:
    return resample(chance.array, chance.grid, grid, fill=0)
