"""Which samples are linked, and how strongly."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.manifold.settings import MapSettings

Weights = Any
"""A dense array or a SciPy sparse array."""

MOST_DENSE = 500  # samples; beyond this a sparse graph is faster than a full one
_BALL = 2.5  # default radius, in bandwidths
_TIE = 1 + 1e-4  # rounding must not cut the link that defines a sample's reach


@dataclass(frozen=True, eq=False)
class Pairs:
    """The `squared` distances of just the linked pairs in a matrix of `shape`.

    `rows` ascends and holds every row.
    """

    rows: Array
    columns: Array
    squared: Array
    shape: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Graph:
    """One neighbour rule, for the samples and for new points alike.

    A point is linked with its `rank` + 1 nearest samples, and with each sample j whose squared
    distance is within `reach[j]`. The weight is exp(-d² / 2 `bandwidth`²).
    """

    bandwidth: float
    rank: int
    reach: Array

    @classmethod
    def choose(cls, nearest: Array, settings: MapSettings) -> Graph:
        """`nearest` (n, at least `depth`) holds each sample's least squared distances, rising."""
        count = len(nearest)
        kind = graph_kind(count, settings)
        # A full graph can afford the wider kernel that evens out random gaps in the sampling.
        reached = math.ceil(math.sqrt(count)) if kind == "full" else _local_count(count)
        bandwidth = float(settings.bandwidth or _choose_bandwidth(nearest, reached))
        if kind == "knn":
            rank = min(_neighbour_count(count, settings), count - 1)
            return cls(bandwidth, rank, nearest[:, rank] * _TIE)
        radius = np.inf if kind == "full" else settings.radius or _BALL * bandwidth
        return cls(bandwidth, 0, np.full(count, radius**2 * _TIE))

    def own_reach(self, nearest: Array) -> Array:
        """Return the squared reach of points from their least squared distances (..., > rank)."""
        return nearest[..., self.rank] * _TIE

    def links(self, squared: Array) -> Array:
        """Say which of the squared distances (..., n) from points to the samples are links."""
        own = self.own_reach(np.partition(squared, self.rank))
        return squared <= np.maximum(self.reach, own[..., None])

    def weights(self, squared: Array | Pairs) -> tuple[Weights, Array]:
        """Return each point's weights (q, n) as shares of its largest, and that largest (q,).

        Far from every sample the plain weights underflow, and their ratios would be 0 / 0.
        """
        rate = -0.5 / self.bandwidth**2
        if isinstance(squared, Pairs):
            from scipy.sparse import csr_array

            starts = np.searchsorted(squared.rows, np.arange(squared.shape[0] + 1))
            least = np.minimum.reduceat(squared.squared, starts[:-1])
            shares = np.exp(rate * (squared.squared - least[squared.rows]))
            return csr_array((shares, squared.columns, starts), squared.shape), np.exp(rate * least)
        if np.isfinite(self.reach).any():
            squared = np.where(self.links(squared), squared, np.inf)
        least = squared.min(axis=-1)
        return np.exp(rate * (squared - least[..., None])), np.exp(rate * least)


def graph_kind(count: int, settings: MapSettings) -> str:
    """Resolve "auto" for `count` samples; a number of neighbours or a radius implies its graph."""
    if settings.graph != "auto":
        return settings.graph
    if settings.radius:
        return "ball"
    return "knn" if settings.neighbours or count > MOST_DENSE else "full"


def depth(count: int, settings: MapSettings) -> int:
    """Return how many nearest samples, itself included, `Graph.choose` needs of each sample."""
    return min(max(_neighbour_count(count, settings), _local_count(count)) + 1, count)


def neighbour_gaps(nearest: Array, rank: int = 1) -> Array:
    """Return each sample's distance to its `rank`-th nearest distinct sample, or to its last.

    The rows of `nearest` are rising squared distances. Samples with no distinct one are left out.
    """
    columns = np.minimum((nearest <= 0).sum(axis=1) + rank, nearest.shape[1]) - 1
    gaps = np.sqrt(nearest[np.arange(len(nearest)), columns])
    return gaps[gaps > 0]


def _local_count(count: int) -> int:
    return math.ceil(math.log(count + 1))


def _neighbour_count(count: int, settings: MapSettings) -> int:
    return settings.neighbours or 2 * _local_count(count)


def _choose_bandwidth(nearest: Array, rank: int) -> float:
    """Reach about `rank` neighbours, and keep the most thinly sampled part attached."""
    gaps = neighbour_gaps(nearest, rank)
    return float(max(np.median(gaps), gaps.max() / 2)) if len(gaps) else 1.0
