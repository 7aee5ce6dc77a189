"""The generalised linear model: g(mu) = eta = X b + offset, and var(y) = phi V(mu) / prior weight.

The likelihood is maximised by iteratively reweighted least squares. Each step regresses the
working response z on X, with the working weights w:

    z = eta - offset + (y - mu) / mu'        w = prior weight * mu'² / V(mu)

where mu' = dmu/deta. At the end var(b) = phi (X'WX)⁻¹, and an unknown phi is Pearson's statistic
over the residual degrees of freedom (McCullagh and Nelder 1989, Generalized Linear Models, 2.5).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.absorbed_solution import solution_from
from mvformula.core.absorption import AbsorbedSquares
from mvformula.core.anova import AnovaTable
from mvformula.core.coefficients import Coefficients
from mvformula.core.families import Family, Gaussian, family_named
from mvformula.core.frame import Data, ModelFrame, RowOptions, model_frame
from mvformula.core.links import EPSILON, Link
from mvformula.core.names import labels
from mvformula.core.reducer import Reducer
from mvformula.core.result import Result, record
from mvformula.core.reweighting import WeightedColumns, WorkingRows
from mvformula.core.solution import Solution
from mvformula.errors import DataError, Error, LimitError, checked_call, listing, whole_number
from mvformula.formula import roles
from mvformula.formula.layout import Layout
from mvformula.numerics.arrays import Floats
from mvformula.numerics.block_sums import sum_over_rows
from mvformula.numerics.least_squares import LeastSquares, regression_factor
from mvformula.numerics.reduction import NotFiniteError, Rows, pick
from mvformula.numerics.scatter import Scatter, out_of_range
from mvformula.postfit import (
    alias,
    classification,
    collinearity,
    cross_validation,
    design,
    dummy_coef,
    hypothesis,
    influence,
    likelihood,
    outliers,
    prediction,
    profile,
    refit,
    selection,
    simulation,
    wald,
)
from mvformula.postfit import deviance as analysis
from mvformula.postfit.means import marginal
from mvformula.postfit.means.basis import family_basis
from mvformula.regression import dose_p, glm_rows, glm_summary, sampling
from mvformula.regression.glm_response import (
    Response,
    binomial_classes,
    binomial_outcomes,
    read_response,
)
from mvformula.regression.separation import is_separated
from mvformula.saved import saved

USUAL_ITERATIONS, PATIENT_ITERATIONS, MOST_ITERATIONS, MOST_HALVINGS = 25, 500, 100_000, 50
TINY_DEVIANCE = 1e-4


@checked_call
def glm(
    formula: str,
    data: Data = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    variance: str | None = None,
    weights: Any = None,
    offset: str | None = None,
    start: Any = None,
    epsilon: float = 1e-8,
    maxit: int | None = None,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> GeneralisedModel:
    """Fit a generalised linear model, as R's ``glm`` does.

    The model is g(mu) = X b + offset, where the response has the mean mu and a variance
    proportional to the family's V(mu).

    Parameters
    ----------
    formula
        An R formula. A binomial response is 0 or 1, logical, a factor whose first level is
        failure, text of two values, a proportion with its trials as weights, or
        ``cbind(successes, failures)``.
    data
        As for `lm`, but all the rows are read into memory.
    family
        ``"gaussian"``, ``"binomial"``, ``"poisson"``, ``"Gamma"``, ``"inverse.gaussian"``,
        ``"quasibinomial"``, ``"quasipoisson"`` or ``"quasi"``; or R's call, ``"Gamma(link=log)"``.
    link
        ``"logit"``, ``"probit"``, ``"cauchit"``, ``"cloglog"``, ``"identity"``, ``"log"``,
        ``"sqrt"``, ``"inverse"`` or ``"1/mu^2"``. The default is the family's usual one.
    variance
        For ``"quasi"``: ``"constant"``, ``"mu(1-mu)"``, ``"mu"``, ``"mu^2"`` or ``"mu^3"``.
    weights
        An R expression or an array of prior weights.
    offset
        An R expression, which joins the formula as ``offset(...)``.
    start
        A first value for each coefficient.
    epsilon
        Iteration stops when the deviance changes by less than this share.
    maxit
        The most iterations. By default a fit that needs more than R's 25 gets up to 500.
    contrasts, subset, na_action, env
        As for `lm`.

    Returns
    -------
    A `GeneralisedModel`.

    References
    ----------
    McCullagh and Nelder (1989), Generalized Linear Models, chapter 2.

    Examples
    --------
    >>> fit = mv.glm("am ~ wt", mv.datasets.load("mtcars"), family="binomial")
    >>> fit.coefficients.round(3).tolist()
    [12.04, -4.024]
    """
    chosen, control = family_named(family, link, variance), Control(epsilon, maxit)
    formula = refit.with_offset(formula, offset)
    read = model_frame(formula, data, roles.RESPONSE, weights=weights, contrasts=contrasts, **rows)
    problem = Problem.of(read, chosen, purpose="")
    fit = maximise(problem, control, starting_values(start, read.design.columns))
    return GeneralisedModel(**estimates(read, fit, control))


@saved("glm_control")
@dataclass(frozen=True)
class Control:
    epsilon: float = 1e-8
    maxit: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.epsilon, Real) and 0 < self.epsilon < np.inf):
            raise Error(f"epsilon must be a positive number, not {self.epsilon!r}.")
        if self.maxit is not None:
            object.__setattr__(self, "maxit", whole_number("maxit", self.maxit, 1, MOST_ITERATIONS))


def starting_values(start: Any, names: Sequence[str]) -> Floats | None:
    if start is None:
        return None
    with suppress(TypeError, ValueError):
        values = np.array(start, dtype=float, ndmin=1)
        if values.shape == (len(names),) and np.isfinite(values).all():
            return values
    raise Error(f"start must hold one finite number for each of {listing(names)}.")


@dataclass(frozen=True, eq=False)
class Problem:
    """X, y and the family."""

    columns: WeightedColumns
    response: Response
    family: Family

    @classmethod
    def of(cls, frame: ModelFrame, family: Family, purpose: str = "Fitting again") -> Problem:
        """``purpose`` is as for `ModelFrame.rows`: empty for a frame that was just read."""
        design, rows = frame.design, frame.rows(purpose)
        response = read_response(rows, family)
        columns = WeightedColumns(design.layout, design.intercept, rows, response.counted)
        return cls(columns, response, family)

    def under(self, layout: Layout) -> Problem:
        """With other columns."""
        old = self.columns
        columns = WeightedColumns(layout, old.intercept, old.rows, self.response.counted)
        return replace(self, columns=columns)

    def working(self, eta: Floats, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """Some rows' deviances, working residuals and weights. Invalid means have no deviance."""
        family, y, prior = (
            self.family,
            pick(self.response.y, rows),
            pick(self.response.weights, rows),
        )
        mu, slope = family.link.inverse_and_derivative(eta)
        deviances = prior * family.deviance(y, mu) if family.allows(eta, mu) else eta * np.nan
        return deviances, (y - mu) / slope, prior * (slope * slope / family.variance(mu))

    def size(self, deviance: float) -> float:
        """What a change in deviance is compared with: as in R, the deviance plus 0.1.

        Where the response's units make every deviance tiny, that would stop at the first step.
        """
        y = self.response.y
        if deviance < TINY_DEVIANCE and not self.family.fixed_dispersion and np.ptp(y) > 0:
            total = self.deviance_at(self.response.mean())
            if 0 < total < TINY_DEVIANCE:
                return abs(deviance) + 0.1 * total
        return abs(deviance) + 0.1

    def deviance_at(self, mu: Floats) -> float:
        """For a mean in each row, or one for all."""
        y, prior = self.response.y, self.response.weights
        means = np.broadcast_to(mu, y.shape)

        def of_rows(rows: Rows) -> Floats:
            return np.asarray(
                np.sum(pick(prior, rows) * self.family.deviance(pick(y, rows), means[rows]))
            )

        return sum_over_rows(of_rows, self.response.rows)

    def at(self, b: Floats | None, solve: bool = True) -> WorkingRows:
        """The rows at some coefficients, or at the family's first means."""
        first = partial(self.response.first_eta, self.family)
        return self.columns.at(first if b is None else b, self.working, solve)


