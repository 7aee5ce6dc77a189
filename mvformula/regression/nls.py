"""Nonlinear least squares: y = f(x, b) + e, with independent errors of variance sigma² / w.

Let r be the residuals and J the derivatives of f in b, each row times sqrt(w). The estimate
minimises RSS = |r|², within any limits on the parameters. There

    sigma² = RSS / (n - p)        var(b) = sigma² (J'J)⁻¹

See Bates and Watts (1988), Nonlinear Regression Analysis, chapter 2. The search is in `nls_search`.
"""

from __future__ import annotations

import string
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.anova import AnovaTable, f_tail, undefined, wrapped
from mvformula.core.arguments import labels_of, numbers, unlabelled
from mvformula.core.coefficients import Coefficients, Parameters, interval_frame, positions_of
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_note, refuse_unknown_options
from mvformula.core.names import labels
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, CoefficientTable, Heading, Text, Vector
from mvformula.display.deparse import wrap_code
from mvformula.display.numbers import format_number
from mvformula.display.printable import Printable
from mvformula.errors import (
    DataError,
    Error,
    checked_call,
    choose,
    flag,
    listing,
    match_arg,
    whole_number,
)
from mvformula.formula import roles
from mvformula.formula.coded import CodedRows
from mvformula.formula.curve import linear_columns, self_starting_call
from mvformula.formula.formula import Formula
from mvformula.formula.recipe import prepare
from mvformula.formula.slopes import derivatives, row_blocks
from mvformula.formula.syntax import deparse
from mvformula.numerics.arrays import Floats
from mvformula.numerics.triangular import column_norms, inverse
from mvformula.postfit import (
    comparison,
    cross_validation,
    design,
    hypothesis,
    likelihood,
    mean_predictions,
    profile,
    refit,
    wald,
)
from mvformula.regression.lm import LinearModel
from mvformula.regression.nls_search import (
    Problem,
    first_tangent,
    piloted,
    solved,
    with_linear_parameters,
)
from mvformula.regression.self_starting import first_values
from mvformula.saved import saved
from mvformula.sources.opening import open_source
from mvformula.sources.values import Numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

USUAL_ITERATIONS = 2000
ALGORITHMS = ("default", "port", "plinear")


@checked_call
def nls(
    formula: str,
    data: Data = None,
    *,
    start: Mapping[str, Any] | None = None,
    weights: Any = None,
    algorithm: str = "default",
    lower: Any = None,
    upper: Any = None,
    maxiter: int = USUAL_ITERATIONS,
    **rows: Unpack[RowOptions],
) -> NonlinearModel:
    """Fit a curve by least squares, as R's ``nls`` does. A fit that fails raises an error.

    The model is y = f(x, b) + e, and the estimate minimises the sum of w (y - f)².

    Parameters
    ----------
    formula
        Its right side is arithmetic in columns and parameters: ``"y ~ a * exp(b * x)"``.
    data, weights, subset, na_action, env
        As for `lm`, but all the rows are read into memory.
    start
        A first value for each parameter, by name. ``SSlogis``, ``SSfpl``, ``SSmicmen``,
        ``SSasymp`` and ``SSgompertz`` find their own. For ``a[g]``, give ``a`` a value for each
        level of ``g``; its estimates are ``a1``, ``a2`` and so on.
    algorithm
        With ``"plinear"``, the right side is a column, or ``cbind()`` of several, and each is
        multiplied by a parameter that needs no start: ``.lin``, or ``.lin1``, ``.lin2`` and so on.
        ``"port"``, which R needs for limits, is the same as ``"default"``.
    lower, upper
        Limits on the parameters: one for all, one for each, or a dict by name.
    maxiter
        The most steps that a search may try.

    Returns
    -------
    A `NonlinearModel`.

    References
    ----------
    Bates and Watts (1988), Nonlinear Regression Analysis and Its Applications, chapter 2.

    Examples
    --------
    >>> fit = mv.nls("dist ~ a * speed^b", mv.datasets.load("cars"), start={"a": 1, "b": 1})
    >>> fit.coefficients.round(3).tolist()
    [0.59, 1.549]
    """
    refuse_unknown_options(rows)
    names, values = _read_start(Formula.read(formula), start, algorithm)
    limits, maxiter = _limits(names, lower, upper), whole_number("maxiter", maxiter, 1, 10**6)
    prepared = prepare(formula, data, roles.NONLINEAR, weights=weights, parameters=names, **rows)
    return fitted(ModelFrame.read(*prepared), values, maxiter, limits)


