"""The one-way test of equal means, by default without assuming equal variances.

Welch (1951) weights each of the k means m by w = n / s². With u = w / sum(w), the mean
M = sum(u m) and c = sum((1 - u)² / (n - 1)) / (k² - 1), the statistic
F = sum(w (m - M)²) / ((k - 1) (1 + 2 (k - 2) c)) is on k - 1 and 1 / (3 c) degrees of freedom.
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, checked_call, flag
from mvformula.htests.samples import Groups, read_groups
from mvformula.numerics.arrays import Floats, Ints


@checked_call
def oneway_test(
    x: Any, g: Any = None, *, data: Data = None, var_equal: bool = False, **rows: Unpack[RowOptions]
) -> HTest:
    """Test whether several normal groups have one mean.

    Welch's F weights each group's mean by n / s².

    Parameters
    ----------
    x, g
        A formula ``"y ~ g"`` and its table; values and their groups; or a list of samples.
        Several factors give a group for each combination.
    var_equal
        Pool the variances, which gives the F of `aov`.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Welch (1951), On the comparison of several mean values.

    Examples
    --------
    >>> round(mv.oneway_test("mpg ~ cyl", mv.datasets.load("mtcars")).statistic, 3)
    31.624
    """
    groups = read_groups(x, g, data, rows, crossed=True)
    pooled = flag("var_equal", var_equal)
    f, df1, df2 = (
        pooled_f(groups.sizes, *groups.moments(), groups.response) if pooled else welch_f(groups)
    )
    return HTest(
        "One-way analysis of means" + ("" if pooled else " (not assuming equal variances)"),
        f"{groups.response} and {groups.factor}",
        {"F": f},
        {"num df": df1, "denom df": df2},
        float(special.fdtrc(df1, df2, f)),
        nobs=len(groups.values),
        dropped=groups.dropped,
    )


def pooled_f(n: Ints, means: Floats, squares: Floats, name: str) -> tuple[float, float, float]:
    """The mean square between the groups over that within, and the degrees of freedom of each."""
    if squares.sum() <= 1e-30 * np.sum(n * means**2):
        raise DataError(f"'{name}' is constant within each group, so there is no error.")
    between = np.sum(n * (means - np.average(means, weights=n)) ** 2)
    df1, df2 = len(n) - 1.0, float(n.sum() - len(n))
    return float((between / df1) / (squares.sum() / df2)), df1, df2


def welch_f(groups: Groups) -> tuple[float, float, float]:
    n, k, (means, squares) = groups.sizes, len(groups.labels), groups.moments()
    groups.refuse_lone_rows()
    groups.refuse_constant(squares)
    w = n / (squares / (n - 1))
    u = w / w.sum()
    c = float(np.sum((1 - u) ** 2 / (n - 1))) / (k**2 - 1)
    between = float(np.sum(w * (means - np.sum(u * means)) ** 2))
    return between / ((k - 1) * (1 + 2 * (k - 2) * c)), k - 1.0, 1 / (3 * c)
