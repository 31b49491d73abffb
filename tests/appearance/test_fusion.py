import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from shapeprior.appearance import voting
from shapeprior.appearance.fusion import Fusion
from shapeprior.appearance.placing import Placer
from shapeprior.appearance.views import View
from shapeprior.appearance.voting import Ballot
from shapeprior.deform.fields import warp
from shapeprior.deform.simulation import random_field
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Grid
from shapeprior.model.lessons import Lesson
from shapeprior.model.reader import Reader
from shapeprior.model.storage import read_state, write_state


def organs(shape, count, scenery=0, radius=0.22):
    """Return views of a ball that only the texture around and in it gives away."""
    rng, grid = np.random.default_rng(scenery), Grid.regular(shape)
    texture = gaussian_filter(rng.standard_normal(shape), 2)
    ball = np.linalg.norm((grid.points() - grid.centre) / shape, axis=-1) < radius
    template, views = np.stack([texture / texture.std(), ball], axis=-1), []
    for _ in range(count):
        both = warp(template, random_field(shape, rng, 0.13, 3))
        values = both[..., :1] + 0.1 * rng.standard_normal((*shape, 1), np.float32)
        seen = np.ones(shape, np.float32)
        views.append(View(grid, values, both[..., 1:], seen, 0 * seen, radius * shape[0]))
    return views


def error(chances, view):
    found, truth = chances > 0.5, view.labels > 0.5
    return (found ^ truth).sum() / (found.sum() + truth.sum())


@pytest.fixture(scope="module", params=[(48, 56), (24, 28, 24)], ids=["2D", "3D"])
def study(request):
    *views, new = organs(request.param, 7)
    return Fusion.learn(views, jobs=1), views, new


def test_fusion_beats_the_unwarped_examples(study):
    fusion, views, new = study
    fused = fusion.fuse(1.3 * new.values + 0.5)
    assert fused.registered
    assert error(fused.labels, new) < 0.5 * error(np.mean([v.labels for v in views], axis=0), new)
    assert np.abs(fused.values - new.values).mean() < 0.2


def test_an_example_that_is_left_out_has_no_say(study):
    fusion, views, new = study
    group = fusion.groups[0]
    levels, shares = group.levels.copy(), group.shares.copy()
    levels[2], shares[2] = -levels[2], shares[0]
    changed = replace(fusion, groups=(replace(group, levels=levels, shares=shares),))
    without, other = (f.fuse(new.values, leave_out=[2]) for f in (fusion, changed))
    np.testing.assert_allclose(without.labels, other.labels, atol=0.02)
    np.testing.assert_array_equal(without.expected, other.expected)
    assert not np.array_equal(without.expected, fusion.fuse(new.values).expected)
    with pytest.raises(InputError, match="No example"):
        fusion.fuse(new.values, leave_out=range(len(views)))


def test_a_known_cover_does_not_mislead(study):
    fusion, _, new = study
    covered, side = np.zeros(new.grid.shape, np.float32), new.grid.shape[0]
    covered[: round(0.4 * side)] = 1
    values = np.where(covered[..., None] > 0, np.roll(new.values, 4, axis=0), new.values)
    told, untold = (error(fusion.fuse(values, c).labels, new) for c in (covered, None))
    assert told < 0.75 * untold


def test_failed_registrations_are_left_out(monkeypatch):
    views = organs((32, 32), 4)
    fusion = Fusion.learn(views, jobs=1)
    verdicts = itertools.cycle([True, False, True, True])
    monkeypatch.setattr(Placer, "holds", lambda *_: next(verdicts))
    assert Fusion.learn(views, jobs=1).members == {0, 2, 3}
    monkeypatch.setattr(Placer, "holds", lambda *_: False)
    assert not Fusion.learn(views, jobs=1).members
    fused, group = fusion.fuse(views[0].values), fusion.groups[0]
    assert not fused.registered
    np.testing.assert_allclose(fused.shapes[..., 0], group.shapes(group.voters(()))[0], atol=1e-5)


def test_many_examples_form_groups_and_the_right_one_votes():
    *small, new_small = organs((32, 32), 25, scenery=1, radius=0.15)
    *large, new_large = organs((32, 32), 25, scenery=2, radius=0.35)
    fusion = Fusion.learn(small + large, jobs=1)
    assert sorted(group.members.min() for group in fusion.groups) == [0, 24]
    for new in (new_small, new_large):
        assert error(fusion.fuse(new.values).labels, new) < 0.08


@pytest.mark.parametrize("steps", [(1, 1), (1, 1, 1), (1, 0.2, 1), (1, 1, 0.2), (0.2, 1)])
def test_votes_match_a_plain_loop(steps, monkeypatch):
    monkeypatch.setattr(voting, "_PART", 2 * voting._RUN)
    rng, shape, steps = np.random.default_rng(0), (9,) * len(steps), np.array(steps, float)
    values, shares = rng.random((4, 2, *shape), np.float32), rng.random((3, 2, *shape), np.float32)
    disputed = rng.random(shape) < 0.3
    found, _ = Ballot.of(values[:3], shares, disputed, steps).count(values[3], np.array([0, 2]))
    details = values - 0.5 * gaussian_filter(values, (0, 0, *3 * steps), mode="nearest", truncate=3)
    moves = np.array(list(itertools.product(*([-1, 0, 1] if s == 1 else [0] for s in steps))))

    def at(planes, places):
        return planes[(slice(None), *np.clip(places, 0, 8).T)]

    for column, place in list(enumerate(np.argwhere(disputed)))[::5]:
        weights, votes = [], []
        for example, move in itertools.product([0, 2], moves):
            miss = at(details[3], place + moves) - at(details[example], place + move + moves)
            weights.append((np.mean(miss**2) + 0.04) ** -4)
            votes.append(at(shares[example], place + move))
        np.testing.assert_allclose(found[:, column], np.average(votes, 0, weights), atol=2e-3)


def lessons_of(views):
    return [Lesson(None, 1.0, view.grid, view, view) for view in views]


def test_the_reader_fuses_where_pixels_alone_fail_and_survives_saving(tmp_path):
    *views, new = organs((48, 56), 7)
    reader = Reader.learn(lessons_of(views), [1], jobs=1)
    assert reader.without([1]).fusion.members == reader.fusion.members - {1}
    found = reader.read(new.values, new.grid)[0].labels
    assert error(found, new) < 0.6 * error(reader.glance.read(new.values, new.grid).labels, new)
    write_state(reader, tmp_path / "reader")
    again = read_state(Reader, tmp_path / "reader").read(new.values, new.grid)[0].labels
    np.testing.assert_allclose(again, found, atol=1e-5)


def test_the_reader_does_without_fusion_where_pixels_suffice():
    views = [replace(view, values=3 * view.labels - 1) for view in organs((48, 56), 6)]
    assert Reader.learn(lessons_of(views), [1], jobs=1).fusion is None
