"""The generalised linear mixed model: g(mu) = X b + Z v + offset, where v is normal.

Given v, the rows are independent and follow the family. Each random term has an unrestricted
covariance Σ = root root', shared by its groups. The estimates maximise the likelihood of the
response alone, an integral over v that `laplace` approximates. The errors of b come from that
likelihood's Hessian in all the parameters (Bolker and others 2009, Trends in Ecology and
Evolution 24, 127-135; Brooks and others 2017, R Journal 9, 378-400).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core import families, frame
from mvformula.core.coefficients import Coefficients, Parameters
from mvformula.core.families import Beta, Distribution, Family, family_named
from mvformula.core.frame import Data, ModelFrame, RowOptions, model_frame
from mvformula.core.links import LOG, Link
from mvformula.core.result import Result, record
from mvformula.errors import DataError, Error, LimitError, checked_call, choose, whole_number
from mvformula.formula import roles
from mvformula.mixed import (
    effects,
    explained,
    glmer_rows,
    glmer_summary,
    glmer_tests,
    random_tests,
    simulation,
    structure,
    tables,
)
from mvformula.mixed.conditional import (
    KINDS,
    LEAST_DISPERSION,
    LEAST_EXCESS,
    RowLikelihood,
    conditional_of,
)
from mvformula.mixed.effects import SINGULAR, RandomEffects
from mvformula.mixed.laplace import Likelihood, Point, Problem
from mvformula.mixed.system import between
from mvformula.numerics.arrays import Floats
from mvformula.numerics.group_sums import group_sums
from mvformula.numerics.quasi_newton import Minimum, axes_of
from mvformula.numerics.triangular import triangle
from mvformula.postfit import (
    classification,
    cross_validation,
    design,
    hypothesis,
    likelihood,
    refit,
)
from mvformula.postfit.means import marginal
from mvformula.postfit.means.basis import family_basis
from mvformula.postfit.simulation import Sampling, simulate_residuals
from mvformula.regression import glm
from mvformula.regression.glm_response import binomial_classes, binomial_outcomes, read_response
from mvformula.saved import saved

FAMILIES: dict[str, type[Distribution]] = {
    "binomial": families.Binomial,
    "poisson": families.Poisson,
    "nbinom2": families.NegativeBinomial,
    "Gamma": families.Gamma,
    "beta": Beta,
}
MOST_NODES, MANY_ROWS, MANY_PARAMETERS = 100, 10_000, 20
LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
# The fit without random effects is only a start.
ROUGH = glm.Control(1e-3)
# The largest standard deviation to start from, under a link that has no units.
WIDE = 1.5
# The log link gives no mean below a rounding error.
LEAST_MEAN = 1e-12
# Laplace's approximation stops separated groups short of their limit, but this near to it.
FORETOLD = 0.25


@checked_call
def glmer(
    formula: str,
    data: Data = None,
    *,
    family: str,
    link: str | None = None,
    nagq: int = 1,
    weights: Any = None,
    offset: str | None = None,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> GeneralisedMixedModel:
    """Fit a generalised linear mixed model, as lme4's ``glmer`` and glmmTMB do.

    The model is g(mu) = X b + Z v + offset, with normal random effects v. It is fitted by
    maximum likelihood.

    Parameters
    ----------
    formula
        An R formula with random terms, such as ``"y ~ x + (x | subject) + (1 | item)"``. The
        response is written as for `glm`.
    data
        As for `lm`, but all the rows are read into memory.
    family
        ``"binomial"`` or ``"poisson"``, as in lme4; ``"nbinom2"``, ``"Gamma"`` or ``"beta"``, as
        in glmmTMB. R's call, such as ``"Gamma(link=log)"``, also does.
    link
        As for `glm`. The default is the family's usual one.
    nagq
        1 for Laplace's approximation, or up to 100 nodes of adaptive Gauss-Hermite quadrature
        for a model with one scalar random effect.
    weights
        The trials of a binomial share. Otherwise a weight repeats its row in the likelihood.
    offset, contrasts, subset, na_action, env
        As for `lm`.

    Returns
    -------
    A `GeneralisedMixedModel`.

    References
    ----------
    Bolker and others (2009), Trends in Ecology and Evolution 24, 127-135.

    Examples
    --------
    >>> esoph = mv.datasets.load("esoph")
    >>> fit = mv.glmer("cbind(ncases, ncontrols) ~ 1 + (1 | alcgp)", esoph, family="binomial")
    >>> fit.var_corr().table["sdcor"].round(3).tolist()
    [1.183]
    """
    chosen, formula = _family(family, link), refit.with_offset(formula, offset)
    read = model_frame(formula, data, roles.MIXED, weights=weights, contrasts=contrasts, **rows)
    return fitted(read, chosen, nagq)


def _family(name: Any, link: Any) -> Distribution:
    """Without any fitted shape."""
    if isinstance(name, str) and name.startswith("gaussian"):
        raise Error("For a normal response, use lmer.")
    named = name.replace("beta_family", "beta") if isinstance(name, str) else name
    family = family_named(named, link, among=dict(FAMILIES))
    return FAMILIES[choose("family", family.name, FAMILIES)](family.link)


def _refuse_unfit(frame: ModelFrame, family: Distribution, nagq: int) -> None:
    design, name = frame.design, frame.recipe.written["response"]
    response = read_response(frame.rows("Fitting a glmer"), family)
    sizes = [structure.grouping_of(term).size * len(term.columns) for term in design.specials]
    if nagq > 1 and sizes != [structure.grouping_of(design.specials[0]).size]:
        raise Error("nagq above 1 needs a model with one scalar random effect, such as (1 | g).")
    if not np.ptp(response.y[response.weights > 0]):
        raise DataError(f"'{name}' is constant in the rows used, so there is nothing to explain.")
    if family.link == LOG and response.mean() < LEAST_MEAN:
        raise LimitError(
            f"Under the log link, '{name}' must average {LEAST_MEAN} or more. Rescale it."
        )
    if family.fixed_dispersion and np.isnan(conditional_of(family, response).constant):
        raise DataError(
            f"The {family.name} family needs whole counts, and '{name}' has others. A "
            "binomial share needs its trials as weights; for other shares use family='beta'."
        )
    # An effect for each row stands for overdispersion, which only counts can have.
    is_binary = family.has_trials and response.weights.max() <= 1
    if is_binary or not family.fixed_dispersion or max(sizes) > response.count:
        structure.refuse_saturated(design, response.count)


def first_point(whole: Likelihood, eta: Floats) -> Point:
    """From the linear predictor without random effects, and a moment estimate of each variance."""
    link, random = whole.given.family.link, whole.random
    given = whole.given.at(whole.given.first_t(link.inverse(eta)))
    rows, spreads = RowLikelihood(given, eta), []
    squares = replace(random, columns=[own * own for own in random.columns])
    for scores, own in zip(random.sums(rows.score), squares.sums(rows.information), strict=True):
        noise, size = own.sum(axis=0), np.hypot.reduce(own, axis=0)
        excess = np.maximum(np.square(scores).sum(axis=0) - noise, noise / 4)
        spreads.append(np.nan_to_num(np.sqrt(excess) / size).clip(0, WIDE if link.limits else None))
    b = whole.fixed @ (eta - whole.offset)
    for share in (1, 0.1, 0.01):
        if point := whole(whole.packed(b, [np.diag(share * own) for own in spreads], given.t)):
            return point
    raise DataError(
        f"No random effects give valid means under the {link} link. Use another link, or rescale "
        "the response."
    )


@np.errstate(all="ignore")
def maximised(problem: Problem, frame: ModelFrame) -> tuple[Minimum[Point], bool]:
    """The optimum, and whether the fixed effects separate the responses."""
    whole = problem.likelihood
    family: Family = whole.given.family
    if family == families.Gamma(LOG):  # Its own iteration overshoots on very skewed data.
        family = families.QuasiPoisson(LOG)
    plain = glm.maximise_unaided(glm.Problem.of(frame, family), ROUGH)
    return whole.minimum(first_point(whole, plain.after.eta[problem.chosen])), plain.separated


@np.errstate(all="ignore")
def fitted(frame: ModelFrame, family: Distribution, nagq: int) -> GeneralisedMixedModel:
    frame, nagq = structure.in_order(frame), whole_number("nagq", nagq, 1, MOST_NODES)
    _refuse_unfit(frame, family, nagq)
    problem = Problem.of(frame, family, nagq, "")
    (best, separated), response = maximised(problem, frame), problem.likelihood.given.response
    rows, given = best.point.rows, best.point.rows.given
    boundary = given.dispersion < 100 * LEAST_DISPERSION
    if isinstance(family, families.NegativeBinomial):
        boundary = bool(given.t**2 * rows.mu.max() < LEAST_EXCESS)
    pearson = glmer_rows.residuals_of("pearson", given.family, given.dispersion, response, rows.eta)
    deviance = response.weights @ given.family.deviance(response.y, rows.mu)
    random = _random_effects(problem, best.point)
    return GeneralisedMixedModel(
        family=family if boundary else given.family,
        nagq=nagq,
        dispersion=given.dispersion,
        deviance=np.nan if isinstance(family, Beta) else float(deviance),
        converged=best.converged,
        separated=separated or (family.has_trials and _groups_separate(problem, rows.mu)),
        boundary=boundary,
        _log_lik=-float(best.point.value),
        _coefficients=_fixed_effects(frame, problem, best, random.singular),
        _random=random,
        _quartiles=np.quantile(pearson, np.linspace(0, 1, 5)),
        _optimum=best.point.x,
        _classes=binomial_classes(frame.rows(), family),
        _frame=replace(frame, count=response.count),
    )


def _groups_separate(problem: Problem, mu: Floats) -> bool:
    """Whether the effects foretell every response, or one term's groups each have one outcome."""
    response = problem.likelihood.given.response
    if families.is_binary(response.y) and np.abs(response.y - mu).max() < FORETOLD:
        return True
    both, random = response.weights * [response.y, 1 - response.y], problem.likelihood.random
    terms = zip(random.groups, random.crossing.sizes, strict=True)
    return any(not group_sums(groups, size, both).all(axis=1).any() for groups, size in terms)


