"""Every variable of a recipe on one block of rows, and which of those rows are complete."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from mvformula.errors import DataError, FormulaError, LimitError, listing
from mvformula.formula.arguments import Argument
from mvformula.formula.evaluate import evaluate
from mvformula.formula.operators import times
from mvformula.formula.recipe import RUN_LABEL, SUBSET, Recipe
from mvformula.formula.scope import COMPUTED
from mvformula.formula.syntax import Constant, Name, Node, Run, names_in, plain_name
from mvformula.formula.undefined import undefined
from mvformula.numerics.arrays import LARGEST_VALUE, Bools, Floats, Ints, largest_size
from mvformula.numerics.reduction import Rows, pick
from mvformula.numerics.threads import map_threads, split
from mvformula.sources.table import DataTable
from mvformula.sources.values import SECONDS, Matrix, Numbers, Strings, Value, missing, not_numeric

# A table stored by rows is read once, if all its columns are searched a block at a time.
BLOCK_ROWS = 30_000


@dataclass(frozen=True)
class Selection:
    chosen: Ints | None
    """The positions of the rows in the subset, or ``None`` for all."""
    complete: Ints | None
    """The positions, among those, of the rows without gaps, or ``None`` for all."""
    gaps: dict[str, int]
    """The missing values of each variable that has any."""

    @property
    def kept(self) -> Ints | None:
        if self.chosen is None or self.complete is None:
            return self.complete if self.chosen is None else self.chosen
        return self.chosen[self.complete]


def numeric_columns(value: Value, name: str, need: str) -> tuple[NDArray[Any], ...]:
    if isinstance(value, Numbers):
        return (value.values,)
    if isinstance(value, Matrix):
        return value.columns
    raise not_numeric(name, value, need)


def named_columns(table: DataTable, names: Sequence[str], need: str) -> Floats:
    """Some numeric columns of a table, one to a row."""
    found = table.numeric_columns(names)
    for name in names:
        if name not in found:
            found[name] = numeric_columns(table.column(name), name, need)[0]
    return np.array([found[name] for name in names], dtype=float)


def _runs_apart(named: Iterable[tuple[str, Value]]) -> Iterator[tuple[str, Value]]:
    """Messages name the columns of a run one by one."""
    for name, value in named:
        if name == RUN_LABEL and isinstance(value, Matrix):
            yield from zip(value.names, map(Numbers, value.columns), strict=True)
        else:
            yield name, value


def _complete_rows(values: list[Value], chosen: Ints | None, count: int) -> tuple[Bools, list[int]]:
    """Which of the ``count`` chosen rows have no gap, and each value's number of gaps."""
    complete = np.ones(count, dtype=bool)

    def gaps_in(block: slice) -> list[int]:
        counts = []
        for value in values:
            gaps = _missing_in(value, block if chosen is None else chosen[block])
            counts.append(int(np.count_nonzero(gaps)))
            if counts[-1]:
                complete[block] &= ~gaps
        return counts

    by_block = map_threads(gaps_in, split(count, BLOCK_ROWS)) if values else []
    return complete, np.sum([[0] * len(values), *by_block], axis=0, dtype=int).tolist()


def _missing_in(value: Value, rows: Rows) -> Bools:
    if isinstance(value, Numbers):
        return np.asarray(np.isnan(pick(value.values, rows)))
    if isinstance(value, Matrix):
        return missing(Matrix(tuple(pick(x, rows) for x in value.columns), value.names))
    return pick(value.codes, rows) < 0


def _out_of_range(columns: list[NDArray[Any]], height: int) -> list[int]:
    """The positions of the columns that may hold an infinite or a very large number."""

    def found_in(block: slice) -> set[int]:
        return {at for at, x in enumerate(columns) if not largest_size(x[block]) <= LARGEST_VALUE}

    return sorted(set[int]().union(*map_threads(found_in, split(height, BLOCK_ROWS))))


