"""`shapeprior learn`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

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
    groups: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Each case's class of shape (group) or subject."),
    ] = None,
    network: Annotated[
        bool, typer.Option(help="Train a network: slower, and more accurate.")
    ] = True,
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Training steps.", show_default="minutes' worth"),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A pretrained model for photos: a hub name or a folder."),
    ] = None,
    distance: Annotated[
        Literal["sobolev", "l2", "overlap", "hausdorff"], typer.Option(help="Between shapes.")
    ] = "sobolev",
    dimension: Annotated[
        int | None,
        typer.Option(metavar="M", min=1, help="Of the embedding.", show_default="from the data"),
    ] = None,
    denoise: Annotated[
        bool, typer.Option("--denoise", help="Pull rough masks towards their neighbours first.")
    ] = False,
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
    from shapeprior.shape.settings import PriorSettings

    with progress_bars() as progress:
        model = learn_files(
            masks,
            images,
            output,
            options,
            labels=parse_labels(labels),
            groups=groups,
            network=network,
            steps=steps,
            backbone=backbone,
            prior=PriorSettings(distance=distance, dimension=dimension, denoise=int(denoise)),
            progress=progress,
        )
    typer.echo(
        f"Learned label(s) {', '.join(map(str, model.labels))} from {model.example_count} "
        f"{model.ndim}D example(s). Saved {output}, and their names in {key_path(output)}"
    )
    if model.expected_dice is not None:
        typer.echo(f"Expect a Dice of about {model.expected_dice:.2f} on images like these.")
