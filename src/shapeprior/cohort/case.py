"""One case, as a command's work sees it."""

from dataclasses import dataclass
from pathlib import Path

from shapeprior.cohort.options import RunOptions
from shapeprior.files.listing import Entry
from shapeprior.files.reading import read_image, read_mask
from shapeprior.grid.image import Image
from shapeprior.report.pictures import OVERLAYS, THUMBNAILS, picture_file


@dataclass(frozen=True)
class Case:
    """An input, and the `folder` to write its outputs in.

    Whatever the work writes in `folder` moves to the same place in the output folder once the
    work has succeeded. `companions` are the other inputs that belong to this case alone.
    """

    entry: Entry
    folder: Path
    options: RunOptions
    companions: tuple[Entry, ...] = ()

    @property
    def name(self) -> str:
        """The case's name, which has a "/" after each folder in a recursive run."""
        return self.entry.name

    @property
    def mask_path(self) -> Path:
        return self.folder / self.entry.mask_file

    @property
    def overlay_path(self) -> Path:
        return self.folder / picture_file(OVERLAYS, self.name)

    @property
    def thumbnail_path(self) -> Path:
        return self.folder / picture_file(THUMBNAILS, self.name)

    def read_image(self) -> Image:
        return read_image(self.entry, self.options.reading)

    def read_mask(self) -> Image:
        return read_mask(self.entry, self.options.reading)
