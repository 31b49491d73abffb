"""Digests of files and settings, which tell whether a saved result still holds."""

import dataclasses
import hashlib
import inspect
import os
from collections.abc import Iterator, Mapping, Set
from enum import Enum
from functools import partial
from pathlib import Path

import numpy as np

from shapeprior.grid.image import Image


def digest_of(path: Path) -> str:
    """Return the SHA-256 of a file's bytes, or of those of the files at the top of a folder."""
    if path.is_dir():
        files = (p for p in path.iterdir() if p.is_file() and not p.name.startswith("."))
        return fingerprint(sorted(map(digest_of, files)))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(*values: object) -> str:
    """Return a digest of nested settings, models and functions that is the same in any process.

    A function counts by its name and the values bound to it, and a path by its text.
    """
    digest = hashlib.sha256()
    for part in _parts(values):
        digest.update(part.encode() + b"\0" if isinstance(part, str) else part)
    return digest.hexdigest()


def _parts(value: object) -> Iterator[str | memoryview]:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | bytes | int | float | os.PathLike | Enum | type):
        yield ascii(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype.str} {value.shape}"
        yield np.ascontiguousarray(value).data
    else:
        members = _members(value)
        yield f"{type(value).__name__} {len(members)}"
        for member in members:
            yield from _parts(member)


def _members(value: object) -> list[object]:
    if isinstance(value, tuple | list | range):
        return list(value)
    if isinstance(value, Mapping):
        return [(key, value[key]) for key in sorted(value, key=ascii)]
    if isinstance(value, Set):
        return sorted(value, key=ascii)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Image):
        return [value.array, value.affine, value.unit]
    if dataclasses.is_dataclass(value):  # by its fields, which leaves out what it has cached
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        return [value.__qualname__, *(cell.cell_contents for cell in value.__closure__ or ())]
    return [vars(value)]
