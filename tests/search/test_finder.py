"""The finder against shapes planted at known poses among clutter."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from shapeprior.appearance.intensity import Normalised
from shapeprior.grid.errors import InputError
from shapeprior.grid.filters import gaussian
from shapeprior.grid.geometry import Grid, homogeneous, transform_points
from shapeprior.grid.image import Image
from shapeprior.grid.pose import Pose, rotation_matrix
from shapeprior.grid.sampling import downsample, resample
from shapeprior.model.finder import Finder
from shapeprior.model.framing import Frame, Scene
from shapeprior.model.lessons import Lesson
from shapeprior.search.maps import describe, turning
from shapeprior.search.matching import _best_filter, find_poses
from shapeprior.search.templates import PoseRange
from shapeprior.shape.alignment import turn_angle

SHAPES = {2: (120, 150), 3: (44, 48, 46)}
SIZES = {2: 1.5, 3: 0.85}
# An uneven tripod: the centre and the radii of each lobe.
LOBES = [((0, 0, 0), (15, 5, 5)), ((8, 7, 0), (4, 9, 4)), ((-9, -3, 5), (4, 6, 8))]


def tripod(grid, pose):
    points = transform_points(pose.inverse().matrix, grid.points()) / SIZES[grid.ndim]
    reach = [(((points - c[: grid.ndim]) / r[: grid.ndim]) ** 2).sum(-1) for c, r in LOBES]
    return np.min(reach, axis=0) < 1


def picture(grid, poses, rng):
    """Return a ramp with balls as bright as the tripods, and the tripods' mask."""
    points = grid.points()
    values = points[..., 0] / grid.shape[0] + rng.normal(0, 0.1, grid.shape)
    for _ in range(10):
        centre = rng.uniform(0, grid.shape)
        ball = ((points - centre) ** 2).sum(-1) < (rng.uniform(2, 6) * SIZES[grid.ndim]) ** 2
        values[ball] += rng.choice([-1, 1])
    mask = np.zeros(grid.shape, bool)
    for pose in poses:
        mask |= tripod(grid, pose)
    values[mask] = 1 + points[mask][:, 0] / grid.shape[0] + rng.normal(0, 0.1, mask.sum())
    return gaussian(values, [0.6] * grid.ndim), mask


def random_pose(grid, rng):
    angles = rng.uniform(-0.5, 0.5, 1) if grid.ndim == 2 else rng.uniform(-0.2, 0.2, 3)
    position = grid.centre + rng.uniform(-0.15, 0.15, grid.ndim) * grid.shape
    return Pose.at(position, np.exp(rng.uniform(-0.15, 0.15)), angles)


@dataclass
class Learned:
    ndim: int
    count: int = 12

    def __post_init__(self):
        rng, self.grid = np.random.default_rng(0), Grid.regular(SHAPES[self.ndim])
        poses = [random_pose(self.grid, rng) for _ in range(self.count)]
        pairs = [[Image(a, 1.0) for a in picture(self.grid, [p], rng)] for p in poses]
        reach = np.array([19, 19, 16][: self.ndim]) * SIZES[self.ndim]
        frame = Frame(Grid.covering([-reach, reach], 2.0), 9 * SIZES[self.ndim])
        diagonal = float(np.linalg.norm(self.grid.shape))
        self.scene = Scene(np.ones(self.ndim), diagonal, relative=self.ndim == 2)
        lessons = [
            Lesson.of(image, mask, pose, (1,), 1, self.scene, frame)
            for (image, mask), pose in zip(pairs, poses, strict=True)
        ]
        self.finder = Finder.learn(lessons, frame)

    def find(self, values, count=1, relative=True, **options):
        image = Image(values, np.ones(self.ndim))
        normalised = Normalised.of(image, 1, self.scene.grid(image.grid))
        scene = self.scene if relative else replace(self.scene, relative=False)
        return self.finder.find(normalised, scene, count, **options)


@pytest.fixture(scope="module")
def flat():
    return Learned(2)


@pytest.fixture(scope="module")
def solid():
    return Learned(3, 8)


@pytest.fixture(params=["flat", "solid"])
def learned(request):
    return request.getfixturevalue(request.param)


def errors(found, planted):
    """Return the distance, the relative error of scale, and the turn in degrees."""
    turn = turn_angle(found.pose.rotation @ planted.rotation.T)
    distance = np.linalg.norm(found.pose.position - planted.position)
    return np.array([distance, abs(found.pose.scale / planted.scale - 1), np.degrees(turn)])


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_planted_pose_is_recovered(learned, seed):
    rng = np.random.default_rng(seed)
    pose = random_pose(learned.grid, rng)
    values, mask = picture(learned.grid, [pose], rng)
    (found,) = learned.find(values)
    assert (errors(found, pose) < [1, 0.03, 3]).all(), errors(found, pose)
    box, cells = learned.finder.box(found, learned.grid), np.argwhere(mask)
    assert np.allclose([side.start for side in box], cells.min(axis=0), atol=2)
    assert np.allclose([side.stop - 1 for side in box], cells.max(axis=0), atol=2)


