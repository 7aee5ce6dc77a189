"""The chi-squared test of one or more proportions.

It is Pearson's test on the successes and failures of each group. One proportion has Wilson's score
interval, and the difference of two has Wald's, each with a continuity correction (Newcombe 1998).
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.arguments import numbers
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, Error, checked_call, flag, proportion
from mvformula.htests.counts import SMALL_EXPECTED, read_trials
from mvformula.htests.tails import interval, p_of_z, side, tail_area
from mvformula.numerics.arrays import Floats, Ints


@checked_call
def prop_test(
    x: Any,
    n: Any = None,
    p: Any = None,
    *,
    data: Data = None,
    alternative: str = "two.sided",
    conf_level: float = 0.95,
    correct: bool = True,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Test whether proportions are equal, or have given values.

    The statistic is the sum of (x - n p)² / (n p (1 - p)) over the groups.

    Parameters
    ----------
    x, n
        The successes and trials of each group. Or, alone, a `table` or matrix with a column of
        successes and one of failures. Or a formula ``"~ group + outcome"`` and its table; as in
        R, the outcome's first level is the success.
    p
        The proportions under the hypothesis. By default they are equal, or 0.5 for one group.
    alternative
        ``"two.sided"``, ``"less"`` or ``"greater"``, for one proportion or the difference of two.
    conf_level
        The level of their interval.
    correct
        Whether one or two groups get the continuity correction.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Newcombe (1998), Statistics in Medicine 17, 857-872 and 873-890.

    Examples
    --------
    >>> round(mv.prop_test([31, 18], [60, 55]).p_value, 5)
    0.06248
    """
    x, n, name, dropped = read_trials(x, n, data, rows)
    alternative, level, k = side(alternative), proportion("conf_level", conf_level), len(x)
    given = None if p is None and k > 1 else _given(0.5 if p is None else p, k)
    has_interval = k == 1 or (k == 2 and given is None)
    alternative = alternative if has_interval else "two.sided"
    null = x.sum() / n.sum() if given is None else given
    if given is None and null in (0, 1):
        raise DataError("Every trial has the same outcome, so there is no variance to test by.")
    estimates, excess = x / n, x - n * null
    yates = 0.5 if flag("correct", correct) and k <= 2 else 0.0
    if has_interval:  # Two groups depart equally from their common proportion.
        excess = (
            excess[:1] if k == 1 else (estimates[0] - estimates[1]) / np.sum(1 / n, keepdims=True)
        )
        yates = min(yates, abs(float(excess[0])))
    statistic = float(np.sum((np.abs(excess) - yates) ** 2 / (n * null * (1 - null))))
    df = k - 1 if given is None else k
    if alternative == "two.sided":
        p_value = float(special.chdtrc(df, statistic))
    else:
        p_value = p_of_z(np.sign(excess[0]) * np.sqrt(statistic), alternative)
    names = ["p"] if k == 1 else [f"prop {at + 1}" for at in range(k)]
    purpose = "test for equality of proportions" if given is None else "test for given proportions"
    return HTest(
        f"{k}-sample {'proportions test' if k == 1 else purpose} "
        f"{'with' if yates else 'without'} continuity correction",
        name,
        {"X-squared": statistic},
        {"df": df},
        p_value,
        alternative=alternative,
        null_values={} if given is None else dict(zip(names, given.tolist(), strict=True)),
        estimates=dict(zip(names, estimates.tolist(), strict=True)),
        conf_int=_interval(estimates, n, yates, level, alternative) if has_interval else None,
        conf_level=level,
        warnings=SMALL_EXPECTED if np.min(n * np.minimum(null, 1 - null)) < 5 - 1e-9 else (),
        nobs=int(n.sum()),
        dropped=dropped,
    )


def _given(p: Any, k: int) -> Floats:
    given = np.atleast_1d(numbers(p, "p"))
    if given.shape != (k,) or not np.all((given > 0) & (given < 1)):
        raise Error(f"p must hold a number between 0 and 1 for each of the {k} groups.")
    return given


def _interval(
    estimates: Floats, n: Ints, yates: float, level: float, alternative: str
) -> tuple[float, float]:
    z = -special.ndtri(tail_area(level, alternative))

    def wilson(sign: int) -> float:
        p, pull = estimates[0] + sign * yates / n[0], z * z / (2 * n[0])
        if not (1 - p if sign > 0 else p) > 0:
            return float(sign > 0)
        spread = z * np.sqrt(p * (1 - p) / n[0] + pull / (2 * n[0]))
        return float((p + pull + sign * spread) / (1 + 2 * pull))

    def wald(sign: int) -> float:
        margin = z * np.sqrt(np.sum(estimates * (1 - estimates) / n)) + yates * np.sum(1 / n)
        return float(np.clip(estimates[0] - estimates[1] + sign * margin, -1, 1))

    limit, least = (wilson, 0.0) if len(n) == 1 else (wald, -1.0)
    return interval(lambda _: limit(-1), lambda _: limit(1), level, alternative, (least, 1.0))
