"""Robust regression by M-estimation: b solves the sum of psi(r / s) x = 0, where r = y - x'b.

Each step estimates the scale s from the residuals, and fits by least squares with the weights
psi(u) / u at u = r / s. The covariance is Huber's, with his correction K for small samples:

    K² (sum of (s psi)² / (n - p)) / mean(psi')² (X'X)⁻¹
    K = 1 + (p / n) var(psi') / mean(psi')²

(Huber 1981, Robust Statistics, sections 7.6 to 7.8). An MM-estimate starts from an S-estimate,
which nearly half the rows cannot spoil, and keeps its scale (Yohai 1987, Annals of Statistics 15).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core import frame
from mvformula.core.arguments import seeds, vector
from mvformula.core.coefficients import Coefficients
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_note, model_frame
from mvformula.core.reducer import Reducer
from mvformula.core.result import Result, record
from mvformula.core.solution import Solution
from mvformula.display.blocks import BLANK, Block, CallLine, Text, Vector
from mvformula.display.numbers import format_number, signif
from mvformula.errors import (
    DataError,
    Error,
    LimitError,
    checked_call,
    choose,
    flag,
    match_arg,
    not_negative,
    whole_number,
)
from mvformula.formula import roles
from mvformula.formula.coded import CodedRows
from mvformula.numerics.arrays import Floats
from mvformula.numerics.block_sums import sum_over_blocks
from mvformula.numerics.exact_fits import best_exact_fit
from mvformula.numerics.quantiles import quantiles
from mvformula.numerics.threads import suited_blas
from mvformula.postfit import (
    cross_validation,
    design,
    effects,
    hypothesis,
    influence,
    likelihood,
    mean_predictions,
    prediction,
    refit,
    selection,
    wald,
    wald_terms,
)
from mvformula.postfit.means import marginal
from mvformula.postfit.means.basis import Basis
from mvformula.regression import mass_tables
from mvformula.regression.lm_protocol import ResidualSummary
from mvformula.regression.lm_summary import FEW
from mvformula.regression.orthonormal import Orthonormal
from mvformula.saved import ROWS, saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The tuning constants of each psi, with MASS's defaults.
CONSTANTS = {
    "huber": {"k": 1.345},
    "hampel": {"a": 2.0, "b": 4.0, "c": 8.0},
    "bisquare": {"c": 4.685},
}
# The median of |z|, and the bisquare's constant for an S-estimate that half the rows would break.
MEDIAN_SIZE, K0 = 0.6745, 1.548
PATIENT_ITERATIONS = 500
# A scale below this share of the response's size is rounding.
ROUNDING = 1e-14


@checked_call
def rlm(
    formula: str,
    data: Data = None,
    *,
    weights: Any = None,
    psi: str = "huber",
    method: str = "M",
    scale_est: str = "MAD",
    k2: float = 1.345,
    wt_method: str = "inv.var",
    init: Any = "ls",
    maxit: int | None = None,
    acc: float = 1e-4,
    k: float | None = None,
    a: float | None = None,
    b: float | None = None,
    c: float | None = None,
    seed: int | None = 0,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> RobustModel:
    """Fit a linear model that outliers cannot drag, as MASS's ``rlm`` does.

    The coefficients solve the sum of psi(r / s) x = 0, where psi bounds the pull of a residual r
    that is large beside the scale s.

    Parameters
    ----------
    formula
        An R formula with one numeric response.
    weights, wt_method
        An R expression or an array. They are inverse variances (``"inv.var"``), or the number of
        cases that each row stands for (``"case"``).
    psi, k, a, b, c
        ``"huber"`` with ``k=1.345``, ``"hampel"`` with ``a=2, b=4, c=8``, or ``"bisquare"`` with
        ``c=4.685``. The last two give far outliers no weight, and so depend on their start.
    method
        ``"M"``, or ``"MM"`` for the bisquare from an S-estimate, which also resists outliers in x.
    scale_est, k2
        ``"MAD"``, or ``"Huber"`` (also ``"proposal 2"``) with the constant ``k2``.
    init
        ``"ls"`` for least squares, ``"lts"`` for least trimmed squares, or the coefficients.
    maxit, acc
        Iteration stops when the residuals change by the share ``acc``. By default a fit that needs
        more than R's 20 steps gets up to 500.
    seed
        For the subsets of rows that ``"MM"`` and ``"lts"`` try, where they are too many to try all.
    data, contrasts, subset, na_action, env
        As for `glm`.

    Returns
    -------
    A `RobustModel`.

    References
    ----------
    Venables and Ripley (2002), Modern Applied Statistics with S, section 6.5.

    Examples
    --------
    >>> fit = mv.rlm("mpg ~ wt", mv.datasets.load("mtcars"))
    >>> fit.coefficients.round(2).tolist()
    [36.74, -5.25]
    """
    control = Control(psi, method, scale_est, k2, wt_method, maxit, acc, k, a, b, c, seed)
    read = model_frame(formula, data, roles.RESPONSE, weights=weights, contrasts=contrasts, **rows)
    return _fitted(read, control, init, purpose="")


@saved("rlm_control")
@dataclass(frozen=True)
class Control:
    psi: str
    method: str
    scale_est: str
    k2: float
    wt_method: str
    maxit: int | None
    acc: float
    k: float | None
    a: float | None
    b: float | None
    c: float | None
    seed: int | None

    def __post_init__(self) -> None:
        put = partial(object.__setattr__, self)
        put("method", choose("method", self.method, ("M", "MM")))
        psi = self.psi.removeprefix("psi.") if isinstance(self.psi, str) else self.psi
        psi = choose("psi", psi, CONSTANTS)
        put("psi", "bisquare" if self.method == "MM" else psi)
        put("scale_est", match_arg("scale_est", self.scale_est, ("MAD", "Huber", "proposal 2")))
        put("wt_method", match_arg("wt_method", self.wt_method, ("inv.var", "case")))
        if self.maxit is not None:
            put("maxit", whole_number("maxit", self.maxit, 1, 100_000))
        seeds(self.seed)
        given = [name for name in "kabc" if getattr(self, name) is not None]
        for name in ("k2", "acc", *given):
            if not not_negative(name, getattr(self, name)):
                raise Error(f"{name} must be positive.")
        if stray := [name for name in given if name not in CONSTANTS[self.psi]]:
            raise Error(f"psi='{self.psi}' has no constant {stray[0]}.")
        if self.psi == "hampel" and not self.constants[0] <= self.constants[1] < self.constants[2]:
            raise Error("Hampel's constants must have a <= b < c.")
        if self.method == "MM" and self.constants[0] <= K0:
            raise Error(f"With method='MM', c must be more than {K0}.")

    @property
    def constants(self) -> list[float]:
        return [getattr(self, name) or usual for name, usual in CONSTANTS[self.psi].items()]

    def weight(self, u: Floats) -> Floats:
        """psi(u) / u."""
        size = np.abs(u)
        if self.psi == "bisquare":
            return bisquare(size / self.constants[0])
        bounded: Floats = self.constants[0] / np.maximum(size, self.constants[0])
        if self.psi == "huber":
            return bounded
        _, b, c = self.constants
        return np.asarray(bounded * np.clip((c - size) / (c - b), 0, 1))

    def slope(self, u: Floats) -> Floats:
        """psi'(u)."""
        size = np.abs(u)
        if self.psi == "huber":
            return (size <= self.constants[0]).astype(float)
        if self.psi == "bisquare":
            t = np.square(np.minimum(size / self.constants[0], 1))
            return np.asarray((1 - t) * (1 - 5 * t))
        a, b, c = self.constants
        return np.select([size <= a, size <= b, size <= c], [1, 0, -a / (c - b)], 0)