@dataclass(frozen=True, eq=False)
class Fit:
    """The last step of an iteration. As in R, errors come from the weights before that step."""

    problem: Problem
    b: Floats
    """0 where aliased."""
    previous: Floats | None
    before: WorkingRows
    after: WorkingRows
    squares: LeastSquares
    iterations: int
    converged: bool
    boundary: bool
    ran_away: bool
    """Whether an earlier step fitted better."""

    @property
    def deviance(self) -> float:
        return self.after.deviance

    @property
    def scatter(self) -> Scatter:
        """That which gave ``squares``: within the levels, where a factor is absorbed."""
        is_absorbed = isinstance(self.squares, AbsorbedSquares)
        return self.before.level_means.within if is_absorbed else self.before.scatter

    @property
    def df_residual(self) -> int:
        return self.problem.response.count - self.squares.rank

    @cached_property
    def separated(self) -> bool:
        response = self.problem.response
        rows = slice(None) if response.counted is None else response.counted
        steps = (eta[rows] for eta in self._further_steps())
        is_first = self.previous is None
        return not is_first and is_separated(self.problem.family, response.y[rows], steps)

    def _further_steps(self) -> Iterator[Floats]:
        fit = self
        yield fit.before.eta
        with suppress(DataError):
            while True:
                yield fit.after.eta
                fit = irls(self.problem, Control(maxit=1), fit.b, held_aliased(self.squares))

    def score_statistic(self, frame: ModelFrame, larger: Layout) -> float:
        """Rao's: what a larger design explains of the working residuals."""
        reducer = Reducer(larger, frame.rows("Rao's test"), self.problem.response.counted)
        scatter = reducer.scatter([self.after.residuals], self.before.weights)
        intercept = frame.design.intercept
        squares = LeastSquares.of(*regression_factor(scatter, larger.width, intercept))
        return float(np.square(squares.effects[int(intercept) :]).sum())


