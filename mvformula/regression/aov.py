"""The analysis of variance: the linear model of `lm`, reported term by term.

A term's sum of squares is the fall in RSS when it joins the terms before it. Its mean square over
the residual mean square has an F distribution if the term has no effect (Fisher 1925).
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Unpack

import pandas as pd

from mvformula.core import frame
from mvformula.core.anova import AnovaTable
from mvformula.core.frame import Data, ModelFrame, RowOptions, refuse_unknown_options
from mvformula.core.links import IDENTITY
from mvformula.core.result import Result, attribute, record
from mvformula.core.sample import Sample
from mvformula.errors import checked_call
from mvformula.formula import roles
from mvformula.formula.recipe import prepare
from mvformula.numerics.least_squares import LeastSquares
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
from mvformula.regression import (
    anova,
    aov_tables,
    boxcox,
    lm,
    lm_rows,
    lm_summary,
    model_tables,
    sampling,
    sums,
    tukey,
)
from mvformula.regression.lm_protocol import ResidualSummary, solution_of
from mvformula.regression.manova import Manova
from mvformula.regression.strata import stratified
from mvformula.saved import saved


@checked_call
def aov(
    formula: str,
    data: Data = None,
    *,
    weights: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> Any:
    """Fit an analysis of variance, as R's ``aov`` does.

    The model is that of `lm`, y = X b + e, and the summary tests each term given those before it.

    Parameters
    ----------
    formula, data, weights, contrasts, subset, na_action, env
        As for `lm`. An offset goes in the formula. So do error strata, for split plots and
        repeated measures: ``"y ~ a * b + Error(subject / b)"``.

    Returns
    -------
    An `AnalysisOfVariance`, which has all that a `LinearModel` has; for several responses, a
    `Manova` whose summary has a table for each. With ``Error()``, a `StratifiedAnalysis`.

    References
    ----------
    Chambers, Freeny and Heiberger (1992), in Statistical Models in S, chapter 5.

    Examples
    --------
    >>> fit = mv.aov("weight ~ group", mv.datasets.load("PlantGrowth"))
    >>> fit.tukey_hsd()["group"]["p adj"].round(3).tolist()
    [0.391, 0.198, 0.012]
    """
    refuse_unknown_options(rows)
    recipe, source = prepare(
        formula, data, roles.STRATIFIED, weights=weights, contrasts=contrasts, **rows
    )
    if recipe.specials:
        return stratified(ModelFrame.read(recipe, source))
    return analysis_of_variance(Sample.read(recipe, source))


def analysis_of_variance(sample: Sample) -> AnalysisOfVariance | Manova:
    if len(sample.design.responses) > 1:
        return Manova(*lm.least_squares(sample), _function="aov")
    return AnalysisOfVariance(*lm.least_squares(sample))


@saved("aov")
@record
class AnalysisOfVariance(Result):
    """What `aov` returns."""

    coefficients: pd.Series[float]
    """NaN for a column that earlier ones explain."""
    _squares: LeastSquares
    _frame: Sample
    _residual_summary: ResidualSummary | None = None
    steps: AnovaTable | None = None
    """The path that `step` took to this model: R's ``$anova``."""

    formula = frame.formula
    nobs = frame.nobs
    rank = lm.rank
    df_residual = lm.df_residual
    deviance = lm.deviance
    sigma = lm.sigma
    term_labels = design.term_labels
    xlevels = design.xlevels
    weights = design.weights
    residuals = cached_property(lm_rows.residuals)
    fitted_values = cached_property(lm_rows.fitted_values)

    summary = aov_tables.summary_aov
    summary_aov = aov_tables.summary_aov
    summary_lm = lm_summary.summary
    tukey_hsd = tukey.tukey_hsd
    model_tables = model_tables.model_tables
    predict = lm_rows.predict
    augment = lm_rows.augment
    plot = lm_rows.plot
    model_matrix = design.model_matrix
    add_rows = lm.add_rows

    vcov = wald.vcov
    confint = wald.confint
    linear_hypothesis = hypothesis.linear_hypothesis
    anova = anova.anova
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    joint_tests = marginal.joint_tests
    log_lik = lm.log_lik
    aic = likelihood.aic
    bic = likelihood.bic
    extract_aic = lm.extract_aic
    update = refit.update
    cross_validate = cross_validation.cross_validate
    drop1 = selection.drop1
    add1 = selection.add1
    step = selection.step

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

    def tidy(self, *, intercept: bool = False) -> pd.DataFrame:
        """The rows of `summary`."""
        return pd.DataFrame(self.summary(intercept=intercept).tidy())

    def glance(self) -> pd.DataFrame:
        """The measures of fit, with broom's columns for ``aov``."""
        row = {"log_lik": self.log_lik(), "AIC": self.aic(), "BIC": self.bic()}
        row |= {"deviance": self.deviance, "nobs": self.nobs}
        return pd.DataFrame([row | {"r_squared": self.summary_lm().r_squared}])

    def _refit(self, frame: Sample) -> Any:
        return stratified(frame) if frame.design.specials else analysis_of_variance(frame)

    _function = "aov"
    _blocks = aov_tables.blocks
    _link = IDENTITY
    _solution = cached_property(solution_of)
    _influence = cached_property(lm_rows.influence_of)
    _coefficients = attribute(lm.coefficients_of)
    _errors = attribute(lm.errors_of)
    _parameter_count = attribute(lm.parameter_count)
    _rss = deviance
    _sampling = sampling.of_linear
    _predictions = lm.predictions
    _score_terms = sums.single_terms
    _for_saving = lm_summary.with_residual_summary
