"""The correlation of each pair of columns with its test, as psych's ``corr.test`` gives them.

Each pair uses the n rows in which both are known. Pearson's and Spearman's r are tested by
t = r sqrt((n - 2) / (1 - r²)), and Kendall's tau by its normal approximation (Revelle 2024).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core.frame import Data, RowOptions, coded_rows, dropped_blocks
from mvformula.core.measures import plain_variables, prepare_ungrouped
from mvformula.core.multiplicity import METHODS as ADJUSTMENTS
from mvformula.core.result import Result, record
from mvformula.descriptive.covariances import CrossProducts
from mvformula.display.blocks import Block, Table, Vector
from mvformula.errors import DataError, checked_call, match_arg, proportion
from mvformula.formula.design import MAX_SQUARE
from mvformula.htests.cor_test import METHODS, correlation, kendall, t_of
from mvformula.htests.p_adjust import p_adjust
from mvformula.htests.tails import p_of_t
from mvformula.numerics.arrays import Floats
from mvformula.numerics.quantiles import map_columns
from mvformula.numerics.ranks import midranks
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@checked_call
def cor_tests(
    formula: Any,
    data: Data = None,
    *,
    method: str = "pearson",
    use: str = "pairwise",
    adjust: str = "holm",
    **rows: Unpack[RowOptions],
) -> CorrelationTests:
    """Correlate each pair of columns, and test each, allowing for the number of tests.

    Each p-value is that of `cor_test` with ``exact=False``.

    Parameters
    ----------
    formula
        A table alone, or ``"~ a + b + c"``.
    method
        ``"pearson"``, ``"kendall"`` or ``"spearman"``.
    use
        ``"pairwise"`` takes the rows in which both columns are known, and ``"complete"`` those in
        which all are.
    adjust
        A method of `p_adjust`.
    data, **rows
        As for `lm`.

    Returns
    -------
    CorrelationTests
        With ``r``, ``n`` and ``p``. As in psych, ``p`` is adjusted above its diagonal.

    References
    ----------
    Revelle (2024), psych: Procedures for Psychological, Psychometric, and Personality Research.

    Examples
    --------
    >>> tests = mv.cor_tests("~ mpg + wt + hp", mv.datasets.load("mtcars"))
    >>> round(float(tests.r.loc["mpg", "wt"]), 4)
    -0.8677
    """
    method, adjust = match_arg("method", method, METHODS), match_arg("adjust", adjust, ADJUSTMENTS)
    pairwise = match_arg("use", use, ("pairwise.complete.obs", "complete.obs")) != "complete.obs"
    recipe, source = prepare_ungrouped(formula, data, rows)
    variables = plain_variables(recipe)
    design, coded = coded_rows(recipe, source, keep_incomplete=pairwise)
    coded.evaluated.refuse_infinite(coded.kept)
    columns = [coded.take(column) for at in variables for column in coded.numbers[at]]
    if not 2 <= len(columns) <= MAX_SQUARE:
        raise DataError(f"cor_tests takes from 2 to {MAX_SQUARE:,} columns, not {len(columns):,}.")
    if coded.count < 3:
        raise DataError(f"A correlation's test needs at least 3 rows, and there are {coded.count}.")
    r, n, p = _matrices(columns, method)
    above = np.triu_indices(len(r), 1)
    p[above] = p_adjust(p[above], adjust)
    names = pd.Index(design.names)
    return CorrelationTests(
        pd.DataFrame(r, names, names),
        pd.DataFrame(n.astype(int), names, names),
        pd.DataFrame(p, names, names),
        method,
        adjust,
        coded.count,
        coded.offered - coded.count,
    )


def _matrices(columns: list[Floats], method: str) -> tuple[Floats, Floats, Floats]:
    """r, n and p. A pair in which a column is constant has NaN."""
    count = len(columns[0])
    if method == "spearman":
        columns = map_columns(_ranks, columns, count)
    sums = CrossProducts.of(columns, count).pairwise
    r, n = sums.cor, sums.counts
    p = np.where(np.isnan(r), np.nan, 0.0)
    if method != "pearson":
        # Spearman's ranks are taken again where the other column's gaps remove some rows.
        again = n < np.maximum.outer(n.diagonal(), n.diagonal())
        for i, j in np.argwhere(np.triu((again | (method == "kendall")) & ~np.isnan(r), 1)):
            known = ~(np.isnan(columns[i]) | np.isnan(columns[j]))
            x, y = columns[i][known], columns[j][known]
            if method == "kendall":
                test = kendall(x, y, "two.sided", exact=False, continuity=False)
                r[i, j], p[i, j] = test.estimate, test.p_value
            else:
                r[i, j] = correlation(_ranks(x), _ranks(y))
            r[j, i], p[j, i] = r[i, j], p[i, j]
    return r, n, p if method == "kendall" else p_of_t(t_of(r, n), n - 2, "two.sided")


def _ranks(values: Floats) -> Floats:
    """Gaps stay gaps."""
    ranks, known = np.full(len(values), np.nan), ~np.isnan(values)
    ranks[known] = midranks(values[known])[0]
    return ranks


@saved("cor_tests")
@record
class CorrelationTests(Result):
    """What `cor_tests` returns."""

    r: pd.DataFrame
    """The correlations."""
    n: pd.DataFrame
    """The rows that each used."""
    p: pd.DataFrame
    """The p-values: adjusted above the diagonal, and as they are below it."""
    method: str
    """The kind of correlation."""
    adjust: str
    """The adjustment of the p-values."""
    nobs: int
    """The number of rows read."""
    dropped: int
    """The number left out for missing values."""

    def tidy(self) -> pd.DataFrame:
        """A row for each pair of columns."""
        names, p = self.r.index, self.p.to_numpy()
        i, j = np.triu_indices(len(names), 1)
        columns = {
            "column1": names[i],
            "column2": names[j],
            "estimate": self.r.to_numpy()[i, j],
            "n": self.n.to_numpy()[i, j],
            "p_value": p[j, i],
            "adj_p_value": p[i, j],
        }
        return pd.DataFrame(columns)

    def glance(self) -> pd.DataFrame:
        """The method and the adjustment in one row."""
        return pd.DataFrame([{"method": self.method, "adjust": self.adjust, "nobs": self.nobs}])

    def plot(self, alpha: float = 0.05, *, ax: Axes | None = None) -> Figure:
        """The correlations in colour. A star marks an adjusted p-value under ``alpha``."""
        from mvformula.plots.everyday import starred_correlations

        starred = np.triu(self.p.to_numpy() < proportion("alpha", alpha), 1)
        title = f"* p < {alpha:g}" + ("" if self.adjust == "none" else f", {self.adjust} adjusted")
        return starred_correlations(self.r.to_numpy(), starred | starred.T, self.r.index, title, ax)

    def _blocks(self) -> list[Block]:
        r, n, p = self.r, self.n, self.p
        sizes: Block = Table(n, title="Sample Size")
        if np.ptp(n.to_numpy()) == 0:
            sizes = Vector(n.to_numpy()[0, :1], title="Sample Size")
        note = " (Entries above the diagonal are adjusted for multiple tests.)"
        return [
            Table(r, title="Correlation matrix", decimals=2),
            sizes,
            Table(p, title="Probability values" + note * (self.adjust != "none"), decimals=2),
            *dropped_blocks(self.dropped),
        ]
