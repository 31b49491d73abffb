"""`shapeprior locate`."""

from typing import TYPE_CHECKING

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


@shared_flags(without=(*MASK_FLAGS, "exports"))
def locate(
    model: ModelFile,
    inputs: Inputs,
    output: OutputFolder,
    instances: Instances = "1",
    scales: Scales = None,
    angles: Angles = None,
    *,
    options: RunOptions,
) -> None:
    """Find the learned object's position, size and rotation in new images.

    DIR gets results.csv, with a row for each object or one that says "not found", and the boxes
    drawn in overlays/. The sizes and turns that are tried come from the examples.

    \b
    Example:
      shapeprior locate part.model photos -o found --instances all --angles -180 180
    """
    from shapeprior.cohort.locating import locate_files

    count = parse_instances(instances)
    with progress_bars() as progress:
        run = locate_files(
            model,
            inputs,
            output,
            options,
            instances=count,
            scales=scales,
            angles=angles,
            progress=progress,
        )
    finish(run)
