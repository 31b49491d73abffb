"""The `mean` command's call."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shapeprior.atlas.clusters import Clusters, clusters_of
from shapeprior.atlas.estimator import MeanSettings
from shapeprior.atlas.means import Mean, mean_of
from shapeprior.atlas.placing import Member, typical
from shapeprior.cohort.ledger import output_folder
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.runner import Run, cases_outside, cause_of
from shapeprior.files.listing import Entry, PathLike, Paths, as_paths
from shapeprior.files.options import ReadOptions
from shapeprior.files.reading import read_image
from shapeprior.files.writing import Row, write_csv, write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import Progress, no_progress, ordered_map
from shapeprior.report.groups import mean_page
from shapeprior.report.page import REPORT, RESULTS, write_page
from shapeprior.report.pictures import THUMBNAILS, picture_file, thumbnail
from shapeprior.report.tables import FAILED

_COLUMNS = ("case", "cluster", "contrast", "correlation", "status", "cause")
_LEFT_OUT = {
    "folded": "Its warp folded, so it is left out of the mean.",
    "diverged": "It does not match the others, so it is left out of the mean.",
}


@dataclass(frozen=True, eq=False)
class Averaging:
    """The table of cases, the means (one without clusters), and the file of each mean."""

    run: Run
    clusters: Clusters
    files: tuple[Path, ...]


def mean_files(
    inputs: Paths,
    output: PathLike,
    options: RunOptions = DEFAULT_RUN,
    *,
    clusters: int | str | None = None,
    modes: int = 3,
    progress: Progress = no_progress,
    **settings: Any,
) -> Averaging:
    """Save the sharp mean of `inputs`, or that of each of their `clusters`, in the folder `output`.

    It also gets the pixel mean and the variance in `maps/`, `figures/`, `contrast.csv`,
    `results.csv` with a row for each case, and `report.html`. A case that cannot be read is left
    out, with its cause. `settings` are fields of `MeanSettings` or of `RunOptions`.
    """
    options, settings = options.split(settings)
    chosen, entries = MeanSettings(**settings), _entries(inputs, Path(output), options)
    read = [file for entry in entries for file in entry.files]
    if isinstance(options.reading.spacing, str | os.PathLike):
        read.append(Path(options.reading.spacing))
    stem = "mean" if clusters is None else "mean-1"
    known = [RESULTS, REPORT, "contrast.csv", stem + entries[0].result_extension]
    with (
        output_folder(output, "mean", known, read, options.overwrite) as folder,
        options.executor() as executor,  # its calls are too short to repay processes
    ):
        members, causes = [], {}
        named = ((str(entry), entry) for entry in entries)
        survey = partial(Member.of, options.reading)
        found = ordered_map(survey, named, options.jobs, executor, _cause)
        for done, (entry, member) in enumerate(zip(entries, found, strict=True), 1):
            if isinstance(member, Member):
                members.append(member)
            else:
                causes[entry.name] = member
            progress("Reading", done, len(entries))
        if causes and len(members) < 2:
            raise InputError(next(iter(causes.values())))
        mapper = partial(ordered_map, jobs=options.jobs, executor=executor)
        if clusters is None:
            mean = mean_of(members, chosen, modes, mapper, progress)
            result = Clusters((mean,), np.zeros(len(members), int))
        else:
            result = clusters_of(members, clusters, chosen, modes, mapper, progress)
        names = []
        figures: dict[str, str] = {}
        for label, mean in enumerate(result.means):
            progress("Saving", label, len(result.means))
            own = [member for member, at in zip(members, result.labels, strict=True) if at == label]
            ending = "" if clusters is None else f"-{label + 1}"
            names.append(_save(folder, ending, mean, _extension(own)))
            figures |= _save_figures(folder, ending, mean)
        progress("Saving", len(names), len(names))
        readable = [entry for entry in entries if entry.name not in causes]
        draw = partial(_save_thumbnail, folder, options.reading)
        for done, _ in enumerate(ordered_map(draw, readable, options.jobs), 1):
            progress("Drawing", done, len(readable))
        rows = _rows(entries, causes, result)
        write_csv(folder / RESULTS, _COLUMNS, rows)
        write_page(folder, mean_page(result.means[0].image.ndim, names, figures, rows))
        _save_contrast(folder / "contrast.csv", result)
    run = Run(tuple(rows), Path(output) / RESULTS, report=Path(output) / REPORT)
    return Averaging(run, result, tuple(Path(output) / name for name in names))


def _entries(inputs: Paths, output: Path, options: RunOptions) -> list[Entry]:
    given = as_paths(inputs)
    if options.scheduler is not None:  # a cluster's workers have working folders of their own
        given = [Path(path).absolute() for path in given]
    return cases_outside(output, given, options, masks=False)


def _cause(item: tuple[str, object], error: Exception) -> Any:
    return cause_of(error, item[0])


def _extension(members: Sequence[Member]) -> str:
    """Return that of the input whose grid the mean has, or TIFF's for what a PNG cannot hold."""
    source = typical(members).source
    extension = source.result_extension if isinstance(source, Entry) else ".tif"
    fits = all(
        m.dtype.kind != "f"
        and m.channels in (1, 3)
        and 0 <= m.extremes.min() <= m.extremes.max() < 2**16
        for m in members
    )
    return ".tif" if extension == ".png" and not fits else extension


