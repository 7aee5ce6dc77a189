"""What a linear model says of each row: residuals, predictions with their intervals, and plots.

The mean at x has the variance sigma² x'(X'WX)⁻¹x. A new observation of weight w adds sigma² / w.
"""

from __future__ import annotations

from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mvformula.core import new_rows
from mvformula.core.coefficients import t_quantile
from mvformula.core.frame import Data
from mvformula.core.reducer import Reducer
from mvformula.core.solution import Solution
from mvformula.errors import DataError, Error, flag, match_arg
from mvformula.formula.coded import CodedRows
from mvformula.formula.evaluate import evaluate
from mvformula.formula.evaluated import numeric_columns
from mvformula.formula.parser import parse
from mvformula.formula.recipe import WEIGHTS, with_vector
from mvformula.formula.resolve import Resolver
from mvformula.formula.syntax import Name, names_in
from mvformula.numerics.arrays import Floats
from mvformula.postfit import effects
from mvformula.postfit.influence import Influence
from mvformula.postfit.prediction import BROOM, observed_responses, term_contributions
from mvformula.regression import added_variables
from mvformula.regression.lm_protocol import LinearFit
from mvformula.regression.responses import response_position

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INTERVALS = ("none", "confidence", "prediction")


def _by_response(fit: LinearFit, rows: CodedRows, values: Floats, name: str | None = None) -> Any:
    """A Series for one response, and a DataFrame for several."""
    if values.shape[1] == 1:
        return rows.series(values[:, 0], name)
    return rows.matrix(values, fit._frame.design.response_names)


def _own_residuals(fit: LinearFit, purpose: str) -> tuple[CodedRows, Floats]:
    """Residuals whose squares sum to the fit's RSS show, with no further pass, unchanged rows."""
    frame, solution = fit._frame, fit._solution
    rows = frame.rows(purpose if frame.coded is None else "")
    values = solution.residuals(rows)
    weighted = values if rows.weights is None else values * rows.weights[:, None]
    rss = np.einsum("ij,ij->j", values, weighted)
    if not np.all(np.abs(rss - solution.rss) < 1e-11 * solution.rss):
        frame.rows(purpose)
    return rows, values


def residuals(fit: LinearFit) -> Any:
    """The response less the fitted values, without any weights."""
    return _by_response(fit, *_own_residuals(fit, "A residual"))


def fitted_values(fit: LinearFit) -> Any:
    """The predictions for the rows used, with any offset."""
    rows = fit._frame.rows("A fitted value")
    return _by_response(fit, rows, fit._solution.predictions(rows))


def weighted_residuals(fit: LinearFit, purpose: str = "A residual") -> Floats:
    rows, values = _own_residuals(fit, purpose)
    return values if rows.weights is None else values * np.sqrt(rows.weights)[:, None]


def residuals_and_weights(solution: Solution, rows: CodedRows) -> tuple[Floats, Floats | None]:
    return solution.residuals(rows)[:, 0], rows.weights


def influence_of(fit: LinearFit) -> Influence:
    errors = weighted_residuals(fit, "A measure of influence")
    rows, solution = fit._frame.rows(), fit._solution
    return Influence(rows, solution, rows.weights, errors, errors, solution.sigma**2)