def bisquare(size: Floats) -> Floats:
    return np.asarray(np.square(1 - np.square(np.minimum(size, 1))))


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows of equal variance: inverse variances have been multiplied in, as their roots."""

    x: Floats
    """Orthonormal, one column to a row."""
    y: Floats
    cases: Floats | None
    """How many each row stands for."""
    weight: float
    """X'X is this times the identity."""

    @property
    def count(self) -> float:
        return len(self.y) if self.cases is None else float(self.cases.sum())

    def total(self, values: Floats) -> float:
        return float(values.sum() if self.cases is None else np.dot(self.cases, values))

    def residuals(self, b: Floats) -> Floats:
        return np.asarray(self.y - np.dot(b, self.x))

    def least_squares(self) -> Floats:
        y = self.y if self.cases is None else self.cases * self.y
        return np.asarray(np.dot(self.x, y) / self.weight)

    def products(self, weights: Floats, r: Floats) -> Floats:
        """X'WX beside X'Wr."""
        weights = weights if self.cases is None else weights * self.cases

        def of_rows(rows: slice) -> Floats:
            roots = np.sqrt(weights[rows])
            x = self.x[:, rows] * roots
            return np.column_stack([np.dot(x, x.T), np.dot(x, roots * r[rows])])

        return sum_over_blocks(len(r), 6 * len(self.x), of_rows)

    def step(self, weights: Floats, r: Floats) -> Floats:
        """The weighted fit to the residuals. What no row with weight decides stays as it is."""
        products = self.products(weights, r)
        return np.asarray(np.linalg.lstsq(products[:, :-1], products[:, -1], rcond=None)[0])

    def median_size(self, r: Floats) -> float:
        if self.cases is None:
            return float(quantiles(np.abs(r), np.array([0.5]))[0])
        order = np.argsort(np.abs(r))
        shares = np.cumsum(self.cases[order]) / self.count
        middle = np.searchsorted(shares, [0.5 - 1e-12, 0.5 + 1e-12])
        return float(np.abs(r[order[middle]]).mean())

    def huber_scale(self, r: Floats, s: float, k: float) -> float:
        """A step towards the s at which the mean of min(r, k s)² is what normal errors give."""
        inside = special.erf(k / np.sqrt(2))
        expected = inside + k * k * (1 - inside) - k * np.exp(-k * k / 2) * np.sqrt(2 / np.pi)
        clipped = self.total(np.square(np.minimum(np.abs(r) / s, k)))
        return s * float(np.sqrt(clipped / (expected * (self.count - len(self.x)))))

    @cached_property
    def rounding(self) -> float:
        return ROUNDING * self.median_size(self.y)


