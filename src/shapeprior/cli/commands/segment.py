"""`shapeprior segment`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shapeprior.cli.console import finish, progress_bars
from shapeprior.cli.options import (
    Angles,
    Inputs,
    Instances,
    ModelFile,
    OutputFolder,
    Scales,
    parse_instances,
)
from shapeprior.cli.shared import MASK_FLAGS, shared_flags

if TYPE_CHECKING:
    from shapeprior.cohort.options import RunOptions


@shared_flags(without=MASK_FLAGS)
def segment(
    model: ModelFile,
    inputs: Inputs,
    output: OutputFolder,
    method: Annotated[
        Literal["auto", "manifold", "template"],
        typer.Option(help="All that was learned, the shapes alone, or one example by its edges."),
    ] = "auto",
    prior_weight: Annotated[
        float, typer.Option(metavar="W", help="The shape prior's pull; 0 turns it off.")
    ] = 1.0,
    instances: Instances = "1",
    scales: Scales = None,
    angles: Angles = None,
    term: Annotated[
        Literal["auto", "edge", "intensity", "histogram"],
        typer.Option(help="The image term of --method manifold."),
    ] = "auto",
    start: Annotated[
        Literal["example", "ellipse"], typer.Option(help="The first contour of --method manifold.")
    ] = "example",
    *,
    options: RunOptions,
) -> None:
    """Outline the learned object in new images.

    DIR gets a mask for each image, its outlines in overlays/, the measurements in results.csv,
    and report.html, which shows the most doubtful cases first. A case that fails does not stop the
    others. Run it again to resume.

    \b
    Example:
      shapeprior segment organ.model scans extra/scan7.nii.gz -o results
    """
    from shapeprior.cohort.segmenting import segment_files

    with progress_bars() as progress:
        run = segment_files(
            model,
            inputs,
            output,
            options,
            method=method,
            prior_weight=prior_weight,
            instances=parse_instances(instances),
            scales=scales,
            angles=angles,
            term=term,
            start=start,
            progress=progress,
        )
    finish(run)
