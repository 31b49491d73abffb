"""Laying out the grids for a set of examples, and reading each example onto them."""

from collections.abc import Sequence

import numpy as np

from shapeprior.appearance.intensity import distinct_channels
from shapeprior.files.examples import Example
from shapeprior.grid.errors import InputError
from shapeprior.grid.parallel import ordered_map
from shapeprior.grid.pose import Pose
from shapeprior.model.finder import Finder
from shapeprior.model.framing import Frame, Scene, thinnest
from shapeprior.model.lessons import Lesson
from shapeprior.model.looks import Looks
from shapeprior.shape.alignment import align, crop_to_object, turn_angle

_LEAST_TURN = 0.2  # radians


def prepare(
    examples: Sequence[Example], labels: tuple[int, ...], jobs: int | None, hinted: bool = False
) -> tuple[Looks, list[Lesson]]:
    """Return looks that can find the object but not yet weigh evidence, and a lesson an example.

    `hinted` says that a backbone will advise the network.
    """
    images = [example.image for example in examples if example.image is not None]
    masks = [example.mask for example in examples]
    channels = max(map(distinct_channels, images))
    objects = [crop_to_object(mask) for mask in masks]
    poses = _upright_unless_turned(align(objects))
    frame = Frame.learn(objects, poses, thinnest(masks, poses, labels), hinted)
    scene = Scene.learn(masks, poses, frame.radius)

    def lesson(n: int) -> Lesson:
        try:
            return Lesson.of(images[n], masks[n], poses[n], labels, channels, scene, frame)
        except InputError as error:
            raise InputError(f"Example '{examples[n].name}': {error}") from error

    lessons = list(ordered_map(lesson, range(len(examples)), jobs))
    return Looks(channels, scene, frame, Finder.learn(lessons, frame)), lessons


def _upright_unless_turned(poses: list[Pose]) -> list[Pose]:
    """Drop small rotations, which follow the shape's variation rather than the scene's."""
    if np.median(turn_angle(np.array([pose.rotation for pose in poses]))) > _LEAST_TURN:
        return poses
    return [Pose.at(pose.position, pose.scale) for pose in poses]
