"""The linear mixed model: y = X b + Z u + offset + e.

Each group of a random term has a normal vector of effects u, with a covariance to be estimated, and
e is normal with the variance sigma² / weight. Given the covariances, b and the modes of u solve a
penalised least-squares problem, and sigma follows. What is left to minimise is in `criterion`, a
function of the sums by group alone (Bates, Mächler, Bolker and Walker 2015, Fitting linear
mixed-effects models using lme4, Journal of Statistical Software 67(1)).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.coefficients import Coefficients, Parameters
from mvformula.core.families import Gaussian
from mvformula.core.frame import Data, RowOptions, refuse_unknown_options
from mvformula.core.links import IDENTITY
from mvformula.core.new_rows import reduce_own_rows
from mvformula.core.reducer import Reducer
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample, sample_of
from mvformula.core.solution import Solution
from mvformula.errors import DataError, Error, checked_call, flag, match_arg
from mvformula.formula import roles
from mvformula.formula.coded import CodedRows
from mvformula.formula.layout import Layout
from mvformula.formula.recipe import prepare
from mvformula.mixed import (
    effects,
    explained,
    lmer_rows,
    lmer_summary,
    prediction,
    printing,
    random_tests,
    simulation,
    structure,
    term_tests,
)
from mvformula.mixed.effects import RandomEffects
from mvformula.mixed.hypotheses import Hypotheses
from mvformula.mixed.small_sample import (
    KENWARD_ROGER,
    SATTERTHWAITE,
    SmallSample,
    kenward_roger,
    satterthwaite,
)
from mvformula.mixed.solving import Fit, least_squares_deviance
from mvformula.mixed.tables import intervals, spreads_of
from mvformula.numerics.arrays import Floats
from mvformula.numerics.quantiles import quantiles
from mvformula.numerics.scatter import Scatter
from mvformula.postfit import cross_validation, design, hypothesis, likelihood, refit
from mvformula.postfit.means import marginal
from mvformula.postfit.means.basis import Basis
from mvformula.postfit.simulation import Sampling, simulate_residuals
from mvformula.saved import ROWS, saved


@checked_call
def lmer(
    formula: str,
    data: Data = None,
    *,
    reml: bool = True,
    weights: Any = None,
    offset: str | None = None,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> LinearMixedModel:
    """Fit a linear mixed model, as lme4's ``lmer`` does, with lmerTest's tests.

    The model is y = X b + Z u + e, where each group's random effects u are normal.

    Parameters
    ----------
    formula
        An R formula with random terms: ``(1 | g)``, ``(x | g)``, ``(x || g)`` for an uncorrelated
        slope, ``(1 | a/b)`` for nested factors, or ``(1 | a) + (1 | b)`` for crossed ones.
    data
        As for `lm`. With one grouping factor, a file or a Dask DataFrame is read in blocks.
    reml
        Whether to maximise the restricted likelihood, or the full one.
    weights
        An R expression or an array. A row's residual variance is sigma² over its weight.
    offset
        An R expression, which joins the formula as ``offset(...)``.
    contrasts, subset, na_action, env
        As for `lm`.

    Returns
    -------
    A `LinearMixedModel`.

    References
    ----------
    Bates, Mächler, Bolker and Walker (2015), Journal of Statistical Software 67(1).
    Kuznetsova, Brockhoff and Christensen (2017), Journal of Statistical Software 82(13).

    Examples
    --------
    >>> fit = mv.lmer("yield ~ N + P + (1 | block)", mv.datasets.load("npk"))
    >>> fit.var_corr().table["sdcor"].round(2).tolist()
    [3.45, 4.58]
    """
    refuse_unknown_options(rows)
    formula, reml = refit.with_offset(formula, offset), flag("reml", reml)
    recipe, source = prepare(
        formula, data, roles.MIXED, weights=weights, contrasts=contrasts, **rows
    )
    structure.refuse_no_terms(len(recipe.specials))
    if source.repeatable and structure.has_one_grouping(recipe):
        return fitted(sample_of(recipe, source), reml)
    sample = sample_of(recipe, source.collect(recipe.inputs))
    return fitted(replace(sample, source=source) if source.repeatable else sample, reml)


def fitted(sample: Sample, reml: bool) -> LinearMixedModel:
    sample = structure.in_order(sample)
    if len(sample.design.responses) != 1:
        raise DataError("lmer takes one response. For counts of successes and failures, use glmer.")
    structure.refuse_saturated(sample.design, sample.count)
    fit = Fit.of(sample, reml)
    return LinearMixedModel(
        sigma=fit.sigma,
        reml=reml,
        converged=fit.optimum.converged,
        _log_lik=-fit.deviance / 2,
        _coefficients=fit.coefficients,
        _random=fit.random,
        _frame=sample,
        _unweighted=None if sample.recipe.weights is None else _unweighted(sample),
        _fit=fit,
    )


def _unweighted(sample: Sample) -> Scatter:
    work = partial(_scatter_of_counted, sample.design.layout)
    return reduce_own_rows(sample, "Fitting a mixed model", work, Scatter.merge)


def _scatter_of_counted(layout: Layout, rows: CodedRows) -> Scatter:
    counted = np.flatnonzero(np.asarray(rows.weights))
    if not counted.size:
        return Scatter.empty(layout.width + 1)
    return Reducer(layout, rows, counted).scatter(rows.responses)


@saved("lmer_inference")
@dataclass(frozen=True, eq=False)
class Inference:
    """What a saved fit keeps in place of its sums by group, which could reveal single rows."""

    satterthwaite: SmallSample
    kenward_roger: SmallSample
    maximum_log_lik: float
    quartiles: Floats | None


@saved("lmer")
@record
class LinearMixedModel(Result):
    """What `lmer` returns."""

    sigma: float
    """The residual standard deviation."""
    reml: bool
    """Whether the restricted likelihood was maximised."""
    converged: bool
    """Whether the gradient and the curvature show that no more likelihood is to be gained."""
    _log_lik: float
    _coefficients: Coefficients
    _random: RandomEffects
    _frame: Sample
    _unweighted: Scatter | None = None
    """The design's scatter without the weights, if there are any: it defines the hypotheses."""
    _inference: Inference | None = None
    _fit: Fit | None = field(default=None, metadata=ROWS)

    formula = frame.formula
    nobs = frame.nobs
    term_labels = design.term_labels
    xlevels = design.xlevels
    weights = design.weights
    fixef = effects.fixef
    ranef = effects.ranef
    ranef_table = effects.ranef_table
    coefficients = effects.coefficients
    ngrps = effects.ngrps
    is_singular = effects.is_singular
    fitted_values = lmer_rows.fitted_values
    residuals = lmer_rows.residuals

    summary = lmer_summary.summary
    tidy = lmer_summary.tidy
    glance = lmer_summary.glance
    var_corr = effects.var_corr
    r2 = explained.r2
    icc = explained.icc
    cross_validate = cross_validation.cross_validate
    aic = likelihood.aic
    bic = likelihood.bic
    anova = term_tests.anova
    drop1 = term_tests.drop1
    ranova = random_tests.ranova
    linear_hypothesis = hypothesis.linear_hypothesis
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    joint_tests = marginal.joint_tests

    predict = lmer_rows.predict
    augment = lmer_rows.augment
    simulate = simulation.simulate
    simulate_residuals = simulate_residuals
    hatvalues = lmer_rows.hatvalues
    cooks_distance = lmer_rows.cooks_distance
    plot = lmer_rows.plot
    model_matrix = design.model_matrix

    @property
    def df_residual(self) -> int:
        """The rows, less all the parameters. No test uses it."""
        return self.nobs - self._parameter_count

    @property
    def deviance(self) -> float:
        """-2 times `log_lik`. For a fit by REML that is R's ``REMLcrit``."""
        return -2 * self._log_lik

    @property
    def notes(self) -> list[str]:
        """What is printed after the fit: aliased columns, a singular fit, a failure to converge."""
        return printing.notes(self, self.converged)

    def log_lik(self) -> float:
        """The log-likelihood: the restricted one, for a fit by REML."""
        return self._log_lik

    def vcov(self) -> pd.DataFrame:
        """The covariance of the fixed effects."""
        return self._coefficients.unscaled() * self.sigma**2

    def confint(
        self,
        parm: Parameters = None,
        level: float = 0.95,
        *,
        method: str = "profile",
        nsim: int = 500,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Intervals for the parameters, by profiling the full likelihood or by Wald's method.

        As in lme4, ``.sig01``, ``.sig02`` and so on are the rows of ``var_corr().table``, and
        ``.sigma`` is the last. ``parm`` may be ``"beta_"`` for the fixed effects, or ``"theta_"``
        for the rest. ``method="Wald"`` uses normal quantiles, and only for the fixed effects.
        ``method="boot"`` takes percentiles of the refits to ``nsim`` simulated responses.
        """
        from mvformula.mixed import profile

        def profiled(at: int, z: float) -> list[float]:
            return profile.limits_of(self._by_ml, list(spreads_of(self._frame.design)), at, z)

        return intervals(self, parm, level, method, profiled, nsim, seed)

    def update(self, formula: Any = None, data: Data = None, **options: Any) -> LinearMixedModel:
        """Fit again with changes, as R's ``update`` does. The options are those of `lmer`."""
        reml = flag("reml", options.pop("reml", self.reml))
        given = options if data is None else options | {"data": data}
        return fitted(refit.updated(self._frame, formula, given), reml)

    def _refit(self, frame: Sample) -> LinearMixedModel:
        return fitted(frame, self.reml)

    def _reduced(self, frame: Sample) -> tuple[float, bool]:
        if not frame.design.specials:
            solution = Solution.of(frame.design, frame.scatter)
            return least_squares_deviance(solution, frame.log_weights, self.reml), True
        fit = Fit.of(frame, self.reml)
        return fit.deviance, fit.optimum.converged

    def _sampling(self) -> Sampling:
        df = self.nobs - self.reml * len(self._coefficients.kept)
        return simulation.sampling_of(self, Gaussian(IDENTITY), self.sigma**2, df)

    def _predictions(self, rows: CodedRows) -> Floats:
        return prediction.linear_predictor(self, rows, allow_new_levels=True)

    def _needed(self, purpose: str) -> Fit:
        if self._fit is None:
            raise DataError(f"{purpose} needs the rows, and a saved model has none. Fit it again.")
        return self._fit

    def _tests(self, ddf: str) -> SmallSample:
        if match_arg("ddf", ddf, (SATTERTHWAITE, KENWARD_ROGER)) == SATTERTHWAITE:
            return self._satterthwaite
        if not self.reml:
            raise Error("Kenward and Roger's tests are for a fit by REML. Use reml=True.")
        return self._kenward_roger

    @cached_property
    def _satterthwaite(self) -> SmallSample:
        if self._inference:
            return self._inference.satterthwaite
        return satterthwaite(self._needed("A test").point, self._coefficients)

    @cached_property
    def _kenward_roger(self) -> SmallSample:
        """As in emmeans, a fit by maximum likelihood borrows the covariance of that by REML."""
        if self._inference:
            return self._inference.kenward_roger
        fit = self._needed("A test").by(reml=True)
        return kenward_roger(fit.point, replace(fit.coefficients, values=self._coefficients.values))

    def _means_basis(self, *, ddf: str | None = None) -> Basis:
        """As in emmeans, Kenward and Roger's method is the default up to 3,000 rows."""
        usual = "kenward-roger" if self.nobs <= 3000 else "asymptotic"
        given = ddf.lower() if isinstance(ddf, str) else ddf or usual
        method = match_arg("ddf", given, ("kenward-roger", "satterthwaite", "asymptotic"))
        if method == "asymptotic":
            return Basis(self._coefficients, df_method=method)
        tests = self._satterthwaite if method == "satterthwaite" else self._kenward_roger
        return Basis(tests.coefficients, df=tests, df_method=method)

    def _maximum_log_lik(self) -> float:
        if self._inference:
            return self._inference.maximum_log_lik
        return -self._by_ml.deviance / 2

    @cached_property
    def _by_ml(self) -> Fit:
        return self._needed("A profile").by(reml=False)

    @property
    def _quartiles(self) -> Floats | None:
        if self._frame.coded is None:
            return self._inference.quartiles if self._inference else None
        rows = self._frame.rows("A residual")
        scaled = lmer_rows.scaled_residuals(self, rows)
        return quantiles(
            scaled if rows.weights is None else scaled[rows.weights > 0], np.linspace(0, 1, 5)
        )

    def _for_saving(self) -> LinearMixedModel:
        tests = (self._satterthwaite, self._kenward_roger)
        return replace(self, _inference=Inference(*tests, self._maximum_log_lik(), self._quartiles))

    @cached_property
    def _hypotheses(self) -> Hypotheses:
        return Hypotheses(self._frame.design, self._unweighted or self._frame.scatter)

    @property
    def _parameter_count(self) -> int:
        return len(self._coefficients.kept) + structure.covariance_count(self._frame.design) + 1

    @property
    def _residual_sd(self) -> float:
        return self.sigma

    @property
    def _residual_variance(self) -> float:
        return self.sigma**2

    _function = "lmer"
    _blocks = lmer_summary.short_blocks