def _save(folder: Path, ending: str, mean: Mean, extension: str) -> str:
    """Write one mean with its maps, and return the name of its file."""
    is_picture = extension == ".png"
    for stem, image in ("mean", mean.image), ("maps/pixel-mean", mean.pixel_mean):
        stored = image.with_array(np.rint(image.array).astype(np.uint16)) if is_picture else image
        write_image(folder / f"{stem}{ending}{extension}", stored)
    variance = Image(mean.variance.array) if is_picture else mean.variance
    write_image(folder / f"maps/variance{ending}{'.tif' if is_picture else extension}", variance)
    return f"mean{ending}{extension}"


def _save_figures(folder: Path, ending: str, mean: Mean) -> dict[str, str]:
    """Write one mean's figures, and return their files by title."""
    from shapeprior.report.means import modes_figure, summary_figure  # Matplotlib is slow to import

    (folder / "figures").mkdir(exist_ok=True)
    files = {}
    for stem, figure in ("summary", summary_figure(mean)), ("modes", modes_figure(mean)):
        if figure is not None:
            title = stem.capitalize() + ending.replace("-", " of cluster ")
            files[title] = f"figures/{stem}{ending}.png"
            figure.savefig(folder / files[title])
    return files


def _save_thumbnail(folder: Path, reading: ReadOptions, entry: Entry) -> None:
    picture = thumbnail(read_image(entry, reading))
    write_image(folder / picture_file(THUMBNAILS, entry.name), picture)


def _rows(entries: Sequence[Entry], causes: dict[str, str], result: Clusters) -> list[Row]:
    labels, matches = iter(result.labels.tolist()), [iter(mean.matches) for mean in result.means]
    rows: list[Row] = []
    for entry in entries:
        if entry.name in causes:
            rows.append({"case": entry.name, "status": FAILED, "cause": causes[entry.name]})
            continue
        label = next(labels)
        match = next(matches[label])
        cells = match.contrast, match.correlation, match.status, _LEFT_OUT.get(match.status)
        rows.append(dict(zip(_COLUMNS, (entry.name, label + 1, *cells), strict=True)))
    return rows


def _save_contrast(path: Path, result: Clusters) -> None:
    rows = (
        {"cluster": cluster, "round": number, "contrast": contrast}
        for cluster, mean in enumerate(result.means, 1)
        for number, contrast in enumerate(mean.contrast)
    )
    write_csv(path, ("cluster", "round", "contrast"), rows)
