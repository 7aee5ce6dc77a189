"""The linear model y = X b + e, with independent errors of variance sigma² / w.

Weighted least squares minimises the sum of w e². If R is the triangular factor of the weighted
rows [X y], with blocks [[R11, R12], [0, R22]], then

    b = R11⁻¹ R12        RSS = |R22|²        sigma² = RSS / (n - rank)
    var(b) = sigma² (X'WX)⁻¹ = sigma² R11⁻¹ R11⁻ᵀ

R is built a block of rows at a time, so the rows need not fit in memory (Golub and Van Loan 2013,
Matrix Computations, section 5.3; Chambers and Hastie 1992, Statistical Models in S, chapter 4).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.absorption import AbsorbedSquares
from mvformula.core.anova import AnovaTable
from mvformula.core.coefficients import Coefficients
from mvformula.core.frame import Data, RowOptions
from mvformula.core.links import IDENTITY
from mvformula.core.names import labels
from mvformula.core.result import Result, attribute, record
from mvformula.core.sample import Sample, fit_sample
from mvformula.display.blocks import BLANK, Block, CallLine, Table, Text, Vector
from mvformula.errors import checked_call
from mvformula.formula import roles
from mvformula.formula.coded import CodedRows
from mvformula.numerics.arrays import Floats
from mvformula.numerics.least_squares import LeastSquares, regression_factor
from mvformula.numerics.triangular import solve
from mvformula.postfit import (
    alias,
    collinearity,
    constant_variance,
    cross_validation,
    design,
    dummy_coef,
    durbin_watson,
    hypothesis,
    influence,
    likelihood,
    outliers,
    refit,
    selection,
    simulation,
    wald,
)
from mvformula.postfit.means import marginal
from mvformula.postfit.protocol import Errors
from mvformula.regression import (
    anova,
    boxcox,
    lm_rows,
    lm_summary,
    multivariate_hypothesis,
    responses,
    sampling,
    sums,
)
from mvformula.regression.lm_protocol import LinearFit, ResidualSummary, solution_of
from mvformula.saved import saved

L = TypeVar("L", bound=LinearFit)


@checked_call
def lm(
    formula: str,
    data: Data = None,
    *,
    weights: Any = None,
    offset: str | None = None,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> Any:
    """Fit a linear model by least squares, as R's ``lm`` does.

    The model is y = X b + e, and the estimate is b = (X'WX)⁻¹ X'Wy.

    Parameters
    ----------
    formula
        An R formula, such as ``"y ~ x * group + log(z)"``, or ``"cbind(y1, y2) ~ x"`` for
        several responses.
    data
        A pandas, polars or Arrow table, a dict of columns, an array, a file's path, a Dask
        DataFrame or an iterable of tables.
    weights
        An R expression or an array. Rows of weight zero do not count.
    offset
        An R expression, which joins the formula as ``offset(...)``.
    contrasts
        For each factor, one of R's contrasts by name, or a matrix with a row for each level.
    subset
        An R condition, an array of booleans, or the positions of rows.
    na_action
        ``"omit"`` drops incomplete rows; ``"exclude"`` also gives them NaN in per-row results;
        ``"fail"`` refuses them.
    env
        Values and functions that the formula names and the data lack.

    Returns
    -------
    A `LinearModel`, or a `MultivariateLinearModel` for several responses.

    References
    ----------
    Chambers and Hastie (1992), Statistical Models in S, chapter 4.

    Examples
    --------
    >>> mv.lm("dist ~ speed", mv.datasets.load("cars")).coefficients.round(3).tolist()
    [-17.579, 3.932]
    """
    formula = refit.with_offset(formula, offset)
    sample = fit_sample(formula, data, roles.RESPONSE, weights=weights, contrasts=contrasts, **rows)
    return linear_model(sample)


def linear_model(sample: Sample) -> LinearModel | MultivariateLinearModel:
    several = len(sample.design.responses) > 1
    return (MultivariateLinearModel if several else LinearModel)(*least_squares(sample))


def least_squares(sample: Sample) -> tuple[Any, LeastSquares, Sample]:
    """The coefficients, the factor R and the sample: the fields of every linear model."""
    design = sample.design
    if sample.levels is not None:  # A large factor has the means of its levels, and no columns.
        absorbed = AbsorbedSquares(
            sample.level_means, design.layout.large_span.start, design.intercept
        )
        return pd.Series(absorbed.coefficients[:, 0], labels(design.columns)), absorbed, sample
    factor, noise = regression_factor(sample.scatter, design.layout.width, design.intercept)
    squares = LeastSquares.of(factor, noise)  # It passes over columns that earlier ones explain.
    rank = squares.rank
    r11, r12 = squares.factor[:rank, :rank], squares.factor[:rank, rank:]
    b = np.full((len(design.columns), len(design.responses)), np.nan)
    b[squares.kept] = solve(r11, r12)
    if len(design.responses) == 1:
        return pd.Series(b[:, 0], labels(design.columns)), squares, sample
    return pd.DataFrame(b, labels(design.columns), labels(design.response_names)), squares, sample


@attribute
def rank(fit: LinearFit) -> int:
    """The number of columns that are not aliased."""
    return fit._squares.rank


@attribute
def df_residual(fit: LinearFit) -> int:
    """The rows of positive weight, less the rank."""
    return fit._frame.count - fit._squares.rank


@attribute
def deviance(fit: LinearFit) -> Any:
    """RSS, the weighted sum of squared residuals."""
    return responses.one_or_each(fit, fit._solution.rss)


@attribute
def sigma(fit: LinearFit) -> Any:
    """The residual standard error, sqrt(RSS / (n - rank))."""
    return responses.one_or_each(fit, fit._solution.sigma)


def log_lik(fit: LinearFit) -> float:
    """The normal log-likelihood at its maximum, where the variance is RSS / n."""
    return likelihood.of_squares(fit._solution.rss[0], fit._frame.count, fit._frame.log_weights)


def extract_aic(fit: LinearFit, scale: float = 0, k: float = 2) -> tuple[float, float]:
    """The number of coefficients p, and the AIC that `step` prints: n log(RSS / n) + k p.

    As in R, rows of weight zero count both as rows and as coefficients.
    """
    n, solution = fit._frame.used, fit._solution
    p, criterion = n - solution.df_residual, selection.Criterion(scale, k, "none")
    return p, float(sums.information(solution.rss[0], p, n, criterion))


def add_rows(fit: L, data: Data, weights: Any = None) -> L:
    """The fit to the old rows and these together, at a cost that depends only on these.

    Transforms such as ``poly`` keep their fitted state, and new levels get columns. The result
    holds no rows. ``weights`` is needed only if the fit's weights were an array.
    """
    return fit._refit(fit._frame.adding(data, weights))


def coefficients_of(fit: LinearFit) -> Coefficients:
    return fit._solution.estimates()


def parameter_count(fit: LinearFit) -> int:
    """The coefficients and the variance."""
    return fit._squares.rank + 1


def predictions(fit: LinearFit, rows: CodedRows) -> Floats:
    values = fit._solution.predictions(rows)
    return values[:, 0] if values.shape[1] == 1 else values


def errors_of(fit: LinearFit) -> Errors:
    return partial(lm_rows.residuals_and_weights, fit._solution)


@saved("lm")
@record
class LinearModel(Result):
    """What `lm` returns for one response."""

    coefficients: pd.Series[float]
    """NaN for a column that earlier ones explain."""
    _squares: LeastSquares
    _frame: Sample
    _residual_summary: ResidualSummary | None = None
    steps: AnovaTable | None = None
    """The path that `step` took to this model: R's ``$anova``."""

    formula = frame.formula
    nobs = frame.nobs
    rank = rank
    df_residual = df_residual
    deviance = deviance
    sigma = sigma
    term_labels = design.term_labels
    xlevels = design.xlevels
    weights = design.weights
    residuals = cached_property(lm_rows.residuals)
    fitted_values = cached_property(lm_rows.fitted_values)

    summary = lm_summary.summary
    tidy = wald.tidy
    predict = lm_rows.predict
    augment = lm_rows.augment
    plot = lm_rows.plot
    model_matrix = design.model_matrix
    add_rows = add_rows

    vcov = wald.vcov
    confint = wald.confint
    linear_hypothesis = hypothesis.linear_hypothesis
    anova = anova.anova
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    joint_tests = marginal.joint_tests
    log_lik = log_lik
    aic = likelihood.aic
    bic = likelihood.bic
    extract_aic = extract_aic
    update = refit.update
    drop1 = selection.drop1
    add1 = selection.add1
    step = selection.step
    cross_validate = cross_validation.cross_validate

    simulate = simulation.simulate
    simulate_residuals = simulation.simulate_residuals
    vif = collinearity.vif
    alias = alias.alias
    dummy_coef = dummy_coef.dummy_coef
    boxcox = boxcox.boxcox
    hatvalues = influence.hatvalues
    rstandard = influence.rstandard
    rstudent = influence.rstudent
    cooks_distance = influence.cooks_distance
    dffits = influence.dffits
    covratio = influence.covratio
    dfbeta = influence.dfbeta
    dfbetas = influence.dfbetas
    influence_measures = influence.influence_measures
    outlier_test = outliers.outlier_test
    bptest = constant_variance.bptest
    ncv_test = constant_variance.ncv_test
    dwtest = durbin_watson.dwtest

    def glance(self) -> pd.DataFrame:
        """The measures of fit in one row."""
        row = self.summary()._measures()
        row |= {"log_lik": self.log_lik(), "AIC": self.aic(), "BIC": self.bic()}
        row |= {"deviance": self.deviance, "df_residual": self.df_residual, "nobs": self.nobs}
        return pd.DataFrame([row])

    def _blocks(self) -> Sequence[Block]:
        shown: Block = Text("No coefficients")
        if len(self.coefficients):
            shown = Vector.of(self.coefficients, title="Coefficients:", digits=4, gap=2)
        return [BLANK, CallLine(self._frame.recipe.call("lm")), BLANK, shown, BLANK]

    def _refit(self, frame: Sample) -> Any:
        return linear_model(frame)

    _function = "lm"
    _link = IDENTITY
    _solution = cached_property(solution_of)
    _influence = cached_property(lm_rows.influence_of)
    _coefficients = attribute(coefficients_of)
    _errors = attribute(errors_of)
    _parameter_count = attribute(parameter_count)
    _rss = deviance
    _sampling = sampling.of_linear
    _score_terms = sums.single_terms
    _predictions = predictions
    _for_saving = lm_summary.with_residual_summary


@saved("mlm")
@record
class MultivariateLinearModel(Result):
    """What `lm` returns for several responses.

    What is a Series for one response is a DataFrame with a column for each, and what is a number
    is a Series.
    """

    coefficients: pd.DataFrame
    """NaN for a column that earlier ones explain."""
    _squares: LeastSquares
    _frame: Sample
    _residual_summary: ResidualSummary | None = None

    formula = frame.formula
    nobs = frame.nobs
    rank = rank
    df_residual = df_residual
    deviance = deviance
    sigma = sigma
    term_labels = design.term_labels
    xlevels = design.xlevels
    weights = design.weights
    residuals = cached_property(lm_rows.residuals)
    fitted_values = cached_property(lm_rows.fitted_values)

    summary = lm_summary.summaries
    tidy = responses.tidy
    predict = lm_rows.predict
    augment = lm_rows.augment
    plot = lm_rows.plot
    model_matrix = design.model_matrix
    add_rows = add_rows
    update = refit.update
    cross_validate = cross_validation.cross_validate

    vcov = responses.vcov
    confint = responses.confint
    linear_hypothesis = multivariate_hypothesis.linear_hypothesis
    anova = anova.anova
    vif = collinearity.vif
    hatvalues = influence.hatvalues
    rstandard = influence.rstandard
    rstudent = influence.rstudent
    cooks_distance = influence.cooks_distance
    dffits = influence.dffits
    covratio = influence.covratio

    def glance(self) -> pd.DataFrame:
        """The measures of fit, in a row for each response."""
        return self.summary().glance()

    def _blocks(self) -> Sequence[Block]:
        design = self._frame.design
        shown: Block = Text("No coefficients")
        if design.columns:
            shown = Table(
                self.coefficients.to_numpy(),
                design.columns,
                design.responses if any(design.responses) else None,
                title="Coefficients:",
                digits=4,
                gap=2,
                common=True,
                align="left",
            )
        return [BLANK, CallLine(self._frame.recipe.call("lm")), BLANK, shown, BLANK]

    def _refit(self, frame: Sample) -> Any:
        return linear_model(frame)

    _function = "lm"
    _solution = cached_property(solution_of)
    _influence = cached_property(lm_rows.influence_of)
    _predictions = predictions
    _for_saving = lm_summary.with_residual_summary
