"""Contingency tables."""

from dataclasses import replace
from math import prod
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core.crosstab import CrossTable
from mvformula.core.frame import Data, RowOptions, refuse_unknown_options
from mvformula.core.variables import Variables, read_formula
from mvformula.errors import DataError, Error, FormulaError, LimitError, checked_call, match_arg
from mvformula.sources.convert import to_value
from mvformula.sources.table import DataTable, is_table
from mvformula.sources.values import Factor, Value, as_factor, without_unused

MAX_CELLS = 100_000_000
MAX_FACTORS = 32


@checked_call
def table(*columns: Any, use_na: str = "no", dnn: Any = None, **named: Any) -> CrossTable:
    """Count the rows at each combination of levels, as R's ``table`` and ``xtabs`` do.

    Parameters
    ----------
    *columns
        Equally long vectors of any type, or one table, all of whose columns are used. Or a
        formula and its data: ``"~ a + b"`` counts the rows, and ``"Freq ~ a + b"`` sums ``Freq``.
    use_na
        ``"no"`` leaves out rows with a missing value. ``"ifany"`` gives missing values a level
        where there are some, and ``"always"`` everywhere.
    dnn
        A name for each margin.
    **named
        Vectors whose names head the table's margins. After a formula, ``data``, ``subset``,
        ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    CrossTable
        With ``counts``, ``proportions()``, ``addmargins()``, and Pearson's test in ``summary()``.

    References
    ----------
    Agresti (2013), Categorical Data Analysis, chapter 2.

    Examples
    --------
    >>> mv.table(["a", "b", "a"], [1, 1, 2]).counts.to_numpy().tolist()
    [[1, 1], [1, 0]]
    """
    if isinstance(named.get("useNA"), str):
        raise Error("Write useNA as use_na.")
    use_na = match_arg("use_na", use_na, ("no", "ifany", "always"))
    if columns and isinstance(columns[0], str) and "~" in columns[0]:
        if use_na != "no" or dnn is not None or len(columns) + ("data" in named) > 2:
            raise Error(
                "After a formula, give one table, and neither use_na nor dnn. "
                "addNA(a) in the formula counts missing values."
            )
        return _of_formula(*columns, **named)
    names, values = _values(columns, named)
    if dnn is not None:
        names = list(map(str, dnn if pd.api.types.is_list_like(dnn) else [dnn]))
        if len(names) != len(values):
            raise Error(f"dnn must hold a name for each of the {len(values)} vectors.")
    if len(lengths := {len(value) for value in values}) > 1:
        raise DataError(
            f"The vectors must have the same length, and these have {sorted(lengths)}. A model "
            "fitted with na_action='exclude' gives a value for each row of its data."
        )
    codes, levels = [], []
    for at, (name, value) in enumerate(zip(names, values, strict=True)):
        factor = as_factor(value, name or f"vector {at + 1}")
        if not isinstance(value, Factor) and factor.labels == ("FALSE", "TRUE"):
            factor = without_unused(factor)
        codes.append(factor.codes)
        levels.append(tuple(factor.labels))
    # Each factor gets one more place, first, for its missing values.
    shape = [len(labels) + 1 for labels in levels]
    if prod(shape) > MAX_CELLS or len(shape) > MAX_FACTORS:
        raise LimitError(
            f"A table may have {MAX_CELLS:,} cells and {MAX_FACTORS} factors, and this one would "
            f"be {' x '.join(str(size - 1) for size in shape[:MAX_FACTORS])}. Group values first."
        )
    places = codes[0].astype(np.intp)
    for own, size in zip(codes[1:], shape[1:], strict=True):
        places *= size
        places += own
    places += sum(prod(shape[at + 1 :]) for at in range(len(shape)))
    cells = np.bincount(places, minlength=prod(shape)).reshape(shape)
    gaps = [
        use_na == "always" or (use_na == "ifany" and cells.take(0, axis).any())
        for axis in range(len(shape))
    ]
    for axis, shown in enumerate(gaps):
        cells = cells.take(np.arange(1, shape[axis] + shown) % shape[axis], axis)
        levels[axis] += ("<NA>",) * int(shown)
    return CrossTable(cells, tuple(names), tuple(levels))


def _of_formula(formula: str, data: Data = None, **rows: Unpack[RowOptions]) -> CrossTable:
    refuse_unknown_options(rows)
    return tabulated(read_formula(formula, data, rows), both_truths=False)


def tabulated(variables: Variables, *, both_truths: bool = True) -> CrossTable:
    """The number of rows in each cell of the right side's factors, or the sum of the response.

    With ``both_truths``, a condition has the levels FALSE and TRUE even if one does not occur.
    """
    first = int(variables.has_response)
    factors = []
    for at in range(first, len(variables.names)):
        keeps_levels = both_truths or isinstance(variables.values[at], Factor)
        factor = variables.factor(at)
        factors.append(factor if keeps_levels else without_unused(factor))
    if not factors:
        raise FormulaError("Write the table as '~ a + b', or as 'Freq ~ a + b' if it is counted.")
    counted = table(*factors, dnn=variables.names[first:])
    if not variables.has_response:
        return counted
    places = np.ravel_multi_index([factor.codes for factor in factors], counted.cells.shape)
    sums = np.bincount(places, variables.numbers(0), counted.cells.size)
    are_counts = np.all((sums == np.rint(sums)) & (np.abs(sums) < 2**53))
    cells = sums.astype(np.int64) if are_counts else sums
    return replace(counted, cells=cells.reshape(counted.cells.shape))


def _values(columns: tuple[Any, ...], named: dict[str, Any]) -> tuple[list[str], list[Value]]:
    given = [*columns, *named.values()]
    if len(columns) == len(given) == 1 and is_table(given[0]) and getattr(given[0], "ndim", 2) > 1:
        whole = DataTable(given[0])
        named = {name: whole.column(name) for name in whole.names}
        if named:
            return list(named), list(named.values())
    if not given or not all(hasattr(x, "__len__") for x in given):
        raise Error("table needs one or more vectors, as in table(data.a, data.b).")
    if any(isinstance(x, str | dict) for x in given):
        raise Error("table takes the columns themselves, as in table(data.a, data.b).")
    names = [""] * len(columns) + list(named)
    first = next((x for x in given if isinstance(x, pd.Series)), None)
    return names, [
        to_value(_aligned(x, first), name or "the vector")
        for x, name in zip(given, names, strict=True)
    ]


def _aligned(vector: Any, first: Any) -> Any:
    """A Series of the same rows in another order means those rows."""
    if not isinstance(vector, pd.Series) or vector.index.equals(first.index):
        return vector
    same = len(vector) == len(first) and vector.index.is_unique and first.index.is_unique
    return vector.reindex(first.index) if same and first.index.isin(vector.index).all() else vector