class InvalidStartError(DataError):
    """There is no valid point to halve a step towards."""


def irls(
    problem: Problem,
    control: Control,
    b: Floats | None = None,
    held: Floats | None = None,
    descend: bool = False,
) -> Fit:
    """Step from ``b`` until the deviance settles, by R's rules for starting, halving and stopping.

    ``held`` fixes the coefficients that are not NaN in it. With ``descend``, a step is also halved
    while it raises the deviance (Marschner 2011, R Journal 3, 12-15).
    """
    b = b if problem.columns.width else np.zeros(0)
    now, best, boundary = problem.at(b), np.inf, False
    if not np.isfinite(now.deviance):
        raise _no_start(problem.family, given=b is not None)
    iteration, converged = 0, False
    while not converged and iteration < (control.maxit or USUAL_ITERATIONS):
        iteration, previous, before = iteration + 1, b, now
        b, squares = weighted_least_squares(before, held)
        held = held_aliased(squares) if held is None else held
        tolerance = control.epsilon * problem.size(before.deviance)
        # A step foretells its own gain. If it looks like the last, no other need be prepared.
        now = problem.at(
            b, solve=previous is None or squares.squared_length(b - previous) > tolerance
        )
        ceiling = best + tolerance if descend else np.finfo(float).max
        for halving in range(MOST_HALVINGS + 1):
            if np.isfinite(now.deviance) and now.deviance <= ceiling:
                break
            if previous is None or halving == MOST_HALVINGS:
                raise _no_start(problem.family, given=False)
            b, boundary = (b + previous) / 2, boundary or not np.isfinite(now.deviance)
            now = problem.at(b)
        best = min(best, now.deviance)
        change = abs(now.deviance - before.deviance)
        converged = change < control.epsilon * problem.size(now.deviance)
    assert b is not None
    ran_away = now.deviance > best + problem.size(best) / 10
    count = iteration if len(b) else 0
    return Fit(problem, b, previous, before, now, squares, count, converged, boundary, ran_away)


