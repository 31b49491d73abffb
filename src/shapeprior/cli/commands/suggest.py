"""`shapeprior suggest`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shapeprior.cli.console import exit_on_failures, progress_bars
from shapeprior.cli.options import Inputs
from shapeprior.cli.shared import MASK_FLAGS, shared_flags

if TYPE_CHECKING:
    from shapeprior.cohort.options import RunOptions


@shared_flags(without=(*MASK_FLAGS, "exports", "overwrite", "scheduler"))
def suggest(
    inputs: Inputs,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Prefer the images that this model doubts."),
    ] = None,
    count: Annotated[
        int, typer.Option("--count", "-n", metavar="N", min=1, help="How many images to name.")
    ] = 10,
    *,
    options: RunOptions,
) -> None:
    """Name the images that are most worth outlining next, the best first.

    They are typical of the inputs and unlike each other. When piped, the output is one path a
    line and nothing else.

    \b
    Example:
      shapeprior suggest scans --model organ.model -n 5
    """
    from shapeprior.cohort.suggesting import suggest_files

    with progress_bars() as progress:
        found = suggest_files(inputs, model, count, options, progress=progress)
    width = max((len(str(each.path)) for each in found.chosen), default=0)
    for each in found.chosen:
        why = f"stands for {each.stands_for} image(s)"
        why += "" if each.confidence is None else f", confidence {each.confidence:.2f}"
        typer.echo(f"{each.path!s:{width}}  {why}" if sys.stdout.isatty() else each.path)
    exit_on_failures(found.failures)
