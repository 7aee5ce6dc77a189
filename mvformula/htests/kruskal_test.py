"""The Kruskal-Wallis test that several groups come from one distribution.

With the mean ranks r_i of groups of n_i, among N values with ties of sizes t, the statistic is
12 (N - 1) sum(n_i (r_i - (N + 1) / 2)²) / (N³ - N - sum(t³ - t)). It is close to chi-squared on
k - 1 degrees of freedom (Kruskal and Wallis 1952).
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, checked_call
from mvformula.htests.samples import read_groups
from mvformula.numerics.ranks import midranks, tie_cubes


@checked_call
def kruskal_test(x: Any, g: Any = None, *, data: Data = None, **rows: Unpack[RowOptions]) -> HTest:
    """Test by ranks whether several groups have one location.

    The statistic is the ranks' sum of squares between the groups, over their variance.

    Parameters
    ----------
    x, g
        A formula ``"y ~ g"`` and its table; values and their groups; or a list of samples.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Kruskal and Wallis (1952), Use of ranks in one-criterion variance analysis.

    Examples
    --------
    >>> round(mv.kruskal_test("mpg ~ cyl", mv.datasets.load("mtcars")).statistic, 3)
    25.746
    """
    groups = read_groups(x, g, data, rows, ranked=True)
    (ranks, ties), n, df = midranks(groups.values), len(groups.values), len(groups.labels) - 1
    if n in ties:
        raise DataError(f"'{groups.response}' is constant, so it has no order to test.")
    excess = np.bincount(groups.codes, ranks) - groups.sizes * (n + 1) / 2
    between = float(np.sum(excess**2 / groups.sizes))
    statistic = 12 * (n - 1) * between / (n**3 - n - tie_cubes(ties))
    return HTest(
        "Kruskal-Wallis rank sum test",
        f"{groups.response} by {groups.factor}",
        {"Kruskal-Wallis chi-squared": statistic},
        {"df": df},
        float(special.chdtrc(df, statistic)),
        nobs=n,
        dropped=groups.dropped,
    )
