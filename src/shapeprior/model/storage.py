"""The model file: arrays in safetensors, and their structure as JSON in its header."""

import dataclasses
import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from shapeprior.files.atomic import atomic_write
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid

FORMAT_VERSION = 2  # the fields that a format adds have defaults, so older files need no migration
MOST_BYTES = 4 * 2**30
MOST_GRID_SAMPLES = 2**27
_KEY = "shapeprior"


class _Version(msgspec.Struct):
    """The one field that every format version keeps."""

    version: int


class _Header(_Version):
    digest: str
    state: msgspec.Raw


def write_state(state: object, path: str | os.PathLike[str]) -> None:
    """Save nested dataclasses of arrays, numbers, strings and tuples."""
    arrays: dict[str, Array] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(arrays))
        arrays[name] = np.require(value, requirements="C")
        return name

    text = msgspec.json.encode(state, enc_hook=encode)
    header = _Header(FORMAT_VERSION, _digest(text, arrays), msgspec.Raw(text))
    content = safetensors.numpy.save(arrays, {_KEY: msgspec.json.encode(header).decode()})
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} would be larger than 4 GiB. Learn from fewer examples.")
    with atomic_write(Path(path)) as temporary:
        temporary.write_bytes(content)


def read_state[State](kind: type[State], path: str | os.PathLike[str]) -> State:
    """Load what `write_state` saved. The file names no class or function, so it runs no code."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such model file. Make one with `shapeprior learn`.")
    if Path(path).stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than any model (4 GiB). Check the path.")
    text, arrays = _verified(path)
    try:
        state = msgspec.json.decode(text, type=kind, dec_hook=lambda _, name: arrays[name])
        _check_sound(state, "model")
    except (msgspec.DecodeError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} does not hold a model that this shapeprior can use ({error}). Learn it again."
        ) from error
    return state


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Say whether the header of `path` is a model's, of any format version."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return _KEY in (file.metadata() or {})
    except safetensors.SafetensorError, OSError:
        return False


def _verified(path: str | os.PathLike[str]) -> tuple[bytes, dict[str, Array]]:
    """Return the structure and the arrays of a file whose version and digest are right."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {})[_KEY]
            version = msgspec.json.decode(text, type=_Version).version
            if not 1 <= version <= FORMAT_VERSION:
                remedy = "Upgrade shapeprior" if version > FORMAT_VERSION else "Learn it again"
                raise InputError(
                    f"{path} has model format {version}, and this shapeprior reads formats "
                    f"1 to {FORMAT_VERSION}. {remedy}."
                )
            header = msgspec.json.decode(text, type=_Header)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}. Check its permissions.") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory. Allow the process more.") from error
    except Exception as error:  # two decoders, and many unrelated types on a damaged file
        raise InputError(
            f"{path} is not a shapeprior model, or is cut off. Give a file that "
            "`shapeprior learn` wrote."
        ) from error
    if header.digest != _digest(bytes(header.state), arrays):
        raise InputError(f"{path} was altered after it was saved. Copy or learn it again.")
    return bytes(header.state), arrays


def _check_sound(value: object, name: str) -> None:
    """Refuse what no learning gives. A digest shows damage, but anyone can compute a new one."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "buif" or np.isnan(value).any():
            raise ValueError(f"{name} is not all real numbers")
    elif isinstance(value, Grid):
        _check_grid(value, name)
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            _check_sound(item, f"{name}[{index}]")
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            _check_sound(getattr(value, field.name), f"{name}.{field.name}")


def _check_grid(grid: Grid, name: str) -> None:
    if not (1 <= grid.ndim <= 3 and min(grid.shape) > 0 and grid.size <= MOST_GRID_SAMPLES):
        raise ValueError(f"{name} is a grid of shape {grid.shape}")
    square = grid.affine.shape == (grid.ndim + 1,) * 2
    if not (square and np.isfinite(grid.affine).all() and np.linalg.det(grid.affine) != 0):
        raise ValueError(f"{name} has no invertible affine")


def _digest(text: bytes, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(text)
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
