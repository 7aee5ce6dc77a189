"""Negative binomial regression: counts with g(mu) = X b + offset and variance mu + mu² / theta.

A count y adds to the log-likelihood

    log Gamma(y + theta) - log Gamma(theta) - log y!
        - y log(1 + theta / mu) - theta log(1 + mu / theta)

which Newton's method maximises in b and log theta together (Lawless 1987, Canadian Journal of
Statistics 15, 209-225). Given theta the model is a glm, and as in MASS the errors, profiles and
tests of single terms are that glm's (Venables and Ripley 2002, section 7.4).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core import frame
from mvformula.core.anova import AnovaTable
from mvformula.core.families import NegativeBinomial
from mvformula.core.frame import Data, ModelFrame, RowOptions, model_frame
from mvformula.core.links import Link, link_named
from mvformula.core.result import Result, attribute, record
from mvformula.display.blocks import BLANK, Block, Text
from mvformula.display.numbers import format_numbers, round_to
from mvformula.errors import DataError, checked_call, choose
from mvformula.formula import roles
from mvformula.numerics import stirling
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.newton import Derivatives, LogLikelihood, Maximum
from mvformula.postfit import (
    collinearity,
    cross_validation,
    design,
    hypothesis,
    influence,
    likelihood,
    prediction,
    profile,
    refit,
    selection,
    simulation,
    wald,
)
from mvformula.postfit import deviance as analysis
from mvformula.postfit.likelihood_ratio import (
    LikelihoodRatios,
    likelihood_ratios,
    refuse_other_tests,
)
from mvformula.postfit.means import marginal
from mvformula.regression import glm, glm_rows, glm_summary, sampling
from mvformula.regression.orthonormal import Orthonormal
from mvformula.saved import saved

# Each link is a power of the mean, the logarithm being the power 0.
POWERS = {"log": 0.0, "sqrt": 0.5, "identity": 1.0}
# At this log theta the likelihood is Poisson's, to rounding.
POISSON = 69.0
# So many steps usually reach a theta of up to so many times the mean.
FEW_STEPS, MODERATE = 12, 1000
INFINITE_THETA = (
    "Warning: theta is infinite. The counts vary no more than Poisson counts do, so\n"
    "this is the Poisson fit."
)


@checked_call
def glm_nb(
    formula: str,
    data: Data = None,
    *,
    link: str = "log",
    weights: Any = None,
    offset: str | None = None,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> NegativeBinomialModel:
    """Fit a negative binomial regression and its theta, as MASS's ``glm.nb`` does.

    The model is g(mu) = X b + offset, for counts with the mean mu and the variance
    mu + mu² / theta. Where they vary no more than Poisson counts, theta is infinite.

    Parameters
    ----------
    formula
        An R formula whose response is a count.
    link
        ``"log"``, ``"sqrt"`` or ``"identity"``.
    data, weights, offset, contrasts, subset, na_action, env
        As for `glm`.

    Returns
    -------
    A `NegativeBinomialModel`.

    References
    ----------
    Venables and Ripley (2002), Modern Applied Statistics with S, section 7.4.

    Examples
    --------
    >>> fit = mv.glm_nb("breaks ~ wool + tension", mv.datasets.load("warpbreaks"))
    >>> round(fit.theta, 2), round(fit.se_theta, 2)
    (9.94, 2.56)
    """
    chosen = link_named(choose("link", link, POWERS))
    formula = refit.with_offset(formula, offset)
    read = model_frame(formula, data, roles.RESPONSE, weights=weights, contrasts=contrasts, **rows)
    return _fitted(read, chosen, purpose="")


def gamma_terms(y: Floats, theta: float) -> Floats:
    """log Gamma(y + theta) - log Gamma(theta) - log y!, and its two derivatives in theta.

    Stirling's formula, less a constant, keeps the digits that a large y or theta would cancel.
    """
    total, growth = y + theta, np.log1p(y / theta)
    value = (y + 0.5) * np.log1p((theta - 1) / (y + 1)) + (theta - 0.5) * growth - np.log(total) / 2
    value += stirling.remainder(total) - stirling.remainder(theta)
    slope = growth + y / (2 * theta * total)
    slope += stirling.remainder_slope(total) - stirling.remainder_slope(theta)
    bend = special.zeta(2, total) - special.zeta(2, theta)
    return np.array([value, slope, bend])


@dataclass(frozen=True, eq=False)
class Counts:
    """The parameters are those of the columns, then log theta."""

    columns: Orthonormal
    link: Link
    y: Floats
    places: Ints
    distinct: Floats
    """``y`` is ``distinct[places]``."""

    def means(self, parameters: Floats, x: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """mu, which is NaN where it is not valid, and dmu/deta."""
        eta = np.dot(parameters[:-1], x) + offset
        if POWERS[self.link.name]:
            eta[eta <= 0] = np.nan
        return self.link.inverse_and_derivative(eta)

    def derivatives(self, parameters: Floats, rows: slice) -> Derivatives:
        x, w, y = self.columns.block(rows), self.columns.weights[rows], self.y[rows]
        theta = np.exp(parameters[-1])
        mu, slope = self.means(parameters, x, self.columns.offset[rows])
        share, spread = theta / (theta + mu), theta * np.log1p(mu / theta)
        rate, excess = slope / mu, share * (y - mu)
        expected = share * mu
        sizes = np.bincount(self.places[rows], w)
        seen = np.flatnonzero(sizes)
        gammas = np.dot(gamma_terms(self.distinct[seen], theta), sizes[seen])

        value = gammas[0] - np.dot(w, y * np.log1p(theta / mu) + spread)
        scores = w * rate * excess
        curvatures = w * rate * rate * (expected + (1 - share + POWERS[self.link.name]) * excess)
        # Theta times the first derivative in theta, and theta² times the second.
        first = theta * gammas[1] - np.dot(w, spread + excess)
        second = theta**2 * gammas[2] + np.dot(w, expected + share * excess)
        information = np.empty((len(parameters),) * 2)
        information[:-1, :-1] = np.dot(x * curvatures, x.T)
        information[-1, :-1] = information[:-1, -1] = np.dot(x, scores * (share - 1))
        information[-1, -1] = -first - second
        return value, np.append(np.dot(x, scores), first), information


@np.errstate(all="ignore")
def maximise(counts: Counts) -> tuple[Maximum, bool]:
    """The maximum, and whether its theta is finite.

    Unless a moderate theta is soon found, the Poisson fit decides. There the score of 1 / theta is
    half the sum of (y - mu)² - y.
    """
    columns, y, w = counts.columns, counts.y, counts.columns.weights
    whole, mean = LogLikelihood(counts.derivatives, columns.count), np.average(y, weights=w)
    for first_means in ((y + mean) / 2, np.array([mean + np.ptp(columns.offset)])):
        start = columns.projection(counts.link.link(first_means) - columns.offset)
        best = whole.maximise(np.append(start, 0.0), most_steps=FEW_STEPS)
        if best.point.is_valid:
            break
    else:
        raise DataError(f"No start gives positive, finite means with the {counts.link} link.")
    *b, log_theta = best.point.parameters
    if best.converged and np.exp(log_theta) < MODERATE * mean:
        return best, True
    poisson = whole.maximise(np.append(b, POISSON), held=np.eye(len(b) + 1)[-1])
    mu = counts.means(poisson.point.parameters, columns.x, columns.offset)[0]
    overdispersion = np.average(np.square(y - mu) - y, weights=w)
    if not overdispersion > 1e-6 * mean:
        return poisson, False
    moment_estimate = np.average(mu * mu, weights=w) / overdispersion
    return whole.maximise(np.append(poisson.point.parameters[:-1], np.log(moment_estimate))), True


def _fitted(frame: ModelFrame, link: Link, purpose: str = "Fitting again") -> NegativeBinomialModel:
    problem = glm.Problem.of(frame, NegativeBinomial(link), purpose)
    rows = problem.columns.rows
    columns = Orthonormal.of(frame.design.layout, frame.design.intercept, rows, rows.weights)
    y = problem.response.y[columns.counted]
    if not y.any():
        raise DataError(f"'{frame.recipe.written['response']}' is 0 in every row.")
    best, is_finite = maximise(Counts(columns, link, y, *pd.factorize(y)))
    if not (best.converged or best.at_infinity):
        edge = f" With the {link} link, it may lie where a mean is 0. Use the log link."
        raise DataError(f"The likelihood's maximum was not found.{edge * (link != 'log')}")
    theta, se_theta = np.inf, np.nan
    if is_finite:
        theta = float(np.exp(best.point.parameters[-1]))
        se_theta = theta / float(np.sqrt(np.abs(best.point.information[-1, -1])))
    b = columns.coefficients(best.point.parameters[:-1])
    # One scoring step from the maximum goes nowhere, and gives all that a glm has.
    problem = replace(problem, family=NegativeBinomial(link, theta))
    held = np.where(np.isnan(b), 0, np.nan)
    last = glm.irls(problem, glm.Control(maxit=1), np.nan_to_num(b), held)
    last = replace(last, converged=True)
    given_theta = glm.GeneralisedModel(**glm.estimates(frame, last, glm.Control()))
    return NegativeBinomialModel(theta, se_theta, given_theta)


def _of_glm(name: str) -> Any:
    """What the glm at the fitted theta has under this name."""
    shared = attribute(lambda fit: getattr(fit._given_theta, name))
    shared.__doc__ = f"As `GeneralisedModel.{name}`, at the fitted theta."
    return shared


@saved("glm_nb")
@record
class NegativeBinomialModel(Result):
    """What `glm_nb` returns. It has most of what a `GeneralisedModel` has."""

    theta: float
    """Infinite where the counts vary no more than Poisson counts."""
    se_theta: float
    """Its standard error, given the means."""
    _given_theta: glm.GeneralisedModel
    steps: AnovaTable | None = None
    """The path that `step` took to this model: R's ``$anova``."""

    coefficients = _of_glm("coefficients")
    family = _of_glm("family")
    deviance = _of_glm("deviance")
    null_deviance = _of_glm("null_deviance")
    dispersion = _of_glm("dispersion")
    rank = _of_glm("rank")
    df_residual = _of_glm("df_residual")
    df_null = _of_glm("df_null")
    iter = _of_glm("iter")
    converged = _of_glm("converged")
    boundary = _of_glm("boundary")
    separated = _of_glm("separated")

    formula = frame.formula
    nobs = frame.nobs
    term_labels = design.term_labels
    xlevels = design.xlevels
    y = glm_rows.y
    prior_weights = glm_rows.prior_weights
    weights = glm_rows.weights
    linear_predictors = glm_rows.linear_predictors
    fitted_values = glm_rows.fitted_values
    residuals = glm_rows.residuals

    tidy = profile.tidy
    predict = glm_rows.predict
    augment = glm_rows.augment
    plot = glm_rows.plot
    model_matrix = design.model_matrix
    simulate = simulation.simulate
    simulate_residuals = simulation.simulate_residuals

    vcov = wald.vcov
    confint = profile.confint
    linear_hypothesis = hypothesis.linear_hypothesis
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    joint_tests = marginal.joint_tests
    aic = likelihood.aic
    bic = likelihood.bic_of_every_row
    drop1 = selection.drop1
    add1 = selection.add1
    step = selection.step
    cross_validate = cross_validation.cross_validate

    vif = collinearity.vif
    hatvalues = influence.hatvalues
    rstandard = glm_rows.rstandard
    rstudent = glm_rows.rstudent
    cooks_distance = influence.cooks_distance
    dffits = influence.dffits
    covratio = influence.covratio
    dfbeta = influence.dfbeta
    dfbetas = influence.dfbetas
    influence_measures = influence.influence_measures

    @property
    def twologlik(self) -> float:
        """Twice the log-likelihood."""
        return 2 * self.log_lik()

    @property
    def notes(self) -> tuple[str, ...]:
        """What the summary warns of."""
        return (*self._given_theta.notes, *[INFINITE_THETA] * (self.theta == np.inf))

    def log_lik(self) -> float:
        """The log-likelihood. NaN for counts that are not whole."""
        return self._given_theta.log_lik()

    def extract_aic(self, scale: float = 0, k: float = 2) -> tuple[float, float]:
        """The number of coefficients, and the AIC that `step` prints. Neither counts theta."""
        return self._given_theta.extract_aic(scale, k)

    def summary(
        self, type: str | None = None, *, cluster: Any = None, correlation: bool = False
    ) -> glm_summary.GlmSummary:
        """That of a glm, and then theta. The arguments are as there."""
        shown = glm_summary.summary(self, type, cluster=cluster, correlation=correlation)
        decimals = max(2 - int(np.floor(np.log10(self.se_theta))), 0) if self.se_theta > 0 else 0
        values = {"theta": self.theta, "se_theta": self.se_theta, "twologlik": self.twologlik}
        theta, error, twice = (
            format_numbers([round_to(x, places)], nsmall=decimals)[0]
            for x, places in zip(values.values(), (decimals, decimals, 3), strict=True)
        )
        lines = f"{'Theta':>19}:  {theta}\n{'Std. Err.':>19}:  {error}\n\n"
        lines += f" 2 x log-likelihood:  {twice}"
        return replace(shown, _closing=lines, _closing_values=values)

    def glance(self) -> pd.DataFrame:
        """The measures of fit in one row, with theta."""
        return glm_summary.glance(self).assign(theta=self.theta, se_theta=self.se_theta)

    def anova(
        self, *fits: NegativeBinomialModel, type: int | str = 1, test: str | None = None
    ) -> AnovaTable | LikelihoodRatios:
        """The analysis of deviance at this fit's theta, or likelihood ratios between several fits.

        ``type`` and ``test`` are as for a glm. Between fits, each has its own theta.
        """
        if not fits:
            return analysis.anova(self, type=type, test=test)
        refuse_other_tests(type, test)
        return likelihood_ratios((self, *fits), "Negative Binomial Models", _measures, "df")

    def update(
        self, formula: Any = None, data: Data = None, **options: Any
    ) -> NegativeBinomialModel:
        """Fit again with changes, as R's ``update`` does. The options are those of `glm_nb`."""
        link = link_named(choose("link", options.pop("link", self._link.name), POWERS))
        given = options if data is None else options | {"data": data}
        return _fitted(refit.updated(self._frame, formula, given), link)

    def _refit(self, frame: ModelFrame) -> NegativeBinomialModel:
        return _fitted(frame, self._link)

    @property
    def _parameter_count(self) -> int:
        return self._given_theta.rank + 1

    @property
    def _call(self) -> str:
        return str(self._frame.recipe.call(self._function, link=self._link))

    def _for_saving(self) -> NegativeBinomialModel:
        return replace(self, _given_theta=self._given_theta._for_saving())

    def _blocks(self) -> Sequence[Block]:
        blocks = glm_summary.short_blocks(self)
        is_unsaid = self.theta == np.inf and self.converged and not self.separated
        return [*blocks, BLANK, Text(INFINITE_THETA)] if is_unsaid else blocks

    _function = "glm_nb"
    _frame = _of_glm("_frame")
    _link = _of_glm("_link")
    _coefficients = _of_glm("_coefficients")
    _solution = _of_glm("_solution")
    _influence = _of_glm("_influence")
    _previous = _of_glm("_previous")
    _column_means = _of_glm("_column_means")
    _rows_at_bounds = _of_glm("_rows_at_bounds")
    _description = _of_glm("_description")
    _classes = _of_glm("_classes")
    _submodels = _of_glm("_submodels")
    _profile = _of_glm("_profile")
    _predictions = prediction.means
    _errors = glm_rows.errors
    _sampling = sampling.of_generalised
    _score_terms = analysis.single_terms


def _measures(fit: NegativeBinomialModel) -> dict[str, float]:
    return {"theta": fit.theta, "Resid. df": fit.df_residual, "2 x log-lik.": fit.twologlik}
