"""Finding the cases in files and folders."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from shapeprior.files.formats import (
    ANNOTATIONS,
    DICOM,
    KNOWN_FORMATS,
    TIFF,
    case_name,
    extension_of,
    find_format,
    format_of,
)
from shapeprior.files.names import folded
from shapeprior.files.options import DEFAULTS, ReadOptions
from shapeprior.files.sidecars import files_of
from shapeprior.grid.errors import InputError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

_SYSTEM_FOLDERS = ("__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found")
_CHANNEL = re.compile(r"(.+)_(\d{4})")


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
    picture
        Which picture's outlines it is, in a COCO file.
    options
        What it was listed with.
    """

    name: str
    path: Path
    files: tuple[Path, ...]
    channels: tuple[Path, ...] = ()
    picture: str | None = None
    options: ReadOptions = field(default=DEFAULTS, repr=False, compare=False)

    @cached_property
    def result_extension(self) -> str:
        """The extension under which a mask of this case keeps its geometry."""
        kind = format_of(self.path)
        if kind in (TIFF, DICOM) and self.path.is_file():
            with suppress(Exception):  # reading the case will give the cause
                if kind.module.is_picture(self.path, self.options):
                    return ".png"
        return kind.result_extension

    @property
    def mask_file(self) -> str:
        """The path of its mask within an output folder."""
        return self.name + self.result_extension

    @property
    def is_annotation(self) -> bool:
        """Whether its format holds only masks."""
        return extension_of(self.path) in (".json", ".seg.nrrd")

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"{self.path} ({self.picture})" if self.picture else str(self.path)


def as_paths(inputs: Paths) -> list[PathLike]:
    """Return one path, or several, as a list that can be walked more than once."""
    return [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)


def list_cases(
    inputs: Paths,
    *,
    recursive: bool = False,
    options: ReadOptions | None = None,
    masks: bool = False,
) -> list[Entry]:
    """Return the cases in files and folders, in order, and refuse two of one name.

    A folder of DICOM slices is one case, also directly inside an input folder, and so are
    nnU-Net's channel files. Where a folder holds images beside LabelMe, COCO or Slicer files,
    `masks` says which are meant.
    """
    entries = find_cases(inputs, recursive, options or DEFAULTS, masks)
    check_names(entries)
    return entries


def find_cases(inputs: Paths, recursive: bool, options: ReadOptions, masks: bool) -> list[Entry]:
    """Like `list_cases`, but names may repeat."""
    entries: list[Entry] = []
    for given in as_paths(inputs):
        path = Path(given)
        if isinstance(given, Entry):
            entries.append(given)
        elif not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        elif not path.is_dir():
            format_of(path)
            entries += _entries_of(path, "", options) or [Entry(case_name(path), path, (path,))]
        elif found := list(_walk(path, "", recursive, options, masks, ())):
            entries += found
        else:
            deeper = not recursive and _contents(path)[1]
            remedy = ", or add --recursive" if deeper else ""
            raise InputError(f"{path} holds no image. Give a folder of {KNOWN_FORMATS}{remedy}.")
    if not entries:
        raise InputError("No input was given. Give at least one file or folder.")
    once: dict[object, Entry] = {}
    for entry in entries:  # both halves of an Analyze pair are one case
        once.setdefault((frozenset(map(Path.absolute, entry.files)), entry.picture), entry)
    return _join_channels(list(once.values()), options)


def check_names(entries: Iterable[Entry]) -> None:
    """Refuse two cases that a file system might take for one name."""
    seen: dict[str, Entry] = {}
    for entry in entries:
        twin = seen.setdefault(folded(entry.name), entry)
        if twin is not entry:
            raise InputError(
                f"{twin} and {entry} are both the case '{entry.name}'. Rename one of them."
            )


def entry_of(source: PathLike) -> Entry:
    """Return the case that a path is: a file, or a folder of DICOM files."""
    if isinstance(source, Entry):
        return source
    path = Path(source)
    if path.is_file():
        return Entry(case_name(path), path, (path,))
    if path.is_dir() and (slices := _dicom_files(_contents(path)[0])):
        return Entry(path.resolve().name, path, slices)
    raise InputError(f"{path} is neither a file nor a folder of DICOM slices. Check the path.")


