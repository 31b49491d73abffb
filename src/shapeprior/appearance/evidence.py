"""What the pixels say about the object."""

from dataclasses import dataclass

import numpy as np

from shapeprior.grid.geometry import Array


@dataclass(frozen=True, eq=False)
class Evidence:
    """Probabilities on some grid.

    `labels` (*shape, k) is the chance of each label, with a best guess under any cover; the rest
    is background. `covered` (*shape) is the chance that something hides the pixel.
    """

    labels: Array
    covered: Array

    @property
    def anything(self) -> Array:
        """The chance of any label, shape (*shape)."""
        return self.labels @ np.ones(self.labels.shape[-1], np.float32)

    def log_odds(self, index: int) -> Array:
        """Return the log odds of one label against its strongest rival, shape (*shape)."""
        rival = 1 - self.anything
        for other in range(self.labels.shape[-1]):
            if other != index:
                np.maximum(rival, self.labels[..., other], out=rival)
        return np.log((self.labels[..., index] + 1e-4) / (rival + 1e-4))

    def cropped(self, box: tuple[slice, ...]) -> "Evidence":
        return Evidence(self.labels[box], self.covered[box])
