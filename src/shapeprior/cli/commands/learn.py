"""`shapeprior learn`."""

from pathlib import Path
from typing import Annotated

import typer

from shapeprior.cli.console import progress_bars
from shapeprior.cli.options import Jobs, Labels, parse_labels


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
    jobs: Jobs = None,
) -> None:
    """Learn a model from outlined examples.

    In a mask, 0 is the background and each other value is a label. Without --images, the model
    knows the object's shapes and not its appearance.

    \b
    Example:
      shapeprior learn --masks train/masks --images train/images -o organ.model
    """
    from shapeprior.cohort.learning import learn_files

    with progress_bars() as progress:
        model = learn_files(
            masks, images, output, labels=parse_labels(labels), jobs=jobs, progress=progress
        )
    typer.echo(
        f"Learned label(s) {', '.join(map(str, model.labels))} from {model.example_count} "
        f"{model.ndim}D example(s). Saved {output}"
    )
