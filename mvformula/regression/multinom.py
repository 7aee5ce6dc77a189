"""Multinomial logistic regression: log(p_k / p_1) = x'b_k for each class k after the first.

A row with the count y_k in each class, and n in all, adds the sum of y_k log p_k to the
log-likelihood. Its score for b_k is (y_k - n p_k) x, and the information between b_k and b_l is
n p_k (1[k = l] - p_l) x x'. Newton's method finds the maximum (Agresti 2013, Categorical Data
Analysis, section 8.1).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.aliasing import Aliasing
from mvformula.core.anova import AnovaTable
from mvformula.core.class_labels import class_index
from mvformula.core.coefficients import Coefficients, Parameters, interval_frame, positions_of
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_blocks, model_frame
from mvformula.core.names import labels
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, CallLine, Table, Text, Vector
from mvformula.errors import DataError, FormulaError, checked_call, flag, listing, whole_number
from mvformula.formula import roles
from mvformula.formula.coded import CodedRows
from mvformula.formula.layout import Layout
from mvformula.numerics.arrays import Floats
from mvformula.numerics.memory import allocate
from mvformula.numerics.newton import Derivatives, LogLikelihood, Maximum
from mvformula.postfit import (
    classification,
    cross_validation,
    design,
    hypothesis,
    likelihood,
    outcomes,
    refit,
    selection,
    wald,
)
from mvformula.postfit.means import marginal
from mvformula.postfit.means.basis import Basis
from mvformula.postfit.means.classes import nominal_basis
from mvformula.regression import categorical, mass_tables
from mvformula.regression.orthonormal import Orthonormal
from mvformula.saved import saved


@checked_call
def multinom(
    formula: str,
    data: Data = None,
    *,
    weights: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> MultinomialModel:
    """Fit a multinomial logistic regression, as nnet's ``multinom`` does.

    The log odds of each class against the first are linear: log(p_k / p_1) = x'b_k.

    Parameters
    ----------
    formula
        An R formula. The response is a factor, text or whole numbers, or ``cbind(a, b, c)`` with
        a count for each class. An offset needs a response of two classes.
    weights
        An R expression or an array: the number of cases that each row stands for.
    data, contrasts, subset, na_action, env
        As for `glm`.

    Returns
    -------
    A `MultinomialModel`.

    References
    ----------
    Venables and Ripley (2002), Modern Applied Statistics with S, section 7.3.

    Examples
    --------
    >>> fit = mv.multinom("Species ~ Sepal.Length", mv.datasets.load("iris"))
    >>> fit.coefficients["Sepal.Length"].round(2).to_dict()
    {'versicolor': 4.82, 'virginica': 6.85}
    """
    read = model_frame(formula, data, roles.RESPONSE, weights=weights, contrasts=contrasts, **rows)
    return _fitted(read, purpose="")


def probabilities(log_odds: Floats) -> tuple[Floats, Floats]:
    """p and log p, a row for each class, from the log odds of those after the first."""
    eta = np.vstack([np.zeros(log_odds.shape[1]), log_odds])
    eta -= eta.max(axis=0)
    odds = np.exp(eta)
    total = odds.sum(axis=0)
    return odds / total, eta - np.log(total)


def derivatives(columns: Orthonormal, counts: Floats, b: Floats, rows: slice) -> Derivatives:
    """``counts`` has a row for each class, and ``b`` runs class by class."""
    x, y, n = columns.block(rows), counts[:, rows], columns.weights[rows]
    classes, size = len(y), len(x)
    p, logs = probabilities(np.dot(b.reshape(classes - 1, size), x) + columns.offset[rows])
    score = np.dot(y[1:] - n * p[1:], x.T)
    # The sums of n p_k p_l x x'. Since 1 - p_k is the sum of the other p_l, they give all blocks.
    z = ((np.sqrt(n) * p)[:, None] * x).reshape(classes * size, len(n))
    information = -np.dot(z, z.T).reshape(classes, size, classes, size)
    each = np.arange(classes)
    information[each, :, each] = 0
    information[each, :, each] = -information.sum(axis=2)
    return (
        np.einsum("ij,ij", y, logs),
        score.ravel(),
        information[1:, :, 1:].reshape(len(b), len(b)),
    )


def maximise(
    layout: Layout, intercept: bool, rows: CodedRows, counts: Floats
) -> tuple[Orthonormal, Maximum]:
    """From the classes' shares of all the cases."""
    columns = Orthonormal.of(layout, intercept, rows, counts.sum(axis=0))
    totals = counts.sum(axis=1)
    start = np.tile(columns.projection(-columns.offset), (len(counts) - 1, 1))
    start[:, :intercept] += np.log(totals[1:, None] / totals[0])
    of_rows = partial(derivatives, columns, counts[:, columns.counted])
    return columns, LogLikelihood(of_rows, columns.count).maximise(start.ravel())


