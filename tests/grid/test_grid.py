import threading

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_info, threadpool_limits

from shapeprior import Image, InputError
from shapeprior.deform.fields import warp
from shapeprior.grid.filters import block_mean, gaussian
from shapeprior.grid.geometry import Grid
from shapeprior.grid.parallel import in_parts, one_blas_thread, ordered_map, with_threads
from shapeprior.grid.pose import Pose
from shapeprior.grid.sampling import downsample, in_view, resample, resample_labels, sample

SHAPES = [(23,), (17, 12), (9, 11, 8)]


def noise(shape):
    return np.random.default_rng(0).random(shape, np.float32)


def turned(ndim):
    return Pose.at(np.full(ndim, 0.7), 0.9, {1: None, 2: 0.3, 3: [0.1, -0.2, 0.3]}[ndim])


@pytest.mark.parametrize("shape", SHAPES)
def test_sampling_agrees_with_scipy(shape):
    values, source = noise(shape), Grid.regular(shape, [1.5, 1, 2][: len(shape)])
    target = source.moved(turned(len(shape)).matrix)
    indices = source.to_index(target.points())
    expected = ndimage.map_coordinates(values, np.moveaxis(indices, -1, 0), order=1, mode="nearest")
    np.testing.assert_allclose(resample(values, source, target), expected, atol=1e-5)
    np.testing.assert_allclose(sample(values, indices), expected, atol=1e-5)
    inside = ((indices > -0.5) & (indices < np.array(shape) - 0.5)).all(axis=-1)
    np.testing.assert_array_equal(in_view(source, target), inside)
    np.testing.assert_array_equal(resample(values, source, target, fill=-1) >= 0, inside)


@pytest.mark.parametrize("shape", SHAPES)
def test_gaussian_agrees_with_scipy(shape):
    values, sigmas = noise((*shape, 2)), [2.0, 1.0, 3.0][: len(shape)]
    expected = ndimage.gaussian_filter(values, [*sigmas, 0], mode="nearest", truncate=3)
    np.testing.assert_allclose(gaussian(values, sigmas), expected, atol=1e-5)


@pytest.mark.parametrize("channels", [3, 11])
def test_sampling_keeps_channels_apart_and_survives_places_that_are_no_numbers(channels):
    volume, places = noise((4, 5, 6, channels)), 3 * noise((300, 3))
    planes = [ndimage.map_coordinates(volume[..., c], places.T, order=1) for c in range(channels)]
    np.testing.assert_allclose(sample(volume, places).T, planes, atol=1e-5)
    values = noise((1, 6, channels))
    places = np.array([[0, 5], [0.4, 1.5], [np.nan, 2], [0, np.inf], [-np.inf, 1e30]])
    expected = [values[0, 5], values[0, 1:3].mean(axis=0), *np.full((3, channels), 7)]
    np.testing.assert_allclose(sample(values, places, fill=7), expected, atol=1e-6)
    np.testing.assert_allclose(sample(values, places)[2:], values[0, [2, 5, 5]], atol=1e-6)


def test_block_mean_counts_a_partial_block():
    np.testing.assert_allclose(block_mean(np.arange(5.0), (2,)), [0.5, 2.5, 4])


def test_downsampling_does_not_alias():
    stripes, source = np.tile([0.0, 0, 0, 1], (16, 8)), Grid.regular((16, 32))
    np.testing.assert_allclose(downsample(stripes, source, source.resized((4, 8))), 0.25)


def test_labels_follow_a_flipped_grid():
    labels, source = np.arange(6).reshape(2, 3), Grid.regular((2, 3))
    flipped = source.moved(np.array([[1, 0, 0], [0, -1, 2], [0, 0, 1]]))
    np.testing.assert_array_equal(resample_labels(labels, source, flipped), labels[:, ::-1])


@pytest.mark.parametrize("ndim", [2, 3])
def test_poses_compose_like_their_matrices(ndim):
    pose = turned(ndim)
    np.testing.assert_allclose((pose @ pose).matrix, pose.matrix @ pose.matrix)
    np.testing.assert_allclose(pose.inverse().matrix, np.linalg.inv(pose.matrix))


@pytest.mark.parametrize("angle", [0, 1e-9, 0.3, 2, np.pi - 1e-7])
def test_rotation_vectors_agree_with_scipy(angle):
    for axis in (*np.eye(3), *np.random.default_rng(0).normal(size=(6, 3))):
        vector = angle * axis / np.linalg.norm(axis)
        pose = Pose.at(np.zeros(3), 1, vector)
        np.testing.assert_allclose(
            pose.rotation, Rotation.from_rotvec(vector).as_matrix(), atol=1e-12
        )
        np.testing.assert_allclose(pose.angles, vector, atol=1e-12)


def test_spacing_settles_what_is_a_channel():
    assert Image(np.zeros((8, 8, 3))).channels == 3
    assert Image(np.zeros((8, 8, 3)), spacing=(1, 1, 5)).shape == (8, 8, 3)
    assert Image(np.zeros((8, 8, 7)), spacing=(1, 1)).channels == 7


@pytest.mark.parametrize("spacing", [(1, 0), (1, np.nan), (1, 1, 1, 1)])
def test_bad_spacing_is_refused(spacing):
    with pytest.raises(InputError):
        Image(np.zeros((4, 4)), spacing=spacing)


@pytest.mark.parametrize("jobs", [1, 3])
def test_the_map_keeps_order(jobs):
    assert list(ordered_map(abs, range(0, -20, -1), jobs)) == list(range(20))


def test_parts_run_at_once_only_where_threads_are_granted():
    meeting = threading.Barrier(2, timeout=10)

    def meet(part):
        meeting.wait()
        return part

    assert with_threads(2, lambda parts: in_parts(meet, parts), "ab") == ["a", "b"]
    assert in_parts(lambda _: threading.get_ident(), "ab") == [threading.get_ident()] * 2


@pytest.mark.parametrize("shape", [(411, 397), (53, 61, 59)])
def test_a_large_image_is_sampled_alike_on_any_number_of_threads(shape):
    values, grid = noise(shape), Grid.regular(shape)
    field, target = 3 * noise((len(shape), *shape)), grid.moved(turned(len(shape)).matrix)
    for call in lambda v: resample(v, grid, target), lambda v: warp(v, field):
        assert with_threads(3, call, values).tobytes() == call(values).tobytes()


def test_blas_stays_on_one_thread_until_its_last_user_leaves():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before, first, second = counts(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() <= {1}
        second.__exit__(None, None, None)
        assert counts() == before
