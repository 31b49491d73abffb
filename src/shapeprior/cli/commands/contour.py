"""`shapeprior contour`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shapeprior.cli.console import finish, progress_bars
from shapeprior.cli.options import Inputs, OutputFolder
from shapeprior.cli.shared import shared_flags
from shapeprior.grid.errors import InputError

if TYPE_CHECKING:
    from shapeprior.cohort.options import RunOptions


def _option(metavar: str, text: str, default: str | bool = False) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default)


@shared_flags()
def contour(
    inputs: Inputs,
    output: OutputFolder,
    term: Annotated[
        str | None, _option("NAME", "lbf, chan-vese, edge or threshold.", "lbf")
    ] = None,
    init: Annotated[Path | None, _option("MASK", "Start here; a folder has one a case.")] = None,
    box: Annotated[
        str | None, _option("A:B,C:D", "Start from these rows and columns, or array ranges.")
    ] = None,
    template: Annotated[Path | None, _option("MASK", "Keep to this shape, at any pose.")] = None,
    template_weight: Annotated[float | None, _option("W", "The template's pull.", "2")] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Only move the start: no new holes or islands.")
    ] = False,
    sigma: Annotated[
        float | None, _option("PIXELS", "The window of lbf and threshold.", "3.5% of the side")
    ] = None,
    smoothing: Annotated[
        float | None, _option("PIXELS", "Smooth away details of this radius.", "from the noise")
    ] = None,
    balloon: Annotated[
        float | None, _option("SPEED", "For edge: 1 inflates, -1 deflates.", "from the start")
    ] = None,
    regulariser: Annotated[
        float | None, _option("W", "Evolve the whole level set under LBF's regulariser.", "0")
    ] = None,
    max_steps: Annotated[int | None, _option("N", "The most steps to take.", "2000")] = None,
    animate: Annotated[
        bool, typer.Option("--animate", help="Save each evolution in animations/ as a GIF.")
    ] = False,
    *,
    options: RunOptions,
) -> None:
    """Outline images by level sets, without a model.

    With no start, the object is the side that touches the frame less, bright or dark. DIR gets a
    mask for each image, its outline in overlays/, and the measurements in results.csv.

    \b
    Examples:
      shapeprior contour vessels -o results --animate
      shapeprior contour cell.png -o results --term edge --box 40:60,35:55
    """
    from shapeprior.cohort.contouring import contour_files

    settings: dict[str, Any] = {
        "term": term,
        "init": init,
        "box": None if box is None else _ranges(box),
        "template": template,
        "template_weight": template_weight,
        "local": local,
        "sigma": sigma,
        "smoothing": smoothing,
        "balloon": balloon,
        "regulariser": regulariser,
        "max_steps": max_steps,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    with progress_bars() as progress:
        run = contour_files(inputs, output, options, animate=animate, progress=progress, **given)
    finish(run)


def _ranges(text: str) -> list[tuple[int, int]]:
    ranges = [(int(a), int(b)) for a, b in re.findall(r"(\d+):(\d+)", text)]
    if not re.fullmatch(r"\d+:\d+(, ?\d+:\d+){1,2}", text) or any(a >= b for a, b in ranges):
        raise InputError(f"--box {text} is not usable. Give a range an axis, like 20:80,30:90.")
    return ranges
