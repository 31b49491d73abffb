"""One image's mask on the screen: segmenting it, and correcting it with strokes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer
from napari.utils import DirectLabelColormap

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.grid.overlay import COLOURS
from shapeprior.model.model import Model
from shapeprior.model.outlining import Watcher, paint
from shapeprior.model.result import FOUND, LabelResult, Result
from shapeprior.viewer.layers import image_of, placement_of, turned
from shapeprior.viewer.tasks import Tasks

STROKES, CONTOUR = "strokes", "moving contour"
_OUTSIDE = 1  # in the strokes layer; the n-th label is n + 1
_OUTSIDE_COLOUR = (1.0, 0.1, 0.1)
_STEP_PAUSE = 0.025  # seconds; without it the contour settles too fast to see
_MOST_UNDOS = 20
_COARSE = 128  # pixels across, below which an outline would hide the edge that it marks


class Editor:
    """The `mask` layer over the image `layer`. People may also paint on that layer directly."""

    def __init__(
        self, viewer: Viewer, tasks: Tasks, layer: Layer, mask: Array | None, labels: Sequence[int]
    ) -> None:
        self.viewer, self.tasks, self.layer = viewer, tasks, layer
        self._image = image_of(layer)
        self._result: Result | None = None
        self._model: Model | None = None
        self._history: list[tuple[Array, Result | None]] = []
        self._strokes: Labels | None = None
        self._contour: Labels | None = None
        self.mask = self._add(f"{layer.name} mask", mask)
        if (side := max(self._image.shape)) < _COARSE:
            self.mask.opacity = 0.3
        else:
            self.mask.contour = 1 + side // 600
        self._use_labels(labels or np.unique(self.mask.data[self.mask.data > 0]).tolist() or [1])
        self._saved = self.values()
        viewer.layers.selection.active = self.mask

    @property
    def is_open(self) -> bool:
        return self.layer in self.viewer.layers and self.mask in self.viewer.layers

    @property
    def has_changes(self) -> bool:
        return self.is_open and not np.array_equal(self.values(), self._saved)

    def image(self) -> Image:
        """Return the image as it is shown now, and move the mask along if its scale was changed."""
        image = image_of(self.layer)
        if image.shape != self._image.shape:
            raise InputError(
                f"The layer '{self.layer.name}' has changed its shape. Delete its mask layer."
            )
        if not image.grid.matches(self._image.grid):
            self._forget_evidence()
            for layer in filter(None, (self.mask, self._strokes)):
                for name, value in placement_of(self.layer).items():
                    setattr(layer, name, value)
        self._image = image
        return image

    def values(self) -> Array:
        """Return a copy of the mask, on the image's grid."""
        return np.array(turned(np.asarray(self.mask.data), self._image), order="C")

    def mark_saved(self, mask: Array) -> None:
        self._saved = mask

    def segment(self, model: Model, watch: bool) -> None:
        image = self.image()
        callback = self._watcher(image, watch)

        def finish(result: Result) -> str:
            self.look_at_mask()
            return _summary(result)

        self._run("Segmenting", model, lambda: model.segment(image, callback=callback), finish)

    def take_brush(self, model: Model, label: int | None, on_stroke: Callable[..., None]) -> None:
        """Let the mouse draw strokes inside `label`, or outside every label for None."""
        self.image()
        if self._strokes is None or self._strokes not in self.viewer.layers:
            self._strokes = self._add(STROKES)
            self._strokes.brush_size = max(round(max(self._image.shape) / 80), 1)
            self._strokes.events.paint.connect(on_stroke)
        numbers = [_OUTSIDE + n for n in range(1, len(model.labels) + 1)]
        self._strokes.colormap = _colours(numbers, {_OUTSIDE: _OUTSIDE_COLOUR})
        self._strokes.selected_label = (
            _OUTSIDE if label is None else numbers[model.labels.index(label)]
        )
        self.viewer.layers.selection.active = self._strokes
        self._strokes.mode = "paint"

    def settle(self, model: Model, watch: bool) -> None:
        """Correct the mask by the strokes that are waiting, which then leave the screen."""
        layer = self._strokes
        if layer is None or not (self.is_open and layer.data.any()):
            return
        image, mask, sent = self.image(), self.values(), layer.data.copy()
        before = self._result if model is self._model else None
        callback = self._watcher(image, watch)

        def work() -> Result:
            drawn = turned(sent, image)
            inside = np.array([0, 0, *model.labels, 0]).take(drawn, mode="clip")
            # A mask from a file comes without the evidence that guides a stroke.
            start = replace(before or model.segment(image), image=image, mask=mask)
            return model.correct(start, inside, drawn == _OUTSIDE, callback=callback)

        def finish(result: Result) -> str:
            layer.data[layer.data == sent] = 0
            layer.refresh()
            return f"The strokes changed {np.count_nonzero(result.mask != mask):,} pixel(s)."

        self._run("Settling the outline", model, work, finish)

    def undo(self) -> None:
        """Erase the strokes that were not applied, or else take back the last result."""
        if self._strokes is not None and self._strokes.data.any():
            self._strokes.data = np.zeros_like(self._strokes.data)
        elif self._history:
            mask, self._result = self._history.pop()
            self.mask.data = turned(mask, self._image)
        else:
            raise InputError("There is nothing to undo.")
        self.tasks.say("Undone.")

    def rest(self) -> None:
        """Tidy up after work has ended, in whatever way."""
        self._remove(self._contour)
        self._contour = None
        self.mask.editable = True

    def put_away_brush(self) -> None:
        self._remove(self._strokes)
        self._strokes = None

    def close(self) -> None:
        for layer in self._contour, self._strokes, self.mask, self.layer:
            self._remove(layer)

    def _run(
        self, title: str, model: Model, work: Callable[[], Result], finish: Callable[[Result], str]
    ) -> None:
        """Show the result of `work`, and then the message that `finish` returns."""

        def show(result: Result) -> None:
            if model is not self._model:
                self._forget_evidence()
            self._history = [*self._history[1 - _MOST_UNDOS :], (self.values(), self._result)]
            self._result, self._model = result, model
            self.mask.data = turned(result.mask, self._image).copy()
            self._use_labels(model.labels)
            self.tasks.say(finish(result))

        self.mask.editable = False  # the result would replace whatever was painted meanwhile
        self.tasks.run(title, work, show)

    def look_at_mask(self) -> None:
        """Move the slider to the slice with the most of the mask."""
        dims, labels = self.viewer.dims, np.asarray(self.mask.data)
        offset = dims.ndim - labels.ndim
        for axis in (a - offset for a in dims.not_displayed if a >= offset and labels.any()):
            others = tuple(set(range(labels.ndim)) - {axis})
            index = np.array(labels.shape) // 2
            index[axis] = np.count_nonzero(labels, axis=others).argmax()
            dims.set_point(axis + offset, self.mask.data_to_world(index)[axis])

    def _use_labels(self, labels: Sequence[int]) -> None:
        """Colour the labels, and see that painting on the mask uses one of them."""
        self.mask.colormap = _colours(labels)
        if labels[-1] > np.iinfo(self.mask.dtype).max:
            self.mask.data = self.mask.data.astype(np.min_scalar_type(labels[-1]))
        if self.mask.selected_label not in labels:
            self.mask.selected_label = labels[0]

    def _forget_evidence(self) -> None:
        self._result, self._history = None, [(mask, None) for mask, _ in self._history]

    def _watcher(self, image: Image, watch: bool) -> Watcher:
        def step(label: int, level_set: Image) -> None:
            if not watch:
                return self.tasks.progress("Moving the contour", 0, 0)
            inside = turned(paint({1: LabelResult(FOUND, 0.0, level_set)}, image.grid), image)
            self.tasks.show_soon(CONTOUR, lambda: self._draw_contour(inside), _STEP_PAUSE)

        return step

    def _draw_contour(self, inside: Array) -> None:
        if self._contour is None:
            active = self.viewer.layers.selection.active
            self._contour = self._add(CONTOUR)
            self._contour.contour = max(self.mask.contour, 1)
            self._contour.colormap = _colours([], {1: (1.0, 1.0, 1.0)})
            self.viewer.layers.selection.active = active
        self._contour.data = inside

    def _add(self, name: str, values: Array | None = None) -> Labels:
        values = np.zeros(self._image.shape, np.uint8) if values is None else values
        shown = turned(values, self._image).copy()
        return self.viewer.add_labels(shown, name=name, opacity=1, **placement_of(self.layer))

    def _remove(self, layer: Layer | None) -> None:
        if layer is not None and layer in self.viewer.layers:
            self.viewer.layers.remove(layer)


def _colours(labels: Sequence[int], more: dict | None = None) -> DirectLabelColormap:
    """Colour the labels as the overlays do."""
    colours = {label: COLOURS[n % len(COLOURS)] / 255 for n, label in enumerate(labels)}
    return DirectLabelColormap(
        color_dict={None: COLOURS[0] / 255, 0: "transparent", **colours, **(more or {})}
    )


def _summary(result: Result) -> str:
    labels = result.labels
    missing = [str(value) for value, label in labels.items() if label.status != FOUND]
    if len(missing) == len(labels):
        return "Not found. If the object is there, draw a stroke inside it."
    text = f"Expect a Dice of {result.confidence:.2f}."
    text += f" Label(s) {', '.join(missing)} not found." * bool(missing)
    return text + " Look at this outline closely." * any(r.review for r in labels.values())
