"""Ordinal regression: P(y <= k) = F(zeta_k - eta), where eta = x'b + offset.

A row in class k has the probability P = F(u) - F(l), with u = zeta_k - eta and
l = zeta_(k-1) - eta. The first class has l = -inf, and the last u = inf. Newton's method maximises
the sum of w log P. With the logistic F, exp(b) is the same odds ratio at every threshold
(McCullagh 1980, Journal of the Royal Statistical Society B 42, 109-142).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core import frame
from mvformula.core.aliasing import Aliasing
from mvformula.core.anova import AnovaTable
from mvformula.core.class_labels import NUMBER
from mvformula.core.coefficients import Coefficients, Parameters
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_blocks, model_frame
from mvformula.core.links import IDENTITY, LINKS
from mvformula.core.names import labels
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, CallLine, Table, Text, Vector
from mvformula.errors import DataError, checked_call, flag, listing, match_arg
from mvformula.formula import roles
from mvformula.formula.coded import CodedRows
from mvformula.formula.layout import Layout
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.newton import Derivatives, LogLikelihood, Maximum
from mvformula.postfit import (
    classification,
    cross_validation,
    design,
    hypothesis,
    likelihood,
    outcomes,
    profile,
    refit,
    selection,
)
from mvformula.postfit.means import marginal
from mvformula.postfit.means.basis import Basis
from mvformula.postfit.means.classes import ordinal_basis
from mvformula.regression import categorical, mass_tables
from mvformula.regression.orthonormal import Orthonormal
from mvformula.saved import saved
from mvformula.sources.values import Factor, Strings

# This stands for an infinite threshold: every F is 0 or 1 there, and every density 0.
FAR = 1e150


@checked_call
def polr(
    formula: str,
    data: Data = None,
    *,
    weights: Any = None,
    method: str = "logistic",
    hess: bool = True,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> OrdinalModel:
    """Fit a proportional odds model or its like, as MASS's ``polr`` does.

    The model is P(y <= k) = F(zeta_k - x'b), so a positive coefficient favours the later classes.

    Parameters
    ----------
    formula
        An R formula, which may have an offset. The response has three or more classes in a known
        order: an ordered factor, whole numbers, or ``ordered(y, levels = c(...))``.
    weights
        An R expression or an array: the number of cases that each row stands for.
    method
        F: ``"logistic"``, ``"probit"``, ``"loglog"``, ``"cloglog"`` or ``"cauchit"``.
    hess
        R's ``Hess``. The information is kept whatever it says.
    data, contrasts, subset, na_action, env
        As for `glm`.

    Returns
    -------
    An `OrdinalModel`.

    References
    ----------
    Venables and Ripley (2002), Modern Applied Statistics with S, section 7.3.

    Examples
    --------
    >>> fit = mv.polr("gear ~ wt", mv.datasets.load("mtcars"))
    >>> fit.zeta.round(2).to_dict()
    {'3|4': -5.91, '4|5': -3.3}
    """
    method, _ = match_arg("method", method, LATENT), flag("hess", hess)
    read = model_frame(formula, data, roles.RESPONSE, weights=weights, contrasts=contrasts, **rows)
    return _fitted(read, method, purpose="")


class Latent(NamedTuple):
    """The distribution F at some points."""

    below: Floats
    above: Floats
    """1 - F, with all its digits."""
    density: Floats
    bend: Floats
    """The derivative of the density."""


def _logistic(z: Floats) -> Latent:
    odds = np.exp(np.clip(z, -700, 700))
    above = 1 / (1 + odds)
    below = odds * above
    return Latent(below, above, below * above, below * above * (above - below))


def _normal(z: Floats) -> Latent:
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return Latent(special.ndtr(z), special.ndtr(-z), density, -z * density)


def _smallest_extreme(z: Floats) -> Latent:
    rate = np.exp(np.minimum(z, 700))
    above = np.exp(-rate)
    return Latent(-np.expm1(-rate), above, rate * above, rate * above * (1 - rate))


def _largest_extreme(z: Floats) -> Latent:
    mirrored = _smallest_extreme(-z)
    return Latent(mirrored.above, mirrored.below, mirrored.density, -mirrored.bend)


def _cauchy(z: Floats) -> Latent:
    density = 1 / (np.pi * (1 + z * z))
    below, above = np.arctan2(1, -z) / np.pi, np.arctan2(1, z) / np.pi
    return Latent(below, above, density, -2 * np.pi * z * density * density)


# For each method: F, and its inverse.
LATENT: dict[str, tuple[Callable[[Floats], Latent], Callable[[Floats], Floats]]] = {
    "logistic": (_logistic, special.logit),
    "probit": (_normal, special.ndtri),
    "loglog": (_largest_extreme, lambda p: -np.log(-np.log(p))),
    "cloglog": (_smallest_extreme, lambda p: np.log(-np.log1p(-p))),
    "cauchit": (_cauchy, lambda p: np.tan(np.pi * (p - 0.5))),
}


def between(lower: Latent, upper: Latent) -> Floats:
    """F(u) - F(l), written so that neither tail cancels."""
    return upper.below * lower.above - upper.above * lower.below


def padded(zeta: Floats) -> Floats:
    return np.concatenate([[-FAR], zeta, [FAR]])


@dataclass(frozen=True, eq=False)
class Problem:
    """The parameters are those of the columns after the intercept, and then the thresholds."""

    columns: Orthonormal
    y: Ints
    method: str

    @classmethod
    def of(cls, layout: Layout, rows: CodedRows, codes: Ints, method: str) -> Problem:
        columns = Orthonormal.of(layout, True, rows, rows.weights)
        return cls(columns, codes[columns.counted].astype(np.intp), method)

    def derivatives(self, parameters: Floats, rows: slice) -> Derivatives:
        x, w, y = self.columns.block(rows)[1:], self.columns.weights[rows], self.y[rows]
        size, latent = len(x), LATENT[self.method][0]
        eta = np.dot(parameters[:size], x) + self.columns.offset[rows]
        zeta = padded(parameters[size:])
        lower, upper = latent(zeta[y] - eta), latent(zeta[y + 1] - eta)
        p = between(lower, upper)
        # The first derivatives of log P in l and u, and minus its second derivatives, weighted.
        by_l, by_u = -lower.density / p, upper.density / p
        ll, uu = w * (by_l * by_l + lower.bend / p), w * (by_u * by_u - upper.bend / p)
        lu = w * by_l * by_u

        def by_class(values: Floats) -> Floats:
            return np.asarray(np.bincount(y, values, len(zeta) - 1), dtype=float)

        def by_threshold(as_upper: Floats, as_lower: Floats) -> Floats:
            return by_class(as_upper)[:-1] + by_class(as_lower)[1:]

        score = np.append(-np.dot(x, w * (by_l + by_u)), by_threshold(w * by_u, w * by_l))
        information = np.zeros((len(parameters),) * 2)
        information[:size, :size] = np.dot(x * (ll + 2 * lu + uu), x.T)
        with_u, with_l, neighbours = -(uu + lu), -(ll + lu), by_class(lu)[1:-1]
        for at, column in enumerate(x):
            information[at, size:] = by_threshold(column * with_u, column * with_l)
        information[size:, :size] = information[:size, size:].T
        information[size:, size:] = np.diag(by_threshold(uu, ll))
        information[size:, size:] += np.diag(neighbours, 1) + np.diag(neighbours, -1)
        return np.dot(w, np.log(p)), score, information

    @property
    def likelihood(self) -> LogLikelihood:
        return LogLikelihood(self.derivatives, self.columns.count)

    def maximise(self) -> Maximum:
        """From the thresholds that give the classes their shares of all the cases."""
        totals = np.cumsum(np.bincount(self.y, self.columns.weights))
        level, *slopes = self.columns.projection(-self.columns.offset)
        with np.errstate(all="ignore"):
            zeta = LATENT[self.method][1](totals[:-1] / totals[-1]) - level
        return self.likelihood.maximise(np.append(slopes, zeta))

    def transformation(self, size: int) -> Floats:
        """Takes the parameters to b and zeta. The thresholds take up the columns' means."""
        inverse, matrix = self.columns.inverse, np.eye(size)
        slopes = len(inverse) - 1
        matrix[:slopes, :slopes], matrix[slopes:, :slopes] = inverse[1:, 1:], -inverse[0, 1:]
        return matrix


def ordered_classes(frame: ModelFrame, rows: CodedRows) -> tuple[tuple[str, ...], Ints]:
    """Words in alphabetical order were most likely only sorted, unless they are called ordered."""
    name, value = frame.recipe.written["response"], rows.evaluated.parts["response"]
    classes, codes = categorical.weighted_classes(rows)
    categorical.refuse_unfit(frame, len(classes), 3, len(frame.design.columns) + len(classes) - 2)
    is_unknown = isinstance(value, Strings)
    if isinstance(value, Factor) and not value.levels.ordered and "levels =" not in name:
        words = list(value.labels)
        is_sorted = words in (sorted(words), sorted(words, key=str.casefold))
        is_unknown = is_sorted and not all(map(NUMBER.fullmatch, words))
    if is_unknown:
        raise DataError(
            f"The order of '{name}' is unknown: {listing(classes)} are only in alphabetical order. "
            "Write it as ordered(y, levels = c(...)), or use pd.Categorical(..., ordered=True)."
        )
    return classes, codes


def _fitted(frame: ModelFrame, method: str, purpose: str = "Fitting again") -> OrdinalModel:
    if not frame.design.intercept:  # As in R, the thresholds stand for one.
        frame = frame.under(frame.design.with_terms(frame.recipe.terms.terms, True))
    rows = frame.rows(purpose)
    classes, codes = ordered_classes(frame, rows)
    problem = Problem.of(frame.design.layout, rows, codes, method)
    best, columns = problem.maximise(), problem.columns
    if not best.point.is_valid:
        raise DataError("Some row has no probability at the start: the offset is too large.")
    transformation = problem.transformation(len(best.point.parameters))
    estimates, slopes = transformation @ best.point.parameters, columns.rank - 1
    b = np.full(columns.width - 1, np.nan)
    b[columns.kept[1:] - 1] = estimates[:slopes]
    thresholds = [f"{low}|{high}" for low, high in pairwise(classes)]
    return OrdinalModel(
        zeta=pd.Series(estimates[slopes:], labels(thresholds)),
        deviance=-2 * best.point.log_likelihood,
        method=method,
        converged=best.converged,
        separated=best.at_infinity,
        _classes=classes,
        _class_values=outcomes.class_values(rows, classes),
        _slopes=b,
        _covariance_root=transformation @ best.covariance_root,
        _aliasing=columns.aliasing(frame.design),
        _cases=float(columns.weights.sum()),
        _frame=frame,
    )


@saved("polr")
@record
class OrdinalModel(Result):
    """What `polr` returns."""

    zeta: pd.Series[float]
    """The thresholds, which R prints as intercepts."""
    deviance: float
    """-2 log L."""
    method: str
    """The name of F."""
    converged: bool
    """Whether a finite maximum was reached."""
    separated: bool
    """Whether the likelihood has no maximum, because some classes are told apart exactly."""
    _classes: tuple[str, ...]
    _class_values: pd.Series[Any]
    _slopes: Floats
    """NaN where aliased."""
    _covariance_root: Floats
    _aliasing: Aliasing | None
    """Of the design's columns, with an intercept."""
    _cases: float
    _frame: ModelFrame
    steps: AnovaTable | None = None
    """The path that `step` took to this model: R's ``$anova``."""

    formula = frame.formula
    term_labels = design.term_labels
    xlevels = design.xlevels
    weights = design.weights
    notes = categorical.notes
    fitted_values = categorical.fitted_values

    glance = categorical.glance
    predict = categorical.predict
    augment = categorical.augment
    plot = categorical.plot
    model_matrix = design.model_matrix

    linear_hypothesis = hypothesis.linear_hypothesis
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    joint_tests = marginal.joint_tests
    anova = categorical.anova
    log_lik = categorical.log_lik
    aic = likelihood.aic
    bic = categorical.bic
    extract_aic = categorical.extract_aic
    drop1 = selection.drop1
    add1 = selection.add1
    step = selection.step
    cross_validate = cross_validation.cross_validate
    confusion = classification.confusion
    roc = classification.roc

    @property
    def coefficients(self) -> pd.Series[float]:
        """b. As in R, the aliased columns are left out."""
        return pd.Series(self._slopes, labels(self._frame.design.columns[1:])).dropna()

    @property
    def lev(self) -> list[str]:
        """The classes, in order."""
        return list(self._classes)

    @property
    def lp(self) -> pd.Series[float]:
        """The linear predictor of the rows used, with any offset."""
        rows = self._frame.rows("A linear predictor")
        return rows.series(self._eta(rows))

    @property
    def edf(self) -> int:
        """The number of coefficients and thresholds."""
        return len(self._covariance_root)

    @property
    def nobs(self) -> Any:
        """As in R, the sum of the weights."""
        is_count = self._cases.is_integer() and self._cases < 2**53
        return int(self._cases) if is_count else self._cases

    @property
    def df_residual(self) -> Any:
        """`nobs` less `edf`."""
        return self.nobs - self.edf

    def vcov(self) -> pd.DataFrame:
        """The covariance of the coefficients and then the thresholds."""
        return self._coefficients.unscaled()

    def confint(
        self, parm: Parameters = None, level: float = 0.95, *, method: str = "profile"
    ) -> pd.DataFrame:
        """Intervals for the coefficients, or for those or the thresholds in ``parm``.

        ``"profile"`` refits the model along each, as R does. ``"wald"`` uses the standard errors.
        """
        chosen = list(self.coefficients.index) if parm is None else parm
        return profile.confint(self, chosen, level, method=method)

    def tidy(
        self, conf_int: bool = False, conf_level: float = 0.95, *, exponentiate: bool = False
    ) -> pd.DataFrame:
        """A row for each coefficient and threshold. ``exponentiate`` gives odds ratios."""
        table = profile.tidy(self, conf_int, conf_level, exponentiate=exponentiate)
        table["coef_type"] = ["coefficient"] * len(self._slopes) + ["scale"] * len(self.zeta)
        return table.dropna(subset="estimate").reset_index(drop=True)

    def summary(self, *, correlation: bool = False) -> OrdinalSummary:
        """R's tables of coefficients and thresholds. ``correlation`` adds their correlations."""
        return OrdinalSummary(self, flag("correlation", correlation))

    def update(self, formula: Any = None, data: Data = None, **options: Any) -> OrdinalModel:
        """Fit again with changes, as R's ``update`` does. The options are those of `polr`."""
        method = match_arg("method", options.pop("method", self.method), LATENT)
        return refit.update(replace(self, method=method), formula, data, **options)

    def _eta(self, rows: CodedRows) -> Floats:
        b = np.append(0.0, self._slopes)
        return categorical.linear_predictor(self._frame, b, self._aliasing, rows)

    @np.errstate(all="ignore")
    def _predictions(self, rows: CodedRows) -> Floats:
        latent, z = LATENT[self.method][0], padded(np.asarray(self.zeta)) - self._eta(rows)[:, None]
        return between(latent(z[:, :-1]), latent(z[:, 1:]))

    def _means_basis(self, *, mode: str = "latent") -> Basis:
        link = LINKS.get("logit" if self.method == "logistic" else self.method, IDENTITY)
        return ordinal_basis(self, self._classes, LATENT[self.method][0], link, mode)

    def _refit(self, frame: ModelFrame) -> OrdinalModel:
        return _fitted(frame, self.method)

    def _submodels(self, frame: ModelFrame) -> Callable[[Layout], categorical.Submodel]:
        rows = frame.rows("Fitting again")
        codes = ordered_classes(frame, rows)[1]

        def fitted(layout: Layout) -> categorical.Submodel:
            problem = Problem.of(layout, rows, codes, self.method)
            point, cases = problem.maximise().point, float(problem.columns.weights.sum())
            return categorical.Submodel(-2 * point.log_likelihood, cases - len(point.parameters))

        return fitted

    def _profile(self) -> profile.Profile:
        frame, kept = self._frame, self._coefficients.kept
        rows = frame.rows()
        problem = Problem.of(
            frame.design.layout, rows, ordered_classes(frame, rows)[1], self.method
        )
        transformation = problem.transformation(self.edf)

        def fitted(column: int, starts: Sequence[Floats]) -> tuple[float, Floats] | None:
            held = transformation[np.searchsorted(kept, column)]
            for start in starts:
                values = start.copy()
                values[column] = starts[0][column]
                first = np.asarray(np.linalg.solve(transformation, values[kept]))
                if (point := problem.likelihood.maximise(first, held).point).is_valid:
                    values[kept] = transformation @ point.parameters
                    return -2 * point.log_likelihood, values
            return None

        return fitted

    @cached_property
    def _coefficients(self) -> Coefficients:
        """The slopes and then the thresholds, each of which acts as minus an intercept."""
        zeta, aliasing = self.zeta, self._aliasing
        names = (*self._frame.design.columns[1:], *zeta.index)
        if aliasing:
            order = [*range(1, len(aliasing.sizes)), *[0] * len(zeta)]
            signs = np.where(order, 1, -1)[:, None]
            null_vectors = signs * aliasing.null_vectors[order]
            aliasing = Aliasing(null_vectors, aliasing.sizes[order], aliasing.slack)
        values = np.append(self._slopes, zeta)
        return Coefficients(names, values, self._covariance_root, aliasing=aliasing)

    @property
    def _parameter_count(self) -> int:
        return self.edf

    def _around(self, coefficients: Block, thresholds: Block) -> list[Block]:
        method = None if self.method == "logistic" else f'"{self.method}"'
        return [
            CallLine(self._frame.recipe.call(self._function, method=method)),
            BLANK,
            coefficients if len(self.coefficients) else Text("No coefficients"),
            BLANK,
            thresholds,
            BLANK,
            categorical.deviance_block(self.deviance, self.aic()),
            *dropped_blocks(self._frame.dropped),
        ]

    def _blocks(self) -> Sequence[Block]:
        slopes = Vector.of(self.coefficients, title="Coefficients:")
        blocks = self._around(slopes, Vector.of(self.zeta, title="Intercepts:"))
        return [*blocks, *categorical.note_blocks(self.notes)]

    _function = "polr"
    _models = "ordinal regression models"
    _outcomes = outcomes.of_labels
    _score_terms = categorical.single_terms


@saved("polr_summary")
@record
class OrdinalSummary(Result):
    """What an ordinal model's ``summary()`` returns."""

    _fit: OrdinalModel
    _with_correlation: bool

    @property
    def coefficients(self) -> pd.DataFrame:
        """The coefficients and then the thresholds, with their errors and ratios."""
        return mass_tables.values_and_errors(self._fit._coefficients)

    @property
    def table(self) -> pd.DataFrame:
        """The same as `coefficients`."""
        return self.coefficients

    @property
    def correlation(self) -> pd.DataFrame:
        """Of the coefficients and thresholds."""
        return self._fit._coefficients.correlation()

    def tidy(self) -> pd.DataFrame:
        """As the model's."""
        return self._fit.tidy()

    def _blocks(self) -> Sequence[Block]:
        fit, table = self._fit, self.coefficients
        slopes = len(table) - len(fit.zeta)
        blocks = fit._around(
            Table(table[:slopes], title="Coefficients:", digits=mass_tables.DIGITS),
            mass_tables.in_one_format(table, "Intercepts:", slopes),
        )
        if self._with_correlation:
            blocks += [BLANK, mass_tables.correlations(fit._coefficients)]
        return [*blocks, *categorical.note_blocks(fit.notes)]