@dataclass(frozen=True, eq=False)
class Fit:
    b: Floats
    s: float
    w: Floats
    changes: list[float]
    converged: bool


def m_estimate(problem: Problem, control: Control, b: Floats, fixed_scale: float | None) -> Fit:
    """By R's rule for stopping, unless a step is still large beside the scale.

    That rule compares a step with all the residuals, so one gross outlier would stop it at once.
    """
    r, changes = problem.residuals(b), list[float]()
    # R's first scale has one of two roundings of the same constant.
    consistency = 1.4826 if problem.cases is None else 1 / MEDIAN_SIZE
    s = consistency * problem.median_size(r) if fixed_scale is None else fixed_scale
    for _ in range(control.maxit or PATIENT_ITERATIONS):
        if fixed_scale is None and s > 0:
            is_mad = control.scale_est == "MAD"
            s = (
                problem.median_size(r) / MEDIAN_SIZE
                if is_mad
                else problem.huber_scale(r, s, control.k2)
            )
        if s <= problem.rounding:  # Most of the rows are fitted exactly.
            return Fit(b, 0.0, (np.abs(r) <= 1000 * problem.rounding).astype(float), changes, True)
        w = control.weight(r / s)
        b = b + problem.step(w, r)
        before, r = r, problem.residuals(b)
        moved = float(np.linalg.norm((r - before) / s))
        changes.append(moved / (float(np.linalg.norm(before / s)) or 1))
        if changes[-1] <= control.acc and moved <= 100 * control.acc * np.sqrt(len(r)):
            return Fit(b, s, w, changes, True)
    return Fit(b, s, w, changes, False)


def resistant_start(
    problem: Problem, misfit: Callable[[Floats], Floats], tries: int, seed: int | None
) -> Floats:
    """The best fit through p rows. What they leave open is taken from least squares."""
    b, random = problem.least_squares(), np.random.default_rng(seeds(seed))
    return b + best_exact_fit(problem.x, problem.residuals(b), misfit, tries, random)


