"""The pre-positioning network and the contour that follows it."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

from shapeprior.files.examples import Example
from shapeprior.grid.geometry import Grid
from shapeprior.grid.image import Image
from shapeprior.model.outlining import paint
from shapeprior.model.storage import read_state, write_state
from shapeprior.model.template_method import TemplateMethod
from shapeprior.search.prepositioning import Outlines, Prepositioner
from shapeprior.shape.metrics import dice


def example(seed, ndim=2, decoy=False):
    """A ball with a bar as its second label, under a ramp; a decoy is a crisp bare outline."""
    rng = np.random.default_rng(seed)
    grid = Grid.regular((64, 120) if ndim == 2 else (36, 44, 30))
    size = rng.uniform(0.9, 1.1) * (1.3 if ndim == 2 else 0.9)
    side = rng.choice([-1, 1]) * 28 * np.eye(ndim)[1] * (ndim == 2)

    def drawn(centre):
        points = (grid.points() - centre - rng.uniform(-3, 3, ndim)) / size
        bar = (np.abs(np.delete(points, 1, -1)).max(-1) < 4) & (np.abs(points[..., 1] - 9) < 8)
        return np.where(np.linalg.norm(points, axis=-1) < 8, 1, 2 * bar).astype(np.uint8)

    labels = drawn(grid.centre + side)
    values = np.array([0, 1, -0.8])[labels] + grid.points()[..., 1] / 40
    if decoy:
        other = drawn(grid.centre - side) > 0
        values += 4 * (other & ~ndimage.binary_erosion(other))
    values += rng.normal(0, 0.1, grid.shape)
    return Example(str(seed), Image(labels, np.ones(ndim)), Image(values, np.ones(ndim)))


def overlaps(method, case, **options):
    mask = paint(method.segment(case.image, **options), case.image.grid)
    return [dice(mask == label, case.mask.array == label) for label in (1, 2)]


def test_the_responses_are_correlations():
    rng = np.random.default_rng(0)
    outlines = Outlines.of(rng.normal(size=(2, 7, 9)))
    network, edges = Prepositioner.untrained(outlines), rng.normal(size=(12, 8, 3))
    for kernel, response in zip(network.kernels, network.responses(edges), strict=True):
        weights = kernel.reshape(7, 9, 3).astype(float)
        assert np.allclose(
            response, ndimage.correlate(edges, weights, mode="constant")[..., 1], atol=1e-4
        )


@pytest.mark.parametrize("ndim", [2, 3])
def test_masks_alone_are_enough_to_outline_each_label(ndim, tmp_path):
    examples = [Example("", example(seed, ndim).mask, None) for seed in range(4)]
    write_state(TemplateMethod.learn(examples, (1, 2)), tmp_path / "method")
    assert min(overlaps(read_state(TemplateMethod, tmp_path / "method"), example(9, ndim))) > 0.88


def test_training_teaches_the_network_to_pass_over_a_decoy():
    examples = [example(seed, decoy=True) for seed in range(10)]
    cases = [example(seed, decoy=True) for seed in range(20, 26)]
    before, after = (TemplateMethod.learn(examples, (1, 2), train=t) for t in (False, True))
    assert np.mean([overlaps(before, case) for case in cases]) < 0.5
    assert np.mean([overlaps(after, case) for case in cases]) > 0.85


def test_a_lone_winner_loses_to_leaders_that_agree(monkeypatch):
    method, image = TemplateMethod.learn([example(1)], (1, 2)), example(9).image
    leaders = [(0, np.array(cell), 9 - n) for n, cell in enumerate([(30, 20), (30, 70), (31, 70)])]
    monkeypatch.setattr(Prepositioner, "leaders", lambda *_: leaders)
    assert method.place(image)[2] == 8


def test_the_template_holds_a_hidden_part_unless_it_is_turned_off():
    method, case = TemplateMethod.learn([example(1)], (1, 2)), example(9)
    hidden = (case.mask.array == 1) & (
        np.indices(case.mask.shape)[0] < ndimage.center_of_mass(case.mask.array)[0] - 4
    )
    case.image.array[hidden] -= 1
    assert overlaps(method, case)[0] > overlaps(method, case, prior_weight=0)[0] + 0.02


def test_a_blank_image_has_no_object():
    results = TemplateMethod.learn([example(1)], (1, 2)).segment(Image(np.ones((64, 120))))
    assert [result.status for result in results.values()] == ["not found"] * 2


def test_only_training_imports_pytorch():
    code = "import sys, shapeprior.model.template_method; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
