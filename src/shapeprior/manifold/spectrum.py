"""The leading eigenvectors of a graph, and how many of them to keep."""

import itertools

import numpy as np

from shapeprior.grid.geometry import Array
from shapeprior.manifold.graph import MOST_DENSE, Weights

MAX_DIMENSION = 4  # chosen from the data; triangulations grow too fast beyond this
PROFILE = 10  # eigenvalues that the choice of a dimension looks at
_TIMES = (1.0, 2.0, 4.0, 8.0, 16.0)


def leading_pairs(matrix: Weights, constant: Array, count: int) -> tuple[Array, Array]:
    """Return eigenvalues in falling order, and the first `count` unit eigenvectors as columns.

    `matrix` is symmetric with no eigenvalue above 1, which belongs to the unit vector `constant`
    and is left out. A small matrix gives all its eigenvalues, and a large one `count`.
    """
    size = len(constant)
    if size > MOST_DENSE and count < size // 4:
        return _iterated_pairs(matrix, constant, count)
    dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    # Subtracting the constant's part finds it even when a graph in pieces repeats the 1.
    values, vectors = np.linalg.eigh(dense - np.outer(constant, constant))
    return values[::-1], vectors[:, ::-1][:, :count]


def dimension_from_profile(eigenvalues: Array) -> int:
    """Choose the number of coordinates from the decay rates -log λ.

    The rates jump fourfold after a line's first coordinate or a loop's second, and twofold after
    a square's second. And on a d-dimensional manifold the k-th rate grows as k^(2/d), which
    shows the further directions that one dominant mode hides.
    """
    rates = np.maximum(-np.log(eigenvalues[:PROFILE]), 1e-9)
    jumps = (rates[1:] / rates[:-1])[:MAX_DIMENSION]
    if jumps.max(initial=0) <= 1.8:
        return MAX_DIMENSION
    growth = 2.0
    if len(rates) > 3:
        growth = np.polyfit(np.log(np.arange(2, len(rates) + 1)), np.log(rates[1:]), 1)[0]
    intrinsic = round(2 / max(growth, 2 / MAX_DIMENSION))
    pieces = int(np.sum(rates < 1e-8))  # these coordinates only tell the pieces apart
    return min(max(int(jumps.argmax()) + 1, pieces + max(intrinsic, 1)), MAX_DIMENSION)


def best_separation(
    eigenvalues: Array, vectors: Array, groups: Array, dimension: int | None, time: float | None
) -> tuple[int, float]:
    """Return the dimension and time, where not given, that set the samples' `groups` most apart.

    They maximise the sum over pairs of groups of |μa - μb| / sqrt(σa² + σb²).
    """
    members = [vectors[groups == name] for name in np.unique(groups)]
    means = np.array([rows.mean(axis=0) for rows in members])
    variances = np.array([rows.var(axis=0) for rows in members]) + 1e-12
    first, second = np.triu_indices(len(members), 1)

    def separation(choice: tuple[int, float]) -> float:
        count, steps = choice
        stretch = (eigenvalues[:count] / eigenvalues[0]) ** (2 * steps)
        apart = np.square(means[first] - means[second])[:, :count] @ stretch
        spread = (variances[first] + variances[second])[:, :count] @ stretch
        return round(float(np.sqrt(apart / spread).sum()), 9)

    most = vectors.shape[1]
    counts = [min(dimension, most)] if dimension else range(1, min(MAX_DIMENSION, most) + 1)
    return max(itertools.product(counts, _TIMES if time is None else [time]), key=separation)


def _iterated_pairs(matrix: Weights, constant: Array, count: int) -> tuple[Array, Array]:
    """Lanczos iterations miss repeated eigenvalues, so the pieces' 1s are written down instead."""
    from scipy import sparse
    from scipy.sparse import csgraph, linalg

    size = len(constant)
    piece_count, pieces = csgraph.connected_components(matrix > 0, directed=False)
    masses = np.bincount(pieces, constant**2)
    largest = np.argsort(-masses, kind="stable")[: min(piece_count - 1, count)]
    splits = np.column_stack([constant, (pieces[:, None] == largest) * constant[:, None]])
    splits = np.linalg.qr(splits)[0][:, 1:]
    count -= len(largest)
    if count == 0:
        return np.ones(len(largest)), splits

    def deflated(vector: Array) -> Array:
        return vector - constant * (np.bincount(pieces, constant * vector) / masses)[pieces]

    apply, inverted = matrix.dot, False
    if sparse.issparse(matrix):
        # A thin graph has tiny spectral gaps but factorises cheaply; a thick one is the reverse.
        seeds = np.unique(pieces, return_index=True)[1]
        hops = csgraph.dijkstra(abs(matrix), indices=seeds, unweighted=True, min_only=True)
        inverted = int(np.bincount(hops.astype(int)).max()) ** 2 < 60 * size
    shift = 1 + 1e-9
    if inverted:
        shifted = (shift * sparse.eye_array(size) - matrix).tocsc()
        options = {"SymmetricMode": True}
        apply = linalg.splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve
    operator = linalg.LinearOperator((size, size), lambda v: deflated(apply(v)), dtype=float)
    start = deflated(np.random.default_rng(0).normal(size=size))
    basis = 2 * count + (5 if inverted else 20)
    values, vectors = linalg.eigsh(operator, count, which="LA", v0=start, ncv=basis, tol=1e-7)
    values = shift - 1 / values if inverted else values
    return np.append(np.ones(len(largest)), values[::-1]), np.hstack([splits, vectors[:, ::-1]])
