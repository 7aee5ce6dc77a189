"""A table's means, covariances, correlations and box statistics.

Sorting costs several times as much as the moments, and a wide table's covariances far more than
either, so each is computed when it is first asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core.arguments import positions
from mvformula.core.frame import (
    Data,
    RowOptions,
    dropped_blocks,
    refuse_no_rows,
    refuse_unknown_options,
)
from mvformula.core.result import Result, record
from mvformula.core.sample import for_more_rows
from mvformula.descriptive.columns import BOX, OUTLIERS
from mvformula.descriptive.dependencies import Dependencies
from mvformula.descriptive.frame_summary import summary_table
from mvformula.descriptive.groups import LEFT_OUT, Group, Groups
from mvformula.descriptive.printed import columns_table, compact_table
from mvformula.display.blocks import BLANK, Block, Heading, Table, Text
from mvformula.display.printable import Printout
from mvformula.errors import DataError, Error, checked_call, choose, listing, whole_number
from mvformula.formula import roles
from mvformula.formula.recipe import GROUPS, prepare
from mvformula.formula.syntax import Name, call, deparse
from mvformula.numerics.arrays import Floats
from mvformula.saved import saved
from mvformula.sources import table as tables
from mvformula.sources.opening import open_source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


MOST_CORRELATIONS = 30


@checked_call
def describe(
    formula: Any,
    data: Data = None,
    *,
    by: Any = None,
    use: str = "pairwise",
    **rows: Unpack[RowOptions],
) -> Description:
    """Describe a table's columns. Incomplete rows are kept: each column uses its known values.

    Parameters
    ----------
    formula
        ``"~ a + b"``, a table alone, or ``"cbind(a, b) ~ group"``. Columns may be of any kind.
        The numeric and logical ones get means, covariances and box statistics.
    by
        Groups: a column's name, a list of names, an R expression or an array.
    use
        The rows of a covariance or a correlation: ``"pairwise"``, those in which both columns are
        known; or ``"complete"``, those in which all the numeric columns are.
    data, **rows
        As for `lm`. ``na_action="fail"`` refuses gaps.

    Returns
    -------
    Description
        Variances have the divisor n - 1, and the quartiles are those of R's ``summary``.

    References
    ----------
    Tukey (1977), Exploratory Data Analysis, for the hinges, whiskers and outliers.

    Examples
    --------
    >>> mv.describe(mv.datasets.load("iris"), by="Species").mean["Petal.Width"].round(3).tolist()
    [0.246, 1.326, 2.026]
    """
    refuse_unknown_options(rows)
    choose("use", use, ("pairwise", "complete"))
    by = _joined(by, formula if data is None else data)
    recipe, source = prepare(formula, data, roles.MEASURES, by=by, **rows)
    if by is not None and recipe.formula.left and deparse(recipe.formula.right) != "1":
        raise Error("Give the groups either after the ~ or as by=, not both.")
    groups = Groups.of(recipe, source)
    refuse_no_rows(groups.count, groups.dropped, {recipe.written.get("group", ""): groups.dropped})
    return Description(groups, use, not isinstance(source, tables.DataTable))


def _joined(by: Any, data: Any) -> Any:
    """A list of columns' names as one R expression. A list of labels is left as it is."""
    if not (isinstance(by, list | tuple) and by and all(isinstance(x, str) for x in by)):
        return by
    if tables.is_table(data) and not set(tables.DataTable(data).names).issuperset(by):
        return by
    return deparse(call("interaction", *map(Name, by)) if by[1:] else Name(by[0]))


def _means(group: Group) -> Floats:
    means = group.products.mean.copy()
    for at in np.flatnonzero(group.products.infinite):
        means[at] = group.summaries[group.numeric[at]].mean
    return means


