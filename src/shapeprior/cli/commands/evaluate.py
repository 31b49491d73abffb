"""`shapeprior evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shapeprior.cli.console import exit_on_failures, progress_bars
from shapeprior.cli.options import Labels, parse_labels
from shapeprior.cli.shared import shared_flags

if TYPE_CHECKING:
    from shapeprior.cohort.options import RunOptions
    from shapeprior.cohort.scores import Evaluation, Score


@shared_flags(without=("scheduler", "exports"))
def evaluate(
    predicted: Annotated[
        Path, typer.Argument(metavar="PREDICTED", help="A mask or a folder of masks.")
    ],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="The true masks, named alike.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="A folder for a report and a table."),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Images for the report, paired by name.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    labels: Labels = None,
    *,
    options: RunOptions,
) -> None:
    """Score masks against the truth, by case and label.

    The scores are Dice, the 95% Hausdorff distance and the mean surface distance. A blank or
    missing prediction scores Dice 0, with the frame's diagonal for both distances. Cases are also
    graded by their error in area or volume. DIR gets the scores in results.csv, and report.html,
    which shows the worst cases first, with both outlines.

    \b
    Example:
      shapeprior evaluate results test/masks --json
      shapeprior evaluate results test/masks --images test/images -o scores
    """
    from shapeprior.cohort.evaluation import evaluate

    with progress_bars() as progress:
        result = evaluate(
            predicted,
            truth,
            options,
            labels=parse_labels(labels),
            output=output,
            images=images,
            progress=progress,
        )
    if as_json:
        typer.echo(json.dumps(result.as_dict(), indent=2))
    else:
        _print_table(result)
        if result.report:
            typer.echo(f"See {result.report}")
    exit_on_failures(result.failures)


def _print_table(result: Evaluation) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    headings = ("Label", "Dice", "Hausdorff 95%", "Mean surface")
    table = Table(
        Column("Case", overflow="fold"),
        *(Column(heading, justify="right") for heading in headings),
        "Status",
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for score in result.scores:
        table.add_row(score.case, str(score.label or "none"), *_figures(score), score.status)
    table.add_section()
    if len(parts := result.by_label()) > 1:
        for label, part in parts.items():
            table.add_row("Mean", str(label), *_figures(part))
    table.add_row("Mean", "all", *_figures(result), style="bold")
    Console(markup=False, emoji=False).print(table)
    grades = ", ".join(f"{count} {grade}" for grade, count in result.area_grades.items())
    typer.echo(f"Cases by area or volume (within 5%, within 15%, beyond): {grades}")


def _figures(score: Score | Evaluation) -> list[str]:
    distances = (score.hausdorff95, score.surface_distance)
    return [f"{score.dice:.4f}", *(f"{distance:.2f} {score.unit}" for distance in distances)]
