"""Checks made before any work starts."""

import os
from collections.abc import Iterable
from pathlib import Path

from shapeprior.files.listing import PathLike
from shapeprior.grid.errors import InputError


def check_outputs(outputs: Iterable[Path], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse an output that is one of `inputs`, by any name or link, or that cannot be written."""
    read = {_identity(path): path for path in map(Path, inputs) if path.exists()}
    for path in (output.resolve() for output in outputs):
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if nearest == path:
            if path.is_dir():
                raise InputError(
                    f"{path} is a folder, and a file must go there. Choose another output."
                )
            if _identity(path) in read:
                raise InputError(
                    f"Writing {path} would replace the input {read[_identity(path)]}. "
                    "Choose another output."
                )
            nearest = path.parent
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{nearest} is not a folder you can write in. Choose another output.")


def in_the_way(path: Path) -> InputError:
    """Return the refusal to replace a file that is not as a command left it."""
    return InputError(
        f"{path} was written or changed by someone else. Move it away, or replace it with "
        "--overwrite."
    )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
