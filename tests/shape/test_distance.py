import numpy as np
import pytest
from scipy import ndimage

from shapeprior.shape.distance import signed_distance


def distance_to_cells(mask, spacing):
    """SciPy's transform on a grid of half steps, which holds the cells' faces and corners."""
    centres = (slice(1, None, 2),) * mask.ndim
    fine = np.zeros([2 * n + 1 for n in mask.shape], bool)
    fine[centres] = mask
    fine = ndimage.binary_dilation(fine, np.ones((3,) * mask.ndim))
    return ndimage.distance_transform_edt(~fine, np.array(spacing) / 2)[centres]


@pytest.mark.parametrize("share", [0.03, 0.5, 0.97])
@pytest.mark.parametrize(
    ("shape", "spacing"), [((200,), (0.3,)), ((31, 24), (1, 2.5)), ((9, 14, 11), (7.7, 1.25, 1))]
)
def test_signed_distance_agrees_with_scipy(shape, spacing, share):
    mask = np.random.default_rng(0).random(shape) < share
    phi = signed_distance(mask, spacing)
    assert phi.dtype == np.float32
    expected = distance_to_cells(mask, spacing) - distance_to_cells(~mask, spacing)
    np.testing.assert_allclose(phi, expected, rtol=1e-5)


def test_zero_lies_between_samples_and_the_border_is_no_boundary():
    assert signed_distance(np.array([1, 1, 1, 0, 0]), 2).tolist() == [-5, -3, -1, 1, 3]


def test_empty_and_full_masks_give_the_diagonal():
    assert (signed_distance(np.zeros((3, 4))) == 5).all()
    assert (signed_distance(np.ones((3, 4))) == -5).all()