def _read_start(formula: Formula, start: Any, algorithm: str) -> tuple[list[str], Floats | None]:
    """The parameters, and the first values of those that cannot find their own."""
    is_linear = match_arg("algorithm", algorithm, ALGORITHMS) == "plinear"
    if start is None and not is_linear and (found := self_starting_call(formula.right)):
        return found.parameters, None
    if not (names := labels_of(start)) or isinstance(start, pd.DataFrame):
        raise Error(
            "start must give each parameter a first value, as in start={'a': 1, 'b': 0.5}. Only a "
            "curve such as SSlogis(x, Asym, xmid, scal), alone on the right, finds its own."
        )
    values: dict[str, float] = {}
    for name, given in zip(names, unlabelled(start), strict=True):
        each = numbers(given, "start").ravel().tolist()
        own = [name] if len(each) == 1 else [f"{name}{at + 1}" for at in range(len(each))]
        if not each or not values.keys().isdisjoint(own):
            raise Error(f"start must give each parameter one value, and does not for '{name}'.")
        values.update(zip(own, each, strict=True))
    linear = list(linear_columns(formula.right)) if is_linear else []
    return [*values, *linear], np.array(list(values.values()))


def _limits(names: Sequence[str], lower: Any, upper: Any) -> Floats | None:
    """A row of lower limits and one of upper limits, or ``None`` if all are infinite."""
    limits = np.array([_side(names, lower, "lower", -np.inf), _side(names, upper, "upper", np.inf)])
    impossible = ~(limits[0] <= limits[1]) | (limits[0] == np.inf) | (limits[1] == -np.inf)
    if impossible.any():
        raise Error(f"The limits of '{names[impossible.argmax()]}' leave it no value.")
    return limits if np.isfinite(limits).any() else None


def _side(names: Sequence[str], given: Any, argument: str, usual: float) -> Floats:
    if named := labels_of(given):
        limits = dict.fromkeys(names, usual)
        for name, value in zip(named, unlabelled(given), strict=True):
            limits[choose(f"A name in {argument}", name, names)] = value
        given = list(limits.values())
    try:
        return np.broadcast_to(np.asarray(usual if given is None else given, float), len(names))
    except (TypeError, ValueError, OverflowError):
        raise Error(
            f"{argument} must be one number, one for each of {listing(names)}, or a dict by name."
        ) from None


def _first_values(problem: Problem, rows: CodedRows, start: Floats | None) -> Floats:
    """Those given, and any that the curve finds for itself."""
    recipe = problem.recipe
    if start is None:
        found = self_starting_call(recipe.formula.right)
        assert found is not None
        if (label := deparse(found.input)) not in recipe.labels:
            raise DataError(f"The input of {found.function} must be a column, not {label}.")
        x = np.asarray(rows.take(rows.numbers[recipe.labels.index(label)][0]), dtype=float)
        start = first_values(found.function, x, problem.y, rows.weights)
    elif len(start) < len(recipe.parameters):
        start = with_linear_parameters(problem, start)
    return np.asarray(start.clip(*problem.limits))


def fitted(
    frame: ModelFrame, start: Floats | None, maxiter: int, limits: Floats | None
) -> NonlinearModel:
    recipe, rows = frame.recipe, frame.rows()
    names, df = recipe.parameters, frame.count - len(recipe.parameters)
    if len(rows.responses) > 1:
        raise DataError(f"nls takes one response, and '{recipe.written['response']}' has several.")
    if df < 0:
        raise DataError(f"{len(names)} parameters need as many rows, and there are {frame.count}.")
    problem = Problem(rows, limits)
    start = _first_values(problem, rows, start)
    free = np.ones(len(names), dtype=bool)
    near = piloted(problem, rows, start, free)
    try:
        end = solved(problem, near, free, maxiter)
    except DataError:
        if near is start:
            raise
        end = solved(problem, start, free, maxiter)  # The sample may have missed what matters.
    kept, factor = (end if limits is None else first_tangent(problem, end.b, free)).regression
    if lost := np.delete(names, kept).tolist():
        raise DataError(
            f"With a parameter at its limit, the data do not determine {listing(lost)}."
        )
    weights = np.ones(1) if rows.weights is None else rows.weights
    return NonlinearModel(
        coefficients=pd.Series(end.b, labels(names)),
        deviance=end.rss if df else 0.0,
        iter=end.iterations,
        tolerance=end.offset,
        _root=inverse(factor[: len(names), : len(names)]),
        _log_weights=float(np.log(weights[weights > 0]).sum()),
        _maxiter=maxiter,
        _frame=frame,
        _limits=limits,
    )


