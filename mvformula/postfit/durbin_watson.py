"""The Durbin-Watson test of autocorrelation in a linear model's errors, as lmtest gives it.

The statistic is d = sum((e_i - e_(i-1))²) / sum(e_i²) = e'Ae / e'e. If l are the eigenvalues of A
within the space of the residuals, then P(D <= d) = P(sum((l - d) z²) <= 0) for independent normal
z (Durbin and Watson 1950, 1971). For many rows, D is close to normal.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from mvformula.core.htest import HTest
from mvformula.core.solution import Solution
from mvformula.errors import DataError, LimitError, flag, match_arg
from mvformula.formula.coded import CodedRows
from mvformula.numerics.arrays import Floats
from mvformula.numerics.memory import allocate
from mvformula.postfit.protocol import Reweighted
from mvformula.postfit.residuals import residuals_to_test
from mvformula.sources.convert import to_value
from mvformula.sources.values import Factor, Numbers, missing

FEW, MOST_EXACT, MOST_COLUMNS = 100, 2000, 2000
WORDS = {"greater": "greater than", "two.sided": "not", "less": "less than"}


def dwtest(
    fit: Reweighted,
    *,
    order_by: Any = None,
    alternative: str = "greater",
    exact: bool | None = None,
) -> HTest:
    """The Durbin-Watson test that the errors of neighbouring rows are uncorrelated.

    Parameters
    ----------
    order_by
        A column's name, or a vector, by which to sort the rows first.
    alternative
        The autocorrelation is ``"greater"`` than 0, ``"less"``, or either: ``"two.sided"``.
    exact
        By default the p-value is exact for under 100 rows.
    """
    alternative = match_arg("alternative", alternative, WORDS)
    rows, e, weights = residuals_to_test(fit, "The Durbin-Watson test")
    if np.ptp(weights):
        raise DataError("The Durbin-Watson test is for a model without weights.")
    if fit._solution.df_residual < 2:
        raise DataError("The Durbin-Watson test needs at least 2 residual degrees of freedom.")
    n, k = len(e), fit._solution.squares.rank
    if k > MOST_COLUMNS:
        raise LimitError(f"The Durbin-Watson test is for up to {MOST_COLUMNS:,} coefficients.")
    allocate((k, n), "The Durbin-Watson test", "Use fewer terms.", copies=3)
    q = Solution.of(fit._frame.design, fit._solution.scatter).orthonormal(rows, slice(0, n))
    q *= np.sqrt(np.max(weights))
    if order_by is not None:
        order = np.argsort(_ordering(fit, rows, order_by), kind="stable")
        e, q = e[order], q[:, order]
    d = float(np.sum(np.square(np.diff(e))) / np.sum(np.square(e)))
    is_exact = n < FEW if exact is None else flag("exact", exact)
    lower, upper = (_exact_tails if is_exact else _normal_tails)(d, q)
    p = {"greater": lower, "less": upper, "two.sided": min(2 * lower, 2 * upper, 1.0)}[alternative]
    return HTest(
        "Durbin-Watson test",
        str(fit._frame.recipe.formula),
        {"DW": d},
        {},
        p,
        alternative=f"true autocorrelation is {WORDS[alternative]} 0",
        nobs=n,
    )


def _ordering(fit: Reweighted, rows: CodedRows, given: Any) -> Any:
    if isinstance(given, str):
        name = given.removeprefix("~").strip()
        given = fit._frame.data("order_by").collect([name]).column(name)
    value = to_value(rows.table.align(given), "order_by")
    if isinstance(value, Numbers | Factor) and len(value) in (rows.table.height, rows.count):
        keys = (
            value.values
            if isinstance(value, Numbers)
            else np.where(missing(value), np.nan, value.codes)
        )
        keys = rows.take(keys) if len(keys) == rows.table.height else keys
        if not np.isnan(keys).any():
            return keys
    raise DataError("order_by must have a number, a date or a factor's level for each row fitted.")


def _normal_tails(d: float, q: Floats) -> tuple[float, float]:
    """From the exact mean and variance. ``q`` holds the design's orthonormal columns."""
    (k, n), steps = q.shape, np.diff(q)
    qaq = steps @ steps.T
    # A takes second differences, but for the first and the last row.
    qaaq = 2 * np.trace(qaq) - 2 * np.einsum("ij,ij", steps[:, 1:], steps[:, :-1])
    trace = 2 * (n - 1) - np.trace(qaq)
    trace_of_square = 2 * (3 * n - 4) - 2 * qaaq + np.sum(qaq * qaq)
    mean = trace / (n - k)
    variance = 2 * (trace_of_square - trace * mean) / ((n - k) * (n - k + 2))
    z = (d - mean) / np.sqrt(max(variance, 1e-30))
    return float(special.ndtr(z)), float(special.ndtr(-z))


def _exact_tails(d: float, q: Floats) -> tuple[float, float]:
    k, n = q.shape
    if n > MOST_EXACT:
        raise LimitError(f"The exact test is for up to {MOST_EXACT:,} rows. Give exact=False.")
    steps = np.diff(np.linalg.qr(q.T, "complete")[0][:, k:], axis=0)
    weights = np.linalg.eigvalsh(steps.T @ steps) - d
    return _chance_of_positive(-weights), _chance_of_positive(weights)


def _chance_of_positive(weights: Floats) -> float:
    """P(sum(weights z²) >= 0), by inverting its moment generating function M (Imhof 1961).

    The integral of M(t) / t runs up the line on which it starts lowest, so a far tail keeps its
    digits.
    """
    if weights.min() > -1e-12 or weights.max() < 1e-12:
        return float(weights.min() > -1e-12)

    def log_integrand(t: Any) -> Any:
        return -np.log(1 - np.outer(t, weights / weights.max())).sum(axis=1) / 2 - np.log(t)

    starts = special.expit(np.arange(-10, 10, 0.1))
    start, step = starts[log_integrand(starts).argmin()], 0.05
    heights = np.exp(np.arange(-35, 45, step))
    integral = np.sum(np.exp(log_integrand(start + 1j * heights)).real * heights) * step / np.pi
    return float(np.clip(integral, 0, 1))
