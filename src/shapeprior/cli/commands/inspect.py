"""`shapeprior inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from shapeprior.cli.console import progress_bars
from shapeprior.cli.options import ModelFile, Overwrite


def inspect(
    model: ModelFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="The folder for the report."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Show what a model has learned, and which examples look mislabelled.

    DIR gets report.html, coordinates.csv and, for each label, figures of the embedding, its
    eigenvalues, walks between examples, and the suspect examples. Without DIR only the summary is
    printed.

    \b
    Example:
      shapeprior inspect organ.model -o learned
    """
    from shapeprior.cohort.inspecting import inspect_model

    with progress_bars() as progress:
        inspection = inspect_model(model, output, overwrite=overwrite, progress=progress)
    typer.echo(inspection.summary)
    typer.echo(f"See {inspection.report}" if output else "Add -o DIR for a report with figures.")
