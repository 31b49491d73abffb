"""Figures of what was learned about one label's shape."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import pdist, squareform

from shapeprior.grid.geometry import Array
from shapeprior.model.shapes import LabelShape
from shapeprior.report.panels import Plot
from shapeprior.report.silhouettes import FLAW, MADE, OTHER, SHAPE, gallery, silhouette
from shapeprior.shape.outliers import Verdict

_THUMBNAIL = 0.11  # share of the plot's side
_EIGENVALUES = 15
_WALKS, _STOPS = 3, 7
_SUSPECTS = 6


def embedding_figure(*shapes: LabelShape) -> Plot:
    """Plot the first two coordinates, with as many of the shapes as fit drawn in their places."""
    columns = min(len(shapes), 2)
    rows = -(-len(shapes) // columns)
    figure = Plot((8 * columns, 7 * rows))
    for number, shape in enumerate(shapes, 1):
        _draw_embedding(figure.add_subplot(rows, columns, number), shape)
    return figure


def _draw_embedding(axes: Axes, shape: LabelShape) -> None:
    prior = shape.prior
    places = np.pad(prior.embedding.coordinates, [(0, 0), (0, 2)])[:, :2]
    axes.set(xlabel="Coordinate 1", ylabel="Coordinate 2")
    axes.set_title(f"Label {shape.value}: {len(places)} examples in the embedding")
    axes.scatter(places[:, 0], places[:, 1], s=10, color="0.55")
    axes.margins(0.1)
    for row in _spread_out(places):
        picture = silhouette(prior.maps[row])
        thumbnail = OffsetImage(picture, zoom=66 / max(picture.shape))
        axes.add_artist(AnnotationBbox(thumbnail, tuple(places[row]), frameon=False))
        style = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0}
        x, y = places[row]
        axes.text(x, y, str(shape.examples[row]), size=7, ha="center", bbox=style, zorder=4)


def spectrum_figure(shape: LabelShape) -> Figure:
    """Plot the leading eigenvalues, and mark those whose coordinates are in use."""
    embedding = shape.prior.embedding
    values = embedding.eigenvalues[:_EIGENVALUES]
    ranks = np.arange(1, len(values) + 1)
    figure = Plot((6, 3.5))
    axes = figure.add_subplot(xlabel="Coordinate", ylabel="Eigenvalue", xticks=ranks)
    axes.set_title(f"Label {shape.value}: the first {embedding.dimension} are in use")
    axes.bar(ranks, values, color=[SHAPE if k <= embedding.dimension else "0.75" for k in ranks])
    return figure


def walks_figure(shape: LabelShape) -> Figure:
    """Walk between the examples at the two ends of each leading coordinate, by pre-images."""
    prior = shape.prior
    places = prior.embedding.extend(prior.between)
    rows = []
    for column in places.T[:_WALKS] if places.size else [np.zeros(1)]:
        first, last = int(column.argmin()), int(column.argmax())
        stops = _stops(places, first, last)
        between = [(prior.manifold.pre_image(stop), "", MADE) for stop in stops]
        start, end = ((prior.maps[n], f"Example {shape.examples[n]}", SHAPE) for n in (first, last))
        rows.append([start, *between, end])
    return gallery(rows, f"Label {shape.value}: walks along the leading coordinates")


def suspects_figure(shape: LabelShape, verdicts: Sequence[Verdict]) -> Figure:
    """Show the most suspect examples, their flaws in red, each above its nearest example."""
    prior, shown = shape.prior, verdicts[:_SUSPECTS]
    suspects, nearest = [], []
    for verdict in shown:
        title = f"Example {shape.examples[verdict.row]}\nsuspicion {verdict.suspicion:.1f}"
        suspects.append((prior.maps[verdict.row], title, SHAPE))
        order = prior.between[verdict.row].argsort().tolist()
        other = next((row for row in order if row != verdict.row), verdict.row)
        nearest.append((prior.maps[other], f"Nearest: {shape.examples[other]}", OTHER))
    figure = gallery([suspects, nearest], f"Label {shape.value}: check those with suspicion over 1")
    for axes, verdict in zip(figure.axes, shown, strict=False):
        for flaw in verdict.flaws:
            axes.imshow(silhouette(0.5 - flaw.cells, FLAW))
    return figure


def _stops(places: Array, first: int, last: int) -> Array:
    """Return evenly spaced places on a way through the examples; a straight one leaves them."""
    costs = squareform(pdist(places, "sqeuclidean")) + 1e-6  # squares favour many short steps
    previous = dijkstra(costs, indices=last, return_predecessors=True)[1]
    way = [first]
    while way[-1] != last:
        way.append(previous[way[-1]])
    covered = np.r_[0, np.linalg.norm(np.diff(places[way], axis=0), axis=1).cumsum()]
    marks = np.linspace(0, covered[-1], _STOPS)[1:-1]
    stops = [np.interp(marks, covered, column) for column in places[way].T]
    return np.reshape(stops, (-1, len(marks))).T


def _spread_out(places: Array) -> list[int]:
    """Return rows whose thumbnails do not overlap, the outermost first."""
    scaled = (places - places.mean(axis=0)) / (np.ptp(places, axis=0) + 1e-12)
    chosen: list[int] = []
    for row in np.argsort(-np.abs(scaled).max(axis=1)).tolist():
        if not (np.abs(scaled[chosen] - scaled[row]).max(axis=1) < _THUMBNAIL).any():
            chosen.append(row)
    return chosen
