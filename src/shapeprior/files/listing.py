"""Finding the cases in files and folders."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from shapeprior.files.formats import KNOWN_EXTENSIONS, case_name, extension_of, format_of
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


@dataclass(frozen=True)
class Entry:
    """One case on disk. Every reader takes it in place of a path.

    Attributes
    ----------
    name
        The case's name, after its folders below the input and a "/" in a recursive listing.
    path
        Its file, the file of its first channel, or the folder of its DICOM series.
    files
        Every file that reading it opens.
    channels
        The file of each channel, where there are several.
    """

    name: str
    path: Path
    files: tuple[Path, ...]
    channels: tuple[Path, ...] = ()

    @property
    def result_extension(self) -> str:
        """The extension under which a mask of this case keeps its geometry."""
        return format_of(self.path).result_extension

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)


def list_cases(
    inputs: Paths, *, recursive: bool = False, options: ReadOptions | None = None
) -> list[Entry]:
    """Return the cases in files and folders, in order, and refuse two of one name."""
    return [Entry(name, path, (path,)) for name, path in by_case(list_files(inputs)).items()]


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
