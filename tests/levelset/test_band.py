import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from shapeprior.grid.geometry import Grid
from shapeprior.levelset.band import Band


@given(
    sides=st.lists(
        st.tuples(st.integers(1, 12), st.sampled_from([0.5, 1, 7.7])), min_size=2, max_size=3
    ),
    seed=st.integers(0, 1000),
)
def test_the_band_follows_any_contour(sides, seed):
    shape, spacing = zip(*sides, strict=True)
    grid, rng = Grid.regular(shape, spacing), np.random.default_rng(seed)
    band = Band(rng.standard_normal(shape, np.float32), grid)
    cross = ndimage.generate_binary_structure(grid.ndim, 1)
    for _ in range(20):
        speed, advection = (rng.standard_normal(n * grid.size, np.float32) for n in (1, 3))
        band.step(speed, np.float32([0.1]), advection)
        inside = band.phi < 0
        contour = ndimage.binary_dilation(inside, cross) & ndimage.binary_dilation(~inside, cross)
        assert np.array_equal(np.sort(band.contour), np.flatnonzero(contour))
    phi = band.finish()
    assert np.array_equal(phi < 0, inside)
    assert (np.abs(phi) <= band.far).all()
