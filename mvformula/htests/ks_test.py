"""The Kolmogorov-Smirnov tests of one sample against a distribution, and of two samples.

D is the largest gap between the two distribution functions. For two samples its exact tail is the
share of lattice paths that stray so far, with or without ties (Schröer and Trenkler 1995). For
large samples, sqrt(n) D has Kolmogorov's distribution, where n is m n / (m + n) for two.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import Error, LimitError, checked_call, flag
from mvformula.formula.formula import is_formula
from mvformula.htests.distributions import DISTRIBUTIONS, probabilities
from mvformula.htests.samples import read_sample, read_samples
from mvformula.htests.simulation import Simulation, simulation
from mvformula.htests.tails import side
from mvformula.numerics.arrays import Bools, Floats
from mvformula.numerics.ranks import merged, sorted_samples, tie_sizes

# By default the test is exact under these: n for one sample, and m n for two.
FEW, FEW_PAIRS = 100, 10_000
# The limits of exact=True.
MOST_VALUES, MOST_PAIRS = 100_000, 100_000_000
STATISTICS = {"two.sided": "D", "less": "D^-", "greater": "D^+"}


@checked_call
def ks_test(
    x: Any,
    y: Any = None,
    *parameters: Any,
    data: Data = None,
    alternative: str = "two.sided",
    exact: bool | None = None,
    simulate_p_value: bool = False,
    b: int = 2000,
    seed: int | None = None,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Test whether a sample has a given distribution, or two samples have the same.

    The statistic D is the largest gap between the two distribution functions.

    Parameters
    ----------
    x, y
        A formula ``"y ~ g"`` and its table, or two vectors. For one sample, ``x`` is a vector or
        ``"y ~ 1"``, and ``y`` is a continuous distribution function, or R's name for one.
    *parameters
        Those of the distribution, in order or by R's names: ``"pnorm", mean=10, sd=2``. The test
        is too lenient if they were estimated from the sample.
    alternative
        ``"two.sided"``; or ``"less"`` or ``"greater"``, which speak of the distribution function
        of ``x``.
    exact
        By default the p-value is exact for one sample under 100 without ties, and for two whose
        sizes multiply to under 10,000.
    simulate_p_value, b, seed
        Where a test of two samples is not exact, take its p-value from ``b`` permutations.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Schröer and Trenkler (1995), Exact and randomization distributions of Kolmogorov-Smirnov tests.

    Examples
    --------
    >>> mv.ks_test([1, 2, 3, 5], [4, 6, 7, 8, 9]).statistic
    0.8
    """
    alternative, exact = side(alternative), None if exact is None else flag("exact", exact)
    replicates = simulation(simulate_p_value, b, seed)
    if callable(y) or (isinstance(y, str) and (y in DISTRIBUTIONS or not is_formula(x))):
        options: Any = dict(rows)
        named = {name: options.pop(name) for name in rows.keys() - RowOptions.__optional_keys__}
        samples = read_sample(x, data, options, ranked=True)
        chances = probabilities(y, np.sort(samples.x), parameters, named)
        test = one_sample(chances, len(tie_sizes(np.sort(samples.x))) > 0, alternative, exact)
    else:
        samples = read_samples(x, y, data, rows, ranked=True)
        if samples.y is None or parameters:
            raise Error(
                "ks_test takes two samples, or one and a distribution, as in x, 'pnorm', 0, 1."
            )
        test = two_samples(samples.x, samples.y, alternative, exact, replicates)
        if samples.labels:
            first, second = samples.labels
            test = replace(test, alternative=_described(alternative, first, f"that of {second}"))
    return replace(test, data_name=samples.name, nobs=samples.nobs, dropped=samples.dropped)


def _described(alternative: str, first: str, other: str) -> str:
    place = "below" if alternative == "less" else "above"
    return "two-sided" if alternative == "two.sided" else f"the CDF of {first} lies {place} {other}"


def _result(kind: str, d: float, p: float, alternative: str, other: str, warning: str) -> HTest:
    return HTest(
        f"{kind} Kolmogorov-Smirnov test",
        "",
        {STATISTICS[alternative]: d},
        {},
        float(np.clip(p, 0, 1)),
        alternative=_described(alternative, "x", other),
        warnings=(warning,) if warning else (),
    )


def _largest(above: Any, below: Any, alternative: str) -> Any:
    """Of the gaps by which the first function is above the other, and below it."""
    return {"greater": above, "less": below, "two.sided": np.maximum(above, below)}[alternative]


def _limiting_tail(d: float, n: float, alternative: str) -> float:
    x = np.sqrt(n) * d
    if alternative != "two.sided":
        return float(np.exp(-2 * x * x))
    if 0 < x < 1:  # Here R takes the first term of the series, which is within 4e-5.
        return float(1 - np.sqrt(2 * np.pi) / x * np.exp(-((np.pi / x) ** 2) / 8))
    return float(special.kolmogorov(x))


