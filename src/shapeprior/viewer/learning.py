"""The page that learns a model, from layers or from folders."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import CheckBox, Container, Select
from napari import Viewer, layers

from shapeprior.cohort.guards import check_outputs
from shapeprior.cohort.learning import key_path, learn_files
from shapeprior.grid.errors import InputError
from shapeprior.grid.image import Image
from shapeprior.model.learning import learn
from shapeprior.model.model import Model
from shapeprior.model.storage import is_model_file
from shapeprior.viewer.controls import button, follow_layers, path_field, path_in, required_path
from shapeprior.viewer.editor import CONTOUR, STROKES
from shapeprior.viewer.layers import image_of, pixels_of, turned
from shapeprior.viewer.tasks import Tasks


class LearnPage(Container):
    """Calls `learned` with each new model and its file.

    `reviewed` gives the folders of the masks and images that were saved in a review, if any.
    """

    def __init__(
        self,
        viewer: Viewer,
        tasks: Tasks,
        learned: Callable[[Model, Path], None],
        reviewed: Callable[[], list[tuple[Path, Path]]],
    ) -> None:
        super().__init__()
        self._viewer, self._tasks, self._learned, self._reviewed = viewer, tasks, learned, reviewed
        self.output = path_field("Save as", "w", "Name the model file to write.")
        self.network = CheckBox(
            value=True, text="Train a network", tooltip="Takes minutes, and is more accurate."
        )
        self.masks = path_field("Masks", "d", "Choose a folder of masks.")
        self.images = path_field(
            "Images", "d", "Their images. Without any, only shapes are learned."
        )
        self.with_reviewed = CheckBox(value=True, text="Add the cases saved in Review")
        self.from_folders = button("Learn from folders", tasks.guarded(self._learn_folders))
        self.outlines = Select(
            label="Layers",
            choices=lambda _: [
                (layer.name, layer)
                for layer in viewer.layers
                if isinstance(layer, layers.Labels) and layer.name not in (STROKES, CONTOUR)
            ],
            tooltip="Each goes with the nearest image layer of its shape below it.",
        )
        self.outlines.max_height = 80
        self.from_layers = button("Learn from the chosen layers", tasks.guarded(self._learn_layers))
        follow_layers(viewer, self.outlines)
        self.extend([self.output, self.network, self.masks, self.images, self.with_reviewed])
        self.extend([self.from_folders, self.outlines, self.from_layers])

    def _learn_folders(self) -> None:
        masks, output = [required_path(self.masks)], required_path(self.output)
        images = [path] if (path := path_in(self.images)) else []
        for more_masks, more_images in self._reviewed() if self.with_reviewed.value else []:
            masks.append(more_masks)
            images += [more_images] if images else []
        network, progress = self.network.value, self._tasks.progress
        self._tasks.run(
            "Reading the examples",
            lambda: learn_files(masks, images, output, network=network, progress=progress),
            lambda model: self._learned(model, output),
        )

    def _learn_layers(self) -> None:
        if not self.outlines.value:
            raise InputError("No layer is chosen. Choose the labels layers to learn from.")
        output = required_path(self.output)
        check_outputs([output])
        if output.exists() and not is_model_file(output):
            raise InputError(f"{output} exists, and is no model. Choose another name.")
        pairs = [self._example(layer) for layer in self.outlines.value]
        images = [image for _, image in pairs if image is not None]
        for layer, (_, image) in zip(self.outlines.value, pairs, strict=True):
            if images and image is None:
                raise InputError(
                    f"The layer '{layer.name}' has no image of its shape below it. Move its image "
                    "there, or leave it out."
                )
        network, progress = self.network.value, self._tasks.progress

        def work() -> Model:
            model = learn([m for m, _ in pairs], images or None, network=network, progress=progress)
            if output.exists():
                key_path(output).unlink(missing_ok=True)  # it names the old model's examples
            model.save(output)
            return model

        self._tasks.run("Reading the examples", work, lambda model: self._learned(model, output))

    def _example(self, outline: layers.Labels) -> tuple[Image, Image | None]:
        """Return a copy of the mask, with the geometry of its image, and that image."""
        values = pixels_of(outline).copy()
        if not values.any():
            raise InputError(f"The layer '{outline.name}' is empty. Outline it, or leave it out.")
        for layer in reversed(list(self._viewer.layers)[: self._viewer.layers.index(outline)]):
            if isinstance(layer, layers.Image) and tuple(layer.level_shapes[0]) == values.shape:
                image = image_of(layer)
                return Image(turned(values, image), affine=image.affine, unit=image.unit), image
        return image_of(outline).with_array(values), None