def class_counts(frame: ModelFrame, rows: CodedRows) -> tuple[tuple[str, ...], Floats]:
    """The classes, and a row for each with its counts times any weights."""
    names, weights = frame.design.responses, 1.0 if rows.weights is None else rows.weights
    if len(names) > 1:
        classes = tuple(name or str(at + 1) for at, name in enumerate(names))
        counts = np.array(rows.responses, dtype=float) * weights
        if counts.min() < 0 or not counts.any(axis=1).all() or len(set(classes)) < len(classes):
            raise DataError(
                f"The columns {listing(classes)} must have different names, and each hold counts: "
                "none negative, and not all 0."
            )
    else:
        classes, codes = categorical.weighted_classes(rows)
    parameters = (len(classes) - 1) * max(len(frame.design.columns), 1)
    categorical.refuse_unfit(frame, len(classes), 2, parameters)
    if len(names) <= 1:
        counts = allocate((len(classes), rows.count), "The classes' counts", copies=2)
        np.multiply(codes == np.arange(len(classes))[:, None], weights, out=counts)
    return classes, counts


def _fitted(frame: ModelFrame, purpose: str = "Fitting again") -> MultinomialModel:
    rows, design = frame.rows(purpose), frame.design
    classes, counts = class_counts(frame, rows)
    if rows.offset is not None and len(classes) > 2:
        raise FormulaError("An offset adds to one log odds, so it needs a response of two classes.")
    columns, best = maximise(design.layout, design.intercept, rows, counts)
    if not best.point.is_valid:
        raise DataError("The likelihood is not finite: the offset or the weights are too large.")
    by_class = best.point.parameters.reshape(len(classes) - 1, columns.rank)
    b = np.array([columns.coefficients(x) for x in by_class])
    return MultinomialModel(
        deviance=-2 * best.point.log_likelihood,
        converged=best.converged,
        separated=best.at_infinity,
        _classes=classes,
        _class_values=outcomes.class_values(rows, classes),
        _estimates=b,
        _covariance_root=np.kron(np.eye(len(b)), columns.inverse) @ best.covariance_root,
        _aliasing=columns.aliasing(design),
        _cases=float(columns.weights.sum()),
        _frame=frame,
    )


def _by_class(values: Floats, classes: Sequence[str], columns: Sequence[str]) -> Any:
    """As in R, a row for each class after the first, or a Series if there is only one."""
    if len(classes) == 2:
        return pd.Series(values.ravel(), labels(columns), copy=True)
    table = values.reshape(len(classes) - 1, len(columns))
    return pd.DataFrame(table, class_index(classes[1:]), labels(columns), copy=True)


