"""Tests that two variables are uncorrelated.

Pearson's r gives t = r sqrt((n - 2) / (1 - r²)), and an interval from atanh(r), whose variance is
1 / (n - 3). Spearman's rho is r of the ranks. Kendall's tau is the concordant less the discordant
pairs, over the geometric mean of the pairs that each variable leaves untied (Kendall 1970).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, Error, LimitError, checked_call, flag, match_arg, proportion
from mvformula.htests.samples import read_variables
from mvformula.htests.tails import interval, p_of_t, p_of_tails, p_of_z, side
from mvformula.numerics.arrays import Floats
from mvformula.numerics.moments import centred_products
from mvformula.numerics.quantiles import map_columns
from mvformula.numerics.rank_distributions import kendall_cdf, spearman_upper_tail
from mvformula.numerics.ranks import inversions, midranks, tie_sizes

METHODS = ("pearson", "kendall", "spearman")
# Up to these many rows: Spearman's own distribution; Kendall's by default; and Kendall's if asked.
MOST_SPEARMAN, FEW_KENDALL, MOST_KENDALL = 1290, 49, 300
TIES = ("cannot compute exact p-value with ties",)


@checked_call
def cor_test(
    x: Any,
    y: Any = None,
    *,
    data: Data = None,
    alternative: str = "two.sided",
    method: str = "pearson",
    exact: bool | None = None,
    conf_level: float = 0.95,
    continuity: bool = False,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Test whether two variables are correlated.

    For Pearson's r the statistic is t = r sqrt((n - 2) / (1 - r²)).

    Parameters
    ----------
    x, y
        A formula ``"~ a + b"`` and its table, or two vectors. A pair with a gap is dropped whole.
    alternative
        ``"two.sided"``, ``"less"`` or ``"greater"``.
    method
        ``"pearson"``, ``"kendall"`` or ``"spearman"``.
    exact
        Whether a rank test uses its own distribution where there are no ties. By default
        Spearman's does up to 1,290 rows, and Kendall's up to 49.
    conf_level
        The level of Pearson's interval.
    continuity
        Whether an approximate rank test has a continuity correction.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Kendall (1970), Rank Correlation Methods. Best and Roberts (1975), Algorithm AS 89.

    Examples
    --------
    >>> round(mv.cor_test("~ mpg + wt", mv.datasets.load("mtcars")).estimate, 4)
    -0.8677
    """
    method, alternative = match_arg("method", method, METHODS), side(alternative)
    level, continuity = proportion("conf_level", conf_level), flag("continuity", continuity)
    exact = None if exact is None else flag("exact", exact)
    variables = read_variables(x, y, data, rows)
    if len(variables.names) != 2:
        raise Error(
            "cor_test takes '~ a + b' and a table, or two vectors. For more, use cor_tests."
        )
    a, b = (variables.numbers(at, ranked=method != "pearson") for at in range(2))
    if len(a) < (least := 3 if method == "pearson" else 2):
        raise DataError(f"This test needs at least {least} complete pairs, and has {len(a)}.")
    for name, values in zip(variables.names, (a, b), strict=True):
        if values[-1] == values[0] and np.all(values == values[0]):
            raise DataError(f"'{name}' is constant, so it has no correlation.")
    if method == "pearson":
        test = pearson(a, b, alternative, level)
    else:
        test = (kendall if method == "kendall" else spearman)(a, b, alternative, exact, continuity)
    name = " and ".join(variables.names)
    return replace(
        test, data_name=name, alternative=alternative, nobs=len(a), dropped=variables.dropped
    )


def correlation(x: Floats, y: Floats) -> float:
    xx, xy, yy = centred_products(x, y)
    if not (xx and yy):
        raise DataError("The values are too small to square. Rescale them.")
    r = float(xy / (np.sqrt(xx) * np.sqrt(yy)))
    return r if abs(r) < 1 - 5e-16 else float(np.sign(r))  # What is left of 1 is rounding.


