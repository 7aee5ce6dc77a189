"""The plots that go with the classical tests: of quantiles, and of the means of two factors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
import pandas as pd

from mvformula.core.frame import Data, RowOptions
from mvformula.core.output import plot_options
from mvformula.errors import Error, FormulaError, LimitError, checked_call, choose, proportion
from mvformula.formula.formula import is_formula
from mvformula.htests.samples import formula_variables, read_sample, read_samples, vector_name
from mvformula.htests.tails import finite
from mvformula.numerics.arrays import Floats
from mvformula.sources.values import without_unused

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUMMARIES = {"mean": np.mean, "median": np.median, "sum": np.sum}
MOST_TRACES, MOST_CELLS = 30, 10_000


@checked_call
@plot_options
def qqnorm(
    x: Any,
    data: Data = None,
    *,
    level: float | None = 0.95,
    ax: Axes | None = None,
    **rows: Unpack[RowOptions],
) -> Figure:
    """Plot sorted values against normal quantiles, with R's ``qqline`` and a band.

    The value at probability p has the standard error slope sqrt(p (1 - p) / n) / density.

    Parameters
    ----------
    x
        A vector, such as a model's residuals, or a formula ``"~ y"``.
    level
        Of the band, which holds for each point by itself. ``None`` draws none.
    ax
        The axes to draw on.
    data, **rows
        As for `lm`.

    Returns
    -------
    A matplotlib Figure.

    References
    ----------
    Fox (2016), Applied Regression Analysis and Generalized Linear Models, section 3.1.3.

    Examples
    --------
    >>> figure = mv.qqnorm(mv.datasets.load("mtcars").mpg)
    """
    from mvformula.plots.quantiles import qq_normal

    sample = read_sample(x, data, rows)
    level = None if level is None else proportion("level", level)
    return qq_normal(sample.x, level=level, ylabel=f"Quantiles of {sample.name}", ax=ax)


@checked_call
@plot_options
def qqplot(
    x: Any, y: Any = None, *, data: Data = None, ax: Axes | None = None, **rows: Unpack[RowOptions]
) -> Figure:
    """Plot the quantiles of one sample against those of another, with the line of equality.

    The larger sample is interpolated at as many evenly spaced ranks as the smaller has values.

    Parameters
    ----------
    x, y
        Two vectors, or a formula ``"y ~ g"`` and its table.
    ax
        The axes to draw on.
    data, **rows
        As for `lm`.

    Returns
    -------
    A matplotlib Figure.

    References
    ----------
    Wilk and Gnanadesikan (1968), Probability plotting methods for the analysis of data.

    Examples
    --------
    >>> figure = mv.qqplot("mpg ~ am", mv.datasets.load("mtcars"))
    """
    from mvformula.plots.quantiles import qq_samples

    samples = read_samples(x, y, data, rows)
    if samples.y is None:
        raise Error("qqplot compares two samples. For one against the normal, use qqnorm.")
    names = [f"{samples.name}: {label}" for label in samples.labels]
    names = names or [vector_name(x, "x"), vector_name(y, "y")]
    return qq_samples(samples.x, samples.y, names[0], names[1], ax=ax)


@checked_call
@plot_options
def interaction_plot(
    formula: str,
    data: Data = None,
    *,
    fun: str | Callable[[Floats], float] = "mean",
    ax: Axes | None = None,
    **rows: Unpack[RowOptions],
) -> Figure:
    """Plot a response's mean at each level of one factor, with a line for each level of another.

    Lines that are parallel show that the effects add: mean = a_i + b_j.

    Parameters
    ----------
    formula
        ``"y ~ a * b"``, where ``a`` runs along the bottom and ``b`` has the lines.
    fun
        ``"mean"``, ``"median"``, ``"sum"``, or a function of a cell's values.
    ax
        The axes to draw on.
    data, **rows
        As for `lm`.

    Returns
    -------
    A matplotlib Figure.

    References
    ----------
    Chambers, Freeny and Heiberger (1992), Statistical Models in S, chapter 5.

    Examples
    --------
    >>> figure = mv.interaction_plot("mpg ~ cyl * am", mv.datasets.load("mtcars"))
    """
    from mvformula.plots.everyday import traces

    summarise: Any = fun if callable(fun) else SUMMARIES[choose("fun", fun, SUMMARIES)]
    variables = formula_variables(formula, None, data, rows) if is_formula(formula) else None
    if variables is None or len(variables.names) != 3 or not variables.has_response:
        raise FormulaError("Write the plot as 'y ~ a * b', where b has a line for each level.")
    along, lines = (without_unused(variables.factor(at)) for at in (1, 2))
    shape = len(lines.labels), len(along.labels)
    if shape[0] > MOST_TRACES or shape[0] * shape[1] > MOST_CELLS:
        raise LimitError(
            f"The plot may have {MOST_TRACES} lines and {MOST_CELLS:,} points, and this "
            f"one would be {shape[0]:,} by {shape[1]:,}. Group the values first."
        )
    cells = np.full(shape, np.nan)
    places = np.ravel_multi_index((lines.codes, along.codes), shape)
    values = variables.numbers(0)
    for place, own in pd.Series(values).groupby(places).indices.items():
        cells.put(cast(int, place), finite("What fun gives", summarise(values[own])))
    response, xlabel, key = variables.names
    ylabel = f"{getattr(summarise, '__name__', 'summary')} of {response}"
    return traces(cells, along.labels, lines.labels, xlabel=xlabel, ylabel=ylabel, key=key, ax=ax)
