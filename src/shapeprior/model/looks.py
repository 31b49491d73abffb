"""What the examples' images say about where the object is and what it looks like."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.appearance.evidence import Evidence
from shapeprior.appearance.intensity import Normalised, distinct_channels
from shapeprior.files.examples import Example
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.parallel import Progress, ordered_map
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import in_view
from shapeprior.model.finder import Finder
from shapeprior.model.framing import Frame, Scene
from shapeprior.model.lessons import Lesson
from shapeprior.model.outlining import main_pieces
from shapeprior.model.reader import Reader
from shapeprior.shape.alignment import align, crop_to_object, turn_angle

_LEAST_TURN = 0.2  # radians
_LOOKS = 3  # at most; each one centres the frame on what the last one saw


@dataclass(frozen=True, eq=False)
class Sighting:
    """The `evidence` on `grid`, the object's frame placed at `pose`."""

    pose: Pose
    grid: Grid
    evidence: Evidence


@dataclass(frozen=True, eq=False)
class Looks:
    """Finds the object in images of `channels` channels, and weighs the evidence around it."""

    channels: int
    scene: Scene
    frame: Frame
    finder: Finder
    reader: Reader

    @classmethod
    def learn(
        cls,
        examples: Sequence[Example],
        labels: tuple[int, ...],
        jobs: int | None,
        progress: Progress,
    ) -> Looks:
        images = [example.image for example in examples if example.image is not None]
        masks = [example.mask for example in examples]
        channels = max(map(distinct_channels, images))
        objects = [crop_to_object(mask) for mask in masks]
        poses = _upright_unless_turned(align(objects))
        frame = Frame.learn(objects, poses)
        scene = Scene.learn(masks, poses, frame.radius)

        def prepare(n: int) -> Lesson:
            try:
                return Lesson.of(images[n], masks[n], poses[n], labels, channels, scene, frame)
            except InputError as error:
                raise InputError(f"Example '{examples[n].name}': {error}") from error

        lessons = list(ordered_map(prepare, range(len(examples)), jobs))
        progress("Learning the appearance", 0, 2)
        finder = Finder.learn(lessons, frame)
        progress("Learning the appearance", 1, 2)
        reader = Reader.learn(lessons, jobs)
        progress("Learning the appearance", 2, 2)
        return cls(channels, scene, frame, finder, reader)

    def sight(self, image: Image, pieces: int) -> Sighting:
        """Find an object that has up to `pieces` separate parts."""
        normalised = Normalised.of(image, self.channels, self.scene.grid(image.grid))
        pose = self.finder.find(normalised, self.scene, 3)[0].pose
        for _ in range(_LOOKS):
            grid = self.frame.place(pose, image.grid)
            evidence = self.reader.read(normalised.on(grid), grid)
            evidence.labels[~in_view(image.grid, grid)] = 0
            sighting = Sighting(pose, grid, evidence)
            inside = main_pieces(evidence.anything > 0.5, pieces)
            if not _touches_border(inside):
                break
            pose = self.frame.pose_of(inside, grid, pose.rotation)
            pose = replace(pose, scale=max(pose.scale, 1.15 * sighting.pose.scale))
        return sighting


def _upright_unless_turned(poses: list[Pose]) -> list[Pose]:
    """Drop small rotations, which follow the shape's variation rather than the scene's."""
    if np.median(turn_angle(np.array([pose.rotation for pose in poses]))) > _LEAST_TURN:
        return poses
    return [Pose.at(pose.position, pose.scale) for pose in poses]


def _touches_border(inside: Array) -> bool:
    return any(inside.take([0, -1], axis=axis).any() for axis in range(inside.ndim))
