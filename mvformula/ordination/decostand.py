"""Standardisations of a table of species by sites (Legendre and Gallagher 2001).

With row totals r, column totals c and the grand total t, the two that ordination uses most are

    hellinger   sqrt(y / r)            chi.square   sqrt(t) y / (r sqrt(c))

after which Euclidean distances suit abundances.
"""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster.points import second_argument
from mvformula.core.arguments import positions
from mvformula.core.frame import Data, RowOptions
from mvformula.errors import (
    DataError,
    Error,
    checked_call,
    flag,
    listing,
    match_arg,
    not_negative,
    whole_number,
)
from mvformula.numerics.arrays import Floats
from mvformula.ordination.community import Community

BY_COLUMN = ("max", "frequency", "range", "standardize")
BY_ROW = ("total", "normalize", "rank", "rrank", "chi.square", "hellinger", "alr", "clr")
METHODS = (*BY_COLUMN, *BY_ROW, "pa", "log", "wisconsin")
ANY_SIGN = ("range", "standardize", "normalize", "pa")
DIVIDE_BY_SIZE = ("total", "max", "frequency", "normalize", "chi.square", "hellinger", "wisconsin")


@checked_call
def decostand(
    formula: Any = None,
    data: Data = None,
    method: str | None = None,
    *,
    margin: int | None = None,
    logbase: float = 2,
    pseudocount: float = 0,
    reference: str | int = 0,
    na_rm: bool = False,
    **rows: Unpack[RowOptions],
) -> pd.DataFrame:
    """Standardise the rows or the columns of a table, as in ``decostand(table, "hellinger")``.

    Negative abundances and empty rows are refused where they have no meaning. A species that
    occurs nowhere stays zero.

    Parameters
    ----------
    formula, data
        A table alone, or ``"~ a + b"`` and a table.
    method
        By row: ``total``, ``hellinger``, ``normalize``, ``chi.square``, ``rank``, ``rrank``,
        ``clr`` or ``alr``. By column: ``max``, ``frequency``, ``range`` or ``standardize``.
        By cell: ``pa`` or ``log``. ``wisconsin`` is ``max`` and then ``total``.
    margin
        1 for rows or 2 for columns, in place of the method's own.
    logbase
        ``log`` gives ``log(y, logbase) + 1``, and leaves zeros. Values that are not all whole are
        first divided by the least positive one.
    pseudocount, reference
        What ``clr`` and ``alr`` add to each value; the name, or the position from 0, of the
        column that ``alr`` divides by.
    na_rm
        Pass over missing values, which stay missing.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    DataFrame

    References
    ----------
    Legendre and Gallagher (2001), Oecologia 129, 271-280.

    Examples
    --------
    >>> decostand({"oak": [9, 1], "ash": [16, 0]}, "hellinger")
       oak  ash
    0  0.6  0.8
    1  1.0  0.0
    """
    data, method = second_argument(formula, data, method)
    method = match_arg("method", method, METHODS)
    by_row = (
        method not in BY_COLUMN if margin is None else whole_number("margin", margin, 1, 2) == 1
    )
    if not (isinstance(logbase, Real) and logbase > 1):
        raise Error(f"logbase must be a number over 1, not {logbase!r}.")
    table = Community.read(formula, data, keep_gaps=True, **rows)
    if not flag("na_rm", na_rm):
        table.refuse_gaps()
    if method in ("alr", "clr"):
        table = with_pseudocount(table, pseudocount)
    if method not in ANY_SIGN:
        table.refuse_negative(f'The "{method}" standardisation')
    if method in DIVIDE_BY_SIZE and by_row:
        table.refuse_empty_sites(f'The "{method}" standardisation')
    turned = pd.DataFrame(table.values, table.sites, table.species, copy=False)
    turned = turned if by_row else turned.T
    y = turned.to_numpy()
    if method == "standardize" and (constant := ~(_range(y)[:, 0] > 0)).any():
        raise DataError(
            f"Constant values cannot be standardized: {listing(map(str, turned.index[constant]))}."
        )
    if method == "alr":
        at = positions(reference, list(map(str, turned.columns)), "reference")[0]
        values, columns = np.delete(np.log(y / y[:, [at]]), at, 1), turned.columns.delete(at)
    else:
        values, columns = standardised(y, method, float(logbase)), turned.columns
    result = pd.DataFrame(values, turned.index, columns, copy=False)
    return result if by_row else result.T


def with_pseudocount(table: Community, pseudocount: float) -> Community:
    table = table.with_values(table.values + not_negative("pseudocount", pseudocount))
    table.refuse_cells(table.values <= 0, "Log ratios need positive values, or a pseudocount")
    return table


def standardised(y: Floats, method: str, logbase: float = 2) -> Floats:
    """Each row of ``y`` by one of the methods. NaN is missing."""
    match method:
        case "total":
            return _divided(y, _sums(y))
        case "hellinger":
            return np.sqrt(standardised(y, "total"))
        case "max":
            return _divided(y, _maxima(y))
        case "frequency":
            return standardised(y, "total") * _sums(y > 0)
        case "normalize":
            y = standardised(np.abs(y), "max") * np.sign(y)  # So that no square underflows.
            return _divided(y, np.sqrt(_sums(y**2)))
        case "range":
            return _divided(y + _maxima(-y), _range(y))
        case "standardize":
            known = _sums(~np.isnan(y))
            return standardised(y - _sums(y) / known, "normalize") * np.sqrt(known - 1)
        case "chi.square":
            return _divided(standardised(y, "total"), np.sqrt(_sums(y.T).T / np.nansum(y)))
        case "wisconsin":
            return standardised(standardised(y.T, "max").T, "total")
        case "rank":
            ranks = pd.DataFrame(np.where(y > 0, y, np.nan)).rank(axis=1)
            return np.where(y > 0, ranks, y)
        case "rrank":
            return _divided(standardised(y, "rank"), _sums(y > 0))
        case "clr":
            return np.log(y) - _divided(_sums(np.log(y)), _sums(y > 0))
        case "log":
            if (np.abs(y - np.round(y)) > 1e-8 * y).any():
                y = y / y[y > 0].min()
            return np.where(y > 0, np.log(np.where(y > 0, y, 1)) / math.log(logbase) + 1, y)
    return np.where(np.isnan(y), np.nan, y > 0)


def _sums(y: Any) -> Floats:
    return np.asarray(np.nansum(y, axis=1, keepdims=True))


def _maxima(y: Floats) -> Floats:
    return np.asarray(np.fmax.reduce(y, axis=1, keepdims=True))


def _range(y: Floats) -> Floats:
    return _maxima(y) + _maxima(-y)


def _divided(y: Floats, sizes: Floats) -> Floats:
    """A row of no size stays zero."""
    return y / np.where(sizes > 0, sizes, 1)