@saved("nls")
@record
class NonlinearModel(Result):
    """What `nls` returns. It has converged."""

    coefficients: pd.Series[float]
    """The estimate of each parameter."""
    deviance: float
    """RSS, the weighted sum of squared residuals."""
    iter: int
    """The number of steps taken."""
    tolerance: float
    """The relative offset that was reached."""
    _root: Floats
    """``root @ root.T`` is (J'J)⁻¹."""
    _log_weights: float
    _maxiter: int
    _frame: ModelFrame
    _limits: Floats | None = None

    formula = frame.formula
    nobs = frame.nobs
    weights = design.weights
    fitted_values = mean_predictions.fitted_values
    residuals = mean_predictions.residuals
    predict = mean_predictions.predict
    augment = mean_predictions.augment
    vcov = wald.vcov
    linear_hypothesis = hypothesis.linear_hypothesis
    aic = likelihood.aic
    bic = likelihood.bic
    cross_validate = cross_validation.cross_validate

    @property
    def df_residual(self) -> int:
        """The rows of positive weight, less the parameters."""
        return self.nobs - len(self._root)

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return float(np.sqrt(self.deviance / (self.df_residual or np.nan)))

    @property
    def notes(self) -> tuple[str, ...]:
        """What the summary warns of."""
        if self._limits is None:
            return ()
        held = self.coefficients.index[(self._coefficients.values == self._limits).any(axis=0)]
        return tuple(
            f"Warning: {name} is at a limit, which the errors and tests ignore." for name in held
        )

    def log_lik(self) -> float:
        """The normal log-likelihood at its maximum, where the variance is RSS / n."""
        return likelihood.of_squares(self.deviance, self.nobs, self._log_weights)

    def summary(self, correlation: bool = False) -> NonlinearSummary:
        """The estimates with their t tests, and if asked their correlations."""
        return NonlinearSummary(self, flag("correlation", correlation))

    def confint(
        self, parm: Parameters = None, level: float = 0.95, *, method: str = "profile"
    ) -> pd.DataFrame:
        """Intervals from the profile of RSS, as in R, or with ``method="wald"`` from the errors.

        A limit that the profile never reaches, within any ``lower`` and ``upper``, is NaN.
        """
        if choose("method", method, ("profile", "wald")) == "wald":
            return wald.confint(self, parm, level)
        names, coefficients = self._frame.recipe.parameters, self._coefficients
        chosen = positions_of(parm, names)
        rows = self._frame.rows("A profile interval, unlike one by method='wald',")
        problem = Problem(rows, self._limits)

        def held(at: int, start: Floats) -> tuple[float, Floats] | None:
            inside, free = start.clip(*problem.limits), np.arange(len(names)) != at
            if inside[at] != start[at]:
                return None
            with suppress(DataError):
                end = solved(problem, inside, free, self._maxiter // 10 + 1)
                return end.rss, end.b
            return None

        limits = [profile.t_limits(coefficients, self.deviance, held, x, level) for x in chosen]
        return interval_frame(np.reshape(limits, (-1, 2)), [names[x] for x in chosen], level)

    def anova(self, *others: NonlinearModel) -> AnovaTable:
        """F tests of nested curves, each against the one before."""
        if not others:
            raise Error("anova() of a nonlinear model compares it with others: fit.anova(larger).")
        if not all(isinstance(other, NonlinearModel | LinearModel) for other in others):
            raise Error("anova() compares a nonlinear model with other results of nls or lm.")
        frames = [fit._frame for fit in (self, *others)]
        comparison.refuse_incomparable(frames)
        df, rss = np.array([(fit.df_residual, fit.deviance) for fit in (self, *others)]).T
        fewer, gain = -np.diff(df, prepend=np.nan), -np.diff(rss, prepend=np.nan)
        larger = np.arange(len(df)) - (fewer < 0)  # Of each pair, the one that gives the variance.
        with np.errstate(all="ignore"):
            f = gain / fewer / (rss / df)[larger]
        tested = (fewer != 0) & (gain * fewer >= 0)
        columns = {"Res.Df": df, "Res.Sum Sq": rss, "Df": fewer, "Sum Sq": gain}
        for name, values in (("F value", f), ("Pr(>F)", f_tail(f, np.abs(fewer), df[larger]))):
            columns[name] = np.where(tested, undefined(values), np.nan)
        return comparison.comparison_table(frames, columns, "Analysis of Variance Table")

    def update(self, formula: Any = None, data: Data = None, **options: Any) -> NonlinearModel:
        """Fit again with changes, by default from these estimates. The options are `nls`'s."""
        old, start = self._frame, options.pop("start", None)
        maxiter = whole_number("maxiter", options.pop("maxiter", self._maxiter), 1, 10**6)
        was_linear = old.recipe.parameters[-1] in linear_columns(old.recipe.formula.right)
        algorithm = options.pop("algorithm", "plinear" if was_linear else "default")
        given = {side: options.pop(side) for side in ("lower", "upper") if side in options}
        refit.refuse_unknown_changes(options)
        new = old.recipe.formula
        new = new if formula is None else new.updated(Formula.read(formula))
        if start is None and not self_starting_call(new.right):
            known = self.coefficients.to_dict().items()
            start = {x: b for x, b in known if {x, str(x).rstrip(string.digits)} & set(new.names)}
        names, values = _read_start(new, start, algorithm)
        limits = _limits(names, **self._limits_of(names) | given)
        source = old.data("An update") if data is None else open_source(data)
        changed = refit.from_data(old, new, source, options | {"parameters": names})
        return fitted(changed, values, maxiter, limits)

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter, with broom's columns. Intervals are those of `confint`."""
        limits = self.confint(level=conf_level).to_numpy() if flag("conf_int", conf_int) else None
        return self._coefficients.tidy(limits)

    def glance(self) -> pd.DataFrame:
        """The measures of fit in one row."""
        row = {"sigma": self.sigma, "is_conv": True, "fin_tol": self.tolerance}
        row |= {"log_lik": self.log_lik(), "AIC": self.aic(), "BIC": self.bic()}
        row |= {"deviance": self.deviance, "df_residual": self.df_residual, "nobs": self.nobs}
        return pd.DataFrame([row])

    def plot(self, kind: str | None = None, *, ax: Axes | None = None) -> Figure:
        """The ``"curve"`` through the data, if it has one input; ``"residuals"``; or ``"qq"``."""
        from mvformula.plots import diagnostics, estimates

        rows, recipe = self._frame.rows("A plot"), self._frame.recipe
        inputs, title = recipe.predictor_inputs, str(recipe.formula)
        column = rows.table.column(inputs[0]) if len(inputs) == 1 else None
        kinds = ("curve",) * (isinstance(column, Numbers) and column.kind == "double")
        kinds += ("residuals", "qq")
        if (kind := choose("kind", kind or kinds[0], kinds)) == "curve":
            assert isinstance(column, Numbers)
            x = rows.take(column.floats)
            grid = np.union1d(
                np.linspace(x.min(), x.max(), 200), np.quantile(x, np.linspace(0, 1, 99))
            )
            band = self.predict({inputs[0]: grid}, interval="confidence").to_numpy()
            names = inputs[0], recipe.written["response"]
            return estimates.fitted_curve(x, rows.responses[0], grid, band, names, title, ax)
        curve, slopes = self._tangent(rows)
        roots = np.ones(rows.count) if rows.weights is None else np.sqrt(rows.weights)
        residuals, hat = roots * (rows.responses[0] - curve), np.square(roots * slopes)
        with np.errstate(all="ignore"):
            standardised = residuals / (self.sigma * np.sqrt(1 - hat))
        curve, residuals, standardised, hat = (
            x[roots > 0] for x in (curve, residuals, standardised, hat)
        )
        options: dict[str, Any] = {"labels": rows.index[roots > 0], "which": kind, "title": title}
        return diagnostics.diagnostics(
            curve, residuals, standardised, hat, len(self._root), ax=ax, **options
        )

    def _limits_of(self, names: Sequence[str]) -> dict[str, Any]:
        """``lower`` and ``upper`` for those of the parameters that another curve keeps."""
        if self._limits is None:
            return {"lower": None, "upper": None}
        own = self._frame.recipe.parameters
        kept = {name: self._limits[:, at] for at, name in enumerate(own) if name in names}
        return {
            side: {name: pair[at] for name, pair in kept.items()} or None
            for at, side in enumerate(("lower", "upper"))
        }

    def _predictions(self, rows: CodedRows) -> Floats:
        return np.array(rows.curve(self._coefficients.values))

    def _standard_errors(self, rows: CodedRows) -> Floats:
        curve, errors = self._tangent(rows)
        return np.where(np.isfinite(curve), self.sigma * errors, np.nan)

    def _tangent(self, rows: CodedRows) -> tuple[Floats, Floats]:
        """The curve, and its standard error in units of sigma."""
        b, recipe = self._coefficients.values, self._frame.recipe
        whole = np.hstack([derivatives(recipe, block, b) for block in row_blocks(rows)])
        return whole[0], column_norms(self._root.T @ whole[1:])

    def _refit(self, frame: ModelFrame) -> NonlinearModel:
        return fitted(frame, self._coefficients.values, self._maxiter, self._limits)

    @cached_property
    def _coefficients(self) -> Coefficients:
        names, values = self._frame.recipe.parameters, np.asarray(self.coefficients, np.float64)
        return Coefficients(names, values, self._root, self.sigma, self.df_residual)

    @property
    def _parameter_count(self) -> int:
        return len(self._root) + 1

    def _convergence_blocks(self) -> list[Block]:
        reached = f"Achieved convergence tolerance: {format_number(self.tolerance, 4)}"
        return [
            BLANK,
            Text(f"Number of iterations to convergence: {self.iter}", {"iter": self.iter}),
            Text(reached, {"tolerance": self.tolerance}),
            *map(Text, self.notes),
        ]

    def _blocks(self) -> Sequence[Block]:
        weighted = "weighted " * (self._log_weights != 0)
        rss = f" {weighted}residual sum-of-squares: {format_number(self.deviance, 4)}"
        return [
            Heading("Nonlinear regression model"),
            Text("  model: " + " ".join(x.rstrip() for x in wrap_code(self.formula))),
            Vector.of(self.coefficients, digits=4),
            Text(rss, {"deviance": self.deviance}),
            *self._convergence_blocks(),
        ]


@record
class NonlinearSummary(Printable):
    """R's ``summary`` of a nonlinear model."""

    _fit: NonlinearModel
    _with_correlation: bool

    @property
    def coefficients(self) -> pd.DataFrame:
        """Estimates, standard errors, t and p."""
        return self._fit._coefficients.frame()

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self._fit.sigma

    @property
    def df(self) -> tuple[int, int]:
        """The parameters, and the residual degrees of freedom."""
        return len(self._fit._root), self._fit.df_residual

    @property
    def cov_unscaled(self) -> pd.DataFrame:
        """(J'J)⁻¹."""
        return self._fit._coefficients.unscaled()

    @property
    def correlation(self) -> pd.DataFrame:
        """Of the estimates."""
        return self._fit._coefficients.correlation()

    def _blocks(self) -> Sequence[Block]:
        fit, table = self._fit, self._fit._coefficients
        error = f"{format_number(fit.sigma, 4)} on {fit.df_residual} degrees of freedom"
        blocks: list[Block] = [
            *(BLANK, Text(f"Formula: {wrapped(fit.formula)}"), BLANK),
            CoefficientTable(table.table, table.names, table.columns, title="Parameters:"),
            *(BLANK, Text(f"Residual standard error: {error}", {"sigma": fit.sigma})),
        ]
        if self._with_correlation and len(table.names) > 1:
            title = "Correlation of Parameter Estimates:"
            blocks += [BLANK, replace(table.correlation_block(), title=title)]
        blocks += fit._convergence_blocks()
        if dropped := fit._frame.dropped:
            blocks.append(Text(f"  {dropped_note(dropped)}", {"dropped": dropped}))
        return [*blocks, BLANK]
