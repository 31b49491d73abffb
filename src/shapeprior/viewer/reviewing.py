"""The page that steps through a cohort's results, the doubtful first."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import ComboBox, Container
from napari import Viewer
from napari.layers import Layer
from qtpy.QtWidgets import QMessageBox

from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.reviewing import Review, ReviewCase
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.viewer.controls import button, path_field, required_path, row
from shapeprior.viewer.editor import Editor
from shapeprior.viewer.layers import layer_data
from shapeprior.viewer.tasks import Tasks


class ReviewPage(Container):
    """Shows one case at a time, in the editor that `edit` opens on its layer and mask.

    `run_options` are those that the cohort was segmented with.
    """

    def __init__(self, viewer: Viewer, tasks: Tasks, edit: Callable[[Layer, Array], Editor]):
        super().__init__()
        self._viewer, self._tasks, self._edit = viewer, tasks, edit
        self.run_options: RunOptions = DEFAULT_RUN
        self._opened: tuple[Review, Path] | None = None
        self._shown: tuple[int, Image, Editor] | None = None
        self.results = path_field("Results", "d", "Choose the output folder of segment.")
        self.images = path_field("Images", "d", "Choose the folder that was segmented.")
        self.open = button("Open", tasks.guarded(self._open))
        self.case = ComboBox(label="Case", choices=lambda _: self._titles())
        self.case.native.setSizeAdjustPolicy(
            self.case.native.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.case.native.activated.connect(tasks.guarded(lambda: self._go(self.case.value)))
        self.previous = button("Previous", tasks.guarded(lambda: self._step(-1)))
        self.next = button("Next", tasks.guarded(lambda: self._step(1)))
        self.save = button(
            "Save and go on",
            tasks.guarded(lambda: self._save(self._current()[0] + 1)),
            "Keep this mask as the result, and as an example to learn from.",
        )
        self.extend([self.results, self.images, self.open, self.case])
        self.extend([row(self.previous, self.next), self.save])

    def reviewed(self) -> list[tuple[Path, Path]]:
        """Return the folder of the saved masks and that of their images, if any were saved."""
        if self._opened is None:
            return []
        review, images = self._opened
        return [(review.corrected, images)] if any(map(review.is_saved, review.cases)) else []

    def _titles(self) -> list[tuple[str, int]]:
        if self._opened is None:
            return []
        review = self._opened[0]
        return [(_title(case, review.is_saved(case)), n) for n, case in enumerate(review.cases)]

    def _review(self) -> Review:
        if self._opened is None:
            raise InputError("No cohort is open. Choose its results and images, and press Open.")
        return self._opened[0]

    def _current(self) -> tuple[int, Image, Editor]:
        self._review()
        if self._shown is None or not self._shown[2].is_open:
            raise InputError("No case is on the screen. Choose one from the list.")
        return self._shown

    def _open(self) -> None:
        results, images = required_path(self.results), required_path(self.images)

        def opened(review: Review) -> None:
            self._close()
            self._opened = review, images
            self.case.reset_choices()
            waiting = (n for n, case in enumerate(review.cases) if not review.is_saved(case))
            self._show_case(next(waiting, 0))

        self._leave(
            lambda: self._tasks.run(
                "Opening", lambda: Review.open(results, images, self.run_options), opened
            )
        )

    def _step(self, by: int) -> None:
        if not 0 <= (self.case.value or 0) + by < len(self._review().cases):
            raise InputError(f"This is the {'last' if by > 0 else 'first'} case.")
        self._go(self.case.value + by)

    def _go(self, number: int) -> None:
        if self._shown is not None:
            self.case.value = self._shown[0]  # in case the person stays
        self._leave(lambda: self._show_case(number))

    def _leave(self, then: Callable[[], None]) -> None:
        """Go on, unless the person wants to stay with changes that are not saved."""
        if self._shown is not None and self._shown[2].has_changes:
            buttons = QMessageBox.StandardButton
            answer = QMessageBox.question(
                self.native,
                "Changes are not saved",
                "Leave this case, and lose the changes to its mask?",
                buttons.Discard | buttons.Cancel,
                buttons.Cancel,
            )
            if answer != buttons.Discard:
                return
        then()

    def _show_case(self, number: int) -> None:
        review = self._review()
        case = review.cases[number]
        self._close()
        self.case.value = number  # so that Next moves past a case that cannot be read

        def show(loaded: tuple[Image, Array]) -> None:
            image, mask = loaded
            layer = self._viewer.add_layer(Layer.create(*layer_data(case.entry, image)))
            self._shown = number, image, self._edit(layer, mask)
            self._shown[2].look_at_mask()
            self._viewer.reset_view()
            doubtful = sum(each.doubtful for each in review.cases)
            self._tasks.say(f"Case {number + 1} of {len(review.cases)}; {doubtful} are doubtful.")

        self._tasks.run(f"Reading {case.name}", lambda: review.load(case), show)

    def _close(self) -> None:
        if self._shown is not None:
            self._shown[2].close()
            self._shown = None

    def _save(self, following: int) -> None:
        review, (number, image, editor) = self._review(), self._current()
        case, mask = review.cases[number], editor.values()

        def saved(_: None) -> None:
            editor.mark_saved(mask)
            self.case.native.setItemText(number, _title(case, review.is_saved(case)))
            if following < len(review.cases):
                self._show_case(following)
            else:
                self._tasks.say("Saved the last case. Segment again to update results.csv.")

        self._tasks.run(f"Saving {case.name}", lambda: review.save(case, image, mask), saved)


def _title(case: ReviewCase, is_saved: bool) -> str:
    notes = [] if case.confidence is None else [f"{case.confidence:.2f}"]
    notes += ["saved"] if is_saved else ["doubtful"] * case.doubtful
    return f"{case.name} ({', '.join(notes)})" if notes else case.name
