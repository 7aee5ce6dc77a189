"""Counts by the levels of one or more factors: R's class ``table``."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from mvformula.core.result import Result, record
from mvformula.display.blocks import Block, Text, Vector
from mvformula.display.cells import MOST_CELLS
from mvformula.display.numbers import format_number, format_numbers
from mvformula.display.printable import Printable
from mvformula.display.slices import slices
from mvformula.errors import DataError, Error, whole_number
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@saved("table")
@record
class CrossTable(Result):
    """Counts by the levels of one or more factors. `table` returns it."""

    cells: NDArray[Any]
    """One axis for each factor."""
    names: tuple[str, ...]
    """Of the factors. They may be empty."""
    levels: tuple[tuple[str, ...], ...]
    """Of each factor."""

    @property
    def counts(self) -> Any:
        """A Series for one factor. Else a DataFrame whose columns are the last factor's levels."""
        *down, across = (
            pd.Index(labels, name=name or None)
            for labels, name in zip(self.levels, self.names, strict=True)
        )
        if not down:
            return pd.Series(self.cells, across, name="count")
        rows = pd.MultiIndex.from_product(down) if down[1:] else down[0]
        return pd.DataFrame(self.cells.reshape(len(rows), len(across)), rows, across)

    @property
    def nobs(self) -> int:
        """The total count."""
        return round(float(self.cells.sum()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.cells, dtype)

    def _others(self, axis: int) -> tuple[int, ...]:
        return tuple(at for at in range(self.cells.ndim) if at != axis)

    def proportions(self, margin: int | None = None) -> CrossTable:
        """Shares of the whole, or of each row (``margin=1``) or column (``margin=2``)."""
        axes = None
        if margin is not None:
            axes = self._others(whole_number("margin", margin, 1, self.cells.ndim) - 1)
        with np.errstate(invalid="ignore"):
            shares = self.cells / self.cells.sum(axis=axes, keepdims=True)
        return CrossTable(shares, self.names, self.levels)

    def addmargins(self) -> CrossTable:
        """With a last level ``Sum`` of each factor."""
        cells = self.cells
        for axis in range(cells.ndim):
            cells = np.concatenate([cells, cells.sum(axis, keepdims=True)], axis)
        return CrossTable(cells, self.names, tuple((*labels, "Sum") for labels in self.levels))

    def summary(self) -> Independence:
        """The number of cases, and Pearson's test that the factors are independent."""
        total, shape = self.nobs, self.cells.shape
        if len(shape) < 2 or not total:
            return Independence(total, len(shape))
        shares = [self.cells.sum(self._others(axis)) / total for axis in range(len(shape))]
        expected = total * reduce(np.multiply.outer, shares)
        with np.errstate(invalid="ignore"):
            statistic = float((np.square(self.cells - expected) / expected).sum())
        df = self.cells.size - 1 - sum(size - 1 for size in shape)
        p_value = float(special.chdtrc(df, statistic)) if df else 1.0
        return Independence(total, len(shape), statistic, df, p_value, bool(expected.min() < 5))

    def tidy(self) -> pd.DataFrame:
        """A row for each cell, with the first factor changing fastest."""
        names = [name or f"Var{at + 1}" for at, name in enumerate(self.names)]
        cells = pd.MultiIndex.from_product(list(map(list, self.levels[::-1])), names=names[::-1])
        table = cells.to_frame(index=False, allow_duplicates=True).iloc[:, ::-1]
        table.insert(len(names), "n", self.cells.ravel("F"), allow_duplicates=True)
        return table

    def glance(self) -> pd.DataFrame:
        """Pearson's test in one row. ``has_small_cells`` marks an expected count under 5."""
        test = self.summary()
        row = {"statistic": test.statistic, "df": test.df, "p_value": test.p_value}
        return pd.DataFrame([row | {"has_small_cells": test.has_small_cells, "nobs": self.nobs}])

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """The counts of one factor as bars, or of two as coloured cells."""
        from mvformula.plots import estimates, heatmaps

        if self.cells.ndim > 2:
            raise Error("Only a table of one or two factors can be plotted.")
        if not self.cells.size:
            raise DataError("The table is empty, so there is nothing to plot.")
        if self.cells.ndim == 1:
            return estimates.bars(
                self.cells, self.levels[0], xlabel=self.names[0], ylabel="Count", ax=ax
            )
        (rows, columns), (down, across) = self.levels, self.names
        draw = heatmaps.counts if self.cells.dtype.kind == "i" else heatmaps.heatmap
        return draw(self.cells, rows, columns, ylabel=down, xlabel=across, ax=ax)

    def _blocks(self) -> Sequence[Block]:
        cells, names, levels = self.cells, self.names, self.levels
        if not cells.size:
            return [Text(f"< table of extent {' x '.join(map(str, cells.shape))} >")]
        if cells.ndim == 1:
            return [Text(names[0]), Vector(cells, levels[0])]
        if cells.ndim == 2:
            return slices(cells, None, names, levels, common=True)
        if cells.size > MOST_CELLS:
            shape = " x ".join(map(str, cells.shape))
            return [Text(f"< table of extent {shape}: too large to print; see its counts >")]
        texts = np.reshape(format_numbers(cells.ravel()), cells.shape)  # One width for all slices.
        return slices(cells, texts, names, levels, common=True)


@record
class Independence(Printable):
    """R's summary of a table. One factor has no test."""

    n_cases: int
    n_vars: int
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    has_small_cells: bool = False

    def _blocks(self) -> Sequence[Block]:
        lines = [f"Number of cases in table: {self.n_cases}", f"Number of factors: {self.n_vars}"]
        if self.statistic is not None and self.p_value is not None:
            decimals = max(0, int(4.5 - np.log10(self.statistic))) if self.statistic > 0 else 0
            lines += [
                "Test for independence of all factors:",
                f"\tChisq = {format_number(round(self.statistic, decimals))}, df = {self.df}, "
                f"p-value = {format_number(self.p_value, 4)}",
            ]
            lines += ["\tChi-squared approximation may be incorrect"] * self.has_small_cells
        values = {"n_cases": self.n_cases, "statistic": self.statistic, "p_value": self.p_value}
        return [Text("\n".join(lines), values | {"df": self.df})]