def one_sample(chances: Floats, has_ties: bool, alternative: str, exact: bool | None) -> HTest:
    """``chances`` is the distribution function at the sorted values."""
    n = len(chances)
    gaps = chances - np.arange(n) / n
    d = float(_largest(1 / n - gaps.min(), gaps.max(), alternative))
    if not (n < FEW and not has_ties if exact is None else exact):
        kind, p = "Asymptotic", _limiting_tail(d, n, alternative)
    elif n > MOST_VALUES:
        raise LimitError(f"The exact test is for up to {MOST_VALUES:,} values. Give exact=False.")
    elif alternative == "two.sided":
        kind, p = "Exact", kolmogorov_tail(d, n)
    else:
        kind, p = "Exact", float(special.smirnov(n, d))
    warning = "ties should not be present" * has_ties
    return _result(f"{kind} one-sample", d, p, alternative, "the null hypothesis", warning)


def kolmogorov_tail(d: float, n: int) -> float:
    """P(D >= d), from the nth power of Durbin's matrix (Marsaglia, Tsang and Wang 2003)."""
    # So far out, no sample strays both ways, and 1 less the lower tail would lose its digits.
    if (either := 2 * float(special.smirnov(n, d))) < 1e-4 or d >= 0.5:
        return either
    k = int(n * d) + 1
    size, h = 2 * k - 1, k - n * d
    steps = np.subtract.outer(np.arange(size), np.arange(size)) + 1
    matrix, powers = (steps >= 0) * 1.0, h ** np.arange(1, size + 1)
    matrix[:, 0] -= powers
    matrix[-1] -= powers[::-1]
    matrix[-1, 0] += max(2 * h - 1, 0) ** size
    # With Poisson probabilities for its entries, the powers neither overflow nor vanish.
    matrix *= np.exp(-1 - special.gammaln(np.maximum(steps, 0) + 1))
    within = np.linalg.matrix_power(matrix, n)[k - 1, k - 1]
    return float(1 - within * np.exp(special.gammaln(n + 1) + n - n * np.log(n)))


def two_samples(
    x: Floats, y: Floats, alternative: str, exact: bool | None, replicates: Simulation | None
) -> HTest:
    m, n = len(x), len(y)
    both, from_x = merged(*sorted_samples(x, y))
    # The functions are compared only after the last of equal values.
    compared = np.append(both[1:] != both[:-1], True)

    def largest_gap(labels: Bools) -> Any:
        """m n D, which is a whole number."""
        gaps = np.cumsum(labels * (m + n) - m, axis=-1) * compared
        return _largest(gaps.max(axis=-1), -gaps.min(axis=-1), alternative)

    def permuted(rng: np.random.Generator, count: int) -> Any:
        return largest_gap(rng.permuted(np.tile(from_x, (count, 1)), axis=1))

    gap, warning = int(largest_gap(from_x)), ""
    if m * n < FEW_PAIRS if exact is None else exact:
        kind, p = "Exact", smirnov_tail(gap, m, n, compared, alternative)
    elif replicates:
        kind, p = "Monte-Carlo", replicates.p_value(permuted, gap, m + n)
    else:
        kind, p = "Asymptotic", _limiting_tail(gap / (m * n), m * n / (m + n), alternative)
        warning = "" if compared.all() else "p-value will be approximate in the presence of ties"
    return _result(f"{kind} two-sample", gap / (m * n), p, alternative, "that of y", warning)


def smirnov_tail(gap: int, m: int, n: int, compared: Bools, alternative: str) -> float:
    """The chance that m values of x and n of y, in random order, reach this value of m n D."""
    if m * n > MOST_PAIRS or m + n > MOST_VALUES:
        raise LimitError(
            f"The exact test of {m:,} and {n:,} values would take too long. Give exact=False, "
            "alone or with simulate_p_value=True."
        )
    if m > n:
        m, n = n, m
        alternative = {"less": "greater", "greater": "less"}.get(alternative, alternative)
    # For each number taken from x, the chance of having come there without reaching the gap.
    of_x, inside, reached = np.arange(m + 1), np.eye(1, m + 1)[0], 0.0
    for taken, is_compared in enumerate(compared.tolist(), 1):
        moved = inside * (m - of_x) / (m + n - taken + 1)
        inside -= moved
        inside[1:] += moved[:-1]
        if is_compared:
            gaps = of_x * (m + n) - taken * m
            outside = _largest(gaps, -gaps, alternative) >= gap
            reached += inside[outside].sum()
            inside[outside] = 0
    return reached
