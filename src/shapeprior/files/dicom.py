"""DICOM files and series, through pydicom. The axes are ([slice,] row, column)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import pydicom.pixels

from shapeprior.files.headers import (
    LPS_TO_RAS,
    Header,
    check_size,
    chosen,
    from_world,
    native_order,
)
from shapeprior.files.names import folded, listed
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image

_ORDER_IN_TIME = ("TemporalPositionIdentifier", "EchoNumbers", "TriggerTime", "InstanceNumber")
_SAME_PLACE = 0.01  # mm


@dataclass(frozen=True)
class _Frame:
    """One plane of a file."""

    path: Path
    dataset: Any
    index: int

    def get(self, group: str, keyword: str) -> Any:
        """Return a field from the frame's functional group, the shared one, or the top level."""
        own = (self.dataset.get("PerFrameFunctionalGroupsSequence") or [])[self.index :][:1]
        for holder in (*own, *(self.dataset.get("SharedFunctionalGroupsSequence") or [])):
            for item in holder.get(group) or []:
                if item.get(keyword) is not None:
                    return item.get(keyword)
        return self.dataset.get(keyword)

    @property
    def directions(self) -> Array | None:
        """Unit LPS vectors (2, 3) along a row and down a column."""
        cosines = self.get("PlaneOrientationSequence", "ImageOrientationPatient")
        return np.array(cosines, float).reshape(2, 3) if cosines and any(cosines) else None

    @property
    def position(self) -> Array | None:
        """The LPS centre of the first pixel."""
        stated = self.get("PlanePositionSequence", "ImagePositionPatient")
        if not stated or (directions := self.directions) is None:
            return None
        depth = 0.0
        if self.index and "PerFrameFunctionalGroupsSequence" not in self.dataset:
            offsets = self.dataset.get("GridFrameOffsetVector")
            depth = offsets[self.index] - offsets[0] if offsets else self.index * self.thickness
        return np.array(stated, float) + depth * np.cross(*directions)

    @property
    def thickness(self) -> float:
        keywords = ("SpacingBetweenSlices", "SliceThickness")
        return float(
            next(filter(None, (self.get("PixelMeasuresSequence", k) for k in keywords)), 0)
        )

    @property
    def steps(self) -> tuple[float, ...]:
        """Millimetres between rows and between columns, or nothing if they are unknown."""
        stated = self.get("PixelMeasuresSequence", "PixelSpacing")
        stated = stated or self.dataset.get("ImagerPixelSpacing")
        in_centimetres = {
            (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
            for region in self.dataset.get("SequenceOfUltrasoundRegions") or []
            if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == 3
        }
        stated = stated or (in_centimetres.pop() if len(in_centimetres) == 1 else ())
        return tuple(map(float, stated)) if stated and all(stated) else ()

    @property
    def order(self) -> tuple[float, ...]:
        values = (self.get("FrameContentSequence", k) for k in _ORDER_IN_TIME)
        return (*(float(v) if isinstance(v, int | float) else 0 for v in values), self.index)


def read(path: Path, options: ReadOptions, as_mask: bool) -> Image:
    return read_series([path], options)


def read_series(files: Sequence[Path], options: ReadOptions) -> Image:
    """Read the files of a folder as one volume ordered by position, with rescaled values."""
    frames = _series(files, options)
    first = frames[0]
    placed = all(frame.position is not None for frame in frames)
    if placed:
        frames, lps = _stacked(frames, options)
    elif len({frame.path for frame in frames}) > 1:
        raise InputError("Some of its DICOM files have no position. Give the files one by one.")
    else:
        if _is_film(first.dataset):
            frames = [frames[chosen(len(frames), options.time, "time points", "--time")]]
        known = first.steps and (first.thickness or len(frames) == 1)
        lps = np.diag([*first.steps[::-1], abs(first.thickness) or 1, 1]) if known else np.eye(4)
    sized = bool(first.steps and (placed or known))
    shape = len(frames), first.dataset.Rows, first.dataset.Columns
    check_size((*shape, first.dataset.get("SamplesPerPixel") or 1), options)
    values, unit = _pixels(frames).reshape(*shape, -1), "mm" if sized else "px"
    header = Header(placed=placed, sized=sized, descending=frames[0].order > frames[-1].order)
    if not placed and len(frames) == 1:
        return Image(native_order(values[0]), first.steps or (1, 1), unit=unit, header=header)
    return from_world(values.transpose(2, 1, 0, 3), LPS_TO_RAS @ lps, header, unit)


def is_picture(path: Path, options: ReadOptions) -> bool:
    dataset = _header(path)
    single = _frame_count(dataset) == 1 or _is_film(dataset)
    return single and _Frame(path, dataset, 0).position is None


def is_series(files: Iterable[Path]) -> bool:
    """Say whether two of the files are slices of one series, and not each an image of its own."""
    seen = set()
    for path in files:
        try:
            dataset = _header(path)
            if _frame_count(dataset) == 1 and _Frame(path, dataset, 0).position is not None:
                if dataset.get("SeriesInstanceUID") in seen:
                    return True
                seen.add(dataset.get("SeriesInstanceUID"))
        except Exception:  # reading its case will name the damaged file
            continue
    return False


def _header(path: Path) -> Any:
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def _frame_count(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def _is_film(dataset: Any) -> bool:
    return any(keyword in dataset for keyword in ("FrameTime", "FrameTimeVector", "CineRate"))


def _series(files: Sequence[Path], options: ReadOptions) -> list[_Frame]:
    """Return the frames of the one series, or of the one that `--series` names."""
    found: dict[str, dict[object, tuple[Path, Any]]] = {}
    for path in files:
        dataset = _header(path)
        if "Rows" in dataset and dataset.get("Modality") != "SEG":
            # A second copy of a file has the first one's UID and position.
            instance = dataset.get("SOPInstanceUID") or path, str(_Frame(path, dataset, 0).position)
            found.setdefault(dataset.get("SeriesInstanceUID", ""), {})[instance] = path, dataset
        elif "Rows" not in dataset and _should_hold_pixels(dataset):
            raise ValueError(f"{path.name} has no whole DICOM header")
    if not found:
        raise InputError(
            "It holds no DICOM image. Export a segmentation or structure set as NRRD or NIfTI."
        )
    titles = {}
    for uid, members in found.items():
        dataset = next(iter(members.values()))[1]
        stated = (dataset.get(keyword) for keyword in ("SeriesNumber", "SeriesDescription"))
        titles[uid] = [str(value) for value in stated if value not in (None, "")]
    wanted = folded(options.series or "")
    matches = [uid for uid in found if wanted in map(folded, [uid, *titles[uid]])]
    if len(found) > 1 and len(matches) != 1:
        names = [" ".join(title) for title in titles.values()]
        names = names if all(names) and len(set(names)) == len(names) else list(found)
        raise InputError(
            f"It holds {len(found)} DICOM series ({listed(names, 20)}). Choose one with --series "
            "and its number, description or UID."
        )
    series = list(found[(matches or list(found))[0]].values())
    series = [pair for pair in series if "LOCALIZER" not in _kinds(pair[1])] or series
    if any("MOSAIC" in _kinds(dataset) for _, dataset in series):
        raise InputError("Its slices are tiled in a mosaic. Convert it to NIfTI with dcm2niix.")
    for _, dataset in series:
        check_size((_frame_count(dataset), dataset.Rows, dataset.Columns), options)
    return [_Frame(*pair, index) for pair in series for index in range(_frame_count(pair[1]))]


def _should_hold_pixels(dataset: Any) -> bool:
    """Tell a damaged image from the reports and plans that lie beside a series."""
    kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    return not kind or "Image Storage" in kind.name


def _kinds(dataset: Any) -> Any:
    return dataset.get("ImageType") or ()


def _stacked(frames: list[_Frame], options: ReadOptions) -> tuple[list[_Frame], Array]:
    """Return one time point's frames by position, and the matrix from (x, y, z) index to LPS.

    The step between slices is measured, so a tilted gantry gives a sheared matrix.
    """
    directions = np.array([frame.directions for frame in frames])
    layouts = {(f.dataset.Rows, f.dataset.Columns, *np.round(f.steps, 3)) for f in frames}
    if np.abs(directions - directions[0]).max() > 1e-3 or len(layouts) > 1:
        raise InputError(
            "Its slices differ in orientation, size or pixel spacing. Put each stack in a folder "
            "of its own."
        )
    normal = np.cross(*directions[0])
    depths = np.array([frame.position for frame in frames]) @ normal
    order = np.argsort(depths, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(depths[order]) > _SAME_PLACE) + 1)
    if len({len(place) for place in places}) > 1:
        raise InputError(
            "Some positions have more slices than others. Remove the repeated slices, or copy "
            "the missing ones."
        )
    time = chosen(len(places[0]), options.time, "time points or echoes", "--time")
    frames = [sorted((frames[n] for n in place), key=lambda f: f.order)[time] for place in places]
    positions = np.array([frame.position for frame in frames])
    step = normal * (abs(frames[0].thickness) or 1)
    if len(frames) > 1:
        step = (positions[-1] - positions[0]) / (len(frames) - 1)
        expected = positions[0] + np.arange(len(frames))[:, None] * step
        if np.abs(positions - expected).max() > 0.1 * np.linalg.norm(step):
            gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
            raise InputError(
                f"A slice is missing, or the spacing is uneven: the gaps run from {gaps.min():.3g} "
                f"mm to {gaps.max():.3g} mm, beside {frames[gaps.argmax()].path.name}. Copy the "
                "whole series, or resample it evenly."
            )
    down, across = frames[0].steps or (1, 1)
    lps = np.eye(4)
    lps[:3] = np.transpose([directions[0, 0] * across, directions[0, 1] * down, step, positions[0]])
    return frames, lps


def _pixels(frames: list[_Frame]) -> Array:
    planes, path = [], None
    for frame in frames:
        if frame.path != path:
            path, dataset = frame.path, pydicom.dcmread(frame.path, force=True)
            dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        plane = pydicom.pixels.pixel_array(dataset, index=frame.index)
        slope, intercept = (
            frame.get("PixelValueTransformationSequence", keyword)
            for keyword in ("RescaleSlope", "RescaleIntercept")
        )
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            plane = pydicom.pixels.apply_color_lut(plane, dataset)
        elif (slope or 1, intercept or 0) != (1, 0):
            plane = plane.astype(np.float32) * float(slope or 1) + float(intercept or 0)
        planes.append(plane)
    values = np.stack(planes)
    if dataset.PhotometricInterpretation == "MONOCHROME1":  # low values are shown white
        values = values.max() - values + values.min()
    return values
