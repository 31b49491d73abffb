"""`shapeprior segment`."""

from typing import Annotated

import typer

from shapeprior.cli.console import finish, progress_bars
from shapeprior.cli.options import Inputs, Jobs, ModelFile, OutputFolder


def segment(
    model: ModelFile,
    inputs: Inputs,
    output: OutputFolder,
    prior_weight: Annotated[
        float, typer.Option(metavar="W", help="The shape prior's pull; 0 turns it off.")
    ] = 1.0,
    jobs: Jobs = None,
) -> None:
    """Outline the learned object in new images.

    DIR gets a mask for each image, its outlines in overlays/, and the areas or volumes in
    results.csv. A case that fails does not stop the others.

    \b
    Example:
      shapeprior segment organ.model scans extra/scan7.nii.gz -o results
    """
    from shapeprior.cohort.segmenting import segment_files

    with progress_bars() as progress:
        run = segment_files(
            model, inputs, output, prior_weight=prior_weight, jobs=jobs, progress=progress
        )
    finish(run)
