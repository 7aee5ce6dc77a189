"""The F test of the ratio of two normal variances.

If the true ratio is r, then s1² / (r s2²) has the F distribution on n1 - 1 and n2 - 1 degrees of
freedom (Snedecor and Cochran 1989, section 6.12).
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, Error, checked_call, proportion
from mvformula.htests.samples import read_samples
from mvformula.htests.tails import finite, interval, p_of_tails, side
from mvformula.numerics.moments import mean_and_squares


@checked_call
def var_test(
    x: Any,
    y: Any = None,
    *,
    data: Data = None,
    ratio: float = 1,
    alternative: str = "two.sided",
    conf_level: float = 0.95,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Compare the variances of two normal samples.

    The statistic is F = s1² / (ratio s2²).

    Parameters
    ----------
    x, y
        A formula ``"y ~ g"`` and its table, or two vectors.
    ratio
        The first variance over the second, under the hypothesis.
    alternative
        ``"two.sided"``, ``"less"`` or ``"greater"``.
    conf_level
        The level of the interval.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Snedecor and Cochran (1989), Statistical Methods, section 6.12.

    Examples
    --------
    >>> round(mv.var_test("mpg ~ am", mv.datasets.load("mtcars")).statistic, 4)
    0.3866
    """
    samples, alternative = read_samples(x, y, data, rows), side(alternative)
    ratio, level = finite("ratio", ratio, positive=True), proportion("conf_level", conf_level)
    if samples.y is None:
        raise Error("var_test compares two samples. Give 'y ~ g' and a table, or two vectors.")
    df1, df2 = len(samples.x) - 1, len(samples.y) - 1
    first, second = mean_and_squares(samples.x)[1], mean_and_squares(samples.y)[1]
    if not (first and second):
        raise DataError(f"A sample of {samples.name} is constant, or has only 1 value.")
    estimate = (first / df1) / (second / df2)
    f = estimate / ratio
    return HTest(
        "F test to compare two variances",
        samples.name,
        {"F": f},
        {"num df": df1, "denom df": df2},
        float(p_of_tails(special.fdtr(df1, df2, f), special.fdtrc(df1, df2, f), alternative)),
        alternative=alternative,
        null_values={"ratio of variances": ratio},
        estimates={"ratio of variances": estimate},
        conf_int=interval(
            lambda area: estimate * special.fdtri(df2, df1, area),
            lambda area: estimate / special.fdtri(df1, df2, area),
            level,
            alternative,
            (0.0, np.inf),
        ),
        conf_level=level,
        nobs=samples.nobs,
        dropped=samples.dropped,
    )