@saved("multinom")
@record
class MultinomialModel(Result):
    """What `multinom` returns."""

    deviance: float
    """-2 log L, without the multinomial coefficients."""
    converged: bool
    """Whether a finite maximum was reached."""
    separated: bool
    """Whether the likelihood has no maximum, because some classes are told apart exactly."""
    _classes: tuple[str, ...]
    _class_values: pd.Series[Any]
    _estimates: Floats
    """A row for each class after the first."""
    _covariance_root: Floats
    _aliasing: Aliasing | None
    """Of the design's columns."""
    _cases: float
    _frame: ModelFrame
    steps: AnovaTable | None = None
    """The path that `step` took to this model: R's ``$anova``."""

    formula = frame.formula
    nobs = frame.nobs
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

    vcov = wald.vcov
    linear_hypothesis = hypothesis.linear_hypothesis
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    anova = categorical.anova
    log_lik = categorical.log_lik
    aic = likelihood.aic
    bic = categorical.bic
    extract_aic = categorical.extract_aic
    update = refit.update
    drop1 = selection.drop1
    add1 = selection.add1
    step = selection.step
    cross_validate = cross_validation.cross_validate
    confusion = classification.confusion
    roc = classification.roc

    @property
    def coefficients(self) -> Any:
        """A row for each class after the first, or a Series for two classes. NaN where aliased."""
        return _by_class(self._estimates, self._classes, self._frame.design.columns)

    @property
    def lev(self) -> list[str]:
        """The classes. The first is the reference."""
        return list(self._classes)

    @property
    def edf(self) -> int:
        """The number of coefficients that are not aliased."""
        return len(self._covariance_root)

    @property
    def df_residual(self) -> int:
        """As in R's ``anova``: one log odds for each row and class after the first, less `edf`."""
        return self._frame.used * (len(self._classes) - 1) - self.edf

    @property
    def residuals(self) -> Any:
        """Each row's share of cases in each class, less its probability."""
        rows = self._frame.rows("A residual")
        counts = class_counts(self._frame, rows)[1]
        with np.errstate(invalid="ignore"):
            shares = (counts / counts.sum(axis=0)).T
        return categorical.labelled(self, rows, shares - self._predictions(rows))

    def confint(self, parm: Parameters = None, level: float = 0.95) -> pd.DataFrame:
        """Wald intervals in each class, for the design's columns in ``parm`` or for all."""
        names, width = self._coefficients.names, self._estimates.shape[1]
        columns = positions_of(parm, self._frame.design.columns)
        chosen = [row * width + at for row in range(len(self._estimates)) for at in columns]
        limits = self._coefficients.limits(level)[chosen]
        return interval_frame(limits, [names[at] for at in chosen], level)

    def tidy(
        self, conf_int: bool = False, conf_level: float = 0.95, *, exponentiate: bool = False
    ) -> pd.DataFrame:
        """A row for each class and column. ``exponentiate`` gives odds ratios, as in broom."""
        table, columns = wald.tidy(self, conf_int, conf_level), self._frame.design.columns
        table["term"] = list(columns) * len(self._estimates)
        table.insert(0, "y_level", [label for label in self._classes[1:] for _ in columns])
        return wald.exponentiated(table) if flag("exponentiate", exponentiate) else table

    def summary(
        self, *, wald_ratios: bool = False, correlation: bool = False, digits: int = 7
    ) -> MultinomialSummary:
        """R's tables of coefficients and standard errors, to so many ``digits``.

        ``wald_ratios`` adds their ratios, and ``correlation`` the coefficients' correlations.
        """
        return MultinomialSummary(
            self,
            flag("wald_ratios", wald_ratios),
            flag("correlation", correlation),
            whole_number("digits", digits, 1, 15),
        )

    def _predictions(self, rows: CodedRows) -> Floats:
        of_class = partial(categorical.linear_predictor, self._frame, aliasing=self._aliasing)
        with np.errstate(all="ignore"):
            log_odds = np.array([of_class(b, rows=rows) for b in self._estimates])
            return probabilities(log_odds)[0].T

    def _means_basis(self, *, mode: str = "prob") -> Basis:
        return nominal_basis(self, self._classes, mode)

    def _refit(self, frame: ModelFrame) -> MultinomialModel:
        return _fitted(frame)

    def _submodels(self, frame: ModelFrame) -> Callable[[Layout], categorical.Submodel]:
        rows = frame.rows("Fitting again")
        counts = class_counts(frame, rows)[1]

        def fitted(layout: Layout) -> categorical.Submodel:
            point = maximise(layout, frame.design.intercept, rows, counts)[1].point
            df_residual = frame.used * (len(counts) - 1) - len(point.parameters)
            return categorical.Submodel(-2 * point.log_likelihood, df_residual)

        return fitted

    @cached_property
    def _coefficients(self) -> Coefficients:
        """Class by class, under the names of R's ``vcov``."""
        names, others, aliasing = self._frame.design.columns, self._classes[1:], self._aliasing
        if len(others) > 1:
            names = tuple(f"{label}:{name}" for label in others for name in names)
        if aliasing:
            sizes, slack = (np.tile(x, len(others)) for x in (aliasing.sizes, aliasing.slack))
            null_vectors = np.asarray(np.kron(np.eye(len(others)), aliasing.null_vectors))
            aliasing = Aliasing(null_vectors, sizes, slack)
        return Coefficients(
            names, self._estimates.ravel(), self._covariance_root, aliasing=aliasing
        )

    @property
    def _parameter_count(self) -> int:
        return self.edf

    def _around(self, tables: Sequence[Block]) -> list[Block]:
        call = CallLine(self._frame.recipe.call(self._function))
        closing = categorical.deviance_block(self.deviance, self.aic())
        return [call, *dropped_blocks(self._frame.dropped), BLANK, *tables, closing]

    def _blocks(self) -> Sequence[Block]:
        values = self.coefficients
        shown: Block = Text("No coefficients")
        if values.size:
            shown = (Vector.of if values.ndim == 1 else Table)(values, title="Coefficients:")
        return [*self._around([shown, BLANK]), *categorical.note_blocks(self.notes)]

    _function = "multinom"
    _models = "Multinomial Models"
    _outcomes = outcomes.of_labels
    _score_terms = categorical.single_terms


