"""The `suggest` command's call."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from shapeprior.cohort.learning import key_path
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.runner import cause_of
from shapeprior.files.listing import Entry, PathLike, Paths
from shapeprior.files.options import ReadOptions
from shapeprior.files.reading import read_image
from shapeprior.files.records import read_rows
from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import Progress, no_progress, ordered_map
from shapeprior.model.model import Model, load_model
from shapeprior.model.suggesting import Impression, most_worthwhile


@dataclass(frozen=True)
class Suggestion:
    """An image to outline, which `stands_for` that many of the inputs, itself included.

    `confidence` is the Dice that the model expects on it, or None without a model.
    """

    case: str
    path: Path
    stands_for: int
    confidence: float | None


@dataclass(frozen=True)
class Suggestions:
    """The `chosen` images, the most worthwhile first, and the cause of each failure by case."""

    chosen: tuple[Suggestion, ...]
    failures: dict[str, str]


def suggest_files(
    inputs: Paths,
    model: Model | PathLike | None = None,
    count: int = 10,
    options: RunOptions = DEFAULT_RUN,
    *,
    progress: Progress = no_progress,
    **settings: Any,
) -> Suggestions:
    """Name the `count` images of `inputs` that are most worth outlining next. Nothing is written.

    Without a model they are typical and unlike each other. With one they are also those that it
    doubts, and if it is given as a path, its own examples are left out. `settings` are keywords
    of `RunOptions`.
    """
    options = replace(options, **settings)
    if count < 1:
        raise InputError(f"{count} suggestions are not usable. Ask for 1 or more.")
    entries = options.list_cases(inputs)
    if model is not None and not isinstance(model, Model):
        learned, model = _example_images(model), load_model(model)
        entries = [entry for entry in entries if entry.path.resolve() not in learned]
        if not entries:
            raise InputError("The model has learned from all of these images. Give others.")
    seen: list[tuple[Entry, Impression]] = []
    failures: dict[str, str] = {}

    def failed(entry: Entry, error: Exception) -> None:
        failures[entry.name] = cause_of(error, entry.path)

    progress("Looking", 0, len(entries))
    work = partial(_impression, model, options.reading)
    with options.suited_to(model).executor(len(entries), work) as executor:
        outcomes = ordered_map(work, entries, options.jobs, executor, failed)
        for done, (entry, impression) in enumerate(zip(entries, outcomes, strict=True), 1):
            if impression is not None:
                seen.append((entry, impression))
            progress("Looking", done, len(entries))
    if not seen:
        return Suggestions((), failures)
    for entry, impression in seen:
        if impression.ndim != seen[0][1].ndim:
            raise InputError(
                f"{entry} is {impression.ndim}D, and {seen[0][0]} is {seen[0][1].ndim}D. Ask for "
                "each kind of image apart."
            )
    chosen = most_worthwhile([impression for _, impression in seen], count)
    return Suggestions(
        tuple(
            Suggestion(seen[n][0].name, seen[n][0].path, share, seen[n][1].confidence)
            for n, share in chosen
        ),
        failures,
    )


def _impression(model: Model | None, reading: ReadOptions, entry: Entry) -> Impression | None:
    return Impression.of(read_image(entry, reading), model)


def _example_images(model: PathLike) -> set[Path]:
    key = key_path(model)
    rows = read_rows(key) if key.is_file() else []
    return {Path(row["image"]).resolve() for row in rows if row.get("image")}
