"""Sorting images into kinds, with a sharp mean for each."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shapeprior.atlas.estimator import Estimator, MeanSettings
from shapeprior.atlas.kmeans import Clusterer, distance_fitter, k_means, moved, onto_mean
from shapeprior.atlas.means import Mean, Sources, laid_out, mean_of, survey
from shapeprior.atlas.placing import Member
from shapeprior.atlas.samples import Mapper, Shelf, each
from shapeprior.atlas.warps import Family
from shapeprior.files.options import ReadOptions
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.parallel import Progress, no_progress, ordered_map

_COMPARED = {1: 256, 2: 2000, 3: 10_000}  # samples


@dataclass(frozen=True, eq=False)
class Clusters:
    """The clusters' `means`, largest first, and each input's cluster, from 0, as `labels`.

    A mean's `matches` follow its own inputs, in their order. `held_out` is the cross-validated
    distance for 1, 2... clusters, where their number was chosen by it.
    """

    means: tuple[Mean, ...]
    labels: Array
    held_out: tuple[float, ...] = ()


def cluster_images(
    images: Sources,
    clusters: int | str = "auto",
    *,
    modes: int = 0,
    jobs: int | None = None,
    executor: Executor | None = None,
    reading: ReadOptions | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Clusters:
    """Run k-means under the distance after deformation, and estimate each cluster's mean.

    `clusters` is their number, or "auto" to choose it by cross-validation. The other parameters
    are those of `mean_image`.
    """
    chosen, mapper = MeanSettings(**settings), partial(ordered_map, jobs=jobs, executor=executor)
    return clusters_of(survey(images, reading, mapper), clusters, chosen, modes, mapper, progress)


def clusters_of(
    members: Sequence[Member],
    clusters: int | str,
    settings: MeanSettings,
    modes: int,
    mapper: Mapper,
    progress: Progress,
) -> Clusters:
    """Sort small copies of the members, and then average each cluster's originals."""
    if len(members) < 2:
        raise InputError(f"{members[0].name} is the only image. Give two or more to cluster.")
    whole = isinstance(clusters, int | np.integer)
    if clusters != "auto" and not (whole and 1 <= int(clusters) <= len(members)):
        raise InputError(
            f"{len(members)} images cannot make {clusters!r} clusters. "
            f"Give auto, or a number from 1 to {len(members)}."
        )
    progress("Clustering", 0, 2)
    clusterer = _clusterer(members, settings, mapper)
    count, held_out = (int(clusters), ()) if whole else clusterer.cross_validated()
    progress("Clustering", 1, 2)
    labels = clusterer.cluster(count).labels
    if whole and labels.max() + 1 < count:
        raise InputError(f"Too few of the images differ for {count} clusters. Ask for fewer.")
    progress("Clustering", 2, 2)
    _, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
    labels = np.argsort(np.lexsort((firsts, -sizes)))[labels]
    means = []
    for label in range(len(sizes)):
        own = [members[index] for index in np.flatnonzero(labels == label).tolist()]
        means.append(mean_of(own, settings, modes, mapper, progress, f"Averaging {label + 1}"))
    return Clusters(tuple(means), labels, held_out)


def _clusterer(members: Sequence[Member], settings: MeanSettings, mapper: Mapper) -> Clusterer:
    """Take out the images' shifts, which say nothing of their kind."""
    layout = laid_out(members, _COMPARED, mapper)
    shifts = Family(layout.grid, "translation")
    posed = Estimator(shifts, layout.samples, MeanSettings("translation", "squared"), mapper)
    warps = (match.warp for match in posed.posed(layout.shifts).matches)
    samples = Shelf(mapper(partial(moved, shifts), zip(each(layout.samples), warps, strict=True)))
    fitter = distance_fitter(Family(layout.grid, settings.transform))
    mean = k_means(fitter, samples, [np.zeros(len(samples), int)], 1, mapper).means[0]
    aligned = Shelf(mapper(partial(onto_mean, fitter, mean), each(samples)))
    return Clusterer(fitter, samples, aligned, settings.seed, mapper)
