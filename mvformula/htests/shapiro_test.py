"""The Shapiro-Wilk test of normality.

W is the squared correlation of the sorted values with weights a, which are the expected normal
order statistics with their ends adjusted. Royston (1992, 1995) gives the adjustment, and a
transformation of 1 - W that is close to normal for 4 to 5,000 values.
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, LimitError, checked_call
from mvformula.htests.samples import read_sample
from mvformula.numerics.arrays import Floats
from mvformula.numerics.moments import mean_and_squares

MOST_VALUES = 5000
# Royston's additions to the two largest weights, as polynomials in 1 / sqrt(n).
END_WEIGHTS = (
    (-2.706056, 4.434685, -2.071190, -0.147981, 0.221157, 0),
    (-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0),
)


@checked_call
def shapiro_test(x: Any, data: Data = None, **rows: Unpack[RowOptions]) -> HTest:
    """Test whether 3 to 5,000 values are a sample from a normal distribution.

    The statistic is W = (a'x)² / sum((x - mean)²), for the sorted values x.

    Parameters
    ----------
    x
        A vector, such as a model's residuals, or a formula ``"~ y"``.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Shapiro and Wilk (1965), Biometrika 52, 591-611. Royston (1992), Approximating the Shapiro-Wilk
    W-test for non-normality.

    Examples
    --------
    >>> round(mv.shapiro_test(mv.datasets.load("mtcars").mpg).statistic, 5)
    0.94756
    """
    sample = read_sample(x, data, rows)
    if not 3 <= (n := sample.nobs) <= MOST_VALUES:
        raise (DataError if n < 3 else LimitError)(
            f"The Shapiro-Wilk test needs from 3 to {MOST_VALUES:,} values, and '{sample.name}' "
            f"has {n:,}. For more, look at qqnorm, or use mardia_test."
        )
    mean, squares = mean_and_squares(sample.x)
    if not squares:
        raise DataError(f"'{sample.name}' is constant, so it has no shape to test.")
    w = min(float(weights(n) @ np.sort(sample.x - mean)) ** 2 / squares, 1.0)
    return HTest(
        "Shapiro-Wilk normality test",
        sample.name,
        {"W": w},
        {},
        lower_tail(w, n),
        nobs=n,
        dropped=sample.dropped,
    )


def weights(n: int) -> Floats:
    """They sum to 0, and their squares to 1."""
    scores = special.ndtri((np.arange(1, n + 1) - 3 / 8) / (n + 1 / 4))
    a = scores / np.sqrt(scores @ scores)
    if n > 3:
        count = 2 if n > 5 else 1
        ends = a[::-1][:count] + [np.polyval(terms, n**-0.5) for terms in END_WEIGHTS[:count]]
        middle = a[count:-count]
        middle = middle * np.sqrt((1 - 2 * ends @ ends) / (middle @ middle))
        a = np.concatenate([-ends, middle, ends[::-1]])
    return np.asarray(a)


def lower_tail(w: float, n: int) -> float:
    """The chance of a W this small. It is exact for 3 values."""
    if n == 3:
        return float(np.clip(6 / np.pi * np.arcsin(np.sqrt(w)) - 2, 0, 1))
    if w == 1:
        return 1.0
    y = np.log1p(-w)
    if n <= 11:
        y = -np.log(0.459 * n - 2.273 - y)
        mean = np.polyval([-0.0006714, 0.025054, -0.39978, 0.5440], n)
        log_sd = np.polyval([-0.0020322, 0.062767, -0.77857, 1.3822], n)
    else:
        mean = np.polyval([0.0038915, -0.083751, -0.31082, -1.5861], np.log(n))
        log_sd = np.polyval([0.0030302, -0.082676, -0.4803], np.log(n))
    return float(special.ndtr((mean - y) / np.exp(log_sd)))
