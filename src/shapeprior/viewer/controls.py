"""Small pieces that the panel's pages share."""

from collections.abc import Callable
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import Container, FileEdit, PushButton, Widget
from magicgui.widgets.bases import CategoricalWidget
from napari import Viewer

from shapeprior.grid.errors import InputError


def button(text: str, slot: Callable[..., None], tooltip: str = "") -> PushButton:
    made = PushButton(text=text, tooltip=tooltip)
    made.clicked.connect(slot)
    return made


def row(*widgets: Widget, label: str = "") -> Container:
    made = Container(widgets=widgets, layout="horizontal", labels=False, label=label)
    made.margins = (0, 0, 0, 0)
    return made


def path_field(label: str, mode: str, tooltip: str) -> FileEdit:
    """Return a line for a path; `mode` is "r" for a file, "w" for a new one, "d" for a folder."""
    made = FileEdit(label=label, mode=FileDialogMode(mode), tooltip=tooltip, nullable=True)
    made.choose_btn.text = "…"
    made.line_edit.min_width = 80
    return made


def path_in(field: FileEdit) -> Path | None:
    text = field.line_edit.value.strip()
    return Path(text).expanduser() if text else None


def required_path(field: FileEdit) -> Path:
    if (path := path_in(field)) is None:
        raise InputError(f"'{field.label}' is empty. {field.tooltip}")
    return path


def follow_layers(viewer: Viewer, choice: CategoricalWidget) -> None:
    """Keep a list of layers up to date."""
    events = viewer.layers.events
    for event in events.inserted, events.removed, events.moved, events.renamed:
        event.connect(choice.reset_choices)
