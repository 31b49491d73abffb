"""The plugin in real napari. It needs OpenGL, so on a server run these under xvfb-run."""

import os
import shutil
import sys
import threading
import time

import numpy as np
import pytest

import shapeprior as sp
from shapeprior.cohort.synthetic import photograph, worm
from shapeprior.shape.metrics import dice

if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    pytest.skip("there is no display", allow_module_level=True)
napari = pytest.importorskip("napari")

from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox  # noqa: E402

from shapeprior.viewer.layers import image_of  # noqa: E402

TRUTH = worm(0.4, size=40)
PHOTO = photograph(TRUTH, np.random.default_rng(1))


@pytest.fixture(scope="module")
def window():
    viewer = napari.Viewer(show=False)
    yield viewer
    viewer.close()


@pytest.fixture
def viewer(window):
    yield window
    window.layers.clear()


@pytest.fixture
def panel(viewer):
    dock, panel = viewer.window.add_plugin_dock_widget("shapeprior")
    yield panel
    wait(panel)
    viewer.window.remove_dock_widget(dock)


@pytest.fixture
def ready(panel, tiny_study):
    choose_model(panel, tiny_study / "worms")
    panel.watch.value = False
    return panel


def wait(panel):
    """Run the window until the work is done, and return the status line."""
    for _ in range(2):
        QApplication.processEvents()
        while panel.tasks.busy:
            time.sleep(0.005)
            QApplication.processEvents()
    return panel.tasks.message.text()


def press(panel, button):
    button.native.click()
    return wait(panel)


def choose_model(panel, path):
    panel.model_file.value = path
    panel.model_file.line_edit.native.editingFinished.emit()
    return wait(panel)


def draw(panel, button, where):
    press(panel, button)
    strokes = panel.viewer.layers.selection.active
    assert strokes.mode == "paint"
    strokes.data_setitem(np.nonzero(where), strokes.selected_label)
    return wait(panel)


def test_segmenting_shows_the_contour_and_lays_the_mask_over_the_image(viewer, ready):
    layer = viewer.add_image(PHOTO, name="a", scale=(0.5, 0.5), translate=(7, 3))
    added = []
    viewer.layers.events.inserted.connect(lambda event: added.append(event.value.name))
    ready.watch.value = True
    assert "Expect a Dice" in press(ready, ready.segment)
    assert added == ["a mask", "moving contour"]
    assert [each.name for each in viewer.layers] == ["a", "a mask"]
    mask = viewer.layers["a mask"]
    assert dice(mask.data, TRUTH) > 0.85
    assert np.allclose(mask.extent.world, layer.extent.world)


def test_a_layers_scale_is_its_pixel_size(viewer, ready):
    viewer.add_image(PHOTO.repeat(3, axis=1), name="wide", scale=(1, 1 / 3))
    press(ready, ready.segment)
    assert dice(viewer.layers["wide mask"].data[:, 1::3], TRUTH) > 0.85
    tiny = image_of(viewer.add_image(PHOTO, scale=(200, 500), units="um"))
    assert (tiny.unit, tiny.spacing.tolist()) == ("mm", pytest.approx([0.2, 0.5]))


def test_strokes_correct_the_mask_as_it_is_on_the_screen_and_can_be_undone(viewer, ready):
    viewer.add_image(PHOTO, name="a")
    press(ready, ready.segment)
    mask = viewer.layers["a mask"]
    mask.data[:, 24:], mask.data[:5, :5] = 0, 255
    before = mask.data.copy()
    draw(ready, ready.inside, TRUTH & (np.arange(40) == 29))
    assert dice(mask.data[:, 24:], TRUTH[:, 24:]) > 0.7
    assert mask.data[:5, :5].all()
    draw(ready, ready.outside, np.pad(np.ones((1, 3), bool), [(2, 37), (1, 36)]))
    assert not mask.data[:5, :5].any()
    assert not viewer.layers["strokes"].data.any()
    press(ready, ready.undo), press(ready, ready.undo)
    assert np.array_equal(mask.data, before)


def test_work_leaves_the_window_running_and_can_be_stopped(panel):
    threads = []

    def endless():
        threads.append(threading.current_thread())
        while True:
            panel.tasks.show_soon("tick", lambda: threads.append(threading.current_thread()), 0.01)

    panel.tasks.run("Working", endless, print)
    while len(threads) < 2:
        QApplication.processEvents()
    assert threads[0] is not threads[1] is threading.main_thread()
    assert not panel.segment.native.isEnabled()
    panel.tasks.stop.click()
    assert wait(panel) == "Stopped."
    assert panel.segment.native.isEnabled()


