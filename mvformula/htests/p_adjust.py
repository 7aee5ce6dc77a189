"""P-values adjusted for the number of tests.

Bonferroni's multiplies each by n. Holm's multiplies the ith smallest by n - i + 1, and keeps their
order. Those, Hochberg's and Hommel's bound the chance of any false rejection; BH and BY bound the
expected share of rejections that are false (Wright 1992; Benjamini and Yekutieli 2001).
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mvformula.core.arguments import numbers
from mvformula.core.multiplicity import METHODS, adjusted
from mvformula.errors import DataError, checked_call, match_arg, whole_number

MOST_TESTS = 100_000_000


@checked_call
def p_adjust(p: Any, method: str = "holm", n: int | None = None) -> Any:
    """Adjust p-values for the number of tests that were made.

    Holm's adjustment of the ith smallest is the largest (n - j + 1) p_j for j up to i.

    Parameters
    ----------
    p
        The p-values. Missing ones stay missing, and are not counted.
    method
        ``"holm"``, ``"hochberg"``, ``"hommel"``, ``"bonferroni"``, ``"BH"`` or ``"fdr"``, ``"BY"``,
        or ``"none"``.
    n
        The number of tests, if there were more than these.

    Returns
    -------
    An array of the same shape. A Series, a DataFrame or a dict keeps its labels.

    References
    ----------
    Wright (1992), Adjusted p-values for simultaneous inference.

    Examples
    --------
    >>> mv.p_adjust([0.01, 0.02, 0.04]).tolist()
    [0.03, 0.04, 0.04]
    """
    method, p = match_arg("method", method, METHODS), pd.Series(p) if isinstance(p, Mapping) else p
    is_labelled = isinstance(p, pd.Series | pd.DataFrame)
    values = np.array(numbers(p.to_numpy(na_value=np.nan) if is_labelled else p, "p", finite=False))
    known = ~np.isnan(values)
    given = values[known]
    if np.any((given < 0) | (given > 1)):
        raise DataError("p must hold probabilities, from 0 to 1.")
    n = len(given) if n is None else whole_number("n", n, len(given), MOST_TESTS)
    values[known] = adjusted(given, method, n)
    if isinstance(p, pd.DataFrame):
        return pd.DataFrame(values, p.index, p.columns)
    return pd.Series(values, p.index, name=p.name) if is_labelled else values[()]
