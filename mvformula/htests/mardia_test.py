"""Mardia's tests of multivariate skewness and kurtosis.

With the n rows whitened to z, the skewness is b1 = sum (z_i'z_j)^3 / n^2 and the kurtosis is
b2 = sum (z_i'z_i)^2 / n. For many normal rows of p variables, n b1 / 6 is chi-squared on
p (p + 1) (p + 2) / 6 degrees of freedom, and b2 is normal with mean p (p + 2) and variance
8 p (p + 2) / n (Mardia 1970). Those limits need far more rows than p^2, so each p-value comes from
a Pearson curve with the statistic's exact first three moments.
"""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core import frame
from mvformula.core.dependence import refuse_few_rows
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.core.measures import data_name, prepare_ungrouped, sample_in_memory
from mvformula.core.result import record
from mvformula.core.sample import Sample
from mvformula.display.blocks import Block, Table, Text
from mvformula.display.numbers import format_numbers, format_pvalues
from mvformula.errors import checked_call
from mvformula.multivariate.mahalanobis import sample_distances, whitened_rows
from mvformula.numerics.mardia_moments import kurtosis_moments, skewness_moments
from mvformula.numerics.normality import mardia_sums
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# With four or five rows a statistic may lean to the left. Its curve is then all but normal.
LEAST_SKEW = 1e-4


@checked_call
def mardia_test(formula: Any, data: Data = None, **rows: Unpack[RowOptions]) -> MardiaTest:
    """Test normality by Mardia's skewness and kurtosis.

    With d_ij = (x_i - m)' S^-1 (x_j - m), where S has the divisor n, the skewness b1 is the mean
    of d_ij^3, and the kurtosis b2 is the mean of d_ii^2.

    Parameters
    ----------
    formula
        ``"~ a + b"``, or a table alone.
    data, **rows
        As for `lm`.

    Returns
    -------
    MardiaTest
        An `HTest` whose ``p_value`` tests both at once: it is twice the lesser of their p-values.

    References
    ----------
    Mardia (1970), Measures of multivariate skewness and kurtosis with applications.

    Examples
    --------
    >>> test = mv.mardia_test("~ . - Species", mv.datasets.load("iris").head(50))
    >>> round(test.skewness, 3), round(test.kurtosis, 3)
    (3.08, 26.538)
    """
    sample = sample_in_memory(*prepare_ungrouped(formula, data, rows))
    n, p = sample.count, len(sample.design.names)
    # With fewer rows than this, both statistics are the same whatever the data.
    refuse_few_rows(n, max(4, p + 2), p)
    cubes, fourth_powers = mardia_sums(whitened_rows(sample), n, p)
    return mardia_of(sample, max(0.0, cubes / n**2), fourth_powers / n)


def mardia_of(sample: Sample, b1: float, b2: float) -> MardiaTest:
    n, p = int(sample.count), len(sample.design.names)
    chi_squared, df = n * b1 / 6, p * (p + 1) * (p + 2) // 6
    z = float((b2 - p * (p + 2)) / np.sqrt(8 * p * (p + 2) / n))
    of_b1, of_b2 = skewness_moments(n, p), kurtosis_moments(n, p)
    p_b1, p_b2 = _gamma_tail(b1, *of_b1), _inverse_gamma_tails(b2, *of_b2)
    return MardiaTest(
        "Mardia's tests of multivariate normality",
        data_name(sample),
        {"b1": b1, "b2": b2},
        {},
        min(1.0, 2 * min(p_b1, p_b2)),
        alternative="the rows are not multivariate normal",
        nobs=n,
        dropped=sample.dropped,
        skewness=b1,
        kurtosis=b2,
        p_skewness_corrected=p_b1,
        p_kurtosis_corrected=p_b2,
        chi_squared=chi_squared,
        df=df,
        z=z,
        p_skewness=float(special.chdtrc(df, chi_squared)),
        p_kurtosis=float(2 * special.ndtr(-abs(z))),
        _expected=(of_b1[0], of_b2[0]),
        _frame=sample,
    )


