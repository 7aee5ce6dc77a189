"""Added-variable plots: the response against a column, each less what the other columns explain.

With c the column's own column of (X'WX)⁻¹, what is left of it is x = X c / c[j], and what is left
of the response is e + b[j] x. So their line has the column's coefficient as its slope, and the
fit's residuals (Cook and Weisberg 1982, Residuals and Influence in Regression, section 2.3.2).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mvformula.core.arguments import one_or_several
from mvformula.errors import DataError, choose
from mvformula.regression.lm_protocol import LinearFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot(fit: LinearFit, terms: Any, response: int, ax: Axes | None) -> Figure:
    """A panel for each column that is not aliased: of all the terms, or of those named."""
    from mvformula.plots import estimates, means

    design, solution, squares = fit._frame.design, fit._solution, fit._squares
    spans = dict(zip(design.recipe.terms.labels, design.layout.spans, strict=True))
    labels = list(spans) if terms is None else one_or_several(terms)
    every, start = np.arange(design.layout.width), int(design.intercept)
    wanted = [at for x in labels for at in every[spans[choose("terms", x, spans)]] + start]
    chosen = np.flatnonzero(np.isin(squares.kept, wanted))
    if not chosen.size:
        raise DataError("There is no column to plot: the terms are aliased, or there are none.")
    means.refuse_many(len(chosen), "Choose some with terms=.")

    own = squares.inverse[chosen]
    multiples = np.zeros((squares.width, len(chosen)))
    multiples[squares.kept] = squares.inverse @ own.T / np.square(own).sum(axis=1)
    rows, columns = fit._frame.rows("An added-variable plot"), squares.kept[chosen]
    x = design.layout.times(rows, multiples[start:], solution.origin)
    slopes = solution.coefficients[columns, response]
    y = solution.residuals(rows)[:, [response]] + slopes * x
    counted = slice(None) if rows.weights is None else rows.weights > 0
    names = [design.columns[at] for at in columns], design.response_names[response]
    return estimates.added_variables(
        x[counted], y[counted], slopes, *names, rows.index[counted], ax
    )
