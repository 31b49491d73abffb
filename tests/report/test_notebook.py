import base64
import io
import re

import numpy as np
import PIL.Image
import pytest

import shapeprior as sp
from shapeprior.cohort.synthetic import worm
from shapeprior.grid.overlay import COLOURS


def shown(thing):
    """Return the words and the RGB picture of a notebook's cell."""
    html = thing._repr_html_()
    content = base64.b64decode(re.search('base64,([^"]+)', html)[1])
    picture = np.array(PIL.Image.open(io.BytesIO(content)).convert("RGB"))
    assert picture.std() > 5
    return re.sub("<[^>]*>", " ", html).split(), picture


def test_a_model_and_its_results_show_themselves(tiny_study):
    model = sp.load_model(tiny_study / "worms")
    assert {"255", "6", "sobolev"} <= set(shown(model)[0])
    result = model.segment(tiny_study / "test/images/0.png")
    words, picture = shown(result)
    assert f"{result.confidence:.3f}" in words
    cells = np.argwhere((picture == COLOURS[0]).all(axis=-1)) * 40 // len(picture)
    assert len(cells) > 500 and result.mask[tuple(cells.T)].mean() > 0.95
    assert result._repr_png_() == result.plot()._repr_png_()

    spotted = worm(0.5, size=40)
    spotted[35:39, 1:5] = True
    words, picture = shown(model.repair(spotted))
    assert "repaired" in words and (picture[330:, :60] == 255).all(axis=-1).any()


@pytest.mark.parametrize("ndim", [1, 3])
def test_registrations_and_means_show_themselves(ndim):
    places = np.indices((12,) * ndim)
    blobs = [np.exp(-((places - centre) ** 2).sum(axis=0) / 8) for centre in (5, 6)]
    found = sp.register(*blobs, transform="translation")
    assert f"{found.correlation:.3f}" in shown(found)[0]
    assert "2 of 2" in " ".join(shown(sp.mean_image(blobs, transform="translation"))[0])


def test_an_evaluation_shows_its_worst_cases_as_text(tmp_path):
    for name, found in {"a&amp;b": np.eye(4) * np.arange(4) > 0, "c": np.eye(4) > 0}.items():
        sp.write_image(tmp_path / f"truth/{name}.png", sp.Image(np.eye(4) > 0))
        sp.write_image(tmp_path / f"found/{name}.png", sp.Image(found))
    result = sp.evaluate(tmp_path / "found", tmp_path / "truth")
    assert shown(result)[0][-4:] == ["a&amp;amp;b", "0.857", "c", "1.000"]
    assert result.plot().axes[1].lines[0].get_xydata().tolist() == [[4, 3], [4, 4]]
    assert "1.000" in shown(sp.evaluate(np.zeros((4, 4)), np.zeros((4, 4))))[0]