def _gamma_tail(x: float, mean: float, variance: float, third: float) -> float:
    """The upper tail of the shifted gamma distribution with these moments: Pearson's type III."""
    shape = 4 / max(third / variance**1.5, LEAST_SKEW) ** 2
    return float(special.gammaincc(shape, max(0, shape + (x - mean) * np.sqrt(shape / variance))))


def _inverse_gamma_tails(x: float, mean: float, variance: float, third: float) -> float:
    """Twice the nearer tail of Pearson's type V, as Anscombe and Glynn (1983) use for p = 1."""
    skew = max(third / variance**1.5, LEAST_SKEW)
    shape = 3 + 4 * (2 + np.sqrt(4 + skew**2)) / skew**2
    ratio_to_mean = 1 + (x - mean) / np.sqrt(variance * (shape - 2))
    gamma = (shape - 1) / ratio_to_mean if ratio_to_mean > 0 else np.inf
    return float(2 * min(special.gammainc(shape, gamma), special.gammaincc(shape, gamma)))


@saved("mardia_test")
@record
class MardiaTest(HTest):
    """The `HTest` that `mardia_test` returns."""

    _: KW_ONLY
    skewness: float
    """Mardia's b1."""
    kurtosis: float
    """Mardia's b2, which is near p (p + 2) for many normal rows."""
    p_skewness_corrected: float
    """The upper tail of b1, from its exact moments."""
    p_kurtosis_corrected: float
    """Both tails of b2, from its exact moments."""
    chi_squared: float
    """The textbook statistic for skewness, n b1 / 6."""
    df: int
    """The degrees of freedom of `chi_squared`."""
    z: float
    """The textbook statistic for kurtosis."""
    p_skewness: float
    """The textbook p-value of `chi_squared`. It is right only in large samples."""
    p_kurtosis: float
    """The textbook p-value of `z`. It is right only in large samples."""
    _expected: tuple[float, float]
    _frame: Sample

    formula = frame.formula

    def tidy(self) -> pd.DataFrame:
        """A row for each test. ``statistic``, ``df`` and ``p_large_sample`` are the textbook's."""
        return pd.DataFrame(
            {
                "term": ["skewness", "kurtosis"],
                "estimate": [self.skewness, self.kurtosis],
                "expected": self._expected,
                "p_value": [self.p_skewness_corrected, self.p_kurtosis_corrected],
                "statistic": [self.chi_squared, self.z],
                "df": [self.df, np.nan],
                "p_large_sample": [self.p_skewness, self.p_kurtosis],
            }
        )

    def glance(self) -> pd.DataFrame:
        """Both tests in one row. Every p-value here comes from the exact moments."""
        row = {"skewness": self.skewness, "kurtosis": self.kurtosis}
        row |= {"p_skewness": self.p_skewness_corrected, "p_kurtosis": self.p_kurtosis_corrected}
        return pd.DataFrame([row | {"p_value": self.p_value, "nobs": self.nobs}])

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """The rows' squared Mahalanobis distances against chi-squared quantiles."""
        from mvformula.plots.quantiles import qq_chisq

        rows, p = self._frame.rows("The Q-Q plot"), len(self._frame.design.names)
        return qq_chisq(sample_distances(self._frame), p, labels=rows.index, ax=ax)

    def _statistic_blocks(self) -> list[Block]:
        note = Text("(the p-value allows for the two tests, by Bonferroni's bound)")
        return [*super()._statistic_blocks(), note]

    def _estimate_blocks(self) -> list[Block]:
        tests = self.tidy().set_index("term")[["estimate", "expected", "p_value", "p_large_sample"]]
        cells = [format_numbers(x[:2], 5) + format_pvalues(x[2:], 4) for x in tests.to_numpy()]
        columns = ["Observed", "Expected", "p-value", "Large-sample p"]
        return [Table(tests, columns=columns, cells=cells, title="each test alone:")]