@saved("describe")
@record
class Description(Result):
    """What `describe` returns. With groups, each table's index begins with the group."""

    _groups: Groups
    use: str
    """The rows of the covariances: ``"pairwise"`` or ``"complete"``."""
    _streamed: bool
    """Whether the rows came in blocks. Printing then makes no further pass for the quantiles."""

    @property
    def nobs(self) -> int:
        """The rows described, complete or not."""
        return self._groups.count

    @cached_property
    def _names(self) -> list[str]:
        """The numeric and logical columns."""
        return self._groups.numeric_names

    @cached_property
    def _columns(self) -> pd.Index[str]:
        return pd.Index(self._names)

    def _vectors(self, compute: Callable[[Group], Any]) -> Any:
        """A Series by variable, or with groups a DataFrame with a row for each."""
        groups = self._groups
        if groups.group is None:
            return pd.Series(compute(groups.parts[0]), self._columns)
        index = pd.Index(groups.labels, name=groups.group.name)
        return pd.DataFrame(np.array(list(map(compute, groups.parts))), index, self._columns)

    @cached_property
    def _rows(self) -> pd.Index[Any]:
        if (group := self._groups.group) is None:
            return self._columns
        codes: Any = np.divmod(np.arange(group.size * len(self._names)), len(self._names))
        levels: list[Any] = [group.levels.labels, self._columns]
        return pd.MultiIndex(levels, list(codes), names=[group.name, None], verify_integrity=False)

    def _matrices(self, which: str) -> pd.DataFrame:
        stacked = np.vstack([part.products.matrix(which, self.use) for part in self._groups.parts])
        return pd.DataFrame(stacked, self._rows, self._columns, copy=False)

    @cached_property
    def mean(self) -> Any:
        """Of each column's known values."""
        return self._vectors(_means)

    @cached_property
    def sd(self) -> Any:
        """Of each column's known values."""
        return self._vectors(lambda part: part.products.sd)

    @cached_property
    def n(self) -> Any:
        """The number of each column's known values."""
        return self._vectors(lambda part: [part.summaries[at].known for at in part.numeric])

    @cached_property
    def cov(self) -> pd.DataFrame:
        """On the rows that ``use`` says."""
        return self._matrices("cov")

    @cached_property
    def cor(self) -> pd.DataFrame:
        """On the same rows. NaN for a constant column."""
        return self._matrices("cor")

    @cached_property
    def box(self) -> pd.DataFrame:
        """The five numbers of R's ``boxplot.stats``, and the counts of values beyond them."""
        *five, low, high = self._groups.boxes().reshape(-1, 7).T
        columns = zip(BOX + OUTLIERS, (*five, low.astype(int), high.astype(int)), strict=True)
        return pd.DataFrame(dict(columns), self._rows)

    @cached_property
    def groups(self) -> dict[str, Description]:
        """The description of each group alone. It is empty if there are no groups."""
        if self._groups.group is None:
            return {}
        groups = self._groups.without_rows() if self._streamed else self._groups
        return {
            label: replace(self, _groups=Groups(replace(groups.design, group=None), (part,), 0))
            for label, part in zip(groups.labels, groups.parts, strict=True)
        }

    def _need_numbers(self) -> None:
        if not self._names:
            raise DataError(f"None of {listing(self._groups.parts[0].names)} is numeric.")

    def dependencies(self) -> Dependencies:
        """The columns behind a singular covariance, each with its relation to earlier ones."""
        if self._groups.group:
            raise Error("Each group has its own dependencies: ask one of .groups.")
        self._need_numbers()
        return Dependencies.of(self._groups.parts[0].products, self._names)

    def _by_group(self, blocks_of: Callable[[int, Group], Sequence[Block]]) -> list[Block]:
        """Laid out as R's ``by`` prints."""
        groups, blocks = self._groups, list[Block]()
        for at, (label, part) in enumerate(zip(groups.labels, groups.parts, strict=True)):
            if groups.group:
                blocks += [Text("-" * 60 + " ")] * bool(at) + [
                    Heading(f"{groups.group.name}: {label}")
                ]
            blocks += blocks_of(at, part)
        return blocks + dropped_blocks(groups.dropped)

    def cor_table(self, first: str | int = 0, digits: int = 2) -> Printout:
        """The correlations in brief, in order of falling correlation with ``first``."""
        self._need_numbers()
        lead, *others = positions(first, self._names, "first")
        if others:
            raise Error("first must be one variable.")
        digits = whole_number("digits", digits, 1, 4)
        return Printout(
            self._by_group(
                lambda _, part: [
                    compact_table(part.products.matrix("cor", self.use), self._names, lead, digits)
                ]
            )
        )

    def summary(self) -> Printout:
        """R's ``summary`` of a data frame, for columns of every kind."""
        quantiles = self._groups.quantiles
        blocks = self._by_group(
            lambda at, x: [
                summary_table(x.names, x.summaries, x.count, quantiles[at] if quantiles else None)
            ]
        )
        return Printout(blocks if quantiles else [*blocks, Text(LEFT_OUT)])

    def add_rows(self, data: Data) -> Description:
        """The description of the old rows and these together. It has no quantiles."""
        recipe = for_more_rows(self._groups.recipe)
        if recipe.group == Name(GROUPS):
            raise DataError("New rows need groups from a column, and by= was an array.")
        added = Groups.of(recipe, open_source(data, self._groups.design.notation))
        return Description(self._groups.merge(added), self.use, True)

    def _moments(self) -> pd.DataFrame:
        """A row for each numeric column in each group."""
        rows = []
        for part in self._groups.parts:
            for at, sd in zip(part.numeric, part.products.sd, strict=True):
                x = part.summaries[at]
                rows.append([x.known, part.count - x.known, x.mean, sd, x.minimum, x.maximum])
        table = pd.DataFrame(rows, columns=["n", "missing", "mean", "sd", "min", "max"])
        table.insert(0, "column", self._names * len(self._groups.parts))
        if self._groups.group:
            table.insert(0, "group", np.repeat(self._groups.labels, len(self._names)))
        return table

    def tidy(self) -> pd.DataFrame:
        """A row for each numeric column in each group, with the box statistics if there are any."""
        boxes = [self.box.reset_index(drop=True)] if self._groups.quantiles else []
        return pd.concat([self._moments(), *boxes], axis=1)

    def glance(self) -> pd.DataFrame:
        """One row: the numbers of rows, columns, complete rows and groups."""
        parts = self._groups.parts
        row = {"nobs": self.nobs, "columns": len(parts[0].names), "numeric": len(self._names)}
        complete = sum(part.products.complete.count for part in parts)
        return pd.DataFrame([row | {"complete": complete, "groups": len(parts)}])

    def plot(self, kind: str = "boxes", *, ax: Axes | None = None) -> Figure:
        """The numeric columns' ``"boxes"`` or ``"pairs"`` by group, or ``"correlations"``."""
        from mvformula.descriptive.figures import PLOTS

        self._need_numbers()
        return PLOTS[choose("kind", kind, PLOTS)](self._groups, self.use, ax)

    def _for_saving(self) -> Description:
        return replace(self, _groups=self._groups.without_rows())

    def _blocks(self) -> list[Block]:
        groups, first = self._groups, self._groups.parts[0]
        size = f"{self.nobs:,} row{'s' * (self.nobs > 1)}"
        if groups.group:
            size += f" in {len(groups.parts):,} groups, by {groups.group.name}"
        blocks = [Text(size, {"nobs": self.nobs}), *dropped_blocks(groups.dropped)]
        if others := [name for name in first.names if name not in self._columns]:
            blocks.append(Text(f"Not numeric, so only in summary(): {listing(others, 4)}"))
        if self._names:
            blocks += [BLANK, columns_table(self._printed_columns()), *self._correlation_blocks()]
        if self._streamed:
            blocks += [BLANK, Text("The rows were read in blocks, so quantiles are left out here.")]
        return blocks

    def _printed_columns(self) -> pd.DataFrame:
        """Each variable's groups are together, so that they can be compared."""
        groups = self._groups
        headings = {"group": "Group", "missing": "NA's", "mean": "Mean", "sd": "SD"}
        table = self._moments().rename(columns=headings | {"min": "Min.", "max": "Max."})
        if not self._streamed and groups.quantiles:
            quartiles = np.array(groups.quantiles)[:, groups.parts[0].numeric, :3].reshape(-1, 3)
            table[["Q1", "Median", "Q3"]] = quartiles
            table["Max."] = table.pop("Max.")
            table["Outliers"] = self.box[list(OUTLIERS)].sum(axis=1).to_numpy()
        if not table["NA's"].any():
            del table["NA's"]
        by_variable = np.arange(len(table)).reshape(-1, len(self._names)).T.ravel()
        return table.iloc[by_variable].set_index("column").rename_axis(None)

    def _correlation_blocks(self) -> list[Block]:
        products, width = self._groups.parts[0].products, len(self._names)
        complete, blocks = products.complete.count, list[Block]()
        if width > MOST_CORRELATIONS or (width > 1 and self._groups.group):
            blocks += [BLANK, Text("For the correlations, see cor and cor_table().")]
        elif width > 1:
            rows = "each pair's known" if self.use == "pairwise" else f"{complete:,} complete"
            title = f"Correlations, on {rows} rows:" if products.with_gaps else "Correlations:"
            blocks += [BLANK, Table(self.cor, decimals=3, title=title)]
        if complete > width and not self._groups.group and (relations := self.dependencies()).found:
            blocks += [BLANK, *relations._blocks()]
        return blocks