def t_of(r: Any, n: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return r * np.sqrt(np.divide(n - 2, 1 - r * r))


def pearson(x: Floats, y: Floats, alternative: str, level: float) -> HTest:
    n, r = len(x), correlation(x, y)

    def limit(quantile: float) -> float:
        with np.errstate(divide="ignore"):
            return float(np.tanh(np.arctanh(r) + quantile / np.sqrt(n - 3)))

    limits = None
    if n > 3:
        limits = interval(
            lambda area: limit(special.ndtri(area)),
            lambda area: limit(-special.ndtri(area)),
            level,
            alternative,
            (-1.0, 1.0),
        )
    t = float(t_of(r, n))
    return HTest(
        "Pearson's product-moment correlation",
        "",
        {"t": t},
        {"df": n - 2},
        float(p_of_t(t, n - 2, alternative)),
        null_values={"correlation": 0},
        estimates={"cor": r},
        conf_int=limits,
        conf_level=level,
    )


def spearman(x: Floats, y: Floats, alternative: str, exact: bool | None, continuity: bool) -> HTest:
    (x, x_ties), (y, y_ties) = map_columns(midranks, (x, y), len(x))
    n, rho, has_ties = len(x), correlation(x, y), len(x_ties) + len(y_ties) > 0
    mean = (n**3 - n) / 6
    # Without ties, this is the sum of the squared differences of the ranks.
    s = mean * (1 - rho) if has_ties else float(np.sum(np.square(x - y)))
    if exact is not False and not has_ties and n <= MOST_SPEARMAN:
        tails = spearman_upper_tail(round(s), n), spearman_upper_tail(round(2 * mean - s), n)
        p = p_of_tails(*tails, alternative)
    elif n < 3:
        raise DataError("The approximate test needs at least 3 complete pairs, and has 2.")
    else:
        p = p_of_t(t_of(1 - s / (mean + continuity), n), n - 2, alternative)
    return HTest(
        "Spearman's rank correlation rho",
        "",
        {"S": s},
        {},
        float(p),
        null_values={"rho": 0},
        estimates={"rho": rho},
        warnings=TIES if has_ties and exact is not False else (),
    )


def kendall(x: Floats, y: Floats, alternative: str, exact: bool | None, continuity: bool) -> HTest:
    n = len(x)
    (x, t), (y, u) = map_columns(midranks, (x, y), n)
    # Twice a rank is whole. Sorted by x and then by y, the discordant pairs are y's inversions.
    both = np.sort((2 * x).astype(np.int64) << 32 | (2 * y).astype(np.int64))
    pairs = n * (n - 1) / 2
    x_tied, y_tied, both_tied = (float(np.sum(k * (k - 1))) / 2 for k in (t, u, tie_sizes(both)))
    s = pairs - x_tied - y_tied + both_tied - 2 * inversions(both & 2**32 - 1)
    wanted, has_ties = n <= FEW_KENDALL if exact is None else exact, x_tied + y_tied > 0
    if wanted and not has_ties:
        if n > MOST_KENDALL:
            raise LimitError(
                f"Kendall's exact test is for up to {MOST_KENDALL} rows. Give exact=False."
            )
        cdf, concordant = kendall_cdf(n), round((pairs + s) / 2)
        statistics = {"T": float(concordant)}
        p = min(float(p_of_tails(cdf[concordant], cdf[::-1][concordant], alternative)), 1.0)
    else:
        z = float((s - continuity * np.sign(s)) / np.sqrt(_kendall_variance(n, t, u)))
        statistics, p = {"z": z}, p_of_z(z, alternative)
    return HTest(
        "Kendall's rank correlation tau",
        "",
        statistics,
        {},
        p,
        null_values={"tau": 0},
        estimates={"tau": float(s / np.sqrt((pairs - x_tied) * (pairs - y_tied)))},
        warnings=TIES if wanted and has_ties else (),
    )


def _kendall_variance(n: int, t: Floats, u: Floats) -> float:
    """Of the concordant less the discordant pairs, with ties of sizes t and u."""
    pairs, triples = n * (n - 1.0), n * (n - 1.0) * (n - 2)
    untied_pairs = [pairs - np.sum(k * (k - 1)) for k in (t, u)]
    untied_triples = [triples - np.sum(k * (k - 1) * (k - 2)) for k in (t, u)]
    return float(np.prod(untied_pairs) / (2 * pairs) + np.prod(untied_triples) / (9 * triples or 1))
