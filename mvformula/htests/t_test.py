"""Student's and Welch's t tests of a mean, or of the difference of two.

The statistic is t = (estimate - mu) / error. One mean has the squared error s² / n, on n - 1
degrees of freedom. A difference has the sum v1 + v2 of two such, on Welch's (1947)
(v1 + v2)² / (v1² / (n1 - 1) + v2² / (n2 - 1)); or, with one pooled variance, on n1 + n2 - 2.
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, checked_call, flag, proportion
from mvformula.htests.samples import Samples, read_samples
from mvformula.htests.tails import finite, interval, p_of_t, side
from mvformula.numerics.moments import mean_and_squares


@checked_call
def t_test(
    x: Any,
    y: Any = None,
    *,
    data: Data = None,
    alternative: str = "two.sided",
    mu: float = 0,
    paired: bool = False,
    var_equal: bool = False,
    conf_level: float = 0.95,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Test a mean, the difference of two means, or the mean difference of pairs.

    The statistic is t = (estimate - mu) / standard error.

    Parameters
    ----------
    x, y
        A formula and its table: ``"y ~ g"``, ``"y ~ 1"`` or ``"Pair(a, b) ~ 1"``. Or one vector,
        or two.
    alternative
        ``"two.sided"``, ``"less"`` or ``"greater"``.
    mu
        The mean, or the first mean less the second, under the hypothesis.
    paired
        Whether two vectors are pairs. A pair with a gap is dropped whole.
    var_equal
        Pool the two variances. The default is Welch's test.
    conf_level
        The level of the interval.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest
        With ``stderr``.

    References
    ----------
    Student (1908), The probable error of a mean. Welch (1947), Biometrika 34, 28-35.

    Examples
    --------
    >>> round(mv.t_test("mpg ~ am", mv.datasets.load("mtcars")).p_value, 6)
    0.001374
    """
    samples = read_samples(x, y, data, rows, paired=flag("paired", paired))
    level, pooled = proportion("conf_level", conf_level), flag("var_equal", var_equal)
    return t_test_of(samples, side(alternative), finite("mu", mu), pooled, level)


def t_test_of(samples: Samples, alternative: str, mu: float, pooled: bool, level: float) -> HTest:
    parts = [samples.x] if samples.y is None else [samples.x, samples.y]
    n, pooled = np.array([len(part) for part in parts]), pooled or samples.y is None
    if (n.max() if pooled else n.min()) < 2:
        raise DataError(f"A variance needs at least 2 values, and {samples.name} gives only 1.")
    means, squares = np.transpose([mean_and_squares(part) for part in parts])
    variances = (squares.sum() / (n - 1).sum() if pooled else squares / (n - 1)) / n
    error = float(np.sqrt(variances.sum()))
    if error <= 10 * np.finfo(float).eps * np.abs(means).max():
        raise DataError(f"The data, {samples.name}, are constant, so there is no error to test by.")
    df = float((n - 1).sum() if pooled else 1 / np.sum((variances / error**2) ** 2 / (n - 1)))
    estimate = float(means[0] - means[1:].sum())
    t = (estimate - mu) / error
    method, subject, names = _words(samples, pooled)
    return HTest(
        method,
        samples.name,
        {"t": t},
        {"df": df},
        float(p_of_t(t, df, alternative)),
        alternative=alternative,
        null_values={subject: mu},
        estimates=dict(zip(names, means.tolist(), strict=True)),
        conf_int=interval(
            lambda area: estimate + error * special.stdtrit(df, area),
            lambda area: estimate - error * special.stdtrit(df, area),
            level,
            alternative,
        ),
        conf_level=level,
        nobs=samples.nobs,
        dropped=samples.dropped,
        extras={"stderr": error},
    )


def _words(samples: Samples, pooled: bool) -> tuple[str, str, list[str]]:
    """R's names for the test, for what it tests, and for the estimates."""
    if samples.paired:
        return "Paired t-test", "mean difference", ["mean difference"]
    if samples.y is None:
        return "One Sample t-test", "mean", ["mean of x"]
    method = "Two Sample t-test" if pooled else "Welch Two Sample t-test"
    if not (groups := [f"group {label}" for label in samples.labels]):
        return method, "difference in means", ["mean of x", "mean of y"]
    subject = f"difference in means between {' and '.join(groups)}"
    return method, subject, [f"mean in {group}" for group in groups]
