"""The `evaluate` command's call."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.cohort.ledger import output_folder
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.runner import cases_outside, cause_of
from shapeprior.cohort.scores import Evaluation, Score
from shapeprior.files.listing import Entry, PathLike, Paths, entry_of
from shapeprior.files.matching import match_cases
from shapeprior.files.options import ReadOptions
from shapeprior.files.pairing import comparable, is_bare, on_grid_of, placed_like, read_prediction
from shapeprior.files.reading import Source, as_mask, read_image
from shapeprior.files.writing import write_csv, write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import Progress, no_progress, ordered_map
from shapeprior.report.page import REPORT, RESULTS, write_page
from shapeprior.report.pictures import OVERLAYS, filled, outlined, picture_file
from shapeprior.report.scores import scores_page
from shapeprior.report.tables import FAILED
from shapeprior.shape.metrics import area_error, dice, surface_distances

_Pair = tuple[str, Source | None, Source]
_Draw = Callable[[str, np.ndarray, Image], None]


def evaluate(
    predicted: Source,
    truth: Source,
    options: RunOptions = DEFAULT_RUN,
    *,
    labels: Sequence[int] | None = None,
    output: PathLike | None = None,
    images: Paths | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Evaluation:
    """Score predicted masks by Dice, 95% Hausdorff distance and mean surface distance.

    Give two folders, paired by case name, or two masks as paths, arrays or `Image`s. Each case is
    scored on the labels in its truth, or those of them in `labels`. A blank, missing or unreadable
    prediction counts against the means; an unreadable truth raises `InputError`.

    The folder `output`, if given, gets the scores in `results.csv`, both outlines in `overlays/`,
    over the `images` of the same names if given, and `report.html`.
    `settings` are keywords of `RunOptions`: `jobs`, `recursive`, `overwrite` or `reading`.
    """
    options = replace(options, **settings)
    pairs, single = _pairs(predicted, truth, options, output)
    scored = partial(_scored, pairs, single, labels, options, progress)
    if output is None:
        if images is not None:
            raise InputError("The images serve only the report. Give an output folder too.")
        return scored(None)
    backdrops = {} if images is None else _backdrops(pairs, options.list_cases(images))
    sources = [*backdrops.values(), *(source for pair in pairs for source in pair[1:])]
    read = [f for s in sources if isinstance(s, str | os.PathLike) for f in entry_of(s).files]
    files = [RESULTS, REPORT, *(picture_file(OVERLAYS, pair[0]) for pair in pairs)]
    with output_folder(output, "evaluate", files, read, options.overwrite) as folder:
        evaluation = scored(partial(_draw_case, folder, backdrops, options.reading))
        rows, means = evaluation.tables()
        write_csv(folder / RESULTS, [field.name for field in fields(Score)], rows)
        write_page(folder, scores_page(rows, means, evaluation.area_grades))
    return replace(evaluation, report=Path(output) / REPORT)


def _scored(
    pairs: Sequence[_Pair],
    single: bool,
    labels: Sequence[int] | None,
    options: RunOptions,
    progress: Progress,
    draw: _Draw | None,
) -> Evaluation:
    scores: list[Score] = []
    score = partial(_score_case, labels, options.reading, draw)
    progress("Scoring", 0, len(pairs))
    for done, more in enumerate(ordered_map(score, pairs, options.jobs), 1):
        scores += more
        progress("Scoring", done, len(pairs))
    evaluation = Evaluation(tuple(scores))
    if labels is not None and not evaluation.by_label():
        raise InputError(f"No true mask has any of the labels {list(labels)}. Change the labels.")
    if evaluation.failures and single:
        raise InputError(scores[0].cause)
    return evaluation


def _cases(source: Source, options: RunOptions, output: PathLike | None) -> list[Entry] | None:
    """Return the cases of a folder or COCO file, or None if `source` is one mask."""
    if not isinstance(source, str | os.PathLike):
        return None
    if output is None:
        cases = options.list_cases(source, masks=True)
    else:
        cases = cases_outside(Path(output), source, options, masks=True)
    return cases if len(cases) != 1 or cases[0].path != Path(source) else None


def _pairs(
    predicted: Source, truth: Source, options: RunOptions, output: PathLike | None
) -> tuple[list[_Pair], bool]:
    """Return the pairs to score, and whether the truth is one mask."""
    predictions, truths = _cases(predicted, options, output), _cases(truth, options, output)
    if predictions is None and truths is None:
        name = entry_of(truth).name if isinstance(truth, str | os.PathLike) else "1"
        return [(name, predicted, truth)], True
    if not (isinstance(predicted, str | os.PathLike) and isinstance(truth, str | os.PathLike)):
        raise InputError("A folder cannot be paired with an array. Give two folders or two masks.")
    wanted = truths or [entry_of(truth)]
    found = dict(match_cases(wanted, predictions or [entry_of(predicted)]).pairs)
    if not found:
        raise InputError(
            f"No mask in {predicted} is named as one in {truth}. Give each pair the same name."
        )
    return [(e.name, found.get(e), e) for e in (wanted if predictions else found)], truths is None


def _backdrops(pairs: Sequence[_Pair], images: list[Entry]) -> dict[str, Entry]:
    """Return each case's image. One image for one case needs no matching name."""
    if len(pairs) == len(images) == 1:
        return {pairs[0][0]: images[0]}
    truths = [entry_of(truth) for *_, truth in pairs if isinstance(truth, str | os.PathLike)]
    found = {truth.name: image for truth, image in match_cases(truths, images).pairs}
    if lacking := [name for name, *_ in pairs if name not in found]:
        raise InputError(f"No image is named as the mask '{lacking[0]}'. Add one, or give none.")
    return found


