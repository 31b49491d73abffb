"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from shapeprior.grid.errors import InputError

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that learn wrote.")]
Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT", help="Files or folders of them.")]
OutputFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Cores to use.", show_default="all cores")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Redo all, and replace files changed by others.")
]
Labels = Annotated[
    str | None,
    typer.Option(metavar="1,2", help="Keep only these label values.", show_default="all"),
]
Instances = Annotated[str, typer.Option(metavar="N|all", help="How many objects to look for.")]
Scales = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="Sizes to try, where 1 is the typical example's."),
]
Angles = Annotated[
    tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="Degrees of turn to try.")
]


def parse_instances(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def parse_labels(text: str | None) -> list[int] | None:
    """Return the values of a `Labels` option."""
    if text is None:
        return None
    values = [part.strip() for part in text.split(",")]
    if not all(value.isdecimal() and int(value) > 0 for value in values):
        raise InputError(f"--labels {text} is not usable. Give whole numbers above 0, like 1,2.")
    return sorted({int(value) for value in values})
