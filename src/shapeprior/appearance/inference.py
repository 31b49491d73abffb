"""Running a trained U-Net without PyTorch, which takes longer to load than a case to label."""

import math

import numpy as np

from shapeprior.appearance.convolution import convolve
from shapeprior.appearance.network import Network
from shapeprior.appearance.wiring import Wiring, total_stride
from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import in_parts


def predict(network: Network, inputs: Array) -> Array:
    """Return chances (2 + labels, *shape): of background, each label, and a cover."""
    shape, multiple = np.array(inputs.shape[:-1]), total_stride(network.levels)
    # Two copies, one sample apart, average away the pattern that the strides leave.
    shift = np.array(network.levels[0].stride) - 1
    spare = -(shape + shift) % multiple + shift

    def shifted(start: Array) -> Array:
        padded = np.pad(inputs, [*zip(start, spare - start, strict=True), (0, 0)], "edge")
        return logits(network, padded)[
            (slice(None), *map(slice, start, start + shape, strict=True))
        ]

    first, second = in_parts(shifted, [spare // 2, spare // 2 + shift])
    chances = (first + second) / 2
    classes = chances[:-1]
    classes -= classes.max(axis=0)
    np.exp(classes, out=classes)
    classes /= classes.sum(axis=0)
    chances[-1] = (1 + np.tanh(chances[-1] / 2)) / 2  # the logistic function, without overflow
    return chances


def logits(network: Network, inputs: Array) -> Array:
    """Turn `inputs` (*shape, channels), of whole strides, into logits (2 + labels, *shape)."""
    layers = zip(network.weights, network.biases, strict=True)

    def layer(features: Array, _: int, __: tuple[int, ...], stride: tuple[int, ...]) -> Array:
        return _as_batch(convolve(np.moveaxis(features[0], 0, -1), *next(layers), stride))

    outputs = len(network.biases[-1]) // math.prod(network.levels[0].stride)
    wiring = Wiring(lambda values: np.maximum(values, 0, out=values), _enlarge, np.transpose)
    return wiring.forward(_as_batch(inputs), network.levels, outputs, layer, layer)[0]


def _as_batch(values: Array) -> Array:
    """View (*shape, channels) as (1, channels, *shape); the channels stay last in memory."""
    return np.moveaxis(values, -1, 0)[None]


def _enlarge(features: Array, factors: tuple[int, ...]) -> Array:
    values = np.moveaxis(features[0], 0, -1)
    for axis in reversed(range(len(factors))):
        values = values.repeat(factors[axis], axis)
    return _as_batch(values)
