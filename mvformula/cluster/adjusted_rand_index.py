"""The agreement of two partitions of the same rows, corrected for chance.

Of the N pairs of rows, let A be together in the first partition, B in the second, and T in both.
Chance gives E = A B / N, and the index is (T - E) / ((A + B) / 2 - E) (Hubert and Arabie 1985).
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mvformula.cluster.silhouette import cluster_codes
from mvformula.errors import DataError, checked_call
from mvformula.numerics.arrays import Ints


@checked_call
def adjusted_rand_index(a: Any, b: Any) -> float:
    """How well two partitions agree: 1 if they are the same, and 0 on average by chance.

    It is ``(T - E) / (M - E)``, where T pairs of rows are together in both partitions, E are
    expected by chance, and M is the mean of the pairs together in each.

    Parameters
    ----------
    a, b
        A label for each row, in the same order; or the result of `kmeans`, `pam` or `mclust`.
        Rows with a missing label are left out.

    Returns
    -------
    float
        The number that mclust's ``adjustedRandIndex`` gives.

    References
    ----------
    Hubert and Arabie (1985), Journal of Classification 2, 193-218.

    Examples
    --------
    >>> adjusted_rand_index([1, 1, 2, 2], ["b", "b", "a", "a"])
    1.0
    """
    a, b = (
        x if isinstance(x, pd.DataFrame | pd.Series) else getattr(x, "cluster", x) for x in (a, b)
    )
    first, second = cluster_codes(a)[0], cluster_codes(b)[0]
    if len(first) != len(second):
        raise DataError(
            f"a has {len(first):,} labels and b has {len(second):,}. Give the same rows."
        )
    if isinstance(a, pd.Series) and isinstance(b, pd.Series) and _reordered(a.index, b.index):
        raise DataError("a and b have the same row labels in different orders. Sort them alike.")
    known = (first >= 0) & (second >= 0)
    first, second = first[known], second[known]
    if len(first) < 2:
        raise DataError("The adjusted Rand index needs at least 2 rows with both labels.")
    in_first, in_second = _pairs_together(first), _pairs_together(second)
    in_both = _pairs_together(pd.factorize(first * (second.max() + 1) + second)[0])
    if in_first == in_second == in_both:  # For one cluster, or none of two rows, it is 0 / 0.
        return 1.0
    # Multiplied through by 2 N, so that whole numbers keep it exact.
    pairs, chance = len(first) * (len(first) - 1) // 2, 2 * in_first * in_second
    return (2 * pairs * in_both - chance) / (pairs * (in_first + in_second) - chance)


def _reordered(one: pd.Index[Any], other: pd.Index[Any]) -> bool:
    return not one.equals(other) and one.is_unique and bool(one.isin(other).all())


def _pairs_together(codes: Ints) -> int:
    sizes = np.bincount(codes)
    return int((sizes * (sizes - 1) // 2).sum())
