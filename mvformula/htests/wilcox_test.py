"""Wilcoxon's rank sum and signed rank tests, with Hodges and Lehmann's estimates.

For two samples, W counts the pairs with x - mu > y. For one, V sums the ranks of |x - mu| over the
values above mu. Without ties their distributions are counted exactly; otherwise they are taken as
normal. The interval holds the mu that the test would not reject (Bauer 1972).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.display.numbers import signif
from mvformula.errors import DataError, LimitError, checked_call, flag, proportion, whole_number
from mvformula.htests.samples import Samples, read_samples
from mvformula.htests.tails import finite, interval, p_of_tails, p_of_z, side, tail_area
from mvformula.numerics.arrays import LARGEST_VALUE, Floats
from mvformula.numerics.rank_distributions import rank_sum_cdf, signed_rank_cdf
from mvformula.numerics.ranks import pairs_above, sorted_samples, tie_cubes
from mvformula.numerics.zeroin import zeroin

# Under this many values in each sample, the test is exact by default.
FEW = 50
# The limits of exact=True: on n, and on m² n for the smaller sample m.
MOST_SIGNED, MOST_SUMMED = 1500, 20_000_000


@checked_call
def wilcox_test(
    x: Any,
    y: Any = None,
    *,
    data: Data = None,
    alternative: str = "two.sided",
    mu: float = 0,
    paired: bool = False,
    exact: bool | None = None,
    correct: bool = True,
    conf_int: bool = False,
    conf_level: float = 0.95,
    tol_root: float = 1e-4,
    digits_rank: int | None = None,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Test a location by signed ranks, or the shift between two samples by their rank sum.

    W counts the pairs with x - mu > y, and V sums the ranks of |x - mu| where x > mu.

    Parameters
    ----------
    x, y, alternative, paired, conf_level
        As for `t_test`.
    mu
        The centre, or the shift, under the hypothesis.
    exact
        By default the p-value is exact for samples under 50. Ties, or values equal to ``mu``,
        always give the normal approximation.
    correct
        Whether that approximation has a continuity correction.
    conf_int
        Also estimate the centre or the shift, with an interval.
    tol_root
        The tolerance of the search for an approximate interval.
    digits_rank
        Round to so many significant digits before ranking, so that rounding error breaks no tie.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Hollander and Wolfe (1973), Nonparametric Statistical Methods, chapters 3 and 4.
    Bauer (1972), Constructing confidence sets using rank statistics.

    Examples
    --------
    >>> mv.wilcox_test("mpg ~ am", mv.datasets.load("mtcars")).statistic
    42.0
    """
    samples = read_samples(x, y, data, rows, paired=flag("paired", paired), ranked=True)
    return wilcox_test_of(
        samples,
        side(alternative),
        finite("mu", mu),
        None if exact is None else flag("exact", exact),
        flag("correct", correct),
        level=proportion("conf_level", conf_level) if flag("conf_int", conf_int) else None,
        tolerance=finite("tol_root", tol_root, positive=True),
        digits=None if digits_rank is None else whole_number("digits_rank", digits_rank, 1, 17),
    )


def wilcox_test_of(
    samples: Samples,
    alternative: str,
    mu: float,
    exact: bool | None,
    correct: bool,
    *,
    level: float | None = None,
    tolerance: float = 1e-4,
    digits: int | None = None,
) -> HTest:
    """``level`` asks for an estimate and its interval."""
    ranks: SignedRanks | RankSum
    if samples.y is None:
        ranks = SignedRanks(np.sort(samples.x[samples.x != mu]), digits)
        few, has_zeros = len(ranks.x) < FEW, len(ranks.x) < len(samples.x)
    else:
        x, y = sorted_samples(samples.x, samples.y)
        ranks, few, has_zeros = RankSum(x, y, digits), max(len(x), len(y)) < FEW, False
    statistic, variance, has_ties = ranks.at(mu)
    if variance <= 0:
        raise DataError(
            f"All the values of {samples.name} are tied, so they have no order to test."
        )
    wanted = few if exact is None else exact
    obstacles = " and ".join(["ties"] * has_ties + ["zeroes"] * has_zeros)
    warnings = [f"cannot compute exact p-value with {obstacles}"] if wanted and obstacles else []
    if wanted and not obstacles:
        cdf, kind = ranks.cdf(), "exact test"
        p = float(p_of_tails(cdf[int(statistic)], cdf[::-1][int(statistic)], alternative))
    else:
        cdf, kind = None, "test with continuity correction" if correct else "test"
        p = p_of_z(
            standardised(statistic - ranks.mean, variance, alternative, correct), alternative
        )
    test = HTest(
        f"Wilcoxon {'signed rank' if samples.y is None else 'rank sum'} {kind}",
        samples.name,
        {"V" if samples.y is None else "W": statistic},
        {},
        min(p, 1.0),
        alternative=alternative,
        null_values={
            "location" if samples.y is None and not samples.paired else "location shift": mu
        },
        warnings=tuple(warnings),
        nobs=samples.nobs,
        dropped=samples.dropped,
    )
    if level is None:
        return test
    if not np.all(np.abs(ranks.span()) < LARGEST_VALUE):
        raise DataError(
            "An interval needs values under 1e140. Drop the others, or leave out conf_int."
        )
    if cdf is None:
        estimate, limits, reached = approximate_interval(
            ranks, alternative, correct, level, tolerance
        )
    else:
        estimate, limits, reached = exact_interval(ranks, cdf, alternative, level)
    if reached != level:
        warnings.append("the requested conf_level is not achievable")
    name = "(pseudo)median" if samples.y is None else "difference in location"
    return replace(
        test,
        estimates={name: estimate},
        conf_int=limits,
        conf_level=reached,
        warnings=tuple(warnings),
    )


