"""The `learn` command's call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shapeprior.cohort.guards import check_outputs, in_the_way
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.files.examples import pair_sources
from shapeprior.files.listing import PathLike, entry_of, list_files
from shapeprior.files.writing import write_csv
from shapeprior.grid.parallel import Progress, no_progress
from shapeprior.model.learning import learn
from shapeprior.model.model import Model
from shapeprior.model.storage import is_model_file

_KEY_COLUMNS = ("example", "case", "mask", "image")


def learn_files(
    masks: PathLike | Sequence[PathLike],
    images: PathLike | Sequence[PathLike] | None,
    output: PathLike,
    options: RunOptions = DEFAULT_RUN,
    *,
    progress: Progress = no_progress,
    **settings: Any,
) -> Model:
    """Learn from folders of masks and images as `learn` does, and save the model at `output`.

    The model knows its examples by number, and the table at `key_path(output)` names them.
    `settings` are keywords of `learn`, such as `labels`, or of `RunOptions`. Outputs that cannot
    be written, or that would replace anything but a model and its key, are refused at once.
    """
    options, settings = options.split(settings)
    images, path, key = images or None, Path(output), key_path(output)
    pairs: list[Any] = pair_sources(
        masks, images, recursive=options.recursive, options=options.reading
    )
    folders = [masks, images] if images else [masks]
    read = [file for given in folders for file in list_files(given, recursive=options.recursive)]
    tables = (settings.get("groups"), options.reading.spacing)
    check_outputs([path, key], [*read, *(t for t in tables if isinstance(t, str | os.PathLike))])
    for file, is_ours in (path, is_model_file), (key, _is_key):
        if not options.overwrite and file.exists() and file.stat().st_size and not is_ours(file):
            raise in_the_way(file)
    model = learn(
        [mask for mask, _ in pairs],
        [image for _, image in pairs] if images else None,
        reading=options.reading,
        jobs=options.jobs,
        progress=progress,
        **settings,
    )
    key.unlink(missing_ok=True)  # so that a kill cannot leave the new model with the old key
    model.save(path)
    rows = (
        (number, entry_of(mask).name, str(mask), image and str(image))
        for number, (mask, image) in enumerate(pairs, 1)
    )
    write_csv(key, _KEY_COLUMNS, (dict(zip(_KEY_COLUMNS, row, strict=True)) for row in rows))
    return model


def key_path(model: PathLike) -> Path:
    """Return the path of the table that names a model's examples."""
    return Path(f"{Path(model)}.examples.csv")


def _is_key(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(100).strip() == ",".join(_KEY_COLUMNS).encode()