def list_files(inputs: Paths, *, recursive: bool = False) -> list[Path]:
    """Return every file that the inputs hold, as images or as masks, each once and in order."""
    inputs = as_paths(inputs)
    found = (find_cases(inputs, recursive, DEFAULTS, masks) for masks in (False, True))
    return list(dict.fromkeys(file for part in found for entry in part for file in entry.files))


def _contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return a folder's files of known formats and its subfolders, less the hidden and system's."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}). Check it.") from error
    files, folders = [], []
    for path in paths:
        if path.name.startswith((".", "~$")) or path.name.lower() in _SYSTEM_FOLDERS:
            continue
        if path.is_dir():
            folders.append(path)
        elif find_format(path):
            files.append(path)
    return files, folders


def _dicom_files(files: Sequence[Path]) -> tuple[Path, ...]:
    return tuple(file for file in files if extension_of(file) in (None, *DICOM.extensions))


def _series_in(files: Sequence[Path]) -> tuple[Path, ...]:
    slices = _dicom_files(files)
    return slices if len(slices) > 1 and DICOM.module.is_series(slices) else ()


def _walk(
    folder: Path,
    prefix: str,
    recursive: bool,
    options: ReadOptions,
    masks: bool,
    above: tuple[Path, ...],
) -> Iterator[Entry]:
    files, folders = _contents(folder)
    slices = _series_in(files)
    files = sorted(set(files) - set(slices))
    outlines = [file for file in files if extension_of(file) in ANNOTATIONS.extensions]
    if not masks and (slices or len(outlines) < len(files)):
        files = sorted(set(files) - set(outlines))
    entries = [entry for file in files for entry in _entries_of(file, prefix, options)]
    if slices and not (masks and entries):
        entries.insert(0, Entry(prefix[:-1] or folder.resolve().name, folder, slices))
    if masks:
        outlined = {folded(entry.name) for entry in entries if entry.is_annotation}
        yield from (e for e in entries if e.is_annotation or folded(e.name) not in outlined)
    else:
        yield from [entry for entry in entries if not entry.is_annotation] or entries
    above = (*above, folder.resolve())
    for below in folders:
        if recursive and below.resolve() not in above:  # a link may lead back up
            yield from _walk(below, f"{prefix}{below.name}/", True, options, masks, above)
        elif not recursive and os.access(below, os.R_OK) and _series_in(_contents(below)[0]):
            yield replace(entry_of(below), name=below.name)


def _entries_of(file: Path, prefix: str, options: ReadOptions) -> list[Entry]:
    if extension_of(file) not in ANNOTATIONS.extensions:
        return [Entry(prefix + case_name(file), file, files_of(file), options=options)]
    entries = []
    for picture in ANNOTATIONS.module.pictures_in(file, options):
        named = Path(picture or file.name)
        name = prefix + (named.parent / case_name(named)).as_posix()
        entries.append(Entry(name, file, (file,), picture=picture))
    return entries


def _join_channels(entries: list[Entry], options: ReadOptions) -> list[Entry]:
    """Make one case of `a_0000`, `a_0001`..., which outside nnU-Net may be a film's frames."""
    groups: dict[object, list[Entry]] = {}
    for number, entry in enumerate(entries):
        found, folder = _CHANNEL.fullmatch(entry.name), entry.path.absolute().parent
        joined = options.channel_files
        if found and joined is None:
            joined = bool(re.match(r"images(Tr|Ts|Val?)(?![a-z])", folder.name))
        groups.setdefault((folder, found[1]) if found and joined else number, []).append(entry)
    cases = []
    for key, group in groups.items():
        group.sort(key=lambda entry: entry.name)
        numbers = [entry.name[-4:] for entry in group]
        if not isinstance(key, tuple) or (numbers[0] != "0000" and not options.channel_files):
            cases += group
        elif numbers != [f"{number:04}" for number in range(len(group))]:
            raise InputError(
                f"{group[0]} is among the channels {', '.join(numbers[:8])}, which leave one out. "
                "Add it, or read each file as a case with --no-channel-files."
            )
        else:
            files = tuple(file for entry in group for file in entry.files)
            channels = tuple(entry.path for entry in group) if len(group) > 1 else ()
            cases.append(replace(group[0], name=key[1], files=files, channels=channels))
    return cases
