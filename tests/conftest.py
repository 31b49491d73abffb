from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import shapeprior as sp

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def tiny_study(tmp_path_factory):
    """A folder with {train,test}/{images,masks} of 40 x 40 worms, and the model `worms`."""
    from shapeprior.cohort.synthetic import photograph, worm

    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    for split, bends in {"train": np.linspace(0, 1, 6), "test": [0.3, 0.6]}.items():
        for number, bend in enumerate(bends):
            inside = worm(bend, size=40)
            for kind, array in {"masks": inside * 255, "images": photograph(inside, rng)}.items():
                sp.write_image(folder / split / kind / f"{number}.png", sp.Image(array))
    sp.learn(folder / "train/masks", folder / "train/images", network=False).save(folder / "worms")
    return folder
