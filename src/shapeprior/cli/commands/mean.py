"""`shapeprior mean`."""

from typing import TYPE_CHECKING, Annotated

import typer

from shapeprior.cli.console import exit_on_failures, progress_bars
from shapeprior.cli.options import Inputs, OutputFolder
from shapeprior.cli.shared import MASK_FLAGS, shared_flags

if TYPE_CHECKING:
    from shapeprior.cohort.options import RunOptions


@shared_flags(without=(*MASK_FLAGS, "exports"))
def mean(
    inputs: Inputs,
    output: OutputFolder,
    clusters: Annotated[
        str | None, typer.Option(metavar="N|auto", help="Sort the images into this many kinds.")
    ] = None,
    transform: Annotated[
        str,
        typer.Option(metavar="KIND", help="Or small, affine, similarity, rigid, translation."),
    ] = "diffeomorphic",
    similarity: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="squared, correlation or mutual.", show_default="by the noise"
        ),
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="KIND", help="Or annealing, stochastic-em.")
    ] = "descent",
    basis: Annotated[
        str | None, typer.Option(metavar="KIND", help="Denoise the mean: wavelet, cosine or none.")
    ] = None,
    stiffness: Annotated[float, typer.Option(metavar="W", help="More bends images less.")] = 1.0,
    iterations: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Most rounds at full size.")
    ] = None,
    modes: Annotated[int, typer.Option(metavar="N", min=0, help="Principal modes to draw.")] = 3,
    *,
    options: RunOptions,
) -> None:
    """Average images that are deformed copies of one another, and keep the result sharp.

    DIR gets mean.png or mean.nii.gz (mean-1, mean-2... with --clusters), the pixel mean and the
    variance in maps/, figures/, each image's fit in results.csv, and report.html.

    \b
    Example:
      shapeprior mean faces -o average --clusters auto
    """
    from shapeprior.cohort.averaging import mean_files

    with progress_bars() as progress:
        result = mean_files(
            inputs,
            output,
            options,
            clusters=int(clusters) if clusters and clusters.isdecimal() else clusters,
            modes=modes,
            progress=progress,
            transform=transform,
            similarity=similarity,
            method=method,
            basis=basis,
            stiffness=stiffness,
            iterations=iterations,
        )
    for file, one in zip(result.files, result.clusters.means, strict=True):
        typer.echo(f"Averaged {one.statuses.count('ok')} image(s) into {file}")
    typer.echo(f"See {result.run.report}")
    failures = result.run.failures
    for row in result.run.rows:
        if row["status"] != "ok" and row["case"] not in failures:
            typer.echo(f"{row['case']}: {row['cause']}", err=True)
    exit_on_failures(failures)
