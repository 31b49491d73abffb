"""`shapeprior learn`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shapeprior.cli.console import progress_bars
from shapeprior.cli.options import Labels, parse_labels
from shapeprior.cli.shared import shared_flags

if TYPE_CHECKING:
    from shapeprior.cohort.options import RunOptions


@shared_flags(without=("scheduler", "exports"))
def learn(
    masks: Annotated[
        list[Path], typer.Option(metavar="DIR", help="A folder of masks; repeat it for several.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    images: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A folder of their images, named as the masks are."),
    ] = None,
    labels: Labels = None,
    *,
    options: RunOptions,
) -> None:
    """Learn a model from outlined examples.

    In a mask, 0 is the background and each other value is a label. Without --images, the model
    knows the object's shapes and not its appearance. The model holds the examples' pixels, and
    MODEL.examples.csv their names.

    \b
    Example:
      shapeprior learn --masks train/masks --images train/images -o organ.model
    """
    from shapeprior.cohort.learning import key_path, learn_files

    with progress_bars() as progress:
        model = learn_files(
            masks, images, output, options, labels=parse_labels(labels), progress=progress
        )
    typer.echo(
        f"Learned label(s) {', '.join(map(str, model.labels))} from {model.example_count} "
        f"{model.ndim}D example(s). Saved {output}, and their names in {key_path(output)}"
    )
