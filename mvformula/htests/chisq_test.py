"""Pearson's chi-squared tests of independence and of given probabilities.

The statistic is the sum of (O - E)² / E over the cells. Under independence E is the product of a
cell's margins over the total, on (r - 1) (c - 1) degrees of freedom. For a 2 x 2 table, Yates
takes up to 1/2 from each |O - E| (Agresti 2013, chapter 3).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.arguments import numbers, unlabelled, vector
from mvformula.core.crosstab import CrossTable
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.display.numbers import format_number
from mvformula.errors import DataError, Error, checked_call, flag
from mvformula.htests.counts import SMALL_EXPECTED, read_counts
from mvformula.htests.simulation import Simulation, simulation
from mvformula.numerics.arrays import Floats, Ints


@checked_call
def chisq_test(
    x: Any,
    y: Any = None,
    *,
    data: Data = None,
    correct: bool = True,
    p: Any = None,
    rescale_p: bool = False,
    simulate_p_value: bool = False,
    b: int = 2000,
    seed: int | None = None,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Test whether two factors are independent, or whether one has given probabilities.

    The statistic is the sum of (observed - expected)² / expected.

    Parameters
    ----------
    x, y
        A formula ``"~ a + b"`` or ``"Freq ~ a + b"`` and its table; two vectors; a `table`; or a
        matrix of counts. ``"~ a"`` or a vector of counts is tested against ``p``.
    correct
        Whether a 2 x 2 table gets Yates' continuity correction.
    p
        The probabilities of one factor's levels, in order or by name. By default they are equal.
    rescale_p
        Whether to scale ``p`` to sum to 1.
    simulate_p_value, b, seed
        Take the p-value from ``b`` random tables with the same margins.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest
        With ``observed``, ``expected``, Pearson's ``residuals`` and the standardised ``stdres``.

    References
    ----------
    Agresti (2013), Categorical Data Analysis, chapter 3.

    Examples
    --------
    >>> round(mv.chisq_test("~ am + vs", mv.datasets.load("mtcars")).p_value, 4)
    0.5555
    """
    counts, replicates = read_counts(x, y, data, rows), simulation(simulate_p_value, b, seed)
    correct, shape = flag("correct", correct), counts.table.cells.shape
    if len(shape) == 2 and 1 in shape and counts.name == "x":  # A matrix of one row is a vector.
        long, whole = int(np.argmax(shape)), counts.table
        flat = CrossTable(whole.cells.ravel(), (whole.names[long],), (whole.levels[long],))
        counts = replace(counts, table=flat)
    if counts.table.cells.ndim == 1:
        method, observed, df = (
            "Chi-squared test for given probabilities",
            counts.table.cells,
            counts.table.cells.size - 1,
        )
        shares = _probabilities(p, counts.table.levels[0], flag("rescale_p", rescale_p))
        unexplained = 1 - shares
    elif p is not None:
        raise Error("p is for the counts of one factor, and this table has more.")
    else:
        counts = counts.two_way()
        method, observed = "Pearson's Chi-squared test", counts.table.cells
        down, across = (observed.sum(axis=axis) / observed.sum() for axis in (1, 0))
        shares, unexplained = np.outer(down, across), np.outer(1 - down, 1 - across)
        df = (len(down) - 1) * (len(across) - 1)
    n = int(observed.sum())
    expected = n * shares
    excess, yates = observed - expected, 0.0
    if correct and observed.shape == (2, 2) and not replicates:
        yates = min(0.5, np.abs(excess).min())
        is_exact = int(observed[0, 0]) * int(observed[1, 1]) == int(observed[0, 1]) * int(
            observed[1, 0]
        )
        method += "" if is_exact else " with Yates' continuity correction"
    statistic = float(np.sum((np.abs(excess) - yates if yates in (0, 0.5) else 0) ** 2 / expected))
    tables = {
        "observed": observed,
        "expected": expected,
        "residuals": excess / np.sqrt(expected),
        "stdres": excess / np.sqrt(expected * unexplained),
    }
    return HTest(
        f"{method} {replicates.words}" if replicates else method,
        counts.name,
        {"X-squared": statistic},
        {"df": np.nan if replicates else df},
        _simulated(replicates, observed, expected)
        if replicates
        else float(special.chdtrc(df, statistic)),
        warnings=counts.warnings
        + (SMALL_EXPECTED if expected.min() < 5 - 1e-9 and not replicates else ()),
        nobs=n,
        dropped=counts.dropped,
        extras={name: replace(counts.table, cells=cells).counts for name, cells in tables.items()},
    )


def _probabilities(p: Any, levels: Sequence[str], rescale: bool) -> Floats:
    if len(levels) < 2:
        raise DataError("This test needs the counts of at least 2 levels.")
    if p is None:
        return np.full(len(levels), 1 / len(levels))
    # Counts without names take the probabilities in order.
    is_named = levels != tuple(map(str, range(len(levels))))
    shares = vector(p if is_named else numbers(unlabelled(p), "p"), levels, "p")
    if shares.min() <= 0:
        raise Error("Each of p must be above 0. Leave out a level that cannot occur.")
    if not rescale and abs(shares.sum() - 1) > 1.5e-8:
        raise Error(f"p must sum to 1, not {format_number(shares.sum())}. Or give rescale_p=True.")
    return np.asarray(shares / shares.sum())


def _simulated(replicates: Simulation, observed: Ints, expected: Floats) -> float:
    def statistic(tables: Any) -> Any:
        return np.sum((tables - expected) ** 2 / expected, axis=tuple(range(-observed.ndim, 0)))

    if observed.ndim == 2:
        return replicates.p_of_tables(statistic, observed)
    n, shares = observed.sum(), expected / expected.sum()
    return replicates.p_value(
        lambda rng, count: statistic(rng.multinomial(n, shares, count)),
        statistic(observed),
        len(shares),
    )
