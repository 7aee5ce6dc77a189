"""Bartlett's test that several groups share one variance.

With variances s_i on v_i degrees of freedom, pooled as s on v, the statistic is
sum(v_i log(s / s_i)) / c, where c = 1 + (sum(1 / v_i) - 1 / v) / (3 (k - 1)).
It is close to chi-squared on k - 1 degrees of freedom (Bartlett 1937).
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import checked_call
from mvformula.htests.samples import read_groups


@checked_call
def bartlett_test(x: Any, g: Any = None, *, data: Data = None, **rows: Unpack[RowOptions]) -> HTest:
    """Test whether several normal groups have one variance.

    The statistic compares the log of the pooled variance with the mean of the groups' logs.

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
    Bartlett (1937), Properties of sufficiency and statistical tests.

    Examples
    --------
    >>> round(mv.bartlett_test("mpg ~ cyl", mv.datasets.load("mtcars")).statistic, 4)
    8.3934
    """
    groups = read_groups(x, g, data, rows)
    v, squares, df = groups.sizes - 1, groups.moments()[1], len(groups.labels) - 1
    groups.refuse_lone_rows()
    groups.refuse_constant(squares)
    pooled = squares.sum() / v.sum()
    c = 1 + (np.sum(1 / v) - 1 / v.sum()) / (3 * df)
    statistic = max(float(np.sum(v * np.log(pooled / (squares / v))) / c), 0.0)
    return HTest(
        "Bartlett test of homogeneity of variances",
        f"{groups.response} by {groups.factor}",
        {"Bartlett's K-squared": statistic},
        {"df": df},
        float(special.chdtrc(df, statistic)),
        nobs=len(groups.values),
        dropped=groups.dropped,
    )
