"""`shapeprior register`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shapeprior.cli.console import exit_on_failures, progress_bars
from shapeprior.cli.options import OutputFolder
from shapeprior.cli.shared import shared_flags

if TYPE_CHECKING:
    from shapeprior.cohort.options import RunOptions

_REMEDIES = {
    "folded": "Use --transform diffeomorphic, or a larger --penalty.",
    "diverged": "Check that both show the same thing; across modalities use --similarity mutual.",
}


@shared_flags(without=("jobs", "scheduler", "recursive", "exports", "channel_files"))
def register(
    fixed: Annotated[Path, typer.Argument(metavar="FIXED", help="The image that stays in place.")],
    moving: Annotated[Path, typer.Argument(metavar="MOVING", help="The image to deform.")],
    output: OutputFolder,
    moving_labels: Annotated[
        Path | None, typer.Option(metavar="MASK", help="A mask of MOVING to warp too.")
    ] = None,
    moving_points: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Physical points of MOVING to carry over.")
    ] = None,
    transform: Annotated[
        str,
        typer.Option(
            metavar="KIND", help="translation, rigid, similarity, affine, small or diffeomorphic."
        ),
    ] = "diffeomorphic",
    similarity: Annotated[
        str, typer.Option(metavar="KIND", help="correlation, squared, or mutual across modalities.")
    ] = "correlation",
    optimiser: Annotated[
        str, typer.Option(metavar="KIND", help="descent or annealing.")
    ] = "descent",
    knot_spacing: Annotated[
        float | None, typer.Option(metavar="SIZE", help="Physical distance between splines.")
    ] = None,
    penalty: Annotated[
        float | None, typer.Option(metavar="W", help="The splines' stiffness.")
    ] = None,
    bound: Annotated[
        float | None, typer.Option(metavar="SIZE", help="The largest spline coefficient.")
    ] = None,
    *,
    options: RunOptions,
) -> None:
    """Deform one image onto another.

    DIR gets warped.* and warped_labels.* on the grid of FIXED, displacement fields that SimpleITK
    can apply, and registration.csv. If the registration folded or diverged, the files are still
    written, and the exit status is 1.

    \b
    Example:
      shapeprior register scan.nii.gz atlas.nii.gz -o out --moving-labels atlas_mask.nii.gz
    """
    from shapeprior.cohort.registering import register_files

    with progress_bars() as progress:
        found = register_files(
            fixed,
            moving,
            output,
            options,
            moving_labels=moving_labels,
            moving_points=moving_points,
            transform=transform,
            similarity=similarity,
            optimiser=optimiser,
            knot_spacing=knot_spacing,
            penalty=penalty,
            bound=bound,
            progress=progress,
        )
    typer.echo(f"Registration {found.status}, correlation {found.correlation:.2f}. See {output}")
    if not found.ok:
        cause = f"{moving} onto {fixed} {found.status}. {_REMEDIES[found.status]}"
        exit_on_failures({str(moving): cause})
