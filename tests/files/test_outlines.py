"""Outlines coming in as LabelMe and COCO, and results going out as outlines and meshes."""

import json
from collections import Counter

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

import shapeprior as sp
from shapeprior.files import exports
from shapeprior.files.examples import load_examples
from shapeprior.files.options import ReadOptions

CENTRES = np.moveaxis(np.indices((20, 30))[::-1], 0, -1).reshape(-1, 2) + 0.5
RING = np.zeros((20, 30), np.uint16)
RING[:9, 2:12], RING[3:5, 5:8], RING[12:, 20:], RING[15, 3] = 1, 0, 300, 300


def enclosed(points):
    return points_in_poly(CENTRES, points).reshape(20, 30)


def labelme(path, *shapes):
    keys = ("label", "shape_type", "points")
    listed = [dict(zip(keys, shape, strict=True)) for shape in shapes]
    path.write_text(json.dumps({"imageHeight": 20, "imageWidth": 30, "shapes": listed}))
    return path


@given(st.integers(0, 999))
def test_a_polygon_holds_the_pixels_whose_centres_it_encloses(tmp_path_factory, seed):
    points = np.random.default_rng(seed).uniform(-5, 35, (7, 2))
    path = labelme(tmp_path_factory.mktemp("a") / "a.json", ("cat", "polygon", points.tolist()))
    np.testing.assert_array_equal(sp.read_mask(path).array, enclosed(points))


def test_classes_are_chosen_by_name(tmp_path):
    box, disc = ("cat", "rectangle", [[12, 9], [2, 0]]), ("dog", "circle", [[20, 10], [25, 10]])
    path = labelme(tmp_path / "a.json", box, disc, ("tag", "point", [[1, 1]]))
    with pytest.raises(sp.InputError, match=r"classes 'cat', 'dog'\. .*--class"):
        sp.read_mask(path)
    with pytest.raises(sp.InputError, match="no class 'cow'"):
        sp.read_mask(path, ReadOptions(classes=("cow",)))
    expected = (np.linalg.norm(CENTRES - (20, 10), axis=1) <= 5).reshape(20, 30) * 1
    expected[:9, 2:12] = 2
    found = sp.read_mask(path, ReadOptions(classes=("Dog", "cat")))
    np.testing.assert_array_equal(found.array, expected)
    labelme(path, box), labelme(tmp_path / "b.json", disc)
    with pytest.raises(sp.InputError, match="'dog' here and 'cat'"):
        load_examples(tmp_path)


def test_one_coco_file_outlines_the_pictures_beside_it(tmp_path):
    # The runs 40, 5, 15, 3 and 537 down the columns; the last two are stored as -2 and 522.
    outlines = {"size": [20, 30], "counts": "X15?NZ`0"}, [[1, 2, 4, 2, 4, 6, 1, 6]]
    content = {
        "images": [{"id": n, "file_name": f"x/{n}.jpg", "height": 20, "width": 30} for n in (0, 1)],
        "categories": [{"id": 7, "name": "cat"}],
        "annotations": [
            {"image_id": n, "category_id": 7, "segmentation": s} for n, s in enumerate(outlines)
        ],
    }
    (tmp_path / "all.json").write_text(json.dumps(content))
    (tmp_path / "dataset.json").write_text("{}")
    for name in "01":
        sp.write_image(tmp_path / f"{name}.png", sp.Image(RING))
    expected = np.zeros((2, 20, 30))
    expected[0, :5, 2] = expected[0, :3, 3] = expected[1, 2:6, 1:4] = 1
    for masks in tmp_path, tmp_path / "all.json":
        found = [example.mask.array for example in load_examples(masks, tmp_path)]
        np.testing.assert_array_equal(found, expected)


def test_exported_outlines_enclose_exactly_their_labels(tmp_path):
    exports.write_geojson(tmp_path / "a.geojson", sp.Image(RING))
    painted = np.zeros_like(RING)
    for feature in json.loads((tmp_path / "a.geojson").read_text())["features"]:
        rings = feature["geometry"]["coordinates"]
        assert all(ring[0] == ring[-1] for ring in rings)
        painted[sum(map(enclosed, rings)) == 1] = feature["properties"]["label"]
    np.testing.assert_array_equal(painted, RING)
    exports.write_coco(tmp_path / "a.json", sp.Image(RING), "a.png", [1, 2, 300])
    back = sp.read_mask(tmp_path / "a.json", ReadOptions(classes=("1", "300")))
    np.testing.assert_array_equal(np.array([0, 1, 300])[back.array], RING)


def triangles(path):
    data = path.read_bytes()
    if path.suffix == ".stl":
        return np.frombuffer(data, [("n", "f4", 3), ("v", "f4", (3, 3)), ("a", "u2")], -1, 84)["v"]
    header, _, body = data.partition(b"end_header\n")
    count = int(header.split(b"element vertex ")[1].split()[0])
    faces = np.frombuffer(body, [("n", "u1"), ("v", "i4", 3)], -1, 12 * count)["v"]
    return np.frombuffer(body, "f4", 3 * count).reshape(-1, 3)[faces]


@pytest.mark.parametrize("name", ["a.stl", "a.ply"])
@pytest.mark.parametrize("across", [1, -1])
def test_a_mesh_is_closed_faces_outwards_and_lies_in_physical_space(name, across, tmp_path):
    values = np.zeros((20, 16, 14), np.uint8)
    values[:12, 2:12, 3:13], values[12, 12, 5], values[18, 1, 1] = 5, 5, 6
    affine = np.array([[0, 2 * across, 0, 50], [0.5, 0, 0, -9], [0, 0, 3, 4], [0, 0, 0, 1]])
    exports.write_mesh(tmp_path / name, sp.Image(values, affine=affine), 5)
    corners = triangles(tmp_path / name).astype(float)
    edges = Counter((*face[n], *face[n - 1]) for face in corners for n in range(3))
    assert all(count == edges[(*edge[3:], *edge[:3])] == 1 for edge, count in edges.items())
    volumes = np.linalg.det(corners) / 6
    assert volumes.sum() == pytest.approx(1200 * 3, rel=0.02)
    centre = volumes @ corners.sum(axis=1) / 4 / volumes.sum()
    np.testing.assert_allclose(centre, (affine @ (5.5, 6.5, 7.5, 1))[:3], atol=0.05)
    exports.write_mesh(tmp_path / name, sp.Image(values), 9)
    assert len(triangles(tmp_path / name)) == 0


def test_a_probability_map_keeps_its_fractions(tmp_path):
    path, values = tmp_path / f"a{exports.probability_extension('.png')}", RING / 300
    exports.write_probability(path, sp.Image(RING), values)
    np.testing.assert_array_equal(tifffile.imread(path), values.astype(np.float32))
