import numpy as np

from shapeprior import Image
from shapeprior.grid.overlay import COLOURS, overlay


def test_a_label_keeps_its_colour_and_only_its_rim_is_drawn():
    mask = np.zeros((20, 20), int)
    mask[5:15, 5:15] = 7
    picture = overlay(Image(np.full((20, 20), 90, np.uint8)), mask, labels=[3, 7], size=20)
    rim = mask > 0
    rim[7:13, 7:13] = False
    np.testing.assert_array_equal(picture, np.where(rim[..., None], COLOURS[1], 90))


def test_a_ball_in_thick_slices_is_round_in_every_plane():
    image = Image(np.zeros((40, 40, 10)), spacing=(1, 1, 4))
    ball = np.linalg.norm(image.grid.points() - image.grid.centre, axis=-1) < 12
    drawn = overlay(image, ball, size=40).any(axis=-1)
    for start in (0, 44, 88):
        panel = drawn[:, start : start + 40]
        assert (panel.any(axis=0).sum(), panel.any(axis=1).sum()) == (24, 24)


def test_storage_order_does_not_change_the_picture():
    values = np.random.default_rng(0).random((6, 8, 12))
    mask = np.zeros(values.shape, int)
    mask[1, 2, 3] = 1
    affine = [[0, 0, -1, 5], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
    stored = overlay(Image(values[::-1].T, affine=affine), mask[::-1].T)
    np.testing.assert_array_equal(stored, overlay(Image(values, (1, 1, 1)), mask))


def test_a_volume_keeps_a_given_window_and_a_boolean_one_is_grey():
    nothing = np.zeros((4, 4, 4), bool)
    assert overlay(Image(nothing + 3.0, (1, 1, 1)), nothing, window=(2, 7)).max() == 51
    assert 80 < overlay(Image(~nothing, (1, 1, 1)), nothing).max() < 140


def test_the_planes_go_through_the_difference_from_a_reference():
    mask = np.zeros((20, 20, 20), int)
    mask[2:9, 2:9, 2:9] = 1
    reference = mask.copy()
    reference[14:17, 14:17, 14:17] = 1
    image = Image(np.zeros(mask.shape), (1, 1, 1))
    differing, alike = (overlay(image, mask, size=80, reference=r) for r in (reference, mask))
    assert set(np.unique(differing)) == {0, 255}
    np.testing.assert_array_equal(alike, overlay(image, mask, size=80))
