"""Estimates and their uncertainty: intervals, ellipses, bars and curves."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from mvformula.display.blocks import Items
from mvformula.plots import canvas, marks

_DASHES = ("--", ":", "-.")
_LINES_IN_PANEL, _MOST_NAMED, _LONGEST_NAME = 70, 150, 90


def intervals(
    estimate: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    labels: Items,
    *,
    reference: float | None = 0,
    xlabel: str = "Estimate",
    ylabel: str = "",
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """One interval to a line. Those that leave out ``reference`` have filled marks.

    A long list goes on in a second and a third panel, so that each line keeps its name.
    """
    middle, low, high = map(canvas.floats, (estimate, lower, upper))
    names, count = list(labels), len(middle)
    across = int(np.clip(np.ceil(count / _LINES_IN_PANEL), 1, 3)) if ax is None else 1
    down = -(-count // across)
    longest = max((len(canvas.shortened(name, _LONGEST_NAME)) for name in names), default=0)
    line = (0.26, 0.085) if down <= 20 else (0.15, 0.06)  # inches for a line, and for a letter
    width = (5.0 if across == 1 else 3.0) + line[1] * longest
    size = (width, max(2.4, 1.3 + line[0] * min(down, _MOST_NAMED)))
    axes = [canvas.panel(ax, size)] if across == 1 else canvas.panels(across, ax, size, across)
    clear = np.ones(count, bool) if reference is None else (low > reference) | (high < reference)
    y, colour = np.arange(down), canvas.colour(0)
    for at, axis in enumerate(axes):
        rows = np.arange(at * down, min(count, (at + 1) * down))
        if at:
            axis.sharex(axes[0])
        canvas.guide(axis, x=reference)
        thickness = 1.4 if down <= _MOST_NAMED else 0.5
        axis.hlines(y[: len(rows)], low[rows], high[rows], color=colour, linewidth=thickness)
        for own, face in ((rows[clear[rows]], colour), (rows[~clear[rows]], canvas.paper())):
            axis.plot(middle[own], own % down, "o", color=colour, mfc=face, ms=3.5 * thickness)
        canvas.name_ticks(axis, "y", canvas.picked(names, rows), _MOST_NAMED, longest=_LONGEST_NAME)
        axis.set_ylim(down - 0.4, -0.6)
        some = f" (1 in {-(-down // _MOST_NAMED)} is named)" * (down > _MOST_NAMED)
        canvas.finish(axis, xlabel, (ylabel + some).strip(), title if across == 1 else "")
    figure = canvas.figure_of(axes[0])
    if across > 1:
        figure.suptitle(canvas.plain(title, 80), fontsize="medium")
    return figure


def ellipses(
    center: ArrayLike,
    covariance: ArrayLike,
    radii: Mapping[str, float],
    names: Items,
    *,
    boxes: Mapping[str, ArrayLike] | None = None,
    spots: Mapping[str, ArrayLike] | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """Ellipses about a centre, in two variables.

    Parameters
    ----------
    radii : dict
        Each ellipse's Mahalanobis radius under ``covariance``, by its name in the legend.
    boxes : dict
        Rectangles by name, each ``[[x_low, x_high], [y_low, y_high]]``.
    spots : dict
        Single points by name, such as a hypothesised mean.
    """
    ax, middle, axis = canvas.panel(ax, (6.6, 4.4)), canvas.floats(center), list(names)
    unit = marks.unit_ellipse(canvas.floats(covariance))
    keys: dict[str, Artist] = {}
    for at, (name, radius) in enumerate(radii.items()):
        dashes = ("-", *_DASHES)[at % 4]
        keys[name] = ax.fill(
            *(middle + radius * unit).T,
            facecolor=(canvas.colour(0), 0.12),
            edgecolor=canvas.colour(0),
            linewidth=1.3,
            linestyle=dashes,
        )[0]
    for at, (name, box) in enumerate((boxes or {}).items()):
        (left, right), (bottom, top) = canvas.floats(box)
        outline = Rectangle(
            (left, bottom),
            right - left,
            top - bottom,
            fill=False,
            color=canvas.colour(at + 1),
            linestyle=_DASHES[at % 3],
            linewidth=1.2,
        )
        keys[name] = ax.add_patch(outline)
    keys["mean"] = ax.plot(*middle, "+", color=canvas.ink(), markersize=9)[0]
    for at, (name, spot) in enumerate((spots or {}).items()):
        keys[name] = ax.plot(*canvas.floats(spot), **marks.style(at + 1, 7))[0]
    canvas.legend(ax, list(keys.values()), list(keys))
    return canvas.finish(ax, axis[0], axis[1], title)


def bars(
    values: ArrayLike,
    labels: Items,
    *,
    xlabel: str = "",
    ylabel: str = "",
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """A bar for each label."""
    heights, count = canvas.floats(values).ravel(), len(labels)
    ax = canvas.panel(ax, (float(np.clip(2.5 + 0.14 * count, 5.5, 10)), 4))
    # One outline that drops to zero between the bars draws thousands as quickly as a few.
    edges = np.add.outer(np.arange(count), [-0.375, 0.375]).ravel()
    steps = np.outer(np.where(np.isfinite(heights), heights, 0), [1, 0]).ravel()[:-1]
    ax.stairs(steps, edges, fill=True, color=canvas.colour(0), linewidth=0)
    canvas.name_ticks(ax, "x", labels)
    spare = 0.6 + max(0, 4 - count) / 4  # or one or two bars would fill the panel
    ax.set_xlim(-spare, count - 1 + spare)
    return canvas.finish(ax, xlabel, ylabel, title)


def curves(
    x: ArrayLike, values: ArrayLike, *, xlabel: str = "", ylabel: str = "", ax: Axes | None = None
) -> Figure:
    """A line against ``x``, such as a density."""
    ax = canvas.panel(ax)
    ax.plot(canvas.floats(x), canvas.floats(values), color=canvas.colour(0))
    return canvas.finish(ax, xlabel, ylabel)


def fitted_curve(
    x: ArrayLike,
    y: ArrayLike,
    grid: ArrayLike,
    band: ArrayLike,
    names: tuple[str, str],
    title: str,
    ax: Axes | None,
) -> Figure:
    """Points, and a curve with its interval: ``band`` has the three at each place of ``grid``."""
    ax, (middle, low, high) = canvas.panel(ax), canvas.floats(band).T
    marks.draw_points(ax, np.column_stack([canvas.floats(x), canvas.floats(y)]))
    ax.fill_between(canvas.floats(grid), low, high, color=canvas.colour(1), alpha=0.18, linewidth=0)
    ax.plot(canvas.floats(grid), middle, color=canvas.colour(1), zorder=3)
    return canvas.finish(ax, *names, title)


def added_variables(
    x: canvas.Floats,
    y: canvas.Floats,
    slopes: canvas.Floats,
    names: Sequence[str],
    response: str,
    labels: Items,
    ax: Axes | None,
) -> Figure:
    """A panel for each column. The two rows farthest along it, and from its line, are named."""
    axes = canvas.panels(len(names), ax, (3.6, 3.0), advice="Choose one with terms=.")
    for panel, across, down, slope, name in zip(axes, x.T, y.T, slopes, names, strict=True):
        points, ends = np.column_stack([across, down]), np.array([across.min(), across.max()])
        marks.draw_points(panel, points)
        panel.plot(ends, slope * ends, color=canvas.colour(1), zorder=3)
        farthest = [marks.largest(np.abs(own), 2) for own in (across, down - slope * across)]
        marks.name_points(panel, points, labels, np.union1d(*farthest))
        figure = canvas.finish(panel, f"{name} | others", f"{response} | others", "")
    return figure