def _draw_case(
    folder: Path,
    backdrops: Mapping[str, Entry],
    reading: ReadOptions,
    name: str,
    found: np.ndarray,
    truth: Image,
) -> None:
    image, expected = filled(truth), truth.array
    if name in backdrops:
        image = read_image(backdrops[name], reading)
        try:
            found, expected = (
                on_grid_of(truth.with_array(mask), image, reading).array
                for mask in (found, expected)
            )
        except InputError as error:
            raise InputError(cause_of(error, backdrops[name])) from error
    # The truth's labels come first, in the order of their rows, which settles their colours.
    labels = [k for mask in (truth.array, found) for k in np.unique(mask[mask > 0]).tolist()]
    picture = outlined(image, found, list(dict.fromkeys(labels)), expected)
    write_image(folder / picture_file(OVERLAYS, name), picture)


def _score_case(
    labels: Sequence[int] | None, reading: ReadOptions, draw: _Draw | None, pair: _Pair
) -> list[Score]:
    name, predicted, source = pair
    if is_bare(source) and predicted is not None:
        source = placed_like(source, as_mask(predicted, reading))
    found, truth, status, cause = _compared(predicted, as_mask(source, reading), reading)
    expected = truth.array
    if labels is not None:
        found, expected = (values * np.isin(values, labels) for values in (found, expected))
    if draw is not None:
        draw(name, found, truth.with_array(expected))
    error = area_error(found, expected) if status == "ok" else 1.0
    scores = []
    for label in np.unique(expected[expected > 0]).tolist() or [None]:
        ours, theirs = (values == label if label else values > 0 for values in (found, expected))
        size, true_size = (float(m.sum() * truth.grid.cell_volume) for m in (ours, theirs))
        sizes = size if status == "ok" else None, true_size, truth.ndim
        if status != "ok":  # no answer is wrong even where the truth is empty
            theirs = np.ones_like(theirs)
        figures = dice(ours, theirs), *surface_distances(ours, theirs, truth.grid)
        blank = status == "ok" and label and not ours.any()
        shown = "blank" if blank else status
        scores.append(Score(name, label, *figures, truth.unit, shown, cause, error, *sizes))
    return scores


def _compared(
    source: Source | None, truth: Image, reading: ReadOptions
) -> tuple[np.ndarray, Image, str, str]:
    """Return the predicted labels and the truth on one grid, a status and a failure's cause."""
    if source is None:
        return np.zeros_like(truth.array), truth, "missing", ""
    try:
        found, expected = comparable(read_prediction(source, truth, reading), truth, reading)
    except InputError as error:
        origin = Path(source) if isinstance(source, str | os.PathLike) else "The prediction"
        return np.zeros_like(truth.array), truth, FAILED, cause_of(error, origin)
    return found.array, expected, "ok", ""
