"""McNemar's test that a square table of paired responses is symmetric.

The statistic is the sum of (n_ij - n_ji)² / (n_ij + n_ji) over the pairs of levels, each of which
gives a degree of freedom (McNemar 1947, Bowker 1948).
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.crosstab import CrossTable
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, checked_call, flag
from mvformula.formula.formula import is_formula
from mvformula.htests.counts import Counts, read_counts
from mvformula.numerics.arrays import Ints


@checked_call
def mcnemar_test(
    x: Any, y: Any = None, *, data: Data = None, correct: bool = True, **rows: Unpack[RowOptions]
) -> HTest:
    """Test whether paired responses change as often one way as the other.

    For two levels the statistic is (|n12 - n21| - 1)² / (n12 + n21).

    Parameters
    ----------
    x, y
        A formula ``"~ a + b"`` or ``"Freq ~ a + b"`` and its table; two vectors; a `table`; or a
        matrix of counts.
    correct
        Whether a 2 x 2 table gets the continuity correction.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Agresti (2013), Categorical Data Analysis, chapter 11.

    Examples
    --------
    >>> round(mv.mcnemar_test([[794, 150], [86, 570]]).statistic, 3)
    16.818
    """
    counts = read_counts(x, y, data, rows)
    cells = _square(counts, by_level=y is not None or is_formula(x) or isinstance(x, CrossTable))
    above = np.triu_indices(len(cells), 1)
    changes, net = (cells + cells.T)[above], np.abs(cells - cells.T)[above]
    if not changes.any():
        raise DataError(f"No pair of {counts.name} differs, so there is no change to test.")
    corrected = flag("correct", correct) and len(cells) == 2 and bool(net.any())
    statistic = float(np.sum((net[changes > 0] - float(corrected)) ** 2 / changes[changes > 0]))
    df = int(np.count_nonzero(changes))
    return HTest(
        "McNemar's Chi-squared test" + " with continuity correction" * corrected,
        counts.name,
        {"McNemar's chi-squared": statistic},
        {"df": df},
        float(special.chdtrc(df, statistic)),
        warnings=() if changes.all() else ("levels with no change between them add no df",),
        nobs=int(cells.sum()),
        dropped=counts.dropped,
    )


def _square(counts: Counts, by_level: bool) -> Ints:
    """Where one factor has all the other's levels, they are matched by name."""
    table = counts.table
    if table.cells.ndim == 2:
        rows, columns = table.levels
        levels = list(dict.fromkeys(rows + columns))
        if by_level and len(levels) == max(table.cells.shape):
            return np.asarray(table.counts.reindex(index=levels, columns=levels, fill_value=0))
        if len(rows) == len(columns):
            return table.cells
    shape = " x ".join(map(str, table.cells.shape))
    raise DataError(f"McNemar's test needs a square table, and that of {counts.name} is {shape}.")
