"""The exact test of a binomial probability.

The two-sided p-value is the chance of a count no likelier than that seen. The limits are the
probabilities under which the count would just be rejected on each side (Clopper and Pearson 1934).
"""

from __future__ import annotations

from bisect import bisect_left
from math import ceil, floor
from typing import Any, Unpack

from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, Error, checked_call, proportion
from mvformula.htests.counts import read_trials
from mvformula.htests.tails import finite, interval, side
from mvformula.numerics.fixed_margins import TIE


@checked_call
def binom_test(
    x: Any,
    n: Any = None,
    p: float = 0.5,
    *,
    data: Data = None,
    alternative: str = "two.sided",
    conf_level: float = 0.95,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Test exactly the probability of success in independent trials.

    The count of successes is binomial: P(x) = choose(n, x) p^x (1 - p)^(n - x).

    Parameters
    ----------
    x, n
        The successes and the trials. Or, alone, the successes and the failures. Or a formula
        ``"~ outcome"`` and its table; as in R, the first level is the success.
    p
        The probability under the hypothesis.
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
    Clopper and Pearson (1934), The use of confidence or fiducial limits.

    Examples
    --------
    >>> round(mv.binom_test(17, 25, p=0.4).p_value, 6)
    0.006693
    """
    successes, trials, name, dropped = read_trials(x, n, data, rows)
    alternative, level = side(alternative), proportion("conf_level", conf_level)
    if len(successes) != 1:
        raise DataError(
            f"binom_test takes 1 count of successes, not {len(successes)}. See prop_test."
        )
    if not 0 <= (p := finite("p", p)) <= 1:
        raise Error(f"p must be from 0 to 1, not {p:g}.")
    x, n = int(successes[0]), int(trials[0])
    if alternative == "two.sided":
        p_value = _no_likelier(x, n, p)
    else:
        p_value = _at_most(x, n, p) if alternative == "less" else _at_least(x, n, p)
    return HTest(
        "Exact binomial test",
        name,
        {"number of successes": float(x)},
        {"number of trials": float(n)},
        p_value,
        alternative=alternative,
        null_values={"probability of success": p},
        estimates={"probability of success": x / n},
        conf_int=interval(
            lambda area: special.betaincinv(x, n - x + 1, area) if x else 0,
            lambda area: special.betainccinv(x + 1, n - x, area) if x < n else 1,
            level,
            alternative,
            (0.0, 1.0),
        ),
        conf_level=level,
        nobs=n,
        dropped=dropped,
    )


def _at_most(x: int, n: int, p: float) -> float:
    return float(special.betaincc(x + 1, n - x, p) if 0 <= x < n else x >= n)


def _at_least(x: int, n: int, p: float) -> float:
    return float(special.betainc(x, n - x + 1, p) if 0 < x <= n else x <= 0)


def _no_likelier(x: int, n: int, p: float) -> float:
    if x == n * p or p in (0, 1):
        return float(x == n * p)

    def log_ways(k: int) -> float:
        return -float(special.gammaln(k + 1.0) + special.gammaln(n - k + 1.0))

    def counts(k: int) -> bool:
        return bool(log_ways(k) - log_ways(x) + (k - x) * special.logit(p) <= TIE)

    # On the far side of the mean, the probabilities fall steadily.
    far = range(ceil(n * p), n + 1) if x < n * p else range(floor(n * p), -1, -1)
    first = far.start + far.step * bisect_left(far, True, key=counts)
    low, high = sorted((x, first))
    return min(_at_most(low, n, p) + _at_least(high, n, p), 1.0)
