"""The flags that reach a command as one `RunOptions`."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from shapeprior.cli.options import Jobs, Overwrite

Command = Callable[..., None]


def _flag(
    kind: Any, names: str, metavar: str | None, text: str, default: Any = None, **more: Any
) -> tuple[Any, Any]:
    option = typer.Option(names, metavar=metavar, help=text, show_default=False, **more)
    return Annotated[kind, option], default


# By the name of the field that each one sets, in `RunOptions` or in `ReadOptions`.
_FLAGS = {
    "jobs": (Jobs, None),
    "scheduler": _flag(str | None, "--scheduler", "ADDRESS", "Run on this Dask cluster."),
    "recursive": _flag(bool, "--recursive", None, "Take the cases in subfolders too.", False),
    "overwrite": (Overwrite, False),
    "exports": _flag(
        list[str] | None, "--export", "KIND,...", "Also save stl, ply, geojson, coco, probability."
    ),
    "spacing": _flag(
        str | None, "--spacing", "SIZES|CSV", "Pixel size where a file has none: 0.5 or 2,0.5,0.5."
    ),
    "unit": _flag(str | None, "--unit", "UNIT", "The unit of --spacing: um, mm (default), m..."),
    "time": _flag(int | None, "--time", "N", "The time point to read, from 0."),
    "channel": _flag(int | None, "--channel", "N", "The one channel to read, from 0."),
    "axes": _flag(str | None, "--axes", "ZYX", "The stored axes, from T, Z, C, Y and X."),
    "series": _flag(str | None, "--series", "NAME", "A DICOM series' number, description or UID."),
    "channel_files": _flag(
        bool | None, "--channel-files/--no-channel-files", None, "a_0000, a_0001 are one case."
    ),
    "nifti_form": _flag(str | None, "--nifti-form", "FORM", "sform or qform, if they disagree."),
    "nan": _flag(float | None, "--nan", "VALUE", "The value for NaN and infinite pixels."),
    "max_values": _flag(int | None, "--max-values", "N", "The most values in a file.", min=1),
    "classes": _flag(
        list[str] | None, "--class", "NAME", "A LabelMe, COCO or Slicer class to read; repeat it."
    ),
    "layer": _flag(int | None, "--layer", "N", "The layer or channel of a mask, from 0."),
    "invert": _flag(bool | None, "--invert/--no-invert", None, "Masks are dark on light."),
    "threshold": _flag(
        float | None, "--mask-threshold", "VALUE", "Mask values above this are the object."
    ),
    "mask_grid": _flag(
        str | None, "--mask-grid", "HOW", "One of position, index, array, upright, stored."
    ),
}
MASK_FLAGS = ("classes", "layer", "invert", "threshold", "mask_grid")
"""For `shared_flags(without=...)` on a command that reads no masks."""


def shared_flags(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Replace a command's `options: RunOptions` parameter with the shared flags.

    `without` names the fields that mean nothing to the command, such as "exports".
    """
    flags = dict(_FLAGS)
    for name in without:
        del flags[name]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**values: Any) -> None:
            options = _run_options({name: values.pop(name) for name in flags})
            command(**values, options=options)

        own = inspect.signature(command, annotation_format=Format.FORWARDREF).parameters
        parameters = [parameter for name, parameter in own.items() if name != "options"] + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=kind)
            for name, (kind, value) in flags.items()
        ]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


def _run_options(values: dict[str, Any]) -> Any:
    from shapeprior.cohort.options import RunOptions
    from shapeprior.files.options import ReadOptions

    given = {name: value for name, value in values.items() if value is not None}
    if given.get("exports"):
        given["exports"] = ",".join(given["exports"])
    if "spacing" in given:
        try:
            given["spacing"] = tuple(map(float, given["spacing"].split(",")))
        except ValueError:
            given["spacing"] = Path(given["spacing"])
    reading = {f.name: given.pop(f.name) for f in fields(ReadOptions) if f.name in given}
    return RunOptions(**given, reading=ReadOptions(**reading), processes=True)
