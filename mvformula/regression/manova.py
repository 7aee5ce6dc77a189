"""The multivariate analysis of variance of Y = X B + E.

Each term has a matrix H of sums of squares and products, given the terms before it, and the
residuals have E. The four tests are functions of the eigenvalues r of E⁻¹H: Pillai's is the sum of
r / (1 + r), Wilks' the product of 1 / (1 + r), Hotelling and Lawley's the sum of r, and Roy's the
largest (Anderson 2003, An Introduction to Multivariate Statistical Analysis, chapter 8).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.anova import MULTIVARIATE, AnovaTable
from mvformula.core.frame import Data, RowOptions
from mvformula.core.names import labels
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample, fit_sample
from mvformula.display.blocks import Block
from mvformula.errors import FormulaError, checked_call, flag, match_arg
from mvformula.formula import roles
from mvformula.numerics.arrays import Floats
from mvformula.numerics.least_squares import LeastSquares
from mvformula.numerics.triangular import inverse
from mvformula.postfit import collinearity, design, influence, refit
from mvformula.regression import (
    anova,
    aov_tables,
    lm,
    lm_rows,
    lm_summary,
    multivariate_hypothesis,
    responses,
)
from mvformula.regression.lm_protocol import ResidualSummary, solution_of
from mvformula.regression.multivariate_tests import ErrorMatrix
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@checked_call
def manova(
    formula: str,
    data: Data = None,
    *,
    weights: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> Manova:
    """Fit a multivariate analysis of variance, as R's ``manova`` does.

    The model is Y = X B + E, and each term is tested by the eigenvalues of E⁻¹H.

    Parameters
    ----------
    formula
        With several responses on its left, as in ``"cbind(y1, y2) ~ group"``.
    data, weights, contrasts, subset, na_action, env
        As for `lm`.

    Returns
    -------
    A `Manova`.

    References
    ----------
    Anderson (2003), An Introduction to Multivariate Statistical Analysis, chapter 8.

    Examples
    --------
    >>> fit = mv.manova("cbind(Sepal.Length, Sepal.Width) ~ Species", mv.datasets.load("iris"))
    >>> fit.summary("Wilks")["Wilks"].round(4).tolist()
    [0.1665, nan]
    """
    sample = fit_sample(formula, data, roles.RESPONSE, weights=weights, contrasts=contrasts, **rows)
    return Manova(*lm.least_squares(sample))


@saved("manova")
@record
class Manova(Result):
    """What `manova` returns, and `aov` for several responses."""

    coefficients: pd.DataFrame
    """NaN for a column that earlier ones explain."""
    _squares: LeastSquares
    _frame: Sample
    _residual_summary: ResidualSummary | None = None
    _function: str = "manova"

    def __post_init__(self) -> None:
        if len(self._frame.design.responses) < 2:
            raise FormulaError(
                "manova needs several responses, as in 'cbind(y1, y2) ~ group'. For one, use aov."
            )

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

    summary_aov = aov_tables.summary_aov
    summary_lm = lm_summary.summaries
    predict = lm_rows.predict
    augment = lm_rows.augment
    plot = lm_rows.plot
    model_matrix = design.model_matrix
    add_rows = lm.add_rows
    update = refit.update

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

    def summary(self, test: str | None = None, *, intercept: bool = False) -> Any:
        """Test each term given those before it.

        ``test`` is ``"Pillai"``, ``"Wilks"``, ``"Hotelling-Lawley"`` or ``"Roy"``. The default is
        the first or, for a fit by `aov`, a table for each response.
        """
        if test is None and self._function == "aov":
            return self.summary_aov(intercept=intercept)
        test = match_arg("test", "Pillai" if test is None else test, MULTIVARIATE)
        effects = anova.sequential_effects(self._frame, flag("intercept", intercept))
        columns = anova.multivariate_columns(effects, self._solution, test, test)
        table = AnovaTable(anova.row_labels(effects), columns, _note=aov_tables.missing_note(self))
        roots = [*(effect for _, effect in effects), self._squares.residual_factor]
        return manova_summary(table, roots, self._frame.design.response_names)

    def tidy(self, test: str | None = None, *, intercept: bool = False) -> pd.DataFrame:
        """The rows of `summary`."""
        return pd.DataFrame(self.summary(test, intercept=intercept).tidy())

    def glance(self) -> pd.DataFrame:
        """The measures of fit, in a row for each response."""
        return self.summary_lm().glance()

    def _refit(self, frame: Sample) -> Manova:
        return Manova(*lm.least_squares(frame), _function=self._function)

    _blocks = aov_tables.blocks
    _solution = cached_property(solution_of)
    _influence = cached_property(lm_rows.influence_of)
    _for_saving = lm_summary.with_residual_summary


def manova_summary(
    table: AnovaTable, roots: Sequence[Floats], names: Sequence[str]
) -> ManovaSummary:
    """``roots`` has, for each row of the table, a matrix whose cross-products are its H or E."""
    index = labels(names)
    ss = {
        row: pd.DataFrame(x.T @ x, index, index) for row, x in zip(table.rows, roots, strict=True)
    }
    error = ErrorMatrix(inverse(roots[-1]), int(table["Df"].iloc[-1]))
    values = np.reshape([error.eigenvalues(root) for root in roots[:-1]], (-1, len(names)))
    return ManovaSummary(ss, pd.DataFrame(values, pd.Index(table.rows[:-1])), table)


@saved("manova_summary")
@record
class ManovaSummary(Result):
    """It prints as in R. ``table`` is its DataFrame, and ``["Pr(>F)"]`` gives a column."""

    ss: dict[str, pd.DataFrame]
    """The sums of squares and products of each term, and of the residuals."""
    eigenvalues: pd.DataFrame
    """Those of E⁻¹H, a row for each term."""
    _anova: AnovaTable

    @property
    def table(self) -> pd.DataFrame:
        """The numbers, unrounded and under R's headings."""
        return self._anova.table

    @property
    def stats(self) -> pd.DataFrame:
        """R's name for `table`."""
        return self.table

    def __getitem__(self, column: str) -> pd.Series[float]:
        return self._anova[column]

    def tidy(self) -> pd.DataFrame:
        """The table with broom's column names."""
        return self._anova.tidy()

    def glance(self) -> pd.DataFrame:
        """The residual degrees of freedom."""
        return self._anova.glance()

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """A bar for each term's statistic."""
        return self._anova.plot(ax=ax)

    def _blocks(self) -> Sequence[Block]:
        return self._anova._blocks()