class EvaluatedRows:
    """``parts`` names which of the response, group, weights and subset to read.

    A fit reads them all, and every variable. A prediction reads only what its terms need.
    """

    def __init__(
        self,
        recipe: Recipe,
        table: DataTable,
        parts: tuple[str, ...] | None = None,
        units: Mapping[str, str] | None = None,
        *,
        within: EvaluatedRows | None = None,
    ) -> None:
        self.recipe, self.table, self.is_fit = recipe, table, parts is None
        # A special term shares the columns of the formula that it stands within.
        self.units: dict[str, str] = within.units if within else dict(units or {})
        self._columns: dict[str, Value] = within._columns if within else {}
        inputs = recipe.inputs if self.is_fit else recipe.predictor_inputs
        self._numbers = {} if within else table.numeric_columns(inputs)
        wanted = range(len(recipe.variables)) if self.is_fit else recipe.predictors
        self.parts = {
            part: self._read(getattr(recipe, part), text, any_length=part == "subset")
            for part, text in recipe.written.items()
            if (parts is None or part in parts) and getattr(recipe, part)
        }
        self.values = {at: self._read(recipe.variables[at], recipe.labels[at]) for at in wanted}
        self.specials = [EvaluatedRows(x, table, parts, within=self) for x in recipe.specials]

    def column(self, name: str) -> Value:
        """A column of the table, as the formula reads it."""
        if name in self._numbers and name not in self._columns:
            self._columns[name] = Numbers(self._numbers[name])
        if name not in self._columns:
            if name.startswith(COMPUTED) and not self.table.holds(name):
                raise DataError(
                    f"{name.removeprefix(COMPUTED)} was computed from all the rows of the fit, so "
                    "it has no value for new rows. Make it a column of both tables."
                )
            self._columns[name] = self._in_first_unit(name, self.table.column(name))
        return self._columns[name]

    def _in_first_unit(self, name: str, value: Value) -> Value:
        """Dates are counted in the unit, and shown in the time zone, that they had first."""
        if isinstance(value, Numbers) and value.kind in SECONDS:
            own = value.zone or value.kind
            if self.units.setdefault(name, own) == own:
                return value
        elif not (isinstance(value, Strings) and name in self.units):
            return value
        first = self.units[name]
        unit, zone = (first, "") if first in SECONDS else ("seconds", first)
        return Numbers(times(Argument(Name(name), value), unit, zone), unit, zone=zone)

    def _read(self, node: Node, name: str, any_length: bool = False) -> Value:
        if isinstance(node, Name):
            value = self.column(node.name)
        elif isinstance(node, Run) and all(map(self._numbers.__contains__, node.columns)):
            value = Matrix(tuple(map(self._numbers.__getitem__, node.columns)), node.labels)
        else:
            value = evaluate(node, self.column, self.recipe.functions).value
        if not any_length and (len(value) != self.table.height or isinstance(node, Constant)):
            raise FormulaError(f"{name} must have one value for each row of the data.")
        return value

    def named(self) -> list[tuple[str, Value]]:
        """Everything whose gaps drop a row."""
        written, labels = self.recipe.written, self.recipe.labels
        parts = [(written[part], x) for part, x in self.parts.items() if part != "subset"]
        own = parts + [(labels[at], value) for at, value in self.values.items()]
        if not self.specials:
            return own
        return list(dict(own + [pair for x in self.specials for pair in x.named()]).items())

    def _subset(self, with_unknown: bool) -> Ints | None:
        if (value := self.parts.get("subset")) is None:
            return None
        height = self.table.height
        if not isinstance(value, Numbers):
            raise FormulaError("subset must be a condition, such as 'x > 0', or row numbers.")
        if value.kind == "logical":
            if len(value) not in (1, height):
                raise FormulaError(f"subset has {len(value):,} values for {height:,} rows.")
            wanted = value.values != 0 if with_unknown else value.values > 0
            return np.flatnonzero(np.broadcast_to(wanted, height))
        if not (isinstance(self.recipe.subset, Constant) or self.recipe.subset == Name(SUBSET)):
            text = self.recipe.written["subset"]
            raise FormulaError(f"subset must be a condition, such as '{text} == 1'.")
        numbers = value.floats
        sizes = np.abs(numbers)
        if not np.all(
            (sizes >= 1) & (sizes <= height) & (np.sign(numbers) == np.sign(numbers[:1]))
        ) or np.any(sizes % 1):
            raise DataError(
                f"subset must hold row numbers from 1 to {height:,}, or their negatives."
            )
        rows = sizes.astype(np.intp) - 1
        return np.delete(np.arange(height), rows) if np.any(numbers < 0) else rows

    def select(self, *, trusting: bool = False, keep_incomplete: bool = False) -> Selection:
        """``trusting`` skips the numbers that a reduction will itself find to be missing."""
        chosen = self._subset(with_unknown=not keep_incomplete)
        named = [] if keep_incomplete else self.named()
        # As in R, a row whose condition is unknown counts as incomplete.
        if named and is_logical(condition := self.parts.get("subset")):
            truths = np.broadcast_to(condition.values, self.table.height)
            named.append((self.recipe.written["subset"], Numbers(truths, "logical")))
        if trusting:
            seen = [self.parts.get("response"), *map(self.values.get, self.recipe.terms.used)]
            skipped = {id(x) for x in seen if isinstance(x, Numbers | Matrix) and not is_logical(x)}
            named = [(name, value) for name, value in named if id(value) not in skipped]
        named = list(_runs_apart(named))
        offered = self.table.height if chosen is None else len(chosen)
        complete, counts = _complete_rows([value for _, value in named], chosen, offered)
        gaps = {name: count for (name, _), count in zip(named, counts, strict=True) if count}
        if not gaps:
            return Selection(chosen, None, gaps)
        if self.is_fit and self.recipe.na_action == "fail":
            raise DataError(
                f"There are missing values in {listing(gaps)}, and na_action is 'fail'."
            )
        if self.is_fit and not self.recipe.role.keeps_unused_levels:  # model_matrix fits nothing.
            dropped = np.flatnonzero(~complete)
            self._refuse_undefined(dropped if chosen is None else chosen[dropped])
        return Selection(chosen, np.flatnonzero(complete), gaps)

    def _expressions(self) -> list[tuple[str, Node]]:
        """What is read for each row, but the subset, each with its label."""
        recipe = self.recipe
        parts = [(recipe.written[x], getattr(recipe, x)) for x in self.parts if x != "subset"]
        special = [pair for x in self.specials for pair in x._expressions()]
        return [*parts, *zip(recipe.labels, recipe.variables, strict=True), *special]

    def _refuse_undefined(self, dropped: Ints) -> None:
        """Refuse to drop a row that has no gap in the data, but only one that the formula made."""
        expressions = self._expressions()
        if all(isinstance(node, Name | Run) for _, node in expressions):
            return
        for name in {name for _, node in expressions for name in names_in(node)}:
            dropped = dropped[~missing(self.column(name))[dropped]]
        if is_logical(condition := self.parts.get("subset")):
            dropped = dropped[np.broadcast_to(condition.values, self.table.height)[dropped] > 0]
        for label, node in expressions:
            if found := undefined(node, dropped, self.column, self.recipe.functions):
                given = plain_name(found.argument)
                cause = f"'{given}' is outside the domain of {found.function}()"
                if found.example:
                    cause = f"'{given}' holds text that is no number, such as '{found.example}',"
                raise DataError(
                    f"{label} is undefined: {cause} in {len(found.rows):,} of the rows, first in "
                    f"row {self.table.index[found.rows[0]]}. Dropping them would bias the fit. If "
                    "that is meant, use subset=, or make them missing."
                )

    def refuse_infinite(self, kept: Ints | None) -> None:
        """Name the variable that made a reduction overflow, if one did."""
        unused = {self.recipe.labels[at] for at in self.values if at not in self.recipe.terms.used}
        unused -= {self.recipe.labels[at] for at in self.recipe.terms.offsets}
        unused -= {x.labels[at] for x in self.recipe.specials for at in x.terms.used}
        floats = [
            (name, column)
            for name, value in _runs_apart(self.named())
            if isinstance(value, Numbers | Matrix) and name not in unused
            for column in numeric_columns(value, name, "")
            if column.dtype.kind == "f"
        ]
        for at in _out_of_range([column for _, column in floats], self.table.height):
            name, column = floats[at]
            used = column if kept is None else column[kept]
            if (rows := np.flatnonzero(np.isinf(used))).size:
                first = self.table.index[rows[0] if kept is None else kept[rows[0]]]
                raise DataError(
                    f"'{name}' is infinite in {len(rows):,} of the rows, first in row "
                    f"{first}. Drop them with subset=, or make them missing."
                )
            if used.dtype == float and np.nanmax(np.abs(used), initial=0) > LARGEST_VALUE:
                raise LimitError(f"'{name}' is too large to square, past 1e140. Rescale it.")


def is_logical(value: Value | None) -> TypeGuard[Numbers]:
    return isinstance(value, Numbers) and value.kind == "logical"
