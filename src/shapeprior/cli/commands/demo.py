"""`shapeprior demo`."""

from pathlib import Path

import typer

from shapeprior.cli.console import progress_bars
from shapeprior.cli.options import Jobs, OutputFolder, Overwrite


def demo(
    output: OutputFolder = Path("demo-output"), jobs: Jobs = None, overwrite: Overwrite = False
) -> None:
    """Learn drawn shapes, and outline noisy, half-hidden ones.

    It needs no data, and saves pictures with and without the shape prior. The first run also
    compiles the kernels.

    \b
    Example:
      shapeprior demo -o demo-output
    """
    with progress_bars() as progress:
        from shapeprior.cohort.demo import demo

        result = demo(output, jobs=jobs, overwrite=overwrite, progress=progress)
    typer.echo(f"Dice without the prior: {result.dice_without_prior:.3f}")
    typer.echo(f"Dice with the prior:    {result.dice_with_prior:.3f}")
    typer.echo(f"See {result.pictures[-1]} (rows: truth, without the prior, with it)")
