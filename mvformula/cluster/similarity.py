"""Similarity among rows of yes-or-no attributes.

Two rows share a ones and d zeros, and differ in m of their p columns:

    jaccard   a / (a + m)               russell_rao  a / p
    tanimoto  (a + d) / (a + 2m + d)    dice         2a / (2a + m)
    matching  (a + d) / p               kulczynski   a / m

(Johnson and Wichern 2007, table 12.1).
"""

from typing import Any, Unpack

import pandas as pd

from mvformula.cluster.objects import Objects
from mvformula.cluster.points import open_points, read_points, second_argument
from mvformula.core.frame import Data, RowOptions
from mvformula.errors import checked_call, choose
from mvformula.numerics.distances import COEFFICIENTS, Distances


@checked_call
def similarity(
    formula: Any = None, data: Data = None, *, method: str | None = None, **rows: Unpack[RowOptions]
) -> pd.DataFrame:
    """The square matrix of a binary similarity coefficient.

    Parameters
    ----------
    formula, data
        ``"~ a + b"`` and a table, or a table alone, of logicals or of zeros and ones.
    method
        With ``a`` shared ones, ``d`` shared zeros and ``m`` mismatches in ``p`` columns:
        ``jaccard`` a/(a+m), the default; ``tanimoto`` (a+d)/(a+2m+d); ``matching`` (a+d)/p;
        ``russell_rao`` a/p; ``dice`` 2a/(2a+m); ``kulczynski`` a/m. Zero over zero is NaN.
    **rows
        As for `dist`: a pair is compared on the columns that both rows have.

    Returns
    -------
    DataFrame
        With the rows' labels on both sides.

    References
    ----------
    Johnson and Wichern (2007), Applied Multivariate Statistical Analysis, section 12.2.

    Examples
    --------
    >>> float(similarity({"a": [1, 1], "b": [1, 0]}).iloc[0, 1])
    0.5
    """
    data, method = second_argument(formula, data, method)
    method = choose("method", "jaccard" if method is None else method, COEFFICIENTS)
    frame, points = read_points(*open_points(formula, data, **rows), method, keep_incomplete=True)
    labels = Objects.of(frame).labels
    square = Distances.between(points, method).similarities()
    return pd.DataFrame(square, labels, labels, copy=False)