@pytest.mark.parametrize("level", [-4, 6])
def test_a_glaring_band_over_a_quarter_of_the_object_leaves_a_rough_pose(learned, level):
    outcomes = []
    for rng in map(np.random.default_rng, range(1, 6)):
        pose = random_pose(learned.grid, rng)
        values, mask = picture(learned.grid, [pose], rng)
        values[int(np.quantile(np.nonzero(mask)[0], 0.75)) :][:14] = level
        outcomes.append(errors(learned.find(values)[0], pose))
    assert (np.max(outcomes, axis=0) < [5, 0.2, 15]).all()


def test_an_object_cut_by_the_frame_is_found(learned):
    pose = Pose.at([7 * SIZES[learned.ndim], *learned.grid.centre[1:]])
    values, mask = picture(learned.grid, [pose], np.random.default_rng(6))
    assert mask[0].any()
    assert (errors(learned.find(values)[0], pose) < [2.5, 0.1, 8]).all()


def test_several_objects_are_found_on_a_wider_canvas(flat):
    poses = [Pose.at(place, 1, 0.2) for place in [(40, 40), (80, 130), (45, 230)]]
    values = picture(Grid.regular((120, 280)), poses, np.random.default_rng(7))[0]
    found = flat.find(values, 4, relative=False, anywhere=True)
    for pose in poses:
        assert min(errors(candidate, pose)[0] for candidate in found[:3]) < 1.5
    assert found[3].score < 0.6 * found[2].score


def test_an_enlarged_image_has_an_enlarged_object(flat):
    pose = Pose.at((50, 80), 1, -0.3)
    values = picture(flat.grid, [pose], np.random.default_rng(8))[0]
    (found,) = flat.find(resample(values, flat.grid, flat.grid.resized((480, 600))))
    assert (errors(found, Pose.at((201.5, 321.5), 4, -0.3)) < [4, 0.03, 3]).all()


def test_clutter_scores_far_below_the_object(learned):
    rng = np.random.default_rng(9)
    present = learned.find(picture(learned.grid, [Pose.at(learned.grid.centre)], rng)[0])
    absent = learned.find(picture(learned.grid, [], rng)[0])
    blank = learned.find(np.zeros(learned.grid.shape))
    assert 0.7 < present[0].score < 1.5
    assert max(absent[0].score, blank[0].score) < 0.6 * present[0].score


def test_the_range_can_be_overridden(flat):
    pose = Pose.at((60, 70), 1.8, 2.5)
    values = picture(flat.grid, [pose], np.random.default_rng(10))[0]
    assert errors(flat.find(values)[0], pose)[2] > 30
    allowed = PoseRange(np.array([0.8, 2.2]), np.array([[-np.pi], [np.pi]]))
    assert (errors(flat.find(values, allowed=allowed)[0], pose) < [2, 0.04, 3]).all()


def test_a_vanishing_scale_is_refused(flat):
    allowed = replace(flat.finder.poses, scales=np.array([1e-3, 1]))
    with pytest.raises(InputError, match="larger scales"):
        flat.find(np.zeros(flat.grid.shape), allowed=allowed)


def test_templates_with_more_channels_than_the_maps_are_refused(flat):
    own, maps = flat.finder.templates, describe(np.zeros((*flat.grid.shape, 1)), flat.grid)
    wider = replace(own, filters=np.concatenate([own.filters] * 3, axis=-1))
    with pytest.raises(InputError, match="more channels"):
        find_poses(maps, flat.grid, wider, flat.finder.poses, 1, lambda sums, *_: sums)


def test_a_given_chance_outweighs_the_image(flat):
    seen, meant = Pose.at((60, 60)), Pose.at((55, 105), 1.1, 0.3)
    values = picture(flat.grid, [seen], np.random.default_rng(11))[0]
    chance = downsample(tripod(flat.grid, meant), flat.grid, flat.scene.grid(flat.grid))
    assert (errors(flat.find(values, chance=chance)[0], meant) < [1.5, 0.06, 4]).all()


def test_one_example_is_enough():
    learned = Learned(2, 1)
    pose = random_pose(learned.grid, np.random.default_rng(0))
    pose = replace(pose, position=pose.position + 8)
    values = picture(learned.grid, [pose], np.random.default_rng(12))[0]
    assert errors(learned.find(values)[0], pose)[0] < 2


@pytest.mark.parametrize("angles", [[np.pi / 2], [0, np.pi / 2, 0], [2 * np.pi / 27**0.5] * 3])
def test_the_maps_turn_with_the_image(angles):
    rotation = rotation_matrix(angles).round()
    ndim = len(rotation)
    grid = Grid.covering([[-6] * ndim, [6] * ndim], 1.0)
    turned = grid.moved(homogeneous(rotation, 0))
    values = np.random.default_rng(0).normal(size=(*grid.shape, 2))
    maps = describe(values, grid)
    expected = resample(maps, grid, turned) @ turning(rotation, maps.shape[-1])
    assert np.allclose(describe(resample(values, grid, turned), grid), expected, atol=1e-4)


def test_the_scan_is_a_correlation():
    rng = np.random.default_rng(0)
    planes, weights = rng.random(3000, np.float32), rng.standard_normal((3, 8), np.float32)
    starts = rng.integers(500, size=(3, 8))
    best, which = np.empty(2500, np.float32), np.empty(2500, np.int32)
    _best_filter(planes, starts, weights, best, which)
    sums = (planes[starts + np.arange(2500)[:, None, None]] * weights).sum(-1)
    assert np.allclose(best, sums.max(axis=1), atol=1e-5)
    assert np.array_equal(which, sums.argmax(axis=1))
