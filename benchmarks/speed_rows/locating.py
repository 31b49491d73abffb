"""The search for the object in 640 x 480 photos, against `cv2.matchTemplate` at the same poses.

The peer correlates one grey mean image for each of our templates at each scale and angle of our
lattice. Its templates are made beforehand. It is timed at full size and on copies a quarter as
large, which is about the size that ours reads. Accuracy is how often the centre that was found is
within half a radius of the true one.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from shapeprior.files.examples import load_examples
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import downsample, resample
from shapeprior.model.preparation import prepare
from shapeprior.search.matching import pose_lattice
from shapeprior.search.templates import group_shapes
from shapeprior.shape.alignment import moments
from speed_rows import Comparison, Setup, Timing, best_time

TASK, CASES = "arms", 8


def comparisons(setup: Setup) -> Iterator[Comparison]:
    if not setup.has(TASK):
        return
    examples, cases = (
        load_examples(setup.data / TASK / split / "masks", setup.data / TASK / split / "images")
        for split in ("train", "test")
    )
    looks, lessons = prepare(examples, (255,), 1)
    frame, count = looks.frame.grid, len(looks.finder.templates.filters)
    scales, angles = pose_lattice(looks.finder.poses)

    def timing(locate: Callable[[Image], Array], repeats: int) -> Timing:
        times, hits = [], 0
        for case in cases[:CASES]:
            seconds, position = best_time(partial(locate, case.image), repeats)
            centre, radius = moments(case.mask.array > 0, case.mask.grid)
            times.append(seconds)
            hits += np.linalg.norm(position - centre) < radius / 2
        return Timing(float(np.median(times)), f"{hits} of {CASES} found")

    def search(image: Image) -> Array:
        return looks.finder.find(looks.normalised(image), looks.scene, 1)[0].pose.position

    def opencv(shrink: int) -> Timing:
        import cv2

        views = [lesson.scene.on(frame.moved(lesson.pose.matrix)) for lesson in lessons]
        greys = np.array([view.values.mean(axis=-1) for view in views])
        groups = group_shapes(np.array([view.labels for view in views]), count)
        bank = []
        for pose in (Pose.at([0, 0], s, a) for s in scales for a in angles):
            box = Grid.covering(frame.moved(pose.matrix).corners * 0.75, shrink)
            for group in np.unique(groups):
                mean = resample(greys[groups == group].mean(axis=0), frame.moved(pose.matrix), box)
                bank.append((mean, box.affine[:-1, -1]))

        def locate(image: Image) -> Array:
            grid = image.grid.resized(tuple(n // shrink for n in image.shape))
            grey, matches = cv2.cvtColor(image.array, cv2.COLOR_RGB2GRAY), []
            grey = downsample(grey, image.grid, grid)
            for template, origin in bank:
                if (np.array(template.shape) <= grey.shape).all():
                    scores = cv2.matchTemplate(grey, template, cv2.TM_CCOEFF_NORMED)
                    _, best, _, corner = cv2.minMaxLoc(scores)
                    matches.append((best, grid.to_physical(corner[::-1]) - origin))
            return max(matches, key=lambda match: match[0])[1]

        return timing(locate, 1)

    yield Comparison(
        f"Locating, 640×480, {count * len(scales) * len(angles)} posed templates",
        partial(timing, search, 2),
        {
            "`cv2.matchTemplate`": partial(opencv, 1),
            "`cv2.matchTemplate` at 160×120": partial(opencv, 4),
        },
    )
