"""Learning a model from outlined examples."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapeprior.appearance.backbone import fetch_backbone
from shapeprior.files.conventions import labels_in
from shapeprior.files.examples import Example, Sources, load_examples
from shapeprior.files.listing import PathLike
from shapeprior.files.options import ReadOptions
from shapeprior.files.tables import Membership, groups_of
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import Progress, no_progress, one_blas_thread, ordered_map
from shapeprior.model.calibration import Calibration, Fold, calibrate, hold_out
from shapeprior.model.model import Model
from shapeprior.model.preparation import prepare
from shapeprior.model.reader import Reader
from shapeprior.model.schooling import train_network
from shapeprior.model.shapes import LabelShape
from shapeprior.model.template_method import TemplateMethod
from shapeprior.shape.settings import DEFAULT_PRIOR, PriorSettings

MOST_LABELS = 32


def learn(
    masks: Sources,
    images: Sources | None = None,
    *,
    labels: Sequence[int] | None = None,
    groups: PathLike | None = None,
    network: bool = True,
    steps: int | None = None,
    backbone: str | None = None,
    prior: PriorSettings = DEFAULT_PRIOR,
    recursive: bool = False,
    reading: ReadOptions | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Model:
    """Learn the shapes, and with `images` the appearance, of one kind of object.

    Parameters
    ----------
    masks, images
        A folder, a list of folders, or a list of paths, arrays or `Image`s. Folders are paired by
        case name, and other lists in order.
    labels
        The label values to learn; all by default.
    groups
        A CSV file with the column `case`. Its column `group` names classes of shape to keep apart
        in the embedding, and `subject` keeps one subject's cases together when some are held out.
    network
        Whether to train a network, which imports PyTorch.
    steps
        The network's training steps; the time grows in proportion.
    backbone
        The hub name or folder of a pretrained model whose features advise the network, for 2D
        grey or colour images. A hub model is downloaded if need be.
    prior
        The shape priors' distance, graph, dimension and denoising.
    recursive, reading
        Whether to look in subfolders, and the choices that settle ambiguous files.
    jobs
        Threads to use; all cores by default. The model does not depend on it.
    """
    if steps is not None and steps < 1:
        raise InputError(f"{steps} steps are not usable. Give 1 or more, or turn the network off.")
    examples = load_examples(masks, images, labels, recursive=recursive, options=reading)
    values = _label_values(examples)
    if backbone is not None:
        backbone = _ready_backbone(backbone, network, examples[0].image)
    names = [example.name for example in examples]
    members = [Membership(None, None)] * len(names) if groups is None else groups_of(groups, names)
    everyone = np.arange(len(examples))

    def shapes_of(among: Array) -> tuple[LabelShape, ...]:
        outlines = [examples[n].mask for n in among]
        classes = [members[n].group or "" for n in among]
        own = classes if len(set(classes)) > 1 else None
        return tuple(ordered_map(lambda v: LabelShape.learn(v, outlines, prior, own), values, jobs))

    with one_blas_thread():
        progress("Learning the shapes", 0, 1)
        shapes = shapes_of(everyone)
        templates = TemplateMethod.learn(
            examples, values, train=network and examples[0].mask.ndim == 2
        )
        progress("Learning the shapes", 1, 1)
        if images is None:
            return Model(len(examples), shapes, None, Calibration(), templates)
        progress("Learning to locate", 0, 1)
        looks, lessons = prepare(examples, values, jobs, hinted=backbone is not None)
        progress("Learning to locate", 1, 1)
        # The network learns from those held out in the end, and the reader's classifiers never do.
        held_out = hold_out(examples, [member.subject for member in members], briefly=network)
        if not network or looks.frame.grid.ndim == 3:
            progress("Learning the appearance", 0, 1)
            looks = replace(looks, reader=Reader.learn(lessons, held_out.tolist(), jobs))
            progress("Learning the appearance", 1, 1)
        earlier = looks
        if network:
            looks, earlier = train_network(
                looks, lessons, held_out, steps, backbone, jobs, progress
            )
        unseen = shapes_of(np.setdiff1d(everyone, held_out))
        fold = Fold(held_out, earlier.without(held_out), unseen)
        calibration = calibrate(looks, fold, examples, lessons, jobs, progress)
        return Model(len(examples), shapes, looks, calibration, templates)


def _label_values(examples: Sequence[Example]) -> tuple[int, ...]:
    values = tuple(sorted({value for example in examples for value in labels_in(example.mask)}))
    if len(values) > MOST_LABELS:
        raise InputError(
            f"The masks have {len(values)} label values, and a model holds at most {MOST_LABELS}. "
            "Choose some with --labels."
        )
    return values


def _ready_backbone(name: str, network: bool, image: Image | None) -> str:
    if not network or image is None or image.ndim != 2 or image.channels not in (1, 3):
        raise InputError(
            "A backbone needs the network and 2D grey or colour images. Learn without --backbone."
        )
    name = str(Path(name).resolve()) if Path(name).is_dir() else name
    fetch_backbone(name)
    return name