def predict(
    fit: LinearFit,
    newdata: Data = None,
    *,
    interval: str = "none",
    level: float = 0.95,
    se_fit: bool = False,
    weights: Any = None,
    type: str = "response",
) -> Any:
    """Predict each row: NaN where an input is missing, or where the mean is not estimable.

    Parameters
    ----------
    newdata
        A table with the predictors. The default is the fit's own rows.
    interval
        ``"confidence"`` for the mean, or ``"prediction"`` for a new observation.
    level
        The interval's coverage.
    se_fit
        Whether to add the standard error of the mean.
    weights
        Of the new observations, for a prediction interval: a number, an array or an R expression.
        The default is the fit's own expression.
    type
        ``"terms"`` gives instead what each term adds to the mean of the response.

    Returns
    -------
    A Series, or a DataFrame with ``fit`` and whichever of ``lwr upr se_fit`` were asked for.
    With several responses, a column for each, or columns such as ``y1:fit`` and ``y1:lwr``.
    """
    interval, se_fit = match_arg("interval", interval, INTERVALS), flag("se_fit", se_fit)
    if match_arg("type", type, ("response", "terms")) == "terms":
        if se_fit or interval != "none" or len(fit._frame.design.responses) > 1:
            raise Error("type='terms' is for one response, and gives no intervals or errors.")
        return new_rows.for_each_row(
            cast(Any, fit), newdata, partial(term_contributions, origin=_term_origin(fit))
        )
    newdata, weights = _new_weights(fit, newdata, weights, interval)
    compute = partial(_predicted, interval=interval, level=level, se_fit=se_fit, weights=weights)
    inputs = () if isinstance(weights, float | None) else names_in(weights)
    return new_rows.for_each_row(fit, newdata, compute, also=tuple(inputs))


def augment(
    fit: LinearFit,
    newdata: Data = None,
    *,
    interval: str = "none",
    level: float = 0.95,
    se_fit: bool = False,
    weights: Any = None,
) -> Any:
    """The rows beside their predictions and residuals and, for the fit's own, their influence.

    The arguments are those of `predict`.
    """
    interval, se_fit = match_arg("interval", interval, INTERVALS), flag("se_fit", se_fit)
    newdata, weights = _new_weights(fit, newdata, weights, interval)
    added = partial(_added, interval=interval, level=level, se_fit=se_fit, weights=weights)
    result = new_rows.augmented(fit, newdata, added)
    return result.drop(columns=WEIGHTS) if WEIGHTS in result.columns else result


def _new_weights(fit: LinearFit, newdata: Data, given: Any, interval: str) -> tuple[Data, Any]:
    """The data, and the weights of new observations as a number or as an expression in them."""
    design, own = fit._frame.design, fit._frame.recipe.weights
    if interval != "prediction":
        if given is not None:
            raise Error("weights= is for interval='prediction'.")
        return newdata, None
    if isinstance(given, Real):
        if not 0 < float(given) < np.inf:
            raise Error(f"weights must be positive, not {given!r}.")
        return newdata, float(given)
    if given is None and (own is None or newdata is None):
        return newdata, own
    if newdata is None:
        raise Error("weights= for the fit's own rows must be one number. Give the rows as newdata.")
    source = new_rows.open_new_rows(design, newdata)
    if isinstance(given, str):
        node = Name(given) if given in source.names else parse(given.removeprefix("~"))
        return source, Resolver(source, None).resolve(node)
    if given is not None:
        return with_vector(source, WEIGHTS, given), Name(WEIGHTS)
    assert own is not None
    if not set(names_in(own)) <= set(source.names):
        raise DataError(
            f"The fit has weights ({design.recipe.written['weights']}), so a prediction interval "
            "needs those of the new rows. Add their columns to the data, or give weights=."
        )
    return source, own


def _weights_of(fit: LinearFit, rows: CodedRows, weights: Any) -> Floats | float:
    if isinstance(weights, float | None):
        return weights or 1.0
    if rows.evaluated.is_fit:
        return np.asarray(rows.weights)
    value = evaluate(weights, rows.table.column, fit._frame.recipe.functions).value
    values = np.asarray(numeric_columns(value, "weights", "A weight")[0], dtype=float)
    values = rows.take(np.broadcast_to(values, rows.table.height))
    if np.any(values < 0):
        raise DataError("The weights of the new rows must not be negative.")
    return values


