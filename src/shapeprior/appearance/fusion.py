"""Examples warped onto an image, and their labels fused by local similarity.

Each example is stored already warped into the space of its group's mean. One registration of a
new image to that mean therefore aligns it with all of them, and the votes are cast there.
The registration is then refined against the few examples that won most votes, and all vote again.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shapeprior.appearance.placing import Placement, Placer
from shapeprior.appearance.views import View
from shapeprior.appearance.voting import Ballot
from shapeprior.deform.fields import planes_of
from shapeprior.grid.errors import InputError
from shapeprior.grid.filters import block_mean, gaussian
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.parallel import ordered_map

_LARGEST_GROUP = 24
_MOST_GROUPS = 4
_CLOSEST = 5
_LEVELS = 20.0  # of a stored value, in one unit of normalised intensity


@dataclass(frozen=True, eq=False)
class Fused:
    """What the examples say about an image, on its own grid.

    `labels` (*shape, k) is their vote, weighted by local similarity; where none resembles the
    image, the weights even out. `shapes` is their unweighted vote, and `expected`
    (*shape, channels) their mean image. `values` is the image with the examples' brightness and
    contrast. Without `registered`, the registration failed and the examples lie unwarped.
    """

    labels: Array
    shapes: Array
    expected: Array
    values: Array
    registered: bool

    @property
    def advice(self) -> Array:
        """What a network is told, shape (*shape, channels + k)."""
        return np.concatenate([self.expected, 3 * self.shapes - 1], axis=-1)


@dataclass(frozen=True, eq=False)
class Group:
    """The examples numbered `members`, in the space of their mean.

    `levels` (members, channels, *shape) holds their images as int8, and `shares`
    (members, k, n) their labels as uint8 at the flat indices `support`, beyond which all are 0.
    """

    members: Array
    levels: Array
    support: Array
    shares: Array
    steps: Array

    @classmethod
    def learn(cls, views: Sequence[View], members: Array, grid: Grid, jobs: int | None) -> Group:
        """Alternate between registering the members to their mean and averaging them."""
        placer, channels = Placer(grid), views[0].values.shape[-1]
        mean = np.add.reduce([views[n].values for n in members]) / len(members)
        for finest in (1, 2, 3):

            def align(number: int, mean: Array = mean, finest: int = finest) -> Array | None:
                view = views[number]
                start = placer.start(view.values, mean, None)
                placement = placer.bend(view.values, mean, None, start, slice(finest))
                parts = [view.values, view.labels] if finest == 3 else [view.values]
                planes = np.concatenate([planes_of(part, grid.ndim) for part in parts])
                return placer.to_mean(planes, placement) if placer.holds(placement) else None

            results = zip(members, ordered_map(align, members, jobs), strict=True)
            aligned = {number: planes for number, planes in results if planes is not None}
            if aligned:
                mean = np.moveaxis(np.mean([a[:channels] for a in aligned.values()], axis=0), 0, -1)
        depth = channels + views[0].labels.shape[-1]
        stack = np.reshape(list(aligned.values()), (len(aligned), depth, grid.size))
        levels = np.clip(np.rint(stack[:, :channels] * _LEVELS), -127, 127).astype(np.int8)
        shares = np.rint(255 * stack[:, channels:]).astype(np.uint8)
        support = np.flatnonzero(shares.any(axis=(0, 1))).astype(np.int32)
        return cls(
            np.array(list(aligned), int),
            levels.reshape(len(aligned), channels, *grid.shape),
            support,
            np.ascontiguousarray(shares[:, :, support]),
            grid.spacing.min() / grid.spacing,
        )

    def voters(self, leave_out: Collection[int]) -> Array:
        """Return the positions of the members that are not in `leave_out`."""
        return np.flatnonzero(~np.isin(self.members, list(leave_out)))

    def mean(self, voters: Array) -> Array:
        """Return the mean image (channels, *shape) of some members."""
        total = self.levels[voters].sum(axis=0, dtype=np.int16)
        return total * np.float32(1 / (_LEVELS * len(voters)))

    def shapes(self, voters: Array) -> Array:
        """Return the mean labels (k, *shape) of some members."""
        return self._spread(self.shares[voters].mean(axis=0, dtype=np.float32))

    @cached_property
    def ballot(self) -> Ballot:
        near = gaussian(self.shapes(self.voters(())), [0, *self.steps])
        disputed = np.logical_or.reduce((near > 0.01) & (near < 0.99))
        values = (example * np.float32(1 / _LEVELS) for example in self.levels)
        return Ballot.of(values, map(self._spread, self.shares), disputed, self.steps)

    def _spread(self, shares: Array) -> Array:
        shape = self.levels.shape[2:]
        dense = np.zeros((*shares.shape[:-1], int(np.prod(shape))), np.float32)
        dense[..., self.support] = shares * np.float32(1 / 255)
        return dense.reshape(*shares.shape[:-1], *shape)


@dataclass(frozen=True, eq=False)
class Fusion:
    """Groups of examples with like shapes, in a frame with the shape and spacing of `grid`."""

    grid: Grid
    groups: tuple[Group, ...]

    @classmethod
    def learn(cls, views: Sequence[View], jobs: int | None = None) -> Fusion:
        """Learn from examples in their placed frames. One that fails to register is left out."""
        spacing = np.median([view.grid.spacing for view in views], axis=0)
        grid = Grid.regular(views[0].grid.shape, spacing)
        groups = [Group.learn(views, members, grid, jobs) for members in _alike(views)]
        return cls(grid, tuple(group for group in groups if len(group.members)))

    @property
    def members(self) -> set[int]:
        """The numbers of the examples that take part."""
        return {int(number) for group in self.groups for number in group.members}

    def without(self, numbers: Collection[int]) -> Fusion:
        """Return the fusion of the examples that are not in `numbers`."""
        groups = [
            replace(g, members=g.members[kept], levels=g.levels[kept], shares=g.shares[kept])
            for g in self.groups
            if len(kept := g.voters(numbers))
        ]
        return Fusion(self.grid, tuple(groups))

    def fuse(
        self,
        values: Array,
        covered: Array | None = None,
        leave_out: Collection[int] = (),
        vote: bool = True,
    ) -> Fused:
        """Label normalised `values` (*grid.shape, channels).

        `covered` (*shape) is the chance that something hides a sample, which then moves neither
        the registration nor the votes. `leave_out` numbers examples that take no part, not even
        in the mean. Without `vote`, which takes most of the time, all examples count alike.
        """
        trust = None if covered is None else 1 - covered
        placer, choices = self._placer, []
        for group in self.groups:
            if len(voters := group.voters(leave_out)):
                mean = group.mean(voters)
                choices.append((placer.start(values, _last(mean), trust), group, voters, mean))
        if not choices:
            raise InputError("No example is left to fuse. Learn from more, or leave fewer out.")
        start, group, voters, mean = min(choices, key=lambda choice: choice[0].mismatch)
        placement = placer.bend(values, _last(mean), trust, start, slice(None))
        registered = placer.holds(placement)
        if not registered:
            placement = Placement(np.eye(len(start.matrix)), 0 * start.velocity, start.mismatch)
        shapes = group.shapes(voters)
        channels = len(mean)
        carried = placer.to_image(np.concatenate([mean, shapes]), placement)
        expected, unweighted = _last(carried[:channels]), _last(carried[channels:])
        values = _relit(values, expected, trust)
        if not vote:
            return Fused(unweighted, unweighted, expected, values, registered)
        seen = values if covered is None else values + covered[..., None] * (expected - values)

        def count(placement: Placement) -> tuple[Array, Array]:
            labels, ballot = shapes.copy(), group.ballot
            aligned = placer.to_mean(planes_of(seen, self.grid.ndim), placement)
            labels[:, ballot.disputed], parts = ballot.count(aligned, voters)
            return placer.to_image(labels, placement), parts

        labels, parts = count(placement)
        if registered:
            closest = group.mean(voters[np.argsort(-parts)[:_CLOSEST]])
            refined = placer.bend(values, _last(closest), trust, placement, slice(2, None))
            if placer.holds(refined):
                labels = (labels + count(refined)[0]) / 2
        return Fused(_last(labels), unweighted, expected, values, registered)

    @cached_property
    def _placer(self) -> Placer:
        return Placer(self.grid)


def _last(planes: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(planes, 0, -1))


def _relit(values: Array, expected: Array, trust: Array | None) -> Array:
    """Match the brightness and contrast of `expected`, where the two roughly agree."""
    found, wanted = (a.reshape(-1, a.shape[-1])[::7] for a in (values, expected))
    trusted = np.ones(len(found), bool) if trust is None else trust.ravel()[::7] > 0.5
    gain, agree = np.float32(1), trusted
    shift: Array = np.zeros(found.shape[1], np.float32)
    for _ in range(3):
        if np.count_nonzero(agree) < 16:
            break
        a, b = found[agree], wanted[agree]
        # A mean is blurred, so matching its spread would flatten the image: regress on it instead.
        centred = b - b.mean(axis=0)
        slope = (np.vdot(a, centred) + 1e-3) / (np.vdot(centred, centred) + 1e-3)
        gain = np.float32(1 / np.clip(slope, 0.7, 1.5))
        shift = b.mean(axis=0) - gain * a.mean(axis=0)
        miss = np.abs(gain * found + shift - wanted).max(axis=1)
        agree = trusted & (miss <= 4 * np.median(miss[trusted]))
    return gain * values + shift


def _alike(views: Sequence[View]) -> list[Array]:
    """Return the examples of each group: those nearest a k-means centre. Groups may overlap."""
    count = min(-(-len(views) // _LARGEST_GROUP), _MOST_GROUPS)
    if count == 1:
        return [np.arange(len(views))]
    from sklearn.cluster import KMeans

    shapes = [block_mean(view.labels, (4,) * view.grid.ndim).ravel() for view in views]
    distances = KMeans(count, n_init=3, random_state=0).fit_transform(shapes)
    return [np.sort(np.argsort(column)[:_LARGEST_GROUP]) for column in distances.T]
