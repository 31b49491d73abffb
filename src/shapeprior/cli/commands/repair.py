"""`shapeprior repair`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shapeprior.cli.console import finish, progress_bars
from shapeprior.cli.options import ModelFile, OutputFolder
from shapeprior.cli.shared import shared_flags

if TYPE_CHECKING:
    from shapeprior.cohort.options import RunOptions


@shared_flags()
def repair(
    model: ModelFile,
    masks: Annotated[list[Path], typer.Argument(metavar="MASK", help="Masks or folders of them.")],
    output: OutputFolder,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The masks' images, paired by name.")
    ] = None,
    *,
    options: RunOptions,
) -> None:
    """Mend the leaks, bites and islands of masks from any source.

    Only what the examples cannot explain is changed. DIR gets each repaired mask, its outlines in
    overlays/, in results.csv how much changed and how unusual the shape is, and report.html.

    \b
    Example:
      shapeprior repair organ.model predictions --images scans -o repaired
    """
    from shapeprior.cohort.repairing import repair_files

    with progress_bars() as progress:
        run = repair_files(model, masks, output, options, images=images, progress=progress)
    mended = {row["case"] for row in run.rows if row.get("changed")}
    typer.echo(f"{len(mended)} mask(s) needed repair.")
    finish(run)
