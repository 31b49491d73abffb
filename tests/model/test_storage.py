import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import shapeprior as sp
from shapeprior.cohort.fingerprints import fingerprint
from shapeprior.grid.geometry import Grid
from shapeprior.model.storage import FORMAT_VERSION, MOST_BYTES, read_state, write_state


@pytest.fixture(scope="module")
def saved(tiny_study):
    return (tiny_study / "worms").read_bytes()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("storage") / "changed.model"


def test_a_loaded_model_saves_the_same_bytes_and_keeps_its_fingerprint(tiny_study, saved, path):
    model = sp.load_model(tiny_study / "worms")
    before = fingerprint(model)
    model.segment(tiny_study / "test/images/0.png")
    model.save(path)
    assert path.read_bytes() == saved and fingerprint(model) == before


@settings(max_examples=300)
@given(st.floats(0, 1), st.booleans(), st.integers(0, 8), st.binary(max_size=8), st.booleans())
def test_a_mutated_file_is_refused_or_holds_the_same_model(
    saved, path, where, in_header, dropped, inserted, same_length
):
    start = int(where * (int.from_bytes(saved[:8], "little") + 8 if in_header else len(saved)))
    end = start + (len(inserted) if same_length else dropped)
    path.write_bytes(saved[:start] + inserted + saved[end:])
    try:
        model = sp.load_model(path)
    except sp.InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
    else:
        model.save(path)
        assert path.read_bytes() == saved


@given(st.floats(0, 1, exclude_max=True))
def test_a_cut_file_is_refused(saved, path, share):
    path.write_bytes(saved[: min(int(share * len(saved)), len(saved) - 1)])
    with pytest.raises(sp.InputError, match="cut off"):
        sp.load_model(path)


def test_an_altered_value_is_named(saved, path):
    path.write_bytes(saved[:-1] + bytes([saved[-1] ^ 1]))
    with pytest.raises(sp.InputError, match="altered"):
        sp.load_model(path)


def test_a_newer_format_is_named_whatever_its_layout(path):
    safetensors.numpy.save_file(
        {}, path, {"shapeprior": json.dumps({"version": FORMAT_VERSION + 1})}
    )
    with pytest.raises(sp.InputError, match="Upgrade"):
        sp.load_model(path)


def test_a_pickle_is_not_run(path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (path.with_name("touched"),)

    path.write_bytes(pickle.dumps(Toucher()))
    with pytest.raises(sp.InputError, match="not a shapeprior model"):
        sp.load_model(path)
    assert not path.with_name("touched").exists()


def test_sizes_past_the_limit_are_refused_unread(tmp_path):
    huge = tmp_path / "huge"
    with huge.open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(sp.InputError, match="larger than any model"):
        sp.load_model(huge)
    entry = {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}
    header = json.dumps({"0": entry}).encode()
    for content in (len(header).to_bytes(8, "little") + header, (2**60).to_bytes(8, "little")):
        huge.write_bytes(content)
        with pytest.raises(sp.InputError, match="cut off"):
            sp.load_model(huge)


@pytest.mark.parametrize(
    "grid",
    [
        Grid((10**6, 10**6), np.eye(3)),
        Grid((4, -4), np.eye(3)),
        Grid((4, 4), np.eye(4)),
        Grid((4, 4), np.zeros((3, 3))),
    ],
)
def test_an_impossible_grid_is_refused_despite_its_digest(path, grid):
    write_state(grid, path)
    with pytest.raises(sp.InputError, match="Learn it again"):
        read_state(Grid, path)


def test_nan_and_another_structure_are_refused_despite_their_digest(tiny_study, path):
    model = sp.load_model(tiny_study / "worms")
    shape = model.shapes[0]
    broken = replace(shape, prior=replace(shape.prior, maps=shape.prior.maps * np.nan))
    for state, named in (replace(model, shapes=(broken,)), "prior.maps"), (shape, "missing"):
        write_state(state, path)
        with pytest.raises(sp.InputError, match=named):
            sp.load_model(path)