@np.errstate(all="ignore")
def _columns(
    fit: LinearFit, rows: CodedRows, interval: str, level: float, se_fit: bool, weights: Any
) -> dict[str, Floats]:
    """``fit``, and whichever of ``lwr``, ``upr`` and ``se_fit`` are asked for."""
    solution = fit._solution
    mean = solution.predictions(rows)
    columns = {"fit": mean}
    if interval == "none" and not se_fit:
        return columns
    of_mean = np.where(np.isnan(mean[:, 0]), np.nan, solution.variances(rows))
    if interval != "none":
        of_error = 1 / _weights_of(fit, rows, weights) if interval == "prediction" else 0
        t = t_quantile(level, solution.df_residual)
        margin = t * solution.sigma * np.sqrt(of_mean + of_error)[:, None]
        columns |= {"lwr": mean - margin, "upr": mean + margin}
    if se_fit:
        columns["se_fit"] = solution.sigma * np.sqrt(of_mean)[:, None]
    return columns


def _predicted(fit: LinearFit, rows: CodedRows, **options: Any) -> Any:
    columns = _columns(fit, rows, **options)
    if len(columns) == 1:
        return _by_response(fit, rows, columns["fit"], "fit")
    names, responses = list(columns), fit._frame.design.response_names
    if len(responses) > 1:
        names = [f"{response}:{name}" for name in names for response in responses]
    return rows.matrix(np.concatenate([values.T for values in columns.values()]).T, names)


def _added(fit: LinearFit, rows: CodedRows, **options: Any) -> new_rows.Columns:
    """Under broom's names, to which several responses add their own."""
    design, columns = fit._frame.design, _columns(fit, rows, **options)
    named = {BROOM[name]: values for name, values in columns.items()}
    if (observed := observed_responses(design, rows)) is not None:
        named["_resid"] = observed - columns["fit"]
    several = len(design.responses) > 1
    ends = [f"_{name}" for name in design.response_names] if several else [""]
    added = {
        name + end: rows.series(column)
        for name, values in named.items()
        for end, column in zip(ends, values.T, strict=True)
    }
    return added | fit._influence.augmenting() if rows.evaluated.is_fit and not several else added


def _term_origin(fit: LinearFit) -> Floats:
    """The point from which R measures the terms: the columns' means, without any weights."""
    design = fit._frame.design
    if not design.intercept or design.recipe.weights is None or not design.layout.width:
        return fit._solution.origin
    return Reducer(design.layout, fit._frame.rows("A weighted fit's type='terms'")).scatter(()).mean


def plot(
    fit: LinearFit,
    which: Any = None,
    *,
    terms: Any = None,
    response: str | int = 0,
    ax: Axes | None = None,
) -> Figure:
    """R's diagnostic plots, by default the usual four.

    Parameters
    ----------
    which
        R's numbers 1 to 6, or ``"residuals"``, ``"qq"``, ``"scale"``, ``"cooks"``, ``"leverage"``
        and ``"cooks_leverage"``. Or ``"effects"``: each term's fitted effect, with its band and
        partial residuals. Or ``"added"``: car's added-variable plots, of the response against
        each column, both less what the other columns explain.
    terms
        The terms or predictors to draw, for those last two.
    response
        Which of several, by name or position.
    ax
        Axes for a single panel, by default the first.
    """
    if isinstance(which, str) and which == "added":
        at = response_position(response, fit._frame.design.response_names)
        return added_variables.plot(fit, terms, at, ax)
    if effects.are_wanted(which, terms):
        if len(fit._frame.design.responses) > 1:
            raise Error("Effects are drawn for one response. Fit it by itself.")
        return effects.plot_effects(cast(Any, fit), terms, effects.working_residuals(fit), ax)
    names, influence, solution = fit._frame.design.response_names, fit._influence, fit._solution
    at, formula = response_position(response, names), str(fit._frame.recipe.formula)
    fitted = solution.predictions(influence.rows)[:, at]
    errors = solution.residuals(influence.rows)[:, at]
    title = f"{names[at]} in {formula}" if len(names) > 1 else formula
    return influence.plot(fitted, errors, which, title, ax, response=at)
