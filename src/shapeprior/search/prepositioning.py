"""A shallow network that picks a template, a scale and a position from an edge map.

Sobel edges, one convolution whose kernels are outlines at several scales, ReLU, and a read-out
that weighs each kernel's highest response. Edges and outlines both keep their orientation, without
which any clutter matches. Lengths are in cells of one square lattice.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from shapeprior.grid.filters import block_mean, gaussian
from shapeprior.grid.geometry import Array
from shapeprior.search.maps import outer_products

FINER = 2  # samples of the grey image to a cell's side

_TAPS = {2: 600, 3: 1500}  # the cells of a kernel that are nearest to its outline


def edge_map(grey: Array) -> Array:
    """Return the edges in each cell as (*cells, orientations), each with a mean of 0.

    `grey` has a spread of about 1 and `FINER` samples to a cell. Each Sobel response is set
    against those around it, as a soft threshold that uneven light does not move.
    """
    slopes = np.array([ndimage.sobel(grey, axis, mode="nearest") for axis in range(grey.ndim)])
    slopes /= 2 * 4 ** (grey.ndim - 1)
    length = np.linalg.norm(slopes, axis=0)
    scale = (length + 1e-6) * (length + 0.15 * gaussian(length, [6] * grey.ndim) + 0.01)
    edges = block_mean(np.stack(outer_products(slopes) / scale, axis=-1), (FINER,) * grey.ndim)
    return edges - edges.mean(axis=tuple(range(grey.ndim)))


@dataclass(frozen=True, eq=False)
class Outlines:
    """Templates as kernels see them: `inside` (k, *odd sides), and the flat `cells` (k, n) nearest
    to each outline, with their signed `distances` (k, n) and normals' `orientations` (k, n, o)."""

    inside: Array
    cells: Array
    distances: Array
    orientations: Array

    @classmethod
    def of(cls, maps: Array) -> Outlines:
        """Take signed distance `maps` (k, *odd sides)."""
        ndim, flat = maps.ndim - 1, maps.reshape(len(maps), -1)
        cells = np.sort(np.argsort(np.abs(flat))[:, : _TAPS[ndim]]).astype(np.int32)
        slopes = np.reshape(np.gradient(maps, axis=tuple(range(1, ndim + 1))), (ndim, *flat.shape))
        normals = np.take_along_axis(slopes, cells[None], axis=-1)
        orientations = np.moveaxis(outer_products(normals), 0, -1).copy()
        return cls(maps < 0, cells, np.take_along_axis(flat, cells, axis=-1), orientations)

    def ring(self, offset: float, isotropic: bool) -> Array:
        """Return weights (k, n, o) for edges `offset` cells outside the outline: for those that
        run along it, or if `isotropic` for any. Along the outline itself they have length 1."""
        ndim = self.inside.ndim - 1
        anyhow = outer_products(np.eye(ndim)).sum(axis=1) / ndim
        ridge = np.exp(-((self.distances - offset) ** 2) / 2)[..., None]
        length = np.sqrt(np.exp(-(self.distances**2)).sum(axis=1))[:, None, None] + 1e-9
        wanted = anyhow if isotropic else self.orientations - anyhow
        return (ridge / length * wanted).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Prepositioner:
    """`kernels` (k, n, orientations) on the flat `cells` (k, n) of a box with odd `sides`, and the
    read-out's `gains` and `biases` (k,)."""

    sides: tuple[int, ...]
    cells: Array
    kernels: Array
    gains: Array
    biases: Array

    @classmethod
    def untrained(cls, outlines: Outlines) -> Prepositioner:
        """Take the outlines themselves for kernels, all weighed alike."""
        kernels, ones = outlines.ring(0, False), np.ones(len(outlines.cells), np.float32)
        return cls(
            outlines.inside.shape[1:], outlines.cells, kernels.astype(np.float16), ones, 0 * ones
        )

    def responses(self, edges: Array) -> Array:
        """Return each kernel's correlation with `edges`, centred on every cell: (k, *cells)."""
        from scipy import fft

        shape, reach = edges.shape[:-1], [side // 2 for side in self.sides]
        size = tuple(
            fft.next_fast_len(max(n + r, side), real=True)
            for n, r, side in zip(shape, reach, self.sides, strict=True)
        )
        padded = np.pad(np.moveaxis(edges, -1, 0), [(0, 0), *((r, 0) for r in reach)])
        spectrum, box = fft.rfftn(padded, size), tuple(map(slice, shape))
        return np.array(
            [fft.irfftn((spectrum * k).sum(0), size)[box] for k in _spectra(self, size)]
        )

    def leaders(self, edges: Array, count: int) -> list[tuple[int, Array, float]]:
        """Return the best `count` kernels in order: the number, centre's index and response."""
        responses = self.responses(edges).reshape(len(self.kernels), -1)
        peaks = np.maximum(responses.max(axis=1), 0)
        best = np.argsort(-(self.gains * peaks + self.biases), kind="stable")[:count]
        cells = np.transpose(np.unravel_index(responses[best].argmax(axis=1), edges.shape[:-1]))
        return [(int(k), cell, float(peaks[k])) for k, cell in zip(best, cells, strict=True)]


@lru_cache(1)
def _spectra(network: Prepositioner, size: tuple[int, ...]) -> Array:
    from scipy import fft

    count, _, orientations = network.kernels.shape
    boxes = np.zeros((count, math.prod(network.sides), orientations), np.float32)
    np.put_along_axis(boxes, network.cells[..., None], network.kernels, axis=1)
    return fft.rfftn(boxes.swapaxes(1, 2).reshape(count, -1, *network.sides), size).conj()