def trimmed_squares(p: int, r: Floats) -> Floats:
    """For each row of ``r``, the sum of the smaller half of its squares."""
    return np.asarray(np.sort(r * r)[:, : r.shape[1] // 2 + (p + 1) // 2].sum(axis=1))


def s_scale_step(p: int, r: Floats, s: Floats) -> Floats:
    """Towards the s at which the bisquare's rho(r / s), which rises to 1, sums to (n - p) / 2."""
    inside = 1 - np.minimum(np.square(r / (K0 * s[..., None])), 1)
    n = r.shape[-1]
    return np.asarray(s * np.sqrt((n - (inside * inside * inside).sum(axis=-1)) / ((n - p) / 2)))


def s_scales(p: int, r: Floats) -> Floats:
    """For each row of ``r``; infinite for those that are sure not to have the least."""
    scales, rivals = np.full(len(r), np.inf), np.arange(len(r))
    s = np.maximum(np.median(np.abs(r), axis=1) / MEDIAN_SIZE, 1e-300)
    for _ in range(30):
        s = np.maximum(s_scale_step(p, r[rivals], s), 1e-300)
        close = s <= 1.5 * s.min()
        rivals, s = rivals[close], s[close]
    scales[rivals] = s
    return scales


def s_estimate(problem: Problem, seed: int | None) -> tuple[Floats, float]:
    """The coefficients of least S-scale, and that scale (Salibian-Barrera and Yohai 2006)."""
    p = len(problem.x)
    b = resistant_start(problem, partial(s_scales, p), min(500 * p, 3000), seed)
    r = problem.residuals(b)
    s = float(s_scales(p, r[None])[0])
    for _ in range(PATIENT_ITERATIONS):
        if s <= problem.rounding:
            break
        b = b + problem.step(bisquare(np.abs(r) / (K0 * s)), r)
        r = problem.residuals(b)
        if abs((following := float(s_scale_step(p, r, np.array(s)))) / s - 1) < 1e-5:
            break
        s = following
    return b, s


def error_deviation(problem: Problem, control: Control, fit: Fit) -> float:
    """The root of what multiplies (X'X)⁻¹ in the covariance."""
    if not fit.s:
        return 0.0
    u, n, p = problem.residuals(fit.b) / fit.s, problem.count, len(problem.x)
    slopes = control.slope(u)
    mean = np.float64(problem.total(slopes) / n)
    correction = 1 + p / n * problem.total(np.square(slopes - mean)) / (n - 1) / mean**2
    spread = np.sqrt(problem.total(np.square(u * control.weight(u))) / (n - p))
    return float(fit.s * spread * correction / mean) if mean > 0 else np.nan


def _problem(frame: ModelFrame, rows: CodedRows, control: Control) -> tuple[Orthonormal, Problem]:
    if len(rows.responses) != 1:
        raise DataError(
            f"rlm takes one response, and '{frame.recipe.written['response']}' has more."
        )
    columns = Orthonormal.of(frame.design.layout, frame.design.intercept, rows, rows.weights)
    y = rows.responses[0][columns.counted] - columns.offset
    problem = Problem(columns.x, y, None, columns.scatter.weight)
    if np.abs(problem.y).max() > 1e140:
        raise LimitError("The response is too large to square: the limit is 1e140. Rescale it.")
    if rows.weights is not None and control.wt_method == "case":
        if control.method == "MM":
            raise Error("method='MM' takes no case weights. Repeat the rows instead.")
        problem = replace(problem, cases=columns.weights)
    elif rows.weights is not None:
        roots = np.sqrt(columns.weights)
        problem = replace(problem, x=problem.x * roots, y=y * roots)
    if problem.count <= max(columns.rank, 1):
        raise DataError(f"A robust fit of {columns.rank} coefficients needs more cases than that.")
    return columns, problem


def _start(
    frame: ModelFrame, columns: Orthonormal, problem: Problem, control: Control, init: Any
) -> Floats:
    if not isinstance(init, str):
        return columns.parameters(vector(init, frame.design.columns, "init"))
    if choose("init", init, ("ls", "lts")) == "lts":
        return resistant_start(problem, partial(trimmed_squares, columns.rank), 500, control.seed)
    return problem.least_squares()


@np.errstate(all="ignore")
def _fitted(
    frame: ModelFrame, control: Control, init: Any, purpose: str = "Fitting again"
) -> RobustModel:
    rows = frame.rows(purpose)
    columns, problem = _problem(frame, rows, control)
    with suited_blas(columns.count, columns.rank):
        if control.method == "MM":
            fit = m_estimate(problem, control, *s_estimate(problem, control.seed))
        else:
            fit = m_estimate(problem, control, _start(frame, columns, problem, control, init), None)
        r, deviation = problem.residuals(fit.b), error_deviation(problem, control, fit)
    w = np.zeros(rows.count)
    w[columns.counted] = fit.w if problem.cases is None else fit.w * problem.cases
    coefficients = Coefficients(
        frame.design.columns,
        columns.coefficients(fit.b),
        columns.inverse / np.sqrt(columns.scatter.weight),
        deviation,
        aliasing=columns.aliasing(frame.design),
    )
    if problem.count - columns.rank > FEW:
        names: tuple[str, ...] = ("Min", "1Q", "Median", "3Q", "Max")
        shown = quantiles(r, np.linspace(0, 1, 5))
    else:
        names, shown = tuple(map(str, rows.index[columns.counted])), r
    return RobustModel(
        s=fit.s,
        converged=fit.converged,
        conv=np.array(fit.changes),
        deviance=problem.total(r * r),
        df_residual=problem.count - columns.rank,
        _coefficients=coefficients,
        _log_weights=0.0 if rows.weights is None else float(np.log(columns.weights).sum()),
        _residual_summary=ResidualSummary("Residuals:", names, shown[None]),
        _control=control,
        _init=init if isinstance(init, str) else "ls",
        _frame=frame,
        _w=w,
    )


@saved("rlm")
@record
class RobustModel(Result):
    """What `rlm` returns."""

    s: float
    """The robust scale of the errors. 0 where most rows are fitted exactly."""
    converged: bool
    """Whether the residuals settled."""
    conv: Floats
    """Their relative change in each iteration."""
    deviance: float
    """The weighted sum of squared residuals, outliers and all."""
    df_residual: Any
    """The cases less the rank, as the summary prints it."""
    _coefficients: Coefficients
    _log_weights: float
    _residual_summary: ResidualSummary
    _control: Control
    _init: str
    _frame: ModelFrame
    _w: Floats | None = field(default=None, metadata=ROWS)

    formula = frame.formula
    nobs = frame.nobs
    term_labels = design.term_labels
    xlevels = design.xlevels
    weights = design.weights
    fitted_values = mean_predictions.fitted_values
    residuals = mean_predictions.residuals
    model_matrix = design.model_matrix

    tidy = wald.tidy
    predict = mean_predictions.predict
    augment = mean_predictions.augment
    vcov = wald.vcov
    confint = wald.confint
    linear_hypothesis = hypothesis.linear_hypothesis
    anova = wald_terms.anova
    aic = likelihood.aic
    bic = likelihood.bic
    drop1 = selection.drop1
    add1 = selection.add1
    hatvalues = influence.hatvalues
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    joint_tests = marginal.joint_tests
    cross_validate = cross_validation.cross_validate

    @property
    def coefficients(self) -> pd.Series[float]:
        """NaN for a column that earlier ones explain."""
        return self._coefficients.series()

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return len(self._coefficients.kept)

    @property
    def sigma(self) -> float:
        """The same as `s`."""
        return self.s

    @property
    def w(self) -> pd.Series[float]:
        """psi(u) / u in the last iteration, times any case weight. It is small for an outlier."""
        rows = self._frame.rows("A robustness weight")
        return rows.series(self._robustness.copy())

    @property
    def notes(self) -> tuple[str, ...]:
        """What the summary warns of."""
        if not self.converged:
            return (f"Warning: the algorithm did not converge in {len(self.conv)} iterations.",)
        exact = "Warning: most rows are fitted exactly, so there is no error to test against."
        return () if self.s else (exact,)

    def log_lik(self) -> float:
        """As in R, that of normal errors with these residuals. The fit does not maximise it."""
        n, log_weights = self.nobs, self._log_weights
        with np.errstate(divide="ignore"):
            return float(log_weights - n * (np.log(2 * np.pi * self.deviance / n) + 1)) / 2

    def glance(self) -> pd.DataFrame:
        """The measures of fit in one row, with broom's columns."""
        row = {"sigma": self.s, "converged": self.converged, "log_lik": self.log_lik()}
        row |= {"AIC": self.aic(), "BIC": self.bic(), "deviance": self.deviance, "nobs": self.nobs}
        return pd.DataFrame([row])

    def summary(self, method: str = "XtX", *, correlation: bool = False) -> RobustSummary:
        """R's table of coefficients. ``"XtWX"`` weights X'X by psi(u) / u over its mean."""
        coefficients = self._coefficients
        if choose("method", method, ("XtX", "XtWX")) == "XtWX":
            coefficients = replace(coefficients, root=self._reweighted_root())
        return RobustSummary(self, coefficients, flag("correlation", correlation))

    def plot(self, which: Any = None, *, terms: Any = None, ax: Axes | None = None) -> Figure:
        """The plots of `lm`, with the same arguments. Residuals are standardised by `s`."""
        if effects.are_wanted(which, terms):
            return effects.plot_effects(
                self, terms, lambda rows: rows.responses[0] - self._predictions(rows), ax
            )
        own, title = self._influence, str(self._frame.recipe.formula)
        fitted = self._predictions(own.rows)
        return own.plot(fitted, own.rows.responses[0] - fitted, which, title, ax)

    def update(self, formula: Any = None, data: Data = None, **options: Any) -> RobustModel:
        """Fit again with changes, as R's ``update`` does. The options are those of `rlm`."""
        changes = {x.name: options.pop(x.name) for x in fields(Control) if x.name in options}
        if "psi" in changes or "method" in changes:
            changes = dict.fromkeys("kabc") | {"psi": "huber"} | changes
        control, init = replace(self._control, **changes), options.pop("init", self._init)
        given = options if data is None else options | {"data": data}
        return _fitted(refit.updated(self._frame, formula, given), control, init)

    def _means_basis(self) -> Basis:
        """As in emmeans, tests are on z, and no degrees of freedom are shown."""
        return Basis(replace(self._coefficients, df=np.inf), shows_df=False)

    def _refit(self, frame: ModelFrame) -> RobustModel:
        return _fitted(frame, self._control, self._init)

    def _predictions(self, rows: CodedRows) -> Floats:
        return prediction.linear_predictor(self._frame.design, self._coefficients, rows)

    def _standard_errors(self, rows: CodedRows) -> Floats:
        """As in R, the variance of a prediction is s² x'(X'X)⁻¹x."""
        at_scale = replace(self._coefficients, scale=self.s)
        return prediction.standard_errors(self._frame.design, at_scale, rows)

    def _own_columns(self) -> dict[str, Floats]:
        return {"_hat": self._influence.hat[:, 0].copy(), "_w": self._robustness.copy()}

    def _reweighted_root(self) -> Floats:
        """A root of (X'WX)⁻¹, where W is psi(u) / u over its mean."""
        columns, problem = _problem(self._frame, self._frame.rows("method='XtWX'"), self._control)
        r = problem.residuals(columns.parameters(self._coefficients.values))
        w = self._control.weight(r / self.s) if self.s else np.ones_like(r)
        sizes, axes = np.linalg.eigh(problem.products(w, r)[:, :-1])
        if np.any(sizes <= 1e-12 * sizes.max(initial=0)):
            raise DataError("X'WX is singular: some coefficient rests on rows without weight.")
        return np.asarray(
            columns.inverse @ axes * np.sqrt(np.average(w, weights=columns.weights) / sizes)
        )

    @property
    def _robustness(self) -> Floats:
        if self._w is None:
            raise DataError("The robustness weights belong to rows that this model does not hold.")
        return self._w

    @property
    def _last_weights(self) -> Floats:
        prior = self._frame.rows().weights
        if prior is None or self._control.wt_method == "case":
            return self._robustness
        return prior * self._robustness

    @cached_property
    def _solution(self) -> Solution:
        """Of the last iteration's least squares."""
        design, rows, w = self._frame.design, self._frame.rows("Leverage"), self._last_weights
        scatter = Reducer(design.layout, rows, np.flatnonzero(w)).scatter(rows.responses, w)
        return Solution.of(design, scatter)

    @cached_property
    def _influence(self) -> influence.Influence:
        solution, rows = self._solution, self._frame.rows("Leverage")
        r = rows.responses[0] - self._predictions(rows)
        if rows.weights is not None and self._control.wt_method != "case":
            r = r * np.sqrt(rows.weights)
        # An outlier whose weight is 0 is still a row to be shown.
        least = np.finfo(float).tiny * (1 if rows.weights is None else rows.weights > 0)
        weights = np.maximum(self._last_weights, least)
        return influence.Influence(rows, solution, weights, r[:, None], r[:, None], self.s**2)

    @property
    def _parameter_count(self) -> int:
        return self.rank + 1

    @property
    def _call(self) -> str:
        control = self._control
        shown = {"method": '"MM"'} if control.method == "MM" else {"psi": f'"{control.psi}"'}
        return self._frame.recipe.call("rlm", **shown)

    def _dropped_lines(self) -> list[str]:
        return [f"  {dropped_note(self._frame.dropped)}"] * bool(self._frame.dropped)

    def _blocks(self) -> Sequence[Block]:
        count = len(self.conv)
        ending = f"Converged in {count} iterations"
        if not self.converged:
            ending = f"Ran {count} iterations without convergence"
        lines = [f"Degrees of freedom: {self.nobs} total; {self.nobs - self.rank} residual"]
        lines += [*self._dropped_lines(), f"Scale estimate: {format_number(signif(self.s, 3))}"]
        closing = Text(
            "\n".join(lines), {"nobs": self.nobs, "df": self.nobs - self.rank, "s": self.s}
        )
        shown = Vector.of(self.coefficients, title="Coefficients:")
        return [CallLine(self._call), Text(ending), BLANK, shown, BLANK, closing]

    _function = "rlm"
    _usual_test = "F"
    _score_terms = wald_terms.single_terms


@saved("rlm_summary")
@record
class RobustSummary(Result):
    """What a robust model's ``summary()`` returns."""

    _fit: RobustModel
    _coefficients: Coefficients
    _with_correlation: bool

    @property
    def coefficients(self) -> pd.DataFrame:
        """Estimates, standard errors and their ratios, without the aliased columns."""
        return mass_tables.values_and_errors(self._coefficients)

    @property
    def table(self) -> pd.DataFrame:
        """The same as `coefficients`."""
        return self.coefficients

    @property
    def sigma(self) -> float:
        """The robust scale."""
        return self._fit.s

    @property
    def stddev(self) -> float:
        """The scale of the standard errors."""
        return self._coefficients.scale

    @property
    def cov_unscaled(self) -> pd.DataFrame:
        """The coefficients' covariance over `stddev` squared."""
        return self._coefficients.unscaled()

    @property
    def correlation(self) -> pd.DataFrame:
        """The coefficients' correlations."""
        return self._coefficients.correlation()

    def tidy(self) -> pd.DataFrame:
        """A row for each coefficient, with broom's columns."""
        return self._coefficients.tidy()

    def _blocks(self) -> Sequence[Block]:
        fit, shown = self._fit, self._fit._residual_summary
        aliased = len(self._coefficients.names) - fit.rank
        note = f" ({aliased} not defined because of singularities)" if aliased else ""
        scale, df = format_number(signif(fit.s, 4)), format_number(fit.df_residual)
        lines = [f"Residual standard error: {scale} on {df} degrees of freedom"]
        blocks: list[Block] = [
            BLANK,
            CallLine(f"Call: {fit._call}", title=""),
            Vector(shown.values[0], shown.names, title=shown.title, digits=mass_tables.DIGITS),
            BLANK,
            mass_tables.in_one_format(self.coefficients, f"Coefficients:{note}"),
            BLANK,
            Text("\n".join(lines + fit._dropped_lines()), {"sigma": fit.s, "df": fit.df_residual}),
        ]
        if self._with_correlation and fit.rank > 1:
            blocks += [BLANK, mass_tables.correlations(self._coefficients)]
        return [*blocks, BLANK, Text("\n".join(fit.notes))] if fit.notes else blocks