def weighted_least_squares(rows: WorkingRows, held: Floats | None) -> tuple[Floats, LeastSquares]:
    """b = (X'WX)⁻¹ X'Wz. The first step, with nothing ``held``, finds the aliased columns."""
    columns = rows.columns
    try:
        scatter = rows.level_means.margins if columns.absorbed else rows.scatter
        if held is None and out_of_range(scatter.magnitude).any():
            raise NotFiniteError
    except NotFiniteError:
        raise LimitError(
            "A column, the response or the weights are too large or too small to square: with "
            "the working weights, sizes must be from 1e-140 to 1e140. Rescale them."
        ) from None
    if columns.absorbed and (squares := _absorbed(rows, held)):
        return np.nan_to_num(squares.coefficients[:, 0]), squares
    scatter = rows.scatter
    # Later weights may be tiny, which is no sign that the data were rounded.
    scatter = scatter if held is None else replace(scatter, precision=None)
    factor, noise = regression_factor(scatter, columns.layout.width, columns.intercept)
    b = np.zeros(columns.width)
    if held is not None and (fixed := ~np.isnan(held)).any():
        b[fixed], noise = held[fixed], np.where(fixed, np.inf, noise)
        factor[:, -1] -= factor[:, :-1] @ b
    squares = LeastSquares.of(factor, noise)
    b[squares.kept] = squares.coefficients[squares.kept, 0]
    return b, squares


def _absorbed(rows: WorkingRows, held: Floats | None) -> LeastSquares | None:
    """By the means of a large factor's levels, unless other coefficients than aliased are held."""
    columns = rows.columns
    squares = AbsorbedSquares(rows.level_means, columns.layout.large_span.start, columns.intercept)
    return squares if held is None or np.isnan(held[squares.kept]).all() else None


def held_aliased(squares: LeastSquares) -> Floats:
    """0 for each aliased coefficient, and NaN for the others."""
    held = np.zeros(squares.width)
    held[squares.kept] = np.nan
    return held


def _no_start(family: Family, given: bool) -> InvalidStartError:
    whose = "The coefficients in start give" if given else "The usual start leads to"
    return InvalidStartError(
        f"{whose} means that the {family.name} family with the {family.link} link cannot have. "
        "Give valid starting coefficients with start=, or use another link."
    )


def maximise(problem: Problem, control: Control, start: Floats | None = None) -> Fit:
    """R's iteration or, where that misses a maximum which exists, one that always descends."""
    fit = irls(problem, control, start)
    unfinished = control.maxit is None and not (fit.converged or fit.boundary or fit.separated)
    if fit.ran_away or unfinished:
        patient = replace(control, maxit=control.maxit or PATIENT_ITERATIONS)
        return irls(problem, patient, start, descend=True)
    return fit


@np.errstate(all="ignore")
def maximise_unaided(problem: Problem, control: Control) -> Fit:
    """For a model that the user could give no start: if the usual one fails, the mean will do."""
    with suppress(InvalidStartError):
        return maximise(problem, control)
    columns = problem.columns
    level = problem.family.link.link(problem.response.mean())
    offset = np.zeros(1) if columns.rows.offset is None else columns.rows.offset
    for shift in {offset.min(), offset.max()} if columns.intercept else ():
        with suppress(InvalidStartError):
            start = np.append(level - shift, np.zeros(columns.layout.width))
            return maximise(problem, control, start)
    raise _no_start(problem.family, given=False)


@np.errstate(all="ignore")
def null_deviance(problem: Problem, control: Control) -> float:
    """That of the intercept and any offset alone. NaN where their means cannot be valid."""
    family, y, prior = problem.family, problem.response.y, problem.response.weights
    intercept, offset = problem.columns.intercept, problem.columns.rows.offset
    if intercept and offset is not None:
        with suppress(InvalidStartError):
            return maximise_unaided(problem.under(Layout(())), control).deviance
        return np.nan
    if intercept:
        mu = problem.response.mean()
    else:
        mu = family.link.inverse(np.zeros(1) if offset is None else offset)
    if family.reaches_bounds and not family.variance(mu).any():
        return np.inf if (prior * (y - mu)).any() else 0.0
    return problem.deviance_at(mu)


