"""What a test of counts is given: a formula and a table, two vectors, a `table` or a matrix."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mvformula.core.arguments import numbers
from mvformula.core.crosstab import CrossTable
from mvformula.core.frame import Data, RowOptions
from mvformula.core.variables import Variables
from mvformula.descriptive.table import tabulated
from mvformula.display.numbers import format_number
from mvformula.errors import DataError, Error, FormulaError, LimitError
from mvformula.formula.formula import is_formula
from mvformula.htests.samples import formula_variables, read_vectors
from mvformula.numerics.arrays import Ints

SMALL_EXPECTED = ("Chi-squared approximation may be incorrect",)


@dataclass(frozen=True, eq=False)
class Counts:
    table: CrossTable
    name: str
    dropped: int = 0
    warnings: tuple[str, ...] = ()

    def two_way(self) -> Counts:
        """Without its empty rows and columns, which say nothing of association."""
        table = self.table
        if table.cells.ndim != 2:
            raise DataError(f"This test needs 2 factors, and {self.name} has {table.cells.ndim}.")
        used = [np.flatnonzero(table.cells.any(axis=axis)) for axis in (1, 0)]
        if min(shape := tuple(map(len, used))) < 2:
            raise DataError(
                f"This test needs counts in 2 rows and 2 columns, and {self.name} has them in "
                f"{shape[0]} and {shape[1]}."
            )
        if shape == table.cells.shape:
            return self
        levels = tuple(
            tuple(own[at] for at in kept) for own, kept in zip(table.levels, used, strict=True)
        )
        fewer = CrossTable(table.cells[np.ix_(*used)], table.names, levels)
        return replace(self, table=fewer, warnings=("empty rows and columns are left out",))


def whole_counts(given: Any, what: str) -> Ints:
    values = numbers(given, what)
    whole = np.rint(values)
    if np.any(wrong := (values < 0) | (np.abs(values - whole) > 1e-7)):
        raise DataError(
            f"{what} must hold counts, none negative or fractional, and has "
            f"{format_number(values[wrong].flat[0])}."
        )
    if whole.max(initial=0) > 1e15 or whole.sum() > 1e15:
        raise LimitError(f"{what} may hold at most 1e15 cases.")
    return np.asarray(whole, dtype=np.int64)


def read_counts(x: Any, y: Any, data: Data, rows: RowOptions) -> Counts:
    """``"~ a + b"`` or ``"Freq ~ a + b"``; two vectors; or counts, of one dimension or two."""
    variables = formula_variables(x, y, data, rows)
    if variables is None and y is not None:
        variables = read_vectors({"x": x, "y": y}, rows)
    counts = Counts(_given_table(x), "x") if variables is None else _tabulated(variables)
    if not counts.table.cells.any():
        raise DataError(f"The counts of {counts.name} are all zero.")
    return counts


def _given_table(x: Any) -> CrossTable:
    if isinstance(x, CrossTable):
        if any(labels[-1:] == ("Sum",) for labels in x.levels):
            raise DataError("The table has its margins added. Test it without them.")
        return replace(x, cells=whole_counts(x.cells, "The table"))
    x = pd.Series(x) if isinstance(x, Mapping) and not any(map(np.ndim, x.values())) else x
    cells = whole_counts(x, "x")
    if not cells.ndim:
        raise Error(
            "x must be a formula such as '~ a + b', a table, or a vector or matrix of counts."
        )
    axes = x.axes if isinstance(x, pd.Series | pd.DataFrame) else map(pd.RangeIndex, cells.shape)
    names, levels = zip(
        *((str(axis.name or ""), tuple(map(str, axis))) for axis in axes), strict=True
    )
    return CrossTable(cells, names, levels)


def _tabulated(variables: Variables) -> Counts:
    first = int(variables.has_response)
    names = variables.names[first:]
    if not 1 <= len(names) <= 2:
        raise FormulaError("Write the table as '~ a + b', or as 'Freq ~ a + b' if it is counted.")
    if variables.has_response:
        whole_counts(variables.numbers(0), f"'{variables.names[0]}'")
    counted = tabulated(variables)
    cells = np.rint(counted.cells).astype(np.int64)
    return Counts(replace(counted, cells=cells), " and ".join(names), variables.dropped)


def read_trials(x: Any, n: Any, data: Data, rows: RowOptions) -> tuple[Ints, Ints, str, int]:
    """Each group's successes and trials, the data's name, and the observations left out."""
    if n is None or is_formula(x):
        counts = read_counts(x, n, data, rows)
        table = counts.table
        if table.cells.ndim > 2 or table.cells.shape[-1] != 2:
            raise DataError(
                "Give the successes and the trials, or a table with 2 columns: the successes and "
                f"the failures. This one has {table.cells.shape[-1]}."
            )
        cells = table.cells.reshape(-1, 2)
        successes, trials, name, dropped = (
            cells[:, 0],
            cells.sum(axis=1),
            counts.name,
            counts.dropped,
        )
        if table.levels[-1] != ("0", "1") or table.names[-1]:
            name += f", with '{table.levels[-1][0]}' as the success"
    else:
        formula_variables(x, None, data, rows)
        vectors = {"x": numbers(x, "x", finite=False), "n": numbers(n, "n", finite=False)}
        given = read_vectors({name: np.atleast_1d(v) for name, v in vectors.items()}, rows)
        successes, trials = whole_counts(given.numbers(0), "x"), whole_counts(given.numbers(1), "n")
        name = f"{successes[0]} out of {trials[0]}" if len(trials) == 1 else "x out of n"
        dropped = given.dropped
    if np.any((trials == 0) | (successes > trials)):
        raise DataError("Each group needs at least 1 trial, and no more successes than trials.")
    return successes, trials, name, dropped
