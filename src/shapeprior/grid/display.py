"""What lets a model or a result show itself in a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from shapeprior.report.notebook import View


class Displayed:
    """Its drawing lives in `report`, floors above, and is imported only when it is asked for."""

    def plot(self) -> Figure:
        """Return a Matplotlib figure, which a notebook shows and `savefig` saves."""
        return self._view().plot()

    def _repr_html_(self) -> str:
        return self._view().html()

    def _repr_png_(self) -> bytes:
        return self._view().plot()._repr_png_()

    def _view(self) -> View:
        from shapeprior.report.notebook import view_of

        return view_of(self)
