"""The scores that `evaluate` returns, and their means."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from shapeprior.files.writing import Row
from shapeprior.grid.display import Displayed
from shapeprior.report.tables import FAILED
from shapeprior.shape.metrics import AREA_GRADES, area_grade

if TYPE_CHECKING:
    from shapeprior.report.notebook import View

METRICS = ("dice", "hausdorff95", "surface_distance")


@dataclass(frozen=True)
class Score:
    """One label of one case. Distances are in `unit`.

    `status` is "ok", "blank" (the prediction lacks the label), "missing" (no file) or "failed"
    (see `cause`). All but the first score Dice 0, with the frame's diagonal for both distances.
    `label` is None where the truth is empty, so that only an empty prediction is right.
    `area_error` is the whole case's, over all labels together, as a share of the true size.
    `size` and `true_size` are the label's, in `unit` to the power `ndim`. A prediction that is
    missing or failed has no size.
    """

    case: str
    label: int | None
    dice: float
    hausdorff95: float
    surface_distance: float
    unit: str
    status: str
    cause: str = ""
    area_error: float = 0.0
    size: float | None = None
    true_size: float = 0.0
    ndim: int = 2


@dataclass(frozen=True)
class Evaluation(Displayed):
    """Scores by case and label. A mean is over each case's labels first, then over the cases."""

    scores: tuple[Score, ...]
    report: Path | None = None

    @property
    def dice(self) -> float:
        return self.mean("dice")

    @property
    def hausdorff95(self) -> float:
        return self.mean("hausdorff95")

    @property
    def surface_distance(self) -> float:
        return self.mean("surface_distance")

    @property
    def unit(self) -> str:
        return " or ".join(sorted({score.unit for score in self.scores}))

    @property
    def failures(self) -> dict[str, str]:
        """The cause of each prediction that could not be scored, by case."""
        return {score.case: score.cause for score in self.scores if score.status == FAILED}

    @property
    def area_grades(self) -> dict[str, int]:
        """How many cases are "accurate" (area within 5%), "fair" (within 15%) and "failed".

        A misplaced mask of the right size is accurate, so read these beside `dice`.
        """
        grades = [area_grade(error) for error in self.by_case("area_error").values()]
        return {grade: grades.count(grade) for grade in AREA_GRADES}

    def by_case(self, metric: str = "dice") -> dict[str, float]:
        """Return each case's mean of one of `METRICS` over its labels."""
        values: dict[str, list[float]] = {}
        for score in self.scores:
            values.setdefault(score.case, []).append(getattr(score, metric))
        return {case: fmean(found) for case, found in values.items()}

    def by_label(self) -> dict[int, Evaluation]:
        labels = sorted({score.label for score in self.scores if score.label is not None})
        return {k: Evaluation(tuple(s for s in self.scores if s.label == k)) for k in labels}

    def mean(self, metric: str) -> float:
        return fmean(self.by_case(metric).values())

    def as_dict(self) -> dict[str, Any]:
        """Return the means, the means by label and every score, ready for JSON."""
        return {
            **self._summary(),
            "area_grades": self.area_grades,
            "labels": {str(label): part._summary() for label, part in self.by_label().items()},
            "scores": [asdict(score) for score in self.scores],
        }

    def _summary(self) -> dict[str, Any]:
        means = {metric: self.mean(metric) for metric in METRICS}
        return {"cases": len(self.by_case()), **means, "unit": self.unit}

    def tables(self) -> tuple[list[Row], list[Row]]:
        """Return the scores, and the means of each label if there are several, then of all."""
        parts = {str(label): part for label, part in self.by_label().items()}
        parts = (parts if len(parts) > 1 else {}) | {"all": self}
        means: list[Row] = [{"label": label, **part._summary()} for label, part in parts.items()]
        return [vars(score) for score in self.scores], means

    def _view(self) -> View:
        from shapeprior.report.notebook import scores_view  # Matplotlib is slow to import

        return scores_view(*self.tables())
