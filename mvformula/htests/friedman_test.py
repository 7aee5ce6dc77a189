"""Friedman's test of k treatments, each given once in each of n blocks.

Values are ranked within their blocks. With the treatments' rank sums R and ties of sizes t, the
statistic is 12 (k - 1) sum((R - n (k + 1) / 2)²) / (n (k³ - k) - sum(t³ - t)). It is close to
chi-squared on k - 1 degrees of freedom (Friedman 1937).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.arguments import numbers
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.core.variables import Variables
from mvformula.errors import DataError, Error, FormulaError, checked_call
from mvformula.htests.samples import formula_variables, groups_of, read_vectors
from mvformula.numerics.arrays import Floats
from mvformula.numerics.ranks import midranks, tie_cubes


@checked_call
def friedman_test(
    y: Any, groups: Any = None, blocks: Any = None, *, data: Data = None, **rows: Unpack[RowOptions]
) -> HTest:
    """Test by ranks within blocks whether several treatments have one location.

    The statistic is the sum of squares of the treatments' rank sums about their mean, scaled.

    Parameters
    ----------
    y, groups, blocks
        A formula ``"y ~ g | block"`` and its table; three vectors; or a matrix with a row for each
        block. A block with a gap is dropped whole.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest

    References
    ----------
    Friedman (1937), The use of ranks to avoid the assumption of normality.

    Examples
    --------
    >>> mv.friedman_test([[1, 2, 3], [2, 5, 4], [1, 4, 6], [3, 4, 8]]).statistic
    6.5
    """
    variables = formula_variables(y, groups, data, rows, ("block",))
    if variables is None and groups is None:
        matrix, name, dropped = _complete_rows(y, rows)
    else:
        vectors = {"y": y, "groups": groups, "blocks": blocks}
        matrix, name, dropped = _by_block(variables or read_vectors(vectors, rows))
    (n, k), (ranks, ties) = matrix.shape, midranks(matrix)
    if n < 2 or k < 2:
        raise DataError(f"The test needs 2 complete blocks and 2 groups, and has {n} and {k}.")
    if np.count_nonzero(ties == k) == n:
        raise DataError("The values are constant within each block, so they have no order to test.")
    between = float(np.sum((np.einsum("ij->j", ranks) - n * (k + 1) / 2) ** 2))
    statistic = 12 * (k - 1) * between / (n * (k**3 - k) - tie_cubes(ties))
    return HTest(
        "Friedman rank sum test",
        name,
        {"Friedman chi-squared": statistic},
        {"df": k - 1},
        float(special.chdtrc(k - 1, statistic)),
        nobs=n * k,
        dropped=dropped,
    )


def _complete_rows(given: Any, rows: RowOptions) -> tuple[Floats, str, int]:
    matrix = numbers(given, "y", finite=False)
    if matrix.ndim != 2:
        raise Error(
            "Give 'y ~ g | block' and a table, three vectors, or a matrix of blocks by groups."
        )
    kept = read_vectors({"y": matrix}, rows).kept
    complete = matrix if kept is None else matrix[kept]
    return np.ascontiguousarray(complete), "y", matrix.size - complete.size


def _by_block(variables: Variables) -> tuple[Floats, str, int]:
    """A row for each complete block, the data's name, and the observations left out."""
    recipe = variables.recipe
    if len(variables.names) != 3 or (recipe and not (recipe.group and recipe.response)):
        raise FormulaError("Write the design as 'y ~ g | block'.")
    groups = groups_of(replace(variables, names=variables.names[:2]), ranked=True)
    blocks, k = variables.codes(2), len(groups.labels)
    count = int(blocks.max()) + 1
    absent = count * k - len(blocks)
    if absent <= variables.dropped:
        matrix = np.full((count, k), np.nan)
        matrix[blocks, groups.codes] = groups.values
        if np.count_nonzero(np.isnan(matrix)) == absent:
            complete = matrix[np.bincount(blocks) == k] if absent else matrix
            dropped = variables.dropped + len(blocks) - complete.size
            return complete, " and ".join(variables.names), dropped
    raise DataError(
        f"Each block of '{variables.names[2]}' must have one row for each group of "
        f"'{groups.factor}'. Average any replicates, and leave out incomplete blocks."
    )
