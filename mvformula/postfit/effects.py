"""Effect plots: what a regression predicts along each term, with the other predictors averaged.

Each line is a run of marginal means, with factors weighted by their frequencies. A partial
residual is the line's value for a row, plus that row's residual (Fox and Weisberg 2018, Journal of
Statistical Software 87(9)).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mvformula.core.arguments import one_or_several
from mvformula.core.frame import ModelFrame
from mvformula.errors import DataError, Error, choose
from mvformula.formula.coded import CodedRows
from mvformula.formula.predictors import Predictor, columns_behind, made_factors, most_levels
from mvformula.numerics.arrays import Floats, Ints
from mvformula.postfit.means.basis import basis_of
from mvformula.postfit.means.grid import numbers_of, shown_name, span_of
from mvformula.postfit.means.marginal import emmeans
from mvformula.postfit.protocol import Regression
from mvformula.sources.values import as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mvformula.plots.means import Effect

POINTS_ON_LINE = 101
MOST_RESIDUALS = 2000


def are_wanted(kind: object, terms: object) -> bool:
    """Whether the arguments of a model's ``plot`` ask for this one."""
    wanted = isinstance(kind, str) and kind == "effects"
    if terms is not None and not wanted:
        raise Error("terms= goes with plot('effects').")
    return wanted


