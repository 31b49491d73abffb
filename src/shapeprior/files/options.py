"""The choices that settle what a file leaves open."""

import math
import os
from dataclasses import dataclass

import numpy as np

from shapeprior.grid.errors import InputError

MASK_GRIDS = ("position", "index", "array", "upright", "stored")


@dataclass(frozen=True)
class ReadOptions:
    """How to read files that are ambiguous. A choice is ignored by files that it does not concern.

    Attributes
    ----------
    spacing
        `--spacing`: the size of a pixel where a file has none. One value, one for each axis in
        the array's order ([slice,] row, column), or the path of a CSV with a row for each case.
    unit
        `--unit`: the unit of `spacing`, such as "um", "mm" or "m". It is converted to millimetres.
    time
        `--time`: the time point to read from a series of volumes or frames, from 0.
    channel
        `--channel`: the one channel to read from an image, from 0.
    axes
        `--axes`: the axes of a TIFF, in stored order, from the letters T, Z, C, Y and X. "XYZC"
        reads the fourth axis of a NIfTI, NRRD or MetaImage file as channels.
    series
        `--series`: the number, description or UID of the DICOM series to read from a folder, or
        the number of an image in a TIFF that holds several, from 0.
    nifti_form
        `--nifti-form`: "sform" or "qform", for a NIfTI file in which one mirrors the other.
    channel_files
        `--channel-files`, `--no-channel-files`: whether `a_0000`, `a_0001`... are the channels of
        the case `a`. By default they are in nnU-Net's folders, and nowhere else.
    classes
        `--class`: the names of the LabelMe or COCO classes, or of the Slicer segments, to read.
        They become the labels 1, 2... in this order.
    layer
        `--layer`: the layer to read from a Slicer segmentation whose segments overlap, or the
        channel of any other mask, from 0.
    invert
        `--invert`, `--no-invert`: whether masks are dark on a light background. By default the
        border decides, and a doubtful mask is refused.
    threshold
        `--mask-threshold`: mask values above this are the object, and the others background.
    mask_grid
        `--mask-grid`: how a mask lies on its image. "position" goes by physical space, "index"
        pixel for pixel as the files store them, and "array" as the readers return them. For a
        photo with an EXIF rotation, "upright" is a mask drawn on it as viewers show it, and
        "stored" one drawn before that, or on DICOM slices in the order of their numbers.
    nan
        `--nan`: the value that replaces NaN and infinite pixels.
    max_values
        `--max-values`: the most values (pixels times channels) that a file may hold.
    """

    spacing: float | tuple[float, ...] | str | os.PathLike[str] | None = None
    unit: str = "mm"
    time: int | None = None
    channel: int | None = None
    axes: str | None = None
    series: str | None = None
    channel_files: bool | None = None
    classes: tuple[str, ...] = ()
    layer: int | None = None
    invert: bool | None = None
    threshold: float | None = None
    mask_grid: str | None = None
    nan: float | None = None
    max_values: int = 300_000_000
    nifti_form: str | None = None

    def __post_init__(self) -> None:
        names = (self.classes,) if isinstance(self.classes, str) else tuple(self.classes)
        object.__setattr__(self, "classes", names)
        if not (self.spacing is None or isinstance(self.spacing, str | os.PathLike)):
            steps = tuple(np.ravel(self.spacing).astype(float).tolist())
            if not (1 <= len(steps) <= 3 and all(0 < step < math.inf for step in steps)):
                raise InputError(f"--spacing {steps} is not usable. Give 1 to 3 sizes above zero.")
            object.__setattr__(self, "spacing", steps)
        if millimetres(self.unit) is None:
            raise InputError(f"--unit {self.unit} is not known. Give nm, um, mm, cm, m or inch.")
        for flag, index in ("time", self.time), ("channel", self.channel), ("layer", self.layer):
            if index is not None and index < 0:
                raise InputError(f"--{flag} {index} is not usable. Count from 0.")
        for flag, value in ("mask-threshold", self.threshold), ("nan", self.nan):
            if value is not None and not math.isfinite(value):
                raise InputError(f"--{flag} {value} is not usable. Give a finite number.")
        if self.nifti_form not in (None, "sform", "qform"):
            raise InputError(f"--nifti-form {self.nifti_form} is not known. Give sform or qform.")
        if self.mask_grid not in (None, *MASK_GRIDS):
            raise InputError(
                f"--mask-grid {self.mask_grid} is not known. Give one of {', '.join(MASK_GRIDS)}."
            )


_UNITS = {
    1e-6: ("nm", "nanometer", "nanometre"),
    1e-3: ("um", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"),
    1.0: ("mm", "millimeter", "millimetre"),
    10.0: ("cm", "centimeter", "centimetre"),
    25.4: ("inch",),
    1000.0: ("m", "meter", "metre"),
}


def millimetres(unit: str) -> float | None:
    """Return the length of `unit` in millimetres, or None if it is no known length."""
    name = unit.strip().casefold().removesuffix("s")
    return next((length for length, names in _UNITS.items() if name in names), None)


DEFAULTS = ReadOptions()
