"""Formats that keep a header in one file and the pixels in another."""

import re
from pathlib import Path

from shapeprior.files.formats import case_name, extension_of

_ANALYZE = (".hdr", ".hdr.gz", ".img", ".img.gz")


def text_fields(path: Path) -> dict[str, str]:
    """Return the fields of an NRRD or MetaImage header, by name in lower case."""
    fields = {}
    with path.open("rb") as file:
        while line := file.readline(1 << 20).decode("utf-8", "replace").strip():
            if found := re.fullmatch(r"([\w ]+?)(?:: | ?= ?)(.*)", line):
                fields[found[1].lower()] = found[2]
            if "elementdatafile" in fields:
                break
    return fields


def files_of(path: Path) -> tuple[Path, ...]:
    """Return `path`, then the other files that reading it opens."""
    extension, others = extension_of(path), []
    if extension in _ANALYZE:
        ends = (*_ANALYZE, ".mat")
        others = [case_name(path) + (e.upper() if path.suffix.isupper() else e) for e in ends]
    elif extension in (".nhdr", ".mhd"):
        try:
            fields = text_fields(path)
        except OSError:  # reading the case will say so
            fields = {}
        others = [fields.get(name, "") for name in ("data file", "datafile", "elementdatafile")]
    beside = (path.parent / name for name in others)
    return (path, *(other for other in beside if other != path and other.is_file()))