def plot_effects(
    fit: Regression,
    terms: str | Sequence[str] | None = None,
    residuals: Callable[[CodedRows], Floats] | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Figure:
    """A panel for each term that no other contains, or for the ``terms`` named.

    ``residuals`` gives those of the fit's rows on the link's scale. It is used if they are in
    memory. The ``options`` are those of ``emmeans``.
    """
    from mvformula.plots import means

    wanted = _terms(fit._frame, terms)
    means.refuse_many(len(wanted), "Choose some with terms=.")
    errors = None
    if residuals and fit._frame.coded is not None:
        errors = residuals(fit._frame.rows("The plot of effects"))
    panels = [_effect(fit, columns, errors, options) for columns in wanted]
    return means.effects([panel for panel, _ in panels], ylabel=panels[0][1], ax=ax)


def working_residuals(fit: Any) -> Callable[[CodedRows], Floats]:
    """Of a fit by reweighted least squares."""
    return lambda rows: fit._errors(rows)[0]


def _terms(frame: ModelFrame, names: str | Sequence[str] | None) -> list[list[str]]:
    """The columns behind each panel. ``x`` and ``I(x^2)`` share one."""
    design, terms = frame.design, frame.recipe.terms
    known = {
        x: columns_behind(design, own) for x, own in zip(terms.labels, terms.terms, strict=True)
    }
    if not known:
        raise DataError("This model has no terms, so it has no effects to plot.")
    if names is not None:
        known |= {shown_name(x): [x] for x in columns_behind(design, terms.used)}
        chosen = one_or_several(names) or [None]
        return [known[choose("terms", name, known)] for name in chosen]
    distinct = {frozenset(columns): columns for columns in known.values()}
    return [x for own, x in distinct.items() if not any(own < other for other in distinct)]


def _is_curve(frame: ModelFrame, name: str) -> bool:
    """Whether a column is a number with more values than any factor has levels, as in cut(x)."""
    predictor = frame.predictors.columns.get(name, Predictor())
    return len(predictor.mean) == 1 and not 0 < predictor.size <= most_levels(frame.design, name)


def _values(frame: ModelFrame, name: str, along: bool) -> Floats:
    """Many values for the bottom axis, and three round ones for a covariate that makes lines."""
    if (span := span_of(frame, name)) is None:
        raise DataError(f"This saved model does not hold the range of '{name}'. Fit it again.")
    observed, (low, high) = frame.predictors.columns[name].values, span
    shares = np.linspace(0, 1, POINTS_ON_LINE) if along else np.array([0.15, 0.5, 0.85])
    if observed is not None and not along:
        return np.unique(observed[(shares * (len(observed) - 1)).astype(np.intp)])
    if observed is not None:  # Others may give a factor made of them a new level.
        return np.asarray(observed[:: -(-len(observed) // 500)])
    values = low + (high - low) * shares
    if along or high == low:
        return values
    return np.round(values, 1 - int(np.floor(np.log10(high - low))))


def _effect(
    fit: Regression, columns: list[str], residuals: Floats | None, options: dict[str, Any]
) -> tuple[Effect, str]:
    from mvformula.plots.means import Effect, Line, level_name

    frame, outcomes = fit._frame, basis_of(fit, options).outcomes
    predictors = frame.predictors.columns
    curves = [name for name in columns if _is_curve(frame, name)]
    along = curves[0] if curves else max(columns, key=lambda x: predictors.get(x, Predictor()).size)
    too_many = [x for x in made_factors(frame.design) if x in predictors and not predictors[x].size]
    at: dict[str, Any] = {name: predictors[name].mean for name in too_many}
    at |= {name: _values(frame, name, name == along) for name in curves}
    names = [shown_name(x) for x in dict.fromkeys([along, *columns])]
    names += [outcomes.name] if outcomes and outcomes.name else []
    found = emmeans(
        fit, names, at={shown_name(x): own for x, own in at.items()}, weights="outer", **options
    )
    (heading, middle), _, _, (_, lower), (_, upper) = found._statistics.items()
    labels = found._labels
    bottom, others = labels[names[0]], labels.drop(columns=names[0])
    places, levels = pd.factorize(bottom, sort=True)
    x = np.asarray(at[along], dtype=float)[places] if curves else places.astype(float)
    keys = np.array([", ".join(map(level_name, row)) for row in others.to_numpy(dtype=object)])
    lines = {
        key: Line(*(values[keys == key] for values in (x, middle, lower, upper)))
        for key in dict.fromkeys(keys.tolist())
    }
    shown = () if curves else list(map(level_name, levels))
    effect = Effect(names[0], shown, lines, ", ".join(others))
    if residuals is not None and frame.coded is not None:
        points = _partial_residuals(frame.coded, residuals, effect, labels, keys, along)
        effect = effect._replace(points=points)
    return effect, found._axis_name(heading)


def _nearest(rows: CodedRows, some: Ints, name: str, column: pd.Series[Any]) -> Ints:
    """For some rows, the place of their level among the column's, or of the nearest value."""
    levels, value = pd.factorize(column, sort=True)[1], rows.evaluated.column(name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        text = as_text(value, name)
        places = pd.Index(list(levels)).get_indexer(pd.Index([*text.labels, "<NA>"]))
        return np.asarray(places[rows.take(text.codes)[some]])
    numbers = np.asarray(levels, dtype=float)
    return np.searchsorted((numbers[1:] + numbers[:-1]) / 2, numbers_of(rows, name)[some])


def _partial_residuals(
    rows: CodedRows, residuals: Floats, effect: Effect, labels: pd.DataFrame, keys: Any, along: str
) -> tuple[Floats, Floats, Ints]:
    """Of evenly spaced rows, if there are many: x, y, and the line that each lies nearest."""
    some = np.arange(rows.count) if rows.weights is None else np.flatnonzero(rows.weights)
    some = some[:: -(-len(some) // MOST_RESIDUALS)]
    columns = {shown_name(name): name for name in rows.evaluated.recipe.inputs} | {
        effect.name: along
    }
    others = labels.drop(columns=effect.name)
    cells = [pd.factorize(column, sort=True)[0] for _, column in others.items()]
    line_of = dict(zip(zip(*cells, strict=True), pd.factorize(keys)[0].tolist(), strict=False))
    own = [_nearest(rows, some, columns[str(name)], column) for name, column in others.items()]
    lines = np.zeros(len(some), dtype=np.intp)
    if own:
        lines = np.array([line_of.get(cell, -1) for cell in zip(*own, strict=True)])
    if effect.levels:
        x = _nearest(rows, some, along, labels[effect.name]).astype(float)
    else:
        x = numbers_of(rows, along)[some]
    y = np.full(len(some), np.nan)
    for at, line in enumerate(effect.lines.values()):
        y[lines == at] = np.interp(x[lines == at], line.x, line.middle)
    return x, y + residuals[some], lines