def _fixed_effects(
    frame: ModelFrame, problem: Problem, best: Minimum[Point], singular: bool
) -> Coefficients:
    """As in lme4, the errors of a singular or a large fit take the covariances as known."""
    names, rank, whole = frame.design.columns, len(problem.kept), problem.likelihood
    values = np.full(len(names), np.nan)
    values[problem.kept] = problem.fixed_basis @ best.point.x[:rank]
    axes, is_large = best.axes[:rank], frame.count >= MANY_ROWS or len(best.axes) >= MANY_PARAMETERS
    if (singular or is_large) and not whole.given.has_shape:
        axes = axes_of(whole.rough_hessian(best.point)[:rank, :rank])
    root = problem.fixed_basis @ triangle(axes.T).T
    return Coefficients(names, values, root, aliasing=problem.aliasing)


def _random_effects(problem: Problem, point: Point) -> RandomEffects:
    """In the user's columns. A direction whose spread is next to nothing is given none."""
    system, link = point.system, point.rows.given.family.link
    noise = 1 / np.sqrt(point.rows.information.mean())
    least = SINGULAR * (min(noise, 1) if link.limits else noise)
    covariances, modes, variances, singular = [], [], [], False
    terms = zip(
        problem.bases, system.roots, system.crossing.split(point.u), system.variances, strict=True
    )
    for basis, root, u, conditional in terms:
        axes, spreads, _ = np.linalg.svd(root)
        singular |= bool(spreads[-1] < least)
        basis = basis @ (axes * (spreads >= least)) @ axes.T
        covariances.append(basis @ root @ root.T @ basis.T)
        modes.append(u @ root.T @ basis.T)
        variances.append(between(basis.T, conditional, basis.T))
    return RandomEffects(tuple(covariances), tuple(modes), tuple(variances), singular)


