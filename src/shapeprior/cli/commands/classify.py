"""`shapeprior classify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shapeprior.cli.console import finish, progress_bars
from shapeprior.cli.options import Inputs, OutputFolder
from shapeprior.cli.shared import MASK_FLAGS, shared_flags

if TYPE_CHECKING:
    from shapeprior.cohort.options import RunOptions


@shared_flags(without=(*MASK_FLAGS, "exports"))
def classify(
    examples: Annotated[
        Path, typer.Argument(metavar="EXAMPLES", help="A folder with a folder for each class.")
    ],
    inputs: Inputs,
    output: OutputFolder,
    means: Annotated[
        str | None,
        typer.Option(
            metavar="N|auto",
            help="Match against only this many mean images a class.",
            show_default="every example",
        ),
    ] = None,
    *,
    options: RunOptions,
) -> None:
    """Sort images into classes, from a few examples of each.

    DIR/results.csv gets each case's class, which is the name of a folder in EXAMPLES, the
    runner-up, and the margin between the two. DIR/report.html shows the closest calls first.

    \b
    Example:
      shapeprior classify examples unsorted -o results
    """
    from shapeprior.cohort.classifying import classify_files

    count = int(means) if means and means.isdecimal() else means
    with progress_bars() as progress:
        run = classify_files(examples, inputs, output, options, means=count, progress=progress)
    finish(run)