@saved("multinom_summary")
@record
class MultinomialSummary(Result):
    """What a multinomial model's ``summary()`` returns."""

    _fit: MultinomialModel
    _with_ratios: bool
    _with_correlation: bool
    _digits: int

    def _column(self, at: int) -> Any:
        fit = self._fit
        return _by_class(fit._coefficients.table[:, at], fit._classes, fit._frame.design.columns)

    @property
    def coefficients(self) -> Any:
        """The estimates."""
        return self._column(0)

    @property
    def standard_errors(self) -> Any:
        """From the inverse of the information."""
        return self._column(1)

    @property
    def wald_ratios(self) -> Any:
        """Each estimate over its standard error."""
        return self._column(2)

    @property
    def correlation(self) -> pd.DataFrame:
        """The coefficients' correlations."""
        return self._fit._coefficients.correlation()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each coefficient, with its error, z and p."""
        return self._fit._coefficients.frame()

    def tidy(self) -> pd.DataFrame:
        """As the model's."""
        return self._fit.tidy()

    def _blocks(self) -> Sequence[Block]:
        fit, count, digits = self._fit, 2 + self._with_ratios, self._digits
        if not fit.edf:
            return fit._blocks()
        titles = ("Coefficients:", "Std. Errors:", "Value/SE (Wald statistics):")
        if len(fit._classes) == 2:
            values, headings = (
                fit._coefficients.table[:, :count],
                ("Values", "Std. Err.", "Value/SE"),
            )
            names = fit._coefficients.names
            tables = [Table(values, names, headings[:count], title=titles[0], digits=digits)]
        else:
            tables = [
                Table(self._column(at), title=titles[at], digits=digits) for at in range(count)
            ]
        blocks = fit._around([block for table in tables for block in (table, BLANK)])
        if self._with_correlation and fit.edf > 1:
            blocks += [BLANK, mass_tables.correlations(fit._coefficients, digits=digits)]
        return [*blocks, *categorical.note_blocks(fit.notes)]
