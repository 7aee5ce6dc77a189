"""The rows that a model uses, coded by its design: R's model frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvformula.errors import DataError
from mvformula.formula.evaluate import evaluate
from mvformula.formula.evaluated import EvaluatedRows, Selection, numeric_columns
from mvformula.formula.variable import Variable
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.reduction import Rows, pick
from mvformula.sources.table import DataTable
from mvformula.sources.values import Matrix, Numbers, Value


@dataclass(frozen=True, eq=False)
class CodedRows:
    """Everything here has one entry for each row used, except ``numbers``."""

    evaluated: EvaluatedRows
    selection: Selection
    numbers: Mapping[int, tuple[NDArray[Any], ...]]
    """The numeric variables, uncopied and so with all the table's rows: see ``in_table``."""
    codes: Mapping[int, Ints]
    groups: Ints | None
    """Each row's class or group. For a random term, -1 marks one that the fit did not see."""
    specials: tuple[CodedRows, ...] = ()
    """The same rows, coded by the design of each special term."""

    @property
    def table(self) -> DataTable:
        return self.evaluated.table

    @cached_property
    def kept(self) -> Ints | None:
        return self.selection.kept

    @property
    def count(self) -> int:
        return self.table.height if self.kept is None else len(self.kept)

    @property
    def offered(self) -> int:
        """The rows in the subset, complete or not."""
        chosen = self.selection.chosen
        return self.table.height if chosen is None else len(chosen)

    def in_table(self, rows: Rows) -> Rows:
        """Where some of the rows used stand in the table."""
        return rows if self.kept is None else self.kept[rows]

    def take(self, column: NDArray[Any]) -> NDArray[Any]:
        """The rows used, of a column as long as the table."""
        return column if self.kept is None else pick(column, self.kept)

    @cached_property
    def responses(self) -> tuple[NDArray[Any], ...]:
        if (value := self.evaluated.parts.get("response")) is None:
            return ()
        name = self.evaluated.recipe.written["response"]
        return tuple(map(self.take, numeric_columns(value, name, "The response")))

    def with_responses(self, columns: Sequence[Floats]) -> CodedRows:
        """The same rows with other values in the response, one for each row used."""
        whole = np.zeros((len(columns), self.table.height))
        whole[:, slice(None) if self.kept is None else self.kept] = columns
        value = Matrix(tuple(whole), ("",) * len(whole)) if len(whole) > 1 else Numbers(whole[0])
        evaluated = copy(self.evaluated)
        evaluated.parts = evaluated.parts | {"response": value}
        return replace(self, evaluated=evaluated)

    def response_classes(self) -> tuple[tuple[str, ...], Ints]:
        """A response of text, a factor or whole numbers, as the levels in use and each row's."""
        name, value = self.evaluated.recipe.written["response"], self.evaluated.parts["response"]
        variable, codes = Variable.factor(
            name, value, self.kept, keeps_unused=False, is_column=True
        )
        variable.check()
        return variable.levels.labels, codes

    def curve(self, parameters: Sequence[float] | Floats) -> Floats:
        """The right side of a nonlinear model, with its parameters in the recipe's order."""
        recipe = self.evaluated.recipe
        assert recipe.curve is not None
        values = dict(self.curve_variables)
        for name, value in zip(recipe.parameters, parameters, strict=True):
            values[name] = Numbers(np.array([value], dtype=float))
        result = evaluate(recipe.curve, values.__getitem__, recipe.functions).floats
        if len(result) not in (1, self.count):
            raise DataError(f"The right side gives {len(result):,} values for {self.count:,} rows.")
        return result if len(result) == self.count else np.repeat(result, self.count)

    @cached_property
    def curve_variables(self) -> dict[str, Value]:
        labels = self.evaluated.recipe.labels
        values: dict[str, Value] = {}
        for at, columns in self.numbers.items():
            used = tuple(np.asarray(self.take(column), dtype=float) for column in columns)
            values[labels[at]] = Matrix(used, ("",) * len(used)) if used[1:] else Numbers(used[0])
        return values

    @cached_property
    def offset(self) -> Floats | None:
        recipe = self.evaluated.recipe
        parts = [self.take(self.numbers[at][0]) for at in recipe.terms.offsets]
        return np.sum(parts, axis=0) if parts else None

    @cached_property
    def weights(self) -> Floats | None:
        if (value := self.evaluated.parts.get("weights")) is None:
            return None
        name = self.evaluated.recipe.written["weights"]
        first, *others = numeric_columns(value, name, "weights")
        weights = np.asarray(self.take(first), dtype=float)
        if others or not np.all((weights >= 0) & (weights < np.inf)):
            raise DataError(f"weights must be one column, none negative or infinite; see '{name}'.")
        return weights

    @cached_property
    def index(self) -> pd.Index[Any]:
        """The labels of the rows used."""
        return self.table.index if self.kept is None else self.table.index.take(self.kept)

    def _shown(self, values: NDArray[Any], gap: float) -> tuple[NDArray[Any], pd.Index[Any]]:
        """A prediction, and a fit that excludes gaps, give incomplete rows a place."""
        chosen, complete = self.selection.chosen, self.selection.complete
        omitted = self.evaluated.is_fit and self.evaluated.recipe.na_action != "exclude"
        if complete is None or omitted:
            return values, self.index
        padded = np.full((self.offered, *values.shape[1:]), gap)
        padded[complete] = values
        return padded, self.table.index if chosen is None else self.table.index.take(chosen)

    def series(
        self, values: NDArray[Any], name: str | None = None, gap: float = np.nan
    ) -> pd.Series[Any]:
        """Label one value for each row used. The array is not copied."""
        return pd.Series(*self._shown(values, gap), name=name, copy=False)

    def matrix(self, values: Floats, columns: Sequence[str] | pd.Index[Any]) -> pd.DataFrame:
        """Label several values for each row used. The array is not copied."""
        return pd.DataFrame(*self._shown(values, np.nan), columns=pd.Index(columns), copy=False)

    def categories(
        self, codes: Ints, labels: Sequence[Any], name: str | None = None
    ) -> pd.Series[Any]:
        padded, index = self._shown(codes, -1)
        return pd.Series(pd.Categorical.from_codes(padded, pd.Index(labels)), index, name=name)

    def augmented(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        """The table's rows beside columns that ``series`` or ``matrix`` labelled."""
        data = self.table.to_pandas()
        padded = len(next(iter(columns.values()))) == self.offered
        rows = self.selection.chosen if padded else self.kept
        data = data if rows is None else data.take(rows)
        added = pd.DataFrame({name: column.array for name, column in columns.items()}, data.index)
        return pd.concat([data.drop(columns=list(columns), errors="ignore"), added], axis=1)
