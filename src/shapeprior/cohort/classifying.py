"""The `classify` command's call."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.atlas.classifier import Frame, TemplateClassifier
from shapeprior.atlas.nearest import NearestMean
from shapeprior.atlas.voting import Votes
from shapeprior.cohort.case import Case
from shapeprior.cohort.guards import check_outputs
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.runner import Run, run_cases
from shapeprior.files.listing import Entry, PathLike, Paths, as_paths
from shapeprior.files.writing import Row, write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import Progress, no_progress, worker_count
from shapeprior.report.groups import classes_page
from shapeprior.report.page import REPORT, RESULTS
from shapeprior.report.pictures import thumbnail


def classify_files(
    examples: PathLike,
    inputs: Paths,
    output: PathLike,
    options: RunOptions = DEFAULT_RUN,
    *,
    progress: Progress = no_progress,
    **settings: Any,
) -> Run:
    """Give each case of `inputs` the name of the folder in `examples` whose images it is most like.

    `output`/results.csv gets each case's `class`, the `runner_up`, and the `margin` between their
    scores, and `report.html` shows them. `settings` are parameters of `TemplateClassifier`, or
    fields of `RunOptions`.
    """
    options, settings = options.split(settings)
    labelled = _examples(Path(examples), Path(output), options)
    entries, classes = [entry for entry, _ in labelled], [name for _, name in labelled]
    inputs = as_paths(inputs)
    options.list_cases(inputs)  # refuse bad paths before the learning
    check_outputs([Path(output) / RESULTS, Path(output) / REPORT])
    progress("Learning", 0, 1)
    jobs = worker_count(options.jobs)
    learned = TemplateClassifier(**settings, reading=options.reading, n_jobs=jobs)
    learned.fit(entries, classes)
    progress("Learning", 1, 1)
    return run_cases(
        partial(_classify_case, learned.frame_, learned.model_, learned.classes_.tolist()),
        inputs,
        output,
        ["class", "runner_up", "margin"],
        options,
        stage="Classifying",
        also_read=[file for entry in entries for file in entry.files],
        reporter=partial(classes_page, learned.frame_.grid.ndim, classes),
        progress=progress,
    )


def _examples(folder: Path, output: Path, options: RunOptions) -> list[tuple[Entry, str]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give one that holds a folder for each class.")
    classes = [
        path
        for path in sorted(folder.iterdir())
        if path.is_dir() and not path.name.startswith((".", "__", "@"))
        if path.resolve() != output.resolve()
    ]
    if len(classes) < 2:
        raise InputError(
            f"{folder} holds {len(classes)} folder(s). Put each class's examples in a folder of "
            "its own there, for two classes or more."
        )
    return [(entry, path.name) for path in classes for entry in options.list_cases(path)]


def _classify_case(
    frame: Frame, model: Votes | NearestMean, classes: list[str], case: Case
) -> list[Row]:
    scores = model.scores(frame.values_of(case.options.reading, (0, case.entry))[None])[0]
    best, second = np.argsort(-scores, kind="stable")[:2]
    margin = float(scores[best] - scores[second])
    write_image(case.thumbnail_path, thumbnail(case.read_image()))
    return [{"class": classes[best], "runner_up": classes[second], "margin": margin}]