def _rounded(values: Floats, digits: int | None) -> Floats:
    if digits is None:
        return values
    exponents = np.floor(np.log10(np.clip(np.abs(values), 1e-280, 1e280)))
    scale = 10 ** (digits - 1 - exponents)
    return np.asarray(np.rint(values * scale) / scale)


def _refuse_exact(sizes: str) -> None:
    raise LimitError(f"The exact test of {sizes} values would take too long. Give exact=False.")


@dataclass(frozen=True, eq=False)
class SignedRanks:
    x: Floats
    """Sorted."""
    digits: int | None

    @property
    def mean(self) -> float:
        return len(self.x) * (len(self.x) + 1) / 4

    def at(self, mu: float) -> tuple[float, float, bool]:
        """V, its variance, and whether there are ties. Values equal to ``mu`` do not count."""
        shifted = _rounded(self.x - mu, self.digits)
        above, below = shifted[shifted > 0], -shifted[shifted < 0][::-1]
        (pairs, ties), n = pairs_above(above, below), len(above) + len(below)
        # The mean of V is that of the values that count, so make up for any that do not.
        v = pairs + len(above) * (len(above) + 1) / 2 + self.mean - n * (n + 1) / 4
        return v, n * (n + 1) * (2 * n + 1) / 24 - tie_cubes(ties) / 48, len(ties) > 0

    def cdf(self) -> Floats:
        if len(self.x) > MOST_SIGNED:
            _refuse_exact(f"{len(self.x):,}")
        return signed_rank_cdf(len(self.x))

    def span(self) -> tuple[float, float]:
        return float(self.x[0]), float(self.x[-1])

    def steps(self) -> Floats:
        """The mu at which V changes: the means of pairs."""
        first, second = np.triu_indices(len(self.x))
        return np.sort(self.x[first] + self.x[second]) / 2


@dataclass(frozen=True, eq=False)
class RankSum:
    x: Floats
    """Sorted, as is ``y``."""
    y: Floats
    digits: int | None

    @property
    def mean(self) -> float:
        return len(self.x) * len(self.y) / 2

    def at(self, mu: float) -> tuple[float, float, bool]:
        """W, its variance, and whether there are ties."""
        w, ties = pairs_above(_rounded(self.x - mu, self.digits), _rounded(self.y, self.digits))
        n = len(self.x) + len(self.y)
        spread = 0 if n in ties else n + 1 - tie_cubes(ties) / (n * (n - 1))
        return w, self.mean / 6 * spread, len(ties) > 0

    def cdf(self) -> Floats:
        m, n = sorted((len(self.x), len(self.y)))
        if m * m * n > MOST_SUMMED:
            _refuse_exact(f"{m:,} and {n:,}")
        return rank_sum_cdf(m, n)

    def span(self) -> tuple[float, float]:
        return float(self.x[0]) - float(self.y[-1]), float(self.x[-1]) - float(self.y[0])

    def steps(self) -> Floats:
        """The mu at which W changes: the differences of pairs."""
        return np.sort(np.subtract.outer(self.x, self.y), axis=None)


def standardised(excess: float, variance: float, alternative: str, correct: bool) -> float:
    towards = {"two.sided": np.sign(excess), "greater": 1, "less": -1}[alternative]
    return float((excess - correct * towards / 2) / np.sqrt(variance)) if variance > 0 else 0.0


def exact_interval(
    ranks: SignedRanks | RankSum, cdf: Floats, alternative: str, level: float
) -> tuple[float, tuple[float, float], float]:
    """The estimate, the limits and their level, which is lowered if it is far from being met."""
    steps, area = ranks.steps(), tail_area(level, alternative)
    beyond = min(max(int(np.searchsorted(cdf, area * (1 - 1e-14))), 1), len(steps)) - 1
    limits = interval(lambda _: steps[beyond], lambda _: steps[-1 - beyond], level, alternative)
    if cdf[beyond] > 1.5 * area:
        missed = (1 - level) * float(cdf[beyond]) / area
        level = 1 - (signif(missed, 2) if isinstance(ranks, SignedRanks) else missed)
    return float(np.median(steps)), limits, level


def approximate_interval(
    ranks: SignedRanks | RankSum, alternative: str, correct: bool, level: float, tolerance: float
) -> tuple[float, tuple[float, float], float]:
    """The same, from the mu at which the standardised statistic crosses normal quantiles."""
    low, high = ranks.span()
    if high - low < 100 * tolerance:  # R's tolerance is absolute, and would swamp such data.
        tolerance *= high - low

    def z(mu: float, correct: bool = correct) -> float:
        statistic, variance, _ = ranks.at(mu)
        return standardised(statistic - ranks.mean, variance, alternative, correct)

    def crossing(quantile: float, correct: bool = correct) -> float:
        if low == high or z(low, correct) <= quantile:
            return low
        if z(high, correct) >= quantile:
            return high
        return zeroin(lambda mu: z(mu, correct) - quantile, low, high, tolerance)

    if isinstance(ranks, SignedRanks):  # As in R, widen the tails until the data can reach them.
        reach = {"greater": z(low), "less": -z(high), "two.sided": min(z(low), -z(high))}
        sides = 1 if alternative == "greater" else 2
        while level > 0 and reach[alternative] < -special.ndtri((1 - level) / sides):
            level = max(1 - 2 * (1 - level), 0.0)
        if level == 0 or low == high:
            median = float(np.median(ranks.x))
            limits = interval(lambda _: median, lambda _: median, 0, alternative)
            return crossing(0, correct=False), limits, 0.0
    limits = interval(
        lambda area: crossing(-special.ndtri(area)),
        lambda area: crossing(special.ndtri(area)),
        level,
        alternative,
    )
    return crossing(0, correct=False), limits, level
