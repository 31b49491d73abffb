"""Going through the results of `segment`, and saving corrected masks."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from shapeprior.cohort.fingerprints import digest_of
from shapeprior.cohort.guards import check_outputs
from shapeprior.cohort.ledger import Ledger, open_ledger
from shapeprior.cohort.options import DEFAULT_RUN, RunOptions
from shapeprior.cohort.resuming import CORRECTED, read_saved_mask, source_fingerprint
from shapeprior.cohort.runner import cases_outside
from shapeprior.cohort.segmenting import SEGMENTING
from shapeprior.files.listing import Entry, PathLike, Paths
from shapeprior.files.names import listed
from shapeprior.files.reading import read_image
from shapeprior.files.records import read_rows
from shapeprior.files.writing import write_image
from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array
from shapeprior.grid.image import Image
from shapeprior.report.page import RESULTS


@dataclass(frozen=True)
class ReviewCase:
    """A case's lowest `confidence`, None if it has none, and whether any label is `doubtful`."""

    entry: Entry
    confidence: float | None
    doubtful: bool

    @property
    def name(self) -> str:
        return self.entry.name


@dataclass(frozen=True, eq=False)
class Review:
    """The `cases` of the output `folder`: the doubtful first, and then by rising confidence."""

    folder: Path
    cases: tuple[ReviewCase, ...]
    options: RunOptions
    _as_loaded: dict[str, str | None] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, results: PathLike, inputs: Paths, options: RunOptions = DEFAULT_RUN) -> Review:
        """Pair an output folder of `segment` with its inputs, to be read under the same options."""
        folder = Path(results).absolute()
        table = folder / RESULTS
        rows = read_rows(table) if table.is_file() else []
        if not rows or not {"case", "confidence", "review", "status"} <= rows[0].keys():
            raise InputError(f"{results} has no {RESULTS} from segment. Choose its output folder.")
        by_case: dict[str, list[dict[str, str]]] = {}
        for row in rows:
            by_case.setdefault(row["case"], []).append(row)
        options = replace(options, recursive=options.recursive or "/" in "".join(by_case))
        cases = [
            _case(entry, own, table)
            for entry in cases_outside(folder, inputs, options, False)
            if (own := by_case.get(entry.name) or by_case.get(f"'{entry.name}"))
        ]
        if not cases:
            raise InputError(
                f"None of the images is a case of {table} ({listed(by_case, 3)}). Choose the "
                "images that were segmented."
            )
        cases.sort(key=lambda c: (not c.doubtful, 1 if c.confidence is None else c.confidence))
        return cls(folder, tuple(cases), options)

    @property
    def corrected(self) -> Path:
        """The folder of the masks that someone has saved, for `learn` to take as examples."""
        return self.folder / CORRECTED

    def is_saved(self, case: ReviewCase) -> bool:
        return (self.corrected / case.entry.mask_file).exists()

    def load(self, case: ReviewCase) -> tuple[Image, Array]:
        """Return a case's image, and its mask as a person or else the model last left it."""
        ledger = Ledger(self.folder, SEGMENTING, False, frozenset())
        record, path = ledger.read(case.name), self.folder / case.entry.mask_file
        if record.source not in ("", source_fingerprint(case.entry)):
            raise InputError(
                f"{case.entry} is not the image that {path} was made from. Choose the images that "
                "were segmented, or segment again."
            )
        image = read_image(case.entry, self.options.reading)
        self._as_loaded[case.name] = _digest(path)
        if self.is_saved(case) and case.entry.mask_file not in ledger.altered(record):
            path = self.corrected / case.entry.mask_file
        if not path.exists():
            return image, np.zeros(image.shape, np.uint8)
        return image, read_saved_mask(path, image, self.options.reading)

    def save(self, case: ReviewCase, image: Image, mask: Array) -> None:
        """Put `mask` in place of the case's result, and in `corrected` unless it is empty.

        The next `segment` run keeps a changed mask and measures it. A mask that someone else
        has changed since `load` is not replaced.
        """
        if mask.shape != image.shape:
            raise InputError(
                f"The mask has shape {mask.shape}, and its image {image.shape}. Give a mask of the "
                "image's size."
            )
        path, example = self.folder / case.entry.mask_file, self.corrected / case.entry.mask_file
        read = [file for each in self.cases for file in each.entry.files]
        check_outputs([path, example], read)
        with open_ledger(self.folder, SEGMENTING, (), False):
            if _digest(path) != self._as_loaded.get(case.name):
                raise InputError(
                    f"{path} has changed since it was opened. Open the case again, or save the "
                    "mask elsewhere."
                )
            if mask.any():
                write_image(example, image.with_array(mask))
            else:
                example.unlink(missing_ok=True)  # `learn` refuses an empty mask
            write_image(path, image.with_array(mask))
            self._as_loaded[case.name] = _digest(path)


def _case(entry: Entry, rows: list[dict[str, str]], table: Path) -> ReviewCase:
    try:
        confidences = [float(row["confidence"]) for row in rows if row["confidence"]]
    except ValueError as error:
        raise InputError(f"{table} has a confidence that is no number. Segment again.") from error
    doubtful = any(row["review"] != "no" and row["status"] != CORRECTED for row in rows)
    return ReviewCase(entry, min(confidences, default=None), doubtful)


def _digest(path: Path) -> str | None:
    return digest_of(path) if path.exists() else None
