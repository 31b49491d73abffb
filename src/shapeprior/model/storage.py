"""The model file: arrays in safetensors, and their structure as JSON in its header."""

import hashlib
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from shapeprior.files.atomic import atomic_write
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array

FORMAT_VERSION = 1
MOST_BYTES = 4 * 2**30
_KEY = "shapeprior"

State = TypeVar("State")


class _Header(msgspec.Struct):
    version: int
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
    with atomic_write(Path(path)) as temporary:
        temporary.write_bytes(content)


def read_state(kind: type[State], path: str | os.PathLike[str]) -> State:
    """Load what `write_state` saved. The file names no class or function, so it runs no code."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such model file. Make one with `shapeprior learn`.")
    if Path(path).stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than any model (4 GiB). Check the path.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = msgspec.json.decode((file.metadata() or {})[_KEY], type=_Header)
            if header.version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has model format {header.version}, and this shapeprior reads up to "
                    f"{FORMAT_VERSION}. Upgrade shapeprior."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header.version < 1 or header.digest != _digest(bytes(header.state), arrays):
            raise InputError(f"{path} was altered after it was saved. Copy or learn it again.")
        return msgspec.json.decode(header.state, type=kind, dec_hook=lambda _, name: arrays[name])
    except (safetensors.SafetensorError, msgspec.DecodeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a shapeprior model, or is cut off. Give a file that "
            "`shapeprior learn` wrote."
        ) from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error}. Check its permissions.") from error


def _digest(text: bytes, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(text)
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
