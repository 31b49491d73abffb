"""The table of formats, and what a file's name says."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from shapeprior.grid.errors import InputError


@dataclass(frozen=True)
class Format:
    """A family of files, whose module has `read_image`, `read_mask` and `write`."""

    module_name: str
    extensions: tuple[str, ...]
    result_extension: str

    @property
    def module(self) -> ModuleType:
        """The module, imported on first use so that a run loads only the libraries it needs."""
        return importlib.import_module(f"shapeprior.files.{self.module_name}")


FORMATS = (
    Format("picture", (".png", ".jpg", ".jpeg"), ".png"),
    Format("nifti", (".nii.gz", ".nii"), ".nii.gz"),
)
_BY_EXTENSION = {extension: entry for entry in FORMATS for extension in entry.extensions}
KNOWN_EXTENSIONS = ", ".join(_BY_EXTENSION)


def extension_of(path: Path) -> str | None:
    """Return the format's extension in lower case, or None if no format has it."""
    return next((end for end in _BY_EXTENSION if path.name.lower().endswith(end)), None)


def format_of(path: Path) -> Format:
    extension = extension_of(path)
    if extension is None:
        raise InputError(f"{path} is not of a known format. Use one of {KNOWN_EXTENSIONS}.")
    return _BY_EXTENSION[extension]


def case_name(path: Path) -> str:
    """Return the file's name less its format's extension: `a.b.nii.gz` is `a.b`."""
    extension = extension_of(path)
    return path.name[: -len(extension)] if extension else path.stem
