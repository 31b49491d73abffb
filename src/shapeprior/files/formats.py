"""The table of formats, and what a file's name says."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from shapeprior.grid.errors import InputError


@dataclass(frozen=True)
class Format:
    """A family of files.

    Its module has `read(path, options, as_mask)`, and `write(path, image)` if any extension is
    `writable`. Where the extension of a result depends on the number of axes, the module has
    `is_picture(path, options)`.
    """

    module_name: str
    extensions: tuple[str, ...]
    result_extension: str
    writable: tuple[str, ...] = ()

    @property
    def module(self) -> ModuleType:
        """The module, imported on first use so that a run loads only the libraries it needs."""
        return importlib.import_module(f"shapeprior.files.{self.module_name}")


_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pbm")
_TIFFS = (".ome.tif", ".ome.tiff", ".tif", ".tiff")
TIFF = Format("tiff", _TIFFS, ".tif", (".tif", ".tiff"))
DICOM = Format("dicom", (".dcm", ".dicom", ".ima"), ".nii.gz")
ANNOTATIONS = Format("annotations", (".json",), ".png")
FORMATS = (
    Format("picture", _PICTURES, ".png", (".png", ".jpg", ".jpeg")),
    TIFF,
    Format("nifti", (".nii.gz", ".nii"), ".nii.gz", (".nii.gz", ".nii")),
    Format("nifti", (".hdr.gz", ".hdr", ".img.gz", ".img"), ".nii.gz"),
    Format("nifti", (".mgz", ".mgh"), ".mgz", (".mgz", ".mgh")),
    Format("itk", (".seg.nrrd", ".nrrd", ".nhdr"), ".nrrd", (".seg.nrrd", ".nrrd")),
    Format("itk", (".mha", ".mhd"), ".mha", (".mha",)),
    DICOM,
    ANNOTATIONS,
)
_BY_EXTENSION = {extension: entry for entry in FORMATS for extension in entry.extensions}
KNOWN_FORMATS = "PNG, JPEG, BMP, GIF, TIFF, NIfTI, Analyze, MGZ, NRRD, MetaImage or DICOM"


def extension_of(path: Path) -> str | None:
    """Return the format's extension in lower case, or None if no format has it."""
    name = path.name.lower()
    return next((end for end in _BY_EXTENSION if name.endswith(end)), None)


def find_format(path: Path) -> Format | None:
    """Return a file's format. DICOM files, which often have no extension, go by their content."""
    if extension := extension_of(path):
        return _BY_EXTENSION[extension]
    try:
        if path.is_file() and path.name.upper() != "DICOMDIR":
            with path.open("rb") as file:
                return DICOM if file.read(132)[128:] == b"DICM" else None
    except OSError:
        pass
    return None


def format_of(path: Path) -> Format:
    """Return the format of a file, or of a folder that is one case."""
    found = DICOM if path.is_dir() else find_format(path)
    if found is None:
        raise InputError(f"{path} is not of a known format. Save it as {KNOWN_FORMATS}.")
    return found


def writer_of(path: Path) -> ModuleType:
    extension = extension_of(path)
    if extension is None or extension not in _BY_EXTENSION[extension].writable:
        known = ", ".join(end for entry in FORMATS for end in entry.writable)
        raise InputError(f"{path} is of no format that can be written. Use one of {known}.")
    return _BY_EXTENSION[extension].module


def case_name(path: Path) -> str:
    """Return the file's name less its format's extension: `a.b.nii.gz` is `a.b`."""
    return path.name[: len(path.name) - len(extension_of(path) or "")]
