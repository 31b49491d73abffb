"""Finding the cases in files and folders."""

import os
from collections.abc import Iterable
from pathlib import Path

from shapeprior.files.formats import KNOWN_EXTENSIONS, case_name, extension_of
from shapeprior.grid.errors import InputError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def files_in(folder: Path) -> list[Path]:
    """Return a folder's files of known formats by name, without hidden files or subfolders."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}). Check it.") from error
    return [p for p in entries if extension_of(p) and not p.name.startswith(".") and not p.is_dir()]


def list_files(inputs: Paths) -> list[Path]:
    """Return the files given and those in the folders given, each once and in order."""
    files: list[Path] = []
    for path in map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        found = files_in(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no image. Give a folder of {KNOWN_EXTENSIONS} files.")
        files += found
    if not files:
        raise InputError("No input was given. Give at least one file or folder.")
    return list({path.absolute(): path for path in files}.values())


def by_case(files: Iterable[Path]) -> dict[str, Path]:
    """Return `files` by case name, and refuse two whose names differ in letter case at most."""
    seen: dict[str, Path] = {}
    for path in files:
        twin = seen.setdefault(case_name(path).casefold(), path)
        if twin != path:
            raise InputError(
                f"{twin} and {path} are both the case '{case_name(path)}'. Rename one of them."
            )
    return {case_name(path): path for path in seen.values()}