@np.errstate(all="ignore")
def estimates(frame: ModelFrame, fit: Fit, control: Control) -> dict[str, Any]:
    """The fields of a `GeneralisedModel`."""
    family, response, squares = fit.problem.family, fit.problem.response, fit.squares
    b = np.where(np.isnan(held_aliased(squares)), fit.b, np.nan)
    deviance, dispersion = max(fit.deviance, 0.0), 1.0
    if not family.fixed_dispersion:
        pearson = float(np.einsum("i,i,i", fit.before.weights, *[fit.after.residuals] * 2))
        exact = solution_from(frame.design, fit.scatter, squares, b[:, None]).is_perfect[0]
        if fit.converged and (exact or pearson < 1e-6 * fit.before.deviance):
            deviance = pearson = 0.0  # What is left is only rounding.
        dispersion = pearson / (fit.df_residual or np.nan)
    return {
        "coefficients": pd.Series(b, labels(frame.design.columns)),
        "family": family,
        "deviance": deviance,
        "null_deviance": null_deviance(fit.problem, control),
        "dispersion": dispersion,
        "iter": fit.iterations,
        "converged": fit.converged,
        "boundary": fit.boundary,
        "separated": fit.separated,
        "_log_lik": response.log_likelihood(family, fit.after.eta, deviance),
        "_rows_at_bounds": _rows_at_bounds(family, fit.after.eta, response),
        "_scatter": fit.scatter,
        "_squares": squares,
        "_previous": fit.previous,
        "_control": control,
        "_classes": binomial_classes(fit.problem.columns.rows, family),
        "_frame": replace(frame, count=response.count),
    }


def _rows_at_bounds(family: Family, eta: Floats, response: Response) -> int:
    """Those whose mean is numerically 0, or a probability of 1."""

    def count(values: Floats) -> int:
        mu, (low, high) = family.link.inverse(values), family.bounds
        return int(np.count_nonzero((mu < low + 10 * EPSILON) | (mu > high - 10 * EPSILON)))

    eta = eta if response.counted is None else eta[response.counted]
    return count(eta) if family.reaches_bounds and count(np.array([eta.min(), eta.max()])) else 0


