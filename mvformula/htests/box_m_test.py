"""Box's M test that k groups share one covariance matrix of p variables.

With covariances S_i on v_i degrees of freedom, pooled as S on v, M = sum v_i log(|S| / |S_i|).
Box (1949) refers (1 - c) M to chi-squared on p (p + 1) (k - 1) / 2 degrees of freedom, where
c = (sum 1/v_i - 1/v) (2 p^2 + 3 p - 1) / (6 (p + 1) (k - 1)). That rejects too often in small
groups, so the p-value comes from the exact moments of exp(-M / 2) (Anderson 2003, section 10.4).
"""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from mvformula.core import frame
from mvformula.core.dependence import full_rank
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.core.measures import data_name, group_labels
from mvformula.core.result import record
from mvformula.core.sample import Sample, fit_sample
from mvformula.display.blocks import BLANK, Block, Text, Vector
from mvformula.display.numbers import format_pvalue
from mvformula.display.printable import Printout
from mvformula.errors import DataError, FormulaError, checked_call, listing, proportion
from mvformula.formula import roles
from mvformula.numerics.arrays import Floats
from mvformula.numerics.scatter import Scatter
from mvformula.numerics.upper_tail import upper_tail
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@checked_call
def box_m_test(formula: Any, data: Data = None, **rows: Unpack[RowOptions]) -> BoxMTest:
    """Test whether normal groups share one covariance matrix.

    M = sum v_i log(|S| / |S_i|) compares each group's covariance S_i, on v_i degrees of freedom,
    with the pooled S. The p-value is exact for normal rows.

    Parameters
    ----------
    formula
        ``"cbind(a, b) ~ group"``. Each group needs more rows than there are columns.
    data, **rows
        As for `lm`.

    Returns
    -------
    BoxMTest
        An `HTest` whose ``statistic`` is M as Box scales it. His approximate p-value is
        ``p_chi_squared``.

    References
    ----------
    Box (1949), A general distribution theory for a class of likelihood criteria.

    Examples
    --------
    >>> mv.box_m_test("cbind(Sepal.Length, Sepal.Width) ~ Species", mv.datasets.load("iris")).df
    6
    """
    return box_m_of(fit_sample(formula, data, roles.MEASURES, **rows))


def box_m_of(sample: Sample) -> BoxMTest:
    labels, groups, names = group_labels(sample), sample.groups, sample.design.names
    if sample.design.group is None:
        raise FormulaError("Box's test compares groups: write 'cbind(a, b) ~ group'.")
    if len(labels) < 2:
        raise DataError(
            f"At least two groups are needed, and '{sample.design.group.name}' has only "
            f"{listing(labels)} in the rows used."
        )
    p, k, v = len(names), len(groups), np.array([group.count - 1.0 for group in groups])
    factors = [
        full_rank(group, names, f" in group '{label}'")
        for label, group in zip(labels, groups, strict=True)
    ]
    # A determinant is the product of the squared diagonal of a triangular factor.
    own = np.array([factor.diagonal() for factor in factors]) / np.sqrt(v)[:, None]
    pooled = np.abs(Scatter.within(groups).factor.diagonal()) / np.sqrt(v.sum())
    m = max(0.0, 2 * float(v @ np.log(pooled / own).sum(axis=1)))
    c = float((1 / v).sum() - 1 / v.sum()) * (2 * p * p + 3 * p - 1) / (6 * (p + 1) * (k - 1))
    chi_squared, df = (1 - c) * m, p * (p + 1) * (k - 1) // 2
    return BoxMTest(
        "Box's M test for homogeneity of covariance matrices",
        data_name(sample),
        {"Chi-squared": chi_squared},
        {"df": df},
        exact_p_value(m, v, p),
        nobs=sample.count,
        dropped=sample.dropped,
        m=m,
        df=df,
        p_chi_squared=float(special.chdtrc(df, chi_squared)),
        log_determinants=pd.Series(2 * np.log([*own, pooled]).sum(axis=1), [*labels, "(pooled)"]),
        _frame=sample,
    )


def exact_p_value(m: float, v: Floats, p: int) -> float:
    """P(M > m), from log E exp(t M) = sum g(v_i) - g(v). With h = 1 - 2 t,

    g(v) = t p v log v + sum over j < p of log(Gamma((h v - j) / 2) / Gamma((v - j) / 2)).
    """
    if m < 1e-13 * p * v.sum():  # Equal covariances, but for rounding.
        return 1.0
    sizes, repeats = np.unique(v, return_counts=True)
    sizes, signs = np.append(sizes, v.sum()), np.append(repeats, -1)

    def cumulants(t: NDArray[Any]) -> NDArray[Any]:
        scaled = np.outer(1 - 2 * t, sizes)
        g = np.outer(t, p * sizes * np.log(sizes))
        for j in range(p):
            g += special.loggamma((scaled - j) / 2) - special.gammaln((sizes - j) / 2)
        return np.asarray((g * signs).sum(axis=1))

    return upper_tail(cumulants, m, limit=(1 - (p - 1) / v.min()) / 2)


@saved("box_m_test")
@record
class BoxMTest(HTest):
    """The `HTest` that `box_m_test` returns."""

    _: KW_ONLY
    m: float
    """Box's M, before it is scaled."""
    df: int
    """The degrees of freedom of the chi-squared approximation."""
    p_chi_squared: float
    """The textbook p-value, from that approximation. It is too small in small groups."""
    log_determinants: pd.Series[float]
    """Of each group's covariance, and of the pooled one."""
    _frame: Sample

    formula = frame.formula

    def add_rows(self, data: Data) -> BoxMTest:
        """The test of the old rows and these together."""
        return box_m_of(self._frame.adding(data))

    def summary(self) -> Printout:
        """The test, and the log determinants that it compares."""
        determinants = Vector.of(self.log_determinants, title="log determinants:")
        return Printout([*self._blocks(), determinants, BLANK])

    def plot(self, level: float = 0.95, *, ax: Axes | None = None) -> Figure:
        """Each group's log determinant, less its bias, with an approximate interval."""
        from mvformula.plots import estimates

        design, each = self._frame.design, [group.count - 1 for group in self._frame.groups]
        v = np.array([*each, sum(each)])[:, None]
        # A Wishart determinant is a product of independent chi-squared variables.
        halves = (v - np.arange(len(design.names))) / 2
        center = self.log_determinants - (special.digamma(halves) - np.log(v / 2)).sum(axis=1)
        error = np.sqrt(special.polygamma(1, halves).sum(axis=1))
        margin = special.ndtri((1 + proportion("level", level)) / 2) * error
        return estimates.intervals(
            center, center - margin, center + margin, center.index, reference=center.iloc[-1],
            xlabel="Log determinant of the covariance", ylabel=design.recipe.written["group"],
            ax=ax,
        )  # fmt: skip

    def _statistic_blocks(self) -> list[Block]:
        textbook = format_pvalue(self.p_chi_squared)
        note = f"(the p-value is exact; the chi-squared approximation gives {textbook})"
        return [*super()._statistic_blocks(), Text(note, {"p_chi_squared": self.p_chi_squared})]
