"""A map between two physical spaces, and all that can be carried through it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shapeprior.deform import fields
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid, transform_points
from shapeprior.grid.image import Image
from shapeprior.grid.sampling import resample, sample


@dataclass(frozen=True, eq=False)
class Deformation:
    """Takes points of the image `like` to a source's space, and so pulls images onto its grid.

    A sample first moves by `field` (d, *shape), in samples, and then through `matrix`, a
    (d + 1, d + 1) physical transform.
    """

    like: Image
    field: Array
    matrix: Array

    def warp(self, image: Image, fill: float = 0.0) -> Image:
        """Interpolate an image of the source's space linearly; `fill` lies beyond its view."""
        placing = self._placing(image.grid)
        values = fields.warp(image.array, self.field, placing)
        values[~fields.covered(image.shape, self.field, placing)] = fill
        return self.like.with_array(values)

    def warp_labels(self, labels: Image) -> Image:
        """Carry a mask of the source's space, on any grid, keeping its values and type."""
        if labels.array.ndim != labels.ndim:
            raise InputError(f"The labels have {labels.channels} channels. Give a mask with one.")
        placing = self._placing(labels.grid)
        return self.like.with_array(fields.warp_labels(labels.array, self.field, placing))

    def map_points(self, points: ArrayLike) -> Array:
        """Return where physical `points` (..., d) of this grid's space lie in the source's."""
        grid = self.like.grid
        if np.shape(points)[-1:] != (grid.ndim,):
            raise InputError(
                f"Points of shape {np.shape(points)} are not {grid.ndim}D. "
                f"Give {grid.ndim} coordinates on the last axis."
            )
        indices = grid.to_index(points)
        moves = sample(np.moveaxis(self.field, 0, -1), indices)
        return transform_points(self.matrix @ grid.affine, indices + moves)

    def displacement(self) -> Array:
        """Return each sample's physical move to the source, float32 (*shape, d)."""
        affine = self.like.affine
        ends = fields.positions(self.field, self.matrix @ affine)
        ends -= fields.positions(np.zeros_like(self.field), affine)
        return np.ascontiguousarray(np.moveaxis(ends, 0, -1))

    def jacobian(self) -> Array:
        """Return the source's volume for each unit of volume here, shape (*shape)."""
        return fields.jacobian(self.field) * np.float32(np.linalg.det(self.matrix))

    def then(self, other: Deformation) -> Deformation:
        """Return the map that goes on through `other`, whose grid lies in this one's source."""
        grid, matrix = self.like.grid, other.matrix @ self.matrix
        further = fields.warp_planes(other.field, self.field, self._placing(other.like.grid))
        units = np.linalg.solve(self.matrix @ grid.affine, other.like.affine)
        return Deformation(self.like, self.field + _mixed(units, further), matrix)

    def inverted(self, like: Image, start: Array | None = None) -> Deformation:
        """Return the inverse map on the grid of `like`; `start` is a guess at the inverse field."""
        back, grid = np.linalg.inv(self.matrix), self.like.grid
        undo = np.moveaxis(fields.invert(self.field, start), 0, -1)
        moves = np.moveaxis(resample(undo, grid, like.grid.moved(back)), -1, 0)
        units = np.linalg.solve(back @ like.affine, grid.affine)
        return Deformation(like, _mixed(units, moves), back)

    def _placing(self, source: Grid) -> Array:
        if source.ndim != self.like.ndim:
            raise InputError(
                f"A {self.like.ndim}D deformation cannot carry a {source.ndim}D image. "
                "Give an image in the moving image's space."
            )
        return np.linalg.solve(source.affine, self.matrix @ self.like.affine)


def _mixed(matrix: Array, field: Array) -> Array:
    """Return a field's vectors in other units: under the linear part of `matrix`."""
    return np.tensordot(matrix[:-1, :-1].astype(np.float32), field, 1)