@saved("glm")
@record
class GeneralisedModel(Result):
    """What `glm` returns."""

    coefficients: pd.Series[float]
    """NaN for a column that earlier ones explain."""
    family: Family
    """With its ``name`` and ``link``."""
    deviance: float
    """The residual deviance."""
    null_deviance: float
    """That of the intercept and any offset alone."""
    dispersion: float
    """1 for the binomial and Poisson families, and Pearson's estimate for the others."""
    iter: int
    """The number of scoring iterations."""
    converged: bool
    """Whether the deviance settled."""
    boundary: bool
    """Whether a step was halved to keep the means valid."""
    separated: bool
    """Whether the likelihood has no maximum, because some responses are predicted exactly."""
    _log_lik: float
    _rows_at_bounds: int
    _scatter: Scatter
    """Of the columns and the working response, under the working weights."""
    _squares: LeastSquares
    _previous: Floats | None
    """The coefficients that gave those weights, or ``None`` for the family's first means."""
    _control: Control
    _frame: ModelFrame
    _column_means: Floats | None = None
    """Where ``predict(type="terms")`` measures from, once the rows are gone."""
    steps: AnovaTable | None = None
    """The path that `step` took to this model: R's ``$anova``."""
    _classes: tuple[str, ...] = ()
    """The labels of a binomial's failure and success."""

    formula = frame.formula
    nobs = frame.nobs
    term_labels = design.term_labels
    xlevels = design.xlevels
    notes = glm_summary.notes
    y = glm_rows.y
    prior_weights = glm_rows.prior_weights
    weights = glm_rows.weights
    linear_predictors = glm_rows.linear_predictors
    fitted_values = glm_rows.fitted_values
    residuals = glm_rows.residuals

    summary = glm_summary.summary
    glance = glm_summary.glance
    tidy = profile.tidy
    predict = glm_rows.predict
    dose_p = dose_p.dose_p
    augment = glm_rows.augment
    plot = glm_rows.plot
    model_matrix = design.model_matrix

    vcov = wald.vcov
    confint = profile.confint
    linear_hypothesis = hypothesis.linear_hypothesis
    anova = analysis.anova
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    joint_tests = marginal.joint_tests
    aic = likelihood.aic
    bic = likelihood.bic_of_every_row
    drop1 = selection.drop1
    add1 = selection.add1
    step = selection.step
    cross_validate = cross_validation.cross_validate
    confusion = classification.confusion
    roc = classification.roc

    simulate = simulation.simulate
    simulate_residuals = simulation.simulate_residuals
    vif = collinearity.vif
    alias = alias.alias
    dummy_coef = dummy_coef.dummy_coef
    hatvalues = influence.hatvalues
    rstandard = glm_rows.rstandard
    rstudent = glm_rows.rstudent
    cooks_distance = influence.cooks_distance
    dffits = influence.dffits
    covratio = influence.covratio
    dfbeta = influence.dfbeta
    dfbetas = influence.dfbetas
    influence_measures = influence.influence_measures
    outlier_test = outliers.outlier_test

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return self._squares.rank

    @property
    def df_residual(self) -> int:
        """The rows of positive weight, less the rank."""
        return self.nobs - self.rank

    @property
    def df_null(self) -> int:
        """The degrees of freedom of `null_deviance`."""
        return self.nobs - self._frame.design.intercept

    @property
    def sigma(self) -> float:
        """The root of the `dispersion`."""
        return float(np.sqrt(self.dispersion))

    def log_lik(self) -> float:
        """The log-likelihood. NaN for a quasi family, and for counts that are not whole."""
        return self._log_lik

    def extract_aic(self, scale: float = 0, k: float = 2) -> tuple[float, float]:
        """The number of coefficients, and the AIC that `step` prints."""
        size = self._frame.used - self.df_residual
        return size, self.aic() + (selection.Criterion(scale, k, "none").k - 2) * size

    def update(self, formula: Any = None, data: Data = None, **options: Any) -> GeneralisedModel:
        """Fit again with changes, as R's ``update`` does. The options are those of `glm`."""
        name, link, variance = (options.pop(x, None) for x in ("family", "link", "variance"))
        family = family_named(name or self.family, link, variance)
        control = Control(*(options.pop(key, old) for key, old in vars(self._control).items()))
        start = options.pop("start", None)
        changed = refit.updated(
            self._frame, formula, options | {"data": data} if data is not None else options
        )
        if (start := starting_values(start, changed.design.columns)) is None:
            return replace(self, family=family, _control=control)._refit(changed)
        fit = maximise(Problem.of(changed, family), control, start)
        return GeneralisedModel(**estimates(changed, fit, control))

    def _refit(self, frame: ModelFrame) -> GeneralisedModel:
        fit = maximise_unaided(Problem.of(frame, self.family), self._control)
        return GeneralisedModel(**estimates(frame, fit, self._control))

    def _submodels(self, frame: ModelFrame) -> Callable[[Layout], Fit]:
        whole = Problem.of(frame, self.family)
        # R starts these fits from the proportions and their whole weights.
        smaller = replace(whole, response=replace(whole.response, trials=None))

        def fitted(layout: Layout) -> Fit:
            if frame is self._frame and layout == frame.design.layout:  # The last step, again.
                return irls(whole, Control(maxit=1), self._previous, held_aliased(self._squares))
            return maximise_unaided(smaller.under(layout), self._control)

        return fitted

    def _profile(self) -> profile.Profile:
        problem = Problem.of(self._frame, self.family)

        def fitted(column: int, starts: Sequence[Floats]) -> tuple[float, Floats] | None:
            held = held_aliased(self._squares)
            held[column] = starts[0][column]
            for start in starts:
                with suppress(InvalidStartError):
                    fit = irls(problem, self._control, start, held, descend=True)
                    return (fit.deviance, fit.b) if fit.b[column] == held[column] else None
            return None

        return fitted

    @property
    def _link(self) -> Link:
        return self.family.link

    @property
    def _parameter_count(self) -> int:
        family = self.family
        return self.rank + (not family.fixed_dispersion and not family.likelihood_omits_dispersion)

    @property
    def _description(self) -> str:
        return f"Model: {self.family.described}, link: {self.family.link}"

    @property
    def _call(self) -> str:
        return self._frame.recipe.call("glm", family=self.family.written)

    @property
    def _is_gaussian(self) -> bool:
        return isinstance(self.family, Gaussian)

    @cached_property
    def _solution(self) -> Solution:
        b = np.asarray(self.coefficients, dtype=np.float64)[:, None]
        return solution_from(self._frame.design, self._scatter, self._squares, b)

    @cached_property
    def _coefficients(self) -> Coefficients:
        df = np.inf if self.family.fixed_dispersion else self.df_residual
        return replace(self._solution.estimates(), scale=self.sigma, df=df)

    _function = "glm"
    _means_basis = family_basis
    _influence = cached_property(glm_rows.influence_of)
    _errors = glm_rows.errors
    _sampling = sampling.of_generalised
    _predictions = prediction.means
    _outcomes = binomial_outcomes
    _score_terms = analysis.single_terms
    _for_saving = glm_rows.with_column_means
    _blocks = glm_summary.short_blocks