@saved("glmer")
@record
class GeneralisedMixedModel(Result):
    """What `glmer` returns."""

    family: Distribution
    """With its ``name`` and ``link``."""
    nagq: int
    """The nodes of the quadrature: 1 for Laplace's approximation."""
    dispersion: float
    """The variance over V(mu): 1 for counts, 1 / shape for Gamma, and 1 / (1 + phi) for beta."""
    deviance: float
    """The sum of the squared deviance residuals, given the modes. NaN for beta."""
    converged: bool
    """Whether the gradient vanishes at the estimates."""
    separated: bool
    """Whether the likelihood has no maximum, because some responses are predicted exactly."""
    boundary: bool
    """Whether `theta` ran to infinity, or the `dispersion` to zero."""
    _log_lik: float
    _coefficients: Coefficients
    _random: RandomEffects
    _quartiles: Floats
    """Of Pearson's residuals."""
    _optimum: Floats
    """All the parameters, in the whitened columns."""
    _classes: tuple[str, ...]
    """A binomial's failure and success."""
    _frame: ModelFrame

    formula = frame.formula
    nobs = frame.nobs
    term_labels = design.term_labels
    xlevels = design.xlevels
    fixef = effects.fixef
    ranef = effects.ranef
    ranef_table = effects.ranef_table
    coefficients = effects.coefficients
    is_singular = effects.is_singular
    ngrps = effects.ngrps
    notes = glmer_summary.notes
    fitted_values = glmer_rows.fitted_values
    residuals = glmer_rows.residuals

    summary = glmer_summary.summary
    tidy = glmer_summary.tidy
    glance = glmer_summary.glance
    var_corr = effects.var_corr
    r2 = explained.r2
    icc = explained.icc
    predict = glmer_rows.predict
    augment = glmer_rows.augment
    plot = glmer_rows.plot
    simulate = simulation.simulate
    simulate_residuals = simulate_residuals
    model_matrix = design.model_matrix
    aic = likelihood.aic
    bic = likelihood.bic
    anova = glmer_tests.anova
    drop1 = glmer_tests.drop1
    ranova = random_tests.ranova
    linear_hypothesis = hypothesis.linear_hypothesis
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    joint_tests = marginal.joint_tests
    confusion = classification.confusion
    roc = classification.roc
    cross_validate = cross_validation.cross_validate

    @property
    def theta(self) -> float:
        """Of nbinom2, whose variance is mu + mu² / theta. NaN for the other families."""
        return float(getattr(self.family, "theta", np.nan))

    @property
    def sigma(self) -> float:
        """As in R: `theta` for nbinom2, phi for beta, and otherwise the `dispersion`'s root."""
        if isinstance(self.family, Beta):
            return 1 / self.dispersion - 1
        return self.theta if self.family.name == "nbinom2" else float(np.sqrt(self.dispersion))

    @property
    def df_residual(self) -> int:
        """The rows of positive weight, less the parameters."""
        return self.nobs - self._parameter_count

    def log_lik(self) -> float:
        """The log-likelihood at its maximum. It can be compared whatever `nagq` is."""
        return self._log_lik

    def vcov(self) -> pd.DataFrame:
        """The covariance of the fixed effects."""
        return self._coefficients.unscaled()

    def confint(
        self,
        parm: Parameters = None,
        level: float = 0.95,
        *,
        method: str = "profile",
        nsim: int = 500,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Intervals by profiling the likelihood or, for the fixed effects, by ``method="Wald"``.

        As in lme4, ``.sig01``, ``.sig02`` and so on are the rows of ``var_corr().table``.
        ``parm`` may be ``"beta_"`` for the fixed effects, or ``"theta_"`` for the rest.
        ``method="boot"`` takes percentiles of the refits to ``nsim`` simulated responses.
        """
        from mvformula.mixed.glmer_profile import limits_of

        rows = [*tables.spreads_of(self._frame.design), *range(len(self._coefficients.kept))]

        def profiled(at: int, z: float) -> list[float]:
            if self.separated or not self.converged:
                raise DataError("This fit is at no maximum, so it has no profile. See its notes.")
            problem = self._problem(self._frame, "A profile, unlike method='Wald',")
            return limits_of(problem, self._optimum, rows[at], z)

        return tables.intervals(self, parm, level, method, profiled, nsim, seed)

    def update(
        self, formula: Any = None, data: Data = None, **options: Any
    ) -> GeneralisedMixedModel:
        """Fit again with changes, as R's ``update`` does. The options are those of `glmer`."""
        family = _family(options.pop("family", self.family), options.pop("link", None))
        nagq = options.pop("nagq", self.nagq)
        given = options if data is None else options | {"data": data}
        return fitted(refit.updated(self._frame, formula, given), family, nagq)

    def _problem(self, frame: ModelFrame, purpose: str) -> Problem:
        return Problem.of(frame, _family(self.family, None), self.nagq, purpose)

    def _reduced(self, frame: ModelFrame) -> tuple[float, bool]:
        """Random terms whose columns are all zeros stand for none."""
        problem = self._problem(frame if frame.design.specials else self._frame, "")
        if not frame.design.specials:
            random = problem.likelihood.random
            random = replace(random, columns=[0 * own for own in random.columns])
            problem = replace(problem, likelihood=replace(problem.likelihood, random=random))
        best = maximised(problem, frame)[0]
        return 2 * best.point.value, best.converged

    def _sampling(self) -> Sampling:
        df = self.nobs - (self.family.name not in KINDS) * len(self._coefficients.kept)
        return simulation.sampling_of(self, self.family, self.dispersion, df)

    @cached_property
    def _residual_variance(self) -> float:
        """On the link's scale (Nakagawa, Johnson and Schielzeth 2017, J. R. Soc. Interface 14).

        It is that of the latent variable, or else is taken at the mean of the null model.
        """
        family, frame = self.family, self._frame
        response = read_response(rows := frame.rows("A share of variance"), family)
        trials = 1.0 if response.trials is None else response.trials.mean()
        if family.has_trials and family.link.name in LATENT_VARIANCES:
            return LATENT_VARIANCES[family.link.name] / float(trials)
        null = self._refit(frame.under(frame.design.with_terms([], True)))
        eta = null._coefficients.values + (0 if rows.offset is None else rows.offset.mean())
        is_log = family.link == "log"
        mu, slope = family.link.inverse_and_derivative(
            eta + is_log * explained.variances(null)[1] / 2
        )
        variance = (self.dispersion * family.variance(mu) / (trials * slope * slope))[0]
        return float(np.log1p(variance) if is_log else variance)

    def _refit(self, frame: ModelFrame) -> GeneralisedMixedModel:
        return fitted(frame, _family(self.family, None), self.nagq)

    @property
    def _link(self) -> Link:
        return self.family.link

    @property
    def _parameter_count(self) -> int:
        variances = structure.covariance_count(self._frame.design) + (self.family.name in KINDS)
        return len(self._coefficients.kept) + variances

    _function = "glmer"
    _means_basis = family_basis
    _residual_sd = None
    _outcomes = binomial_outcomes
    _predictions = glmer_rows.means
    _blocks = glmer_summary.short_blocks
