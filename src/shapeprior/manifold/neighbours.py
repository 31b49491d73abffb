"""Finding the links among many vectors without measuring every pair."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from shapeprior.grid.geometry import Array
from shapeprior.manifold.graph import Graph, Pairs, depth
from shapeprior.manifold.settings import MapSettings

TREE_FEATURES = 15  # with more, a tree visits most samples anyway


def sparse_graph(samples: Array, settings: MapSettings) -> tuple[Graph, Pairs]:
    """Return the "knn" or "ball" graph of `samples` (n, features), and its links."""
    samples = samples - samples.mean(axis=0)
    count = len(samples)
    wanted = min(depth(count, settings) + 1, count)
    if samples.shape[1] <= TREE_FEATURES:
        search = KDTree(samples).query
    else:
        search = NearestNeighbors(algorithm="brute").fit(samples).kneighbors
    distances, columns = search(samples, wanted)
    squared = np.square(distances, dtype=float)
    squared[squared < 1e-12 * samples.var(axis=0).sum()] = 0
    graph = Graph.choose(squared, settings)

    linked = squared <= graph.reach[:, None]
    # Where the last one found is linked, more may be: a ball's other members, or ties.
    crowded = np.flatnonzero(linked[:, -1])
    linked[crowded] = False
    parts = [(np.nonzero(linked)[0], columns[linked], squared[linked])]
    while len(crowded):
        wanted = min(4 * wanted, count)
        distances, columns = search(samples[crowded], wanted)
        squared = np.square(distances, dtype=float)
        linked = squared <= graph.reach[crowded, None]
        more = linked[:, -1] & (wanted < count)
        linked[more] = False
        parts.append((crowded[np.nonzero(linked)[0]], columns[linked], squared[linked]))
        crowded = crowded[more]
    rows, columns, squared = map(np.concatenate, zip(*parts, strict=True))
    own = np.arange(count)
    both_ways = np.r_[own, rows, columns], np.r_[own, columns, rows]
    return graph, _distinct(*both_ways, np.r_[np.zeros(count), squared, squared], (count, count))


def links_of(points: Array, tree: KDTree, graph: Graph) -> Pairs:
    """Return the links from `points` (q, features) to the samples in `tree`."""
    nearest = np.square(tree.query(points, np.arange(1, graph.rank + 2))[0])
    rows, columns = _flat(tree.query_ball_point(points, np.sqrt(graph.own_reach(nearest))))
    reaching, reached = _flat(KDTree(points).query_ball_point(tree.data, np.sqrt(graph.reach)))
    rows, columns = np.r_[rows, reached], np.r_[columns, reaching]
    squared = np.square(points[rows] - tree.data[columns]).sum(axis=1)
    return _distinct(rows, columns, squared, (len(points), tree.n))


def _flat(lists: Array) -> tuple[Array, Array]:
    owners = np.repeat(np.arange(len(lists)), [len(members) for members in lists])
    return owners, np.concatenate(lists).astype(int)


def _distinct(rows: Array, columns: Array, squared: Array, shape: tuple[int, int]) -> Pairs:
    keys = rows * shape[1] + columns
    order = keys.argsort()
    first = order[np.diff(keys[order], prepend=-1) > 0]
    return Pairs(rows[first], columns[first], squared[first], shape)
