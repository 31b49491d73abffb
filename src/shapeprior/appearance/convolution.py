"""A network layer's convolution, at the speed of the processor's vector units."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from shapeprior.appearance.wiring import padding
from shapeprior.grid.geometry import Array
from shapeprior.grid.jit import kernel

_VECTOR = 8  # values in one of AVX2's 16 registers
_TILE = 12 * _VECTOR  # sums at once; the other registers hold their factors
_NARROW, _WIDE = 16, 24  # output channels in a tile


def convolve(values: Array, weight: Array, bias: Array, stride: tuple[int, ...]) -> Array:
    """Correlate `values` (*shape, channels) with `weight` (outputs, *kernel, channels), and add
    `bias` (outputs,). Beyond the frame the values are 0. The result is (*shape / stride, outputs).
    """
    outputs, *sides, _ = weight.shape
    margins = [*padding(tuple(sides), stride), 0]
    padded = np.zeros(np.add(values.shape, np.multiply(margins, 2)), np.float32)
    padded[tuple(slice(m, m + n) for m, n in zip(margins, values.shape, strict=True))] = values
    places = [range(0, n - k + 1, s) for n, k, s in zip(padded.shape, sides, stride, strict=False)]
    starts = _flat_indices(padded, places)
    offsets = _flat_indices(padded, [*map(range, sides), range(values.shape[-1])])

    lanes = _NARROW if outputs % _WIDE else _WIDE
    filters = np.zeros((outputs + -outputs % lanes, len(offsets)), np.float32)
    filters[:outputs] = weight.reshape(outputs, len(offsets))
    filters = np.ascontiguousarray(filters.reshape(-1, lanes, len(offsets)).mT)
    out = np.empty((len(starts), outputs), np.float32)
    whole_tiles = np.append(starts, np.zeros(-len(starts) % (_TILE // lanes), starts.dtype))
    biases = np.array(bias, np.float32).reshape(outputs)
    _convolve(padded.ravel(), whole_tiles, offsets, filters, biases, out)
    return out.reshape(*map(len, places), outputs)


def _flat_indices(array: Array, ranges: list[range]) -> Array:
    """Return where the box of `ranges` along the first axes lies in the flattened `array`."""
    indices = np.zeros((), np.int64)
    for places, stride in zip(ranges, array.strides, strict=False):
        steps = np.arange(places.start, places.stop, places.step) * (stride // array.itemsize)
        indices = indices[..., None] + steps
    return indices.ravel()


def _tile_product(lanes: int) -> Any:
    """Return the operation `tile[s] = source[starts[s] + offsets] @ filters`, for `lanes` outputs.

    It is spelled in LLVM's vectors because plain loops do not keep a block of sums in registers.
    """
    vector, index = ir.VectorType(ir.FloatType(), _VECTOR), ir.IntType(32)
    parts = range(lanes // _VECTOR)

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        source, starts, offsets, filters, tile = (
            context.make_array(kind)(context, build, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )

        def item(pointer: Any, at: Any) -> Any:
            return build.load(build.gep(pointer, [at]))

        def row(matrix: Any, at: Any) -> list[Any]:
            vectors = build.bitcast(matrix.data, vector.as_pointer())
            first = build.mul(at, at.type(len(parts)))
            return [build.gep(vectors, [build.add(first, at.type(part))]) for part in parts]

        def in_every_lane(number: Any) -> Any:
            first = build.insert_element(vector(None), number, index(0))
            return build.shuffle_vector(first, first, ir.VectorType(index, _VECTOR)(None))

        samples = [index(sample) for sample in range(_TILE // lanes)]
        patches = [build.gep(source.data, [item(starts.data, sample)]) for sample in samples]
        sums = [[cgutils.alloca_once_value(build, vector(None)) for _ in parts] for _ in samples]
        with cgutils.for_range(build, offsets.nitems) as loop:
            offset = item(offsets.data, loop.index)
            weights = [build.load(part, align=4) for part in row(filters, loop.index)]
            for patch, totals in zip(patches, sums, strict=True):
                value = in_every_lane(item(patch, offset))
                for total, weight in zip(totals, weights, strict=True):
                    term = build.fmul(value, weight, flags=["contract"])
                    build.store(build.fadd(build.load(total), term, flags=["contract"]), total)
        for sample, totals in zip(samples, sums, strict=True):
            for total, part in zip(totals, row(tile, sample), strict=True):
                build.store(build.load(total), part, align=4)

    def product(_: Any, source: Any, starts: Any, offsets: Any, filters: Any, tile: Any) -> Any:
        return types.void(source, starts, offsets, filters, tile), generate

    return intrinsic(product)


_narrow_product, _wide_product = _tile_product(_NARROW), _tile_product(_WIDE)


@kernel
def _convolve(
    source: Array, starts: Array, offsets: Array, filters: Array, bias: Array, out: Array
) -> None:
    """Fill `out` (samples, outputs) by `filters` (groups of outputs, offsets, lanes)."""
    lanes = filters.shape[2]
    tile = np.empty((_TILE // lanes, lanes), np.float32)
    for first in range(0, len(out), len(tile)):
        for group in range(len(filters)):
            if lanes == _WIDE:
                _wide_product(source, starts[first:], offsets, filters[group], tile)
            else:
                _narrow_product(source, starts[first:], offsets, filters[group], tile)
            channel = np.uint64(group * lanes)
            count = np.uint64(min(lanes, len(bias) - group * lanes))
            for sample in range(min(len(tile), len(out) - first)):
                row = np.uint64(first + sample)
                for lane in range(count):
                    out[row, channel + lane] = tile[sample, lane] + bias[channel + lane]
