"""Hotelling's T-squared test of a mean vector, or of the difference of two.

For the estimate m of p means, with covariance V on v degrees of freedom (see `mean_region`),
T^2 = (m - mu)' V^-1 (m - mu). For normal rows, T^2 (v - p + 1) / (p v) has the F distribution on
p and v - p + 1 degrees of freedom (Hotelling 1931).
"""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core import frame
from mvformula.core.arguments import one_or_each
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.core.measures import data_name, group_labels
from mvformula.core.result import record
from mvformula.core.sample import Sample, fit_sample
from mvformula.display.blocks import Block, Table, Vector
from mvformula.display.numbers import format_number
from mvformula.errors import checked_call
from mvformula.formula import roles
from mvformula.multivariate.mean_region import MeanRegion, estimated_mean, region_of
from mvformula.numerics.arrays import Floats
from mvformula.numerics.triangular import solve
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PRINTED = 12


@checked_call
def hotelling_test(
    formula: Any, data: Data = None, *, mu: Any = 0, **rows: Unpack[RowOptions]
) -> HotellingTest:
    """Test a mean vector, or whether two groups with one covariance have the same mean.

    The statistic is T^2 = (m - mu)' V^-1 (m - mu), for the estimate m with covariance V.

    Parameters
    ----------
    formula
        ``"~ a + b"`` or a table alone for one sample; ``"cbind(a, b) ~ group"`` for two. For pairs,
        test the differences: ``"~ I(a2 - a1) + I(b2 - b1)"``.
    mu
        The mean under the hypothesis, or the first group's mean less the second's: one number for
        all the variables, a list in their order, or a dict or Series by name.
    data, **rows
        As for `lm`.

    Returns
    -------
    HotellingTest
        An `HTest` whose ``statistic`` is T^2, and whose ``f`` is that as an F on ``df``.

    References
    ----------
    Hotelling (1931), The generalization of Student's ratio.

    Examples
    --------
    >>> round(mv.hotelling_test("cbind(mpg, wt) ~ vs", mv.datasets.load("mtcars")).statistic, 3)
    23.838
    """
    sample = fit_sample(formula, data, roles.MEASURES, **rows)
    return hotelling_of(sample, one_or_each(0 if mu is None else mu, sample.design.names, "mu"))


def hotelling_of(sample: Sample, mu: Floats) -> HotellingTest:
    estimate, factor, v = estimated_mean(sample)
    p, is_two = len(estimate), sample.design.group is not None
    # A large mean has further digits in its remainder.
    departure = (estimate - mu) + (0 if is_two else sample.groups[0].remainder)
    t2 = float(np.square(solve(factor, departure, transposed=True)).sum())
    f, df = t2 * (v - p + 1) / (p * v), (p, v - p + 1)
    names, subject = pd.Index(sample.design.names), "difference in means" if is_two else "mean"
    return HotellingTest(
        f"Hotelling's {'two' if is_two else 'one'}-sample T-squared test",
        data_name(sample),
        {"T2": t2, "F": f},
        {"df1": df[0], "df2": df[1]},
        float(special.fdtrc(*df, f)),
        alternative=f"true {subject} is not equal to {_written(mu)}",
        nobs=sample.count,
        dropped=sample.dropped,
        f=f,
        df=df,
        mu=pd.Series(mu, names),
        cov=pd.DataFrame(factor.T @ factor, names, names),
        _estimate=pd.Series(estimate, names),
        _frame=sample,
    )


def _written(mu: Floats) -> str:
    if len(mu) == 1 or not mu.any():
        return format_number(mu[0])
    more = ", ..." if len(mu) > MOST_PRINTED else ""
    return f"({', '.join(map(format_number, mu[:MOST_PRINTED]))}{more})"


@saved("hotelling_test")
@record
class HotellingTest(HTest):
    """The `HTest` that `hotelling_test` returns."""

    _: KW_ONLY
    f: float
    """T-squared, scaled to have the F distribution."""
    df: tuple[int, int]
    """The degrees of freedom of `f`."""
    mu: pd.Series[float]
    """The `estimate` expected under the hypothesis."""
    cov: pd.DataFrame
    """The estimated covariance of the `estimate`."""
    _estimate: pd.Series[float]
    _frame: Sample

    formula = frame.formula

    @property
    def estimate(self) -> pd.Series[float]:
        """The mean, or the first group's mean less the second's."""
        return self._estimate

    def region(self, level: float = 0.95) -> MeanRegion:
        """The values of ``mu`` that the test would not reject."""
        return region_of(self._frame, level)

    def add_rows(self, data: Data) -> HotellingTest:
        """The test of the old rows and these together."""
        return hotelling_of(self._frame.adding(data), np.asarray(self.mu))

    def plot(self, variables: Any = None, level: float = 0.95, *, ax: Axes | None = None) -> Figure:
        """The confidence ellipse of two variables, by default the first two, and ``mu``."""
        return self.region(level).plot(variables, mu=self.mu.to_numpy(), ax=ax)

    def _estimate_blocks(self) -> list[Block]:
        if self._frame.design.group is None:
            return [Vector.of(self.estimate, title="sample estimates:")]
        means = np.array([group.mean for group in self._frame.groups])
        labels = [f"mean in group {label}" for label in group_labels(self._frame)]
        return [Table(means, labels, self.mu.index, title="sample estimates:")]