def test_mistakes_are_explained_in_the_status_line(viewer, panel, tiny_study):
    assert "no model yet" in press(panel, panel.segment)
    assert "0.png" in choose_model(panel, tiny_study / "test/images/0.png")
    choose_model(panel, tiny_study / "worms")
    assert "no image layer" in press(panel, panel.inside)
    viewer.add_image(np.zeros((5, 6, 7)))
    assert "the model is 2D" in press(panel, panel.segment)
    assert "No cohort is open" in press(panel, panel.review.next)
    assert "'Masks' is empty" in press(panel, panel.learn.from_folders)


def test_a_scan_keeps_its_geometry_from_file_to_file(viewer, panel, tmp_path, monkeypatch):
    affine = np.array([[0, -1, 0, 9], [1.5, 0, 0, -4], [0, 0, 3, 2], [0, 0, 0, 1.0]])
    offsets = (np.moveaxis(np.indices((20, 24, 10)), 0, -1) - [9, 12, 6]) * [1.5, 1, 3]
    balls = [np.linalg.norm(offsets, axis=-1) < radius for radius in (6, 7, 8)]
    scan = tmp_path / "scan.nii.gz"
    sp.write_image(scan, sp.Image(photograph(balls[1], np.random.default_rng(0)), affine=affine))
    sp.learn([sp.Image(ball, affine=affine) for ball in balls]).save(tmp_path / "balls")
    choose_model(panel, tmp_path / "balls")
    (layer,) = viewer.open(scan, plugin="shapeprior")
    assert (layer.data.shape, layer.scale.tolist()) == ((10, 24, 20), [3, 1, 1.5])
    panel.watch.value = False
    press(panel, panel.segment)
    assert viewer.dims.point[0] == 18

    for name, reply in (scan.name, "replace the input"), ("mask.nii.gz", "Saved"):
        chosen = str(tmp_path / name)
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, path=chosen: (path, ""))
        assert reply in press(panel, panel.save)
    saved = sp.read_mask(tmp_path / "mask.nii.gz")
    assert np.allclose(saved.affine, affine)
    assert dice(saved.array, balls[1]) > 0.85


def test_learning_from_layers(viewer, panel, tmp_path):
    for bend in (0.2, 0.6):
        inside = worm(bend, size=40)
        viewer.add_image(photograph(inside, np.random.default_rng(0)), scale=(2, 2))
        viewer.add_labels(inside * np.uint8(7))
    page = panel.learn
    page.network.value, page.output.value = False, tmp_path / "notes"
    page.outlines.value = page.outlines.choices
    (tmp_path / "notes").write_text("mine")
    assert "is no model" in press(panel, page.from_layers)
    page.output.value = tmp_path / "model"
    assert "label(s) 7, from 2 example(s)" in press(panel, page.from_layers)
    model = sp.load_model(tmp_path / "model")
    assert model.looks is not None
    radius = 2 * np.sqrt(np.argwhere(TRUTH).var(axis=0).sum())
    assert model.shapes[0].prior.radius == pytest.approx(radius, rel=0.1)


def test_reviewing_a_cohort_and_learning_again(viewer, ready, tiny_study, tmp_path, monkeypatch):
    scans, page = shutil.copytree(tiny_study / "test/images", tmp_path / "scans"), ready.review
    sp.write_image(scans / "blank.png", sp.Image(np.full((40, 40), 85, np.uint8)))
    sp.segment_files(ready.model, scans, tmp_path / "out")
    page.results.value, page.images.value = tmp_path / "out", scans
    assert "Case 1 of 3" in press(ready, page.open)
    assert [layer.name for layer in viewer.layers] == ["blank", "blank mask"]
    press(ready, page.next)
    name, mask = viewer.layers[0].name, viewer.layers[1]
    assert mask.selected_label == 255
    draw(ready, ready.outside, (mask.data > 0) & (np.arange(40) > 30))
    corrected = mask.data.copy()
    assert corrected.any() and not corrected[:, 31:].any()

    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Cancel)
    press(ready, page.next)
    assert viewer.layers[0].name == name
    assert "Case 3 of 3" in press(ready, page.save)
    assert len(viewer.layers) == 2
    assert "saved" in page.case.native.itemText(1)
    for folder in ("out", "out/corrected"):
        assert np.array_equal(sp.read_mask(tmp_path / folder / f"{name}.png").array, corrected)

    ready.learn.masks.value, ready.learn.output.value = tiny_study / "train/masks", tmp_path / "new"
    assert "from 7 example(s)" in press(ready, ready.learn.from_folders)
