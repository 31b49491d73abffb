"""The plugin's dock widget."""

from pathlib import Path

from magicgui.widgets import CheckBox, ComboBox, Container
from napari import Viewer, layers
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog, QGroupBox, QTabWidget, QVBoxLayout, QWidget

from shapeprior.cohort.guards import check_outputs
from shapeprior.files.writing import write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.model.model import Model, load_model
from shapeprior.viewer.controls import button, follow_layers, path_field, required_path, row
from shapeprior.viewer.editor import Editor
from shapeprior.viewer.layers import files_of, open_file
from shapeprior.viewer.learning import LearnPage
from shapeprior.viewer.reviewing import ReviewPage
from shapeprior.viewer.tasks import Tasks


class Panel(QWidget):
    """The model, the pages Segment, Review and Learn, the strokes, and the status line."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.viewer, self.tasks = napari_viewer, Tasks()
        self.model: Model | None = None
        self._editors: list[Editor] = []
        self._brush: Editor | None = None
        self._stroke_waits = False
        slot = self.tasks.guarded

        self.model_file = path_field("Model", "r", "Choose a model file, or learn one.")
        self.model_file.line_edit.native.editingFinished.connect(slot(self._load_new_model))
        self.model_file.choose_btn.clicked.connect(slot(self._load_new_model))
        self._loaded: Path | None = None

        self.picture = ComboBox(
            label="Image",
            choices=lambda _: [
                (layer.name, layer)
                for layer in self.viewer.layers
                if isinstance(layer, layers.Image)
            ],
        )
        follow_layers(self.viewer, self.picture)
        self.watch = CheckBox(value=True, text="Watch the contour move")
        self.open = button("Open…", slot(self._open), "Read an image with its pixel size.")
        self.segment = button("Segment", slot(self._segment))
        self.save = button("Save mask…", slot(self._save_mask))
        self.review = ReviewPage(self.viewer, self.tasks, self._edit)
        self.learn = LearnPage(self.viewer, self.tasks, self._use, self.review.reviewed)

        self.label = ComboBox(choices=lambda _: self._labels(), visible=False)
        self.inside = button("Inside", slot(lambda: self._draw(True)), "Draw on a missing part.")
        self.outside = button("Outside", slot(lambda: self._draw(False)), "Draw on a wrong part.")
        self.undo = button(
            "Undo", slot(lambda: self._editor().undo()), "Take back the last change."
        )
        self.label.native.activated.connect(slot(lambda: self._draw(True)))

        self._lay_out()
        self.tasks.busy_changed.connect(self._on_busy)
        self.tasks.say("Choose a model file, or learn one.")

    def _lay_out(self) -> None:
        page = [self.picture, self.watch, self.segment, row(self.open, self.save)]
        self._groups = Container(widgets=[self.model_file]), Container(widgets=page)
        self._tools = row(self.label, self.inside, self.outside, self.undo)
        self.pages = QTabWidget()
        for title, each in (
            ("Segment", self._groups[1]),
            ("Review", self.review),
            ("Learn", self.learn),
        ):
            each.native.layout().addStretch()
            self.pages.addTab(each.native, title)
        strokes = QGroupBox("Correct with strokes")
        QVBoxLayout(strokes).addWidget(self._tools.native)
        layout = QVBoxLayout(self)
        for part in self._groups[0].native, self.pages, strokes, self.tasks:
            layout.addWidget(part)
        layout.addStretch()

    def _labels(self) -> list[tuple[str, int]]:
        return [(f"Label {value}", value) for value in self.model.labels] if self.model else []

    def _on_busy(self, busy: bool) -> None:
        for part in self._groups[0].native, self.pages, self._tools.native:
            part.setEnabled(not busy)
        if not busy:
            self._editors = [editor for editor in self._editors if editor.is_open]
            for editor in self._editors:
                editor.rest()
            if self._stroke_waits:
                self._on_stroke()

    def _load_new_model(self) -> None:
        if not self.model_file.line_edit.value.strip():
            return
        if (path := required_path(self.model_file)) != self._loaded:
            self.model, self._loaded = None, None
            self.tasks.run("Loading", lambda: load_model(path), lambda m: self._use(m, path))

    def _use(self, model: Model, path: Path) -> None:
        self.model, self._loaded, self.model_file.value = model, path, path
        self.label.reset_choices()
        self.label.visible = len(model.labels) > 1
        self._put_away_brush()
        dice = model.expected_dice
        self.tasks.say(
            f"A {model.ndim}D model of label(s) {', '.join(map(str, model.labels))}, from "
            f"{model.example_count} example(s)."
            + ("" if dice is None else f" Expect a Dice of about {dice:.2f}.")
        )

    def _model(self) -> Model:
        if self.model is None:
            raise InputError("There is no model yet. Choose a model file, or learn one.")
        return self.model

    def _edit(self, layer: layers.Image, mask: Array | None = None) -> Editor:
        labels = self.model.labels if self.model else ()
        self._editors.append(Editor(self.viewer, self.tasks, layer, mask, labels))
        self.picture.value = layer
        return self._editors[-1]

    def _editor(self) -> Editor:
        """Return the editor of the chosen image, which starts with an empty mask."""
        if (layer := self.picture.value) is None:
            raise InputError("There is no image layer. Open an image.")
        # napari hands a plugin proxies of its layers, which are equal but not identical.
        own = (editor for editor in self._editors if editor.is_open and editor.layer == layer)
        return next(own, None) or self._edit(layer)

    def _open(self) -> None:
        def show(opened: tuple) -> None:
            self.picture.value = self.viewer.add_layer(layers.Layer.create(*opened))

        if path := QFileDialog.getOpenFileName(self, "Open an image")[0]:
            self.tasks.run("Reading", lambda: open_file(path), show)

    def _segment(self) -> None:
        model = self._model()
        self._editor().segment(model, self.watch.value)

    def _save_mask(self) -> None:
        editor = self._editor()
        mask = editor.image().with_array(editor.values())
        name = f"{editor.layer.name}_mask" + (".png" if mask.ndim == 2 else ".nii.gz")
        if path := QFileDialog.getSaveFileName(self, "Save the mask", name)[0]:
            check_outputs(
                [Path(path)], [f for layer in self.viewer.layers for f in files_of(layer)]
            )
            self.tasks.run(
                "Saving", lambda: write_image(path, mask), lambda _: self.tasks.say(f"Saved {path}")
            )

    def _draw(self, inside: bool) -> None:
        model, editor = self._model(), self._editor()
        if editor is not self._brush:
            self._put_away_brush()
        self._brush = editor
        editor.take_brush(model, self.label.value if inside else None, self._on_stroke)
        self.tasks.say(f"Draw along the middle of a {'missing' if inside else 'wrong'} part.")

    def _put_away_brush(self) -> None:
        if self._brush is not None:
            self._brush.put_away_brush()
        self._brush = None

    def _on_stroke(self, *_: object) -> None:
        self._stroke_waits = True
        QTimer.singleShot(0, self.tasks.guarded(self._settle))  # once napari has stored the stroke

    def _settle(self) -> None:
        self._stroke_waits = False
        if self._brush is not None:
            self._brush.settle(self._model(), self.watch.value)
