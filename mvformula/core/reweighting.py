"""One pass of an iteratively reweighted fit over the rows, without the whole design matrix.

The method says what a linear predictor implies for each row. That is worked out a block at a time,
on every core, and if possible while the block's columns are in cache for the next scatter.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mvformula.core.absorption import means_by_level
from mvformula.core.reducer import Reducer
from mvformula.formula.coded import CodedRows
from mvformula.formula.coding import refuse_many_columns
from mvformula.formula.layout import Layout
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.block_sums import sum_over_rows
from mvformula.numerics.level_means import LevelMeans
from mvformula.numerics.reduction import (
    NotFiniteError,
    Rows,
    medians,
    pick,
    reduce_rows,
    sampled_rows,
)
from mvformula.numerics.scatter import DOUBLE_ROUNDING, Scatter

Working: TypeAlias = Callable[[Floats, Rows], tuple[Floats, Floats, Floats]]
"""From the linear predictor of some rows: their deviances, working residuals and weights."""


@dataclass(eq=False)
class WorkingRows:
    """What some coefficients imply. A row that does not count has zeros."""

    columns: WeightedColumns
    eta: Floats
    """The linear predictor, with any offset."""
    residuals: Floats
    weights: Floats
    deviance: float = np.nan

    @cached_property
    def scatter(self) -> Scatter:
        """Of the columns and the working response, eta + residuals less any offset."""
        columns = self.columns
        if columns.absorbed:
            refuse_many_columns(columns.absorbed.size)
            return self.level_means.with_indicators(
                columns.layout.large_span.start, int(columns.intercept)
            )
        return columns.reducer.scatter([self._response()], self.weights)

    @cached_property
    def level_means(self) -> LevelMeans:
        """The same by the levels of an absorbed factor."""
        factor, others = self.columns.absorbed, self.columns.layout.beside_large_factor
        assert factor is not None
        return means_by_level(factor, others, self.columns.rows, [self._response()], self.weights)

    def _response(self) -> Floats:
        response, offset = self.eta + self.residuals, self.columns.rows.offset
        return response if offset is None else response - offset


class WeightedColumns:
    """A layout's columns on the rows at ``counted``, or on all, to be weighted again and again."""

    def __init__(
        self, layout: Layout, intercept: bool, rows: CodedRows, counted: Ints | None = None
    ) -> None:
        self.layout, self.intercept, self.rows = layout, intercept, rows
        self.width = layout.width + intercept
        self.absorbed = layout.absorbed(intercept)
        written = layout.beside_large_factor if self.absorbed else layout
        self.reducer = Reducer(written, rows, counted)
        if not self.absorbed:
            self.reducer.keep_design()
        # Columns are taken about a typical row, so that large means cost no digits.
        self._origin = medians(sampled_rows(self.reducer.fill, written.width, self.reducer.rows))
        if self.absorbed:
            self._origin = np.insert(
                self._origin, layout.large_span.start, np.zeros(self.absorbed.width)
            )
        self._deviances = np.zeros(rows.count)

    @np.errstate(all="ignore")
    def at(
        self, coefficients: Floats | Callable[[Rows], Floats], working: Working, solve: bool = True
    ) -> WorkingRows:
        """The rows at some coefficients, or at a linear predictor that is given for each block.

        ``solve`` says that their scatter is likely to be wanted.
        """
        found = WorkingRows(self, *np.zeros((3, self.rows.count)))
        if solve and self.reducer.builds_design and not self.absorbed:
            with suppress(NotFiniteError):
                return self._while_reducing(coefficients, working, found)
        if not callable(coefficients):
            constant, slopes = self._about_origin(coefficients)
            about_origin = (
                self.layout.times(self.rows, slopes[:, None], self._origin)[:, 0]
                if self.reducer.kept is None
                else np.dot(slopes, self.reducer.kept - self._origin[:, None])
            )

        def deviance(some: Rows) -> Floats:
            if callable(coefficients):
                eta = coefficients(some)
            else:
                eta = self._with_offset(pick(about_origin, some) + constant, some)
            found.eta[some] = eta
            deviances, found.residuals[some], found.weights[some] = working(eta, some)
            return np.asarray(deviances.sum())

        found.deviance = sum_over_rows(deviance, self.reducer.rows)
        return found

    def _about_origin(self, coefficients: Floats) -> tuple[float, Floats]:
        """The linear predictor at the origin, and the slopes."""
        slopes = coefficients[int(self.intercept) :]
        return float(self._origin @ slopes + (coefficients[0] if self.intercept else 0)), slopes

    def _with_offset(self, eta: Floats, some: Rows) -> Floats:
        return eta if self.rows.offset is None else eta + pick(self.rows.offset, some)

    def _while_reducing(
        self, coefficients: Floats | Callable[[Rows], Floats], working: Working, found: WorkingRows
    ) -> WorkingRows:
        deviances, offset = self._deviances, self.rows.offset
        if not callable(coefficients):
            constant, slopes = self._about_origin(coefficients)

        def fill(some: Rows, origin: Floats, out: Floats) -> None:
            columns = out[:-1]
            self.reducer.fill(some, self._origin, columns)
            if callable(coefficients):
                eta = coefficients(some)
            else:
                eta = self._with_offset(np.dot(slopes, columns) + constant, some)
            deviances[some], residuals, found.weights[some] = working(eta, some)
            found.eta[some], found.residuals[some] = eta, residuals
            np.add(eta - origin[-1], residuals, out=out[-1])
            if offset is not None:
                out[-1] -= pick(offset, some)
            if origin[:-1].any():
                columns -= origin[:-1, None]

        # The reduction reads a block's weights only after filling it.
        scatter = reduce_rows(fill, self.layout.width + 1, self.reducer.rows, found.weights)
        precision = np.append(self.reducer.precision, DOUBLE_ROUNDING)
        found.scatter = replace(scatter.moved(np.append(self._origin, 0.0)), precision=precision)
        found.deviance = float(deviances.sum())
        return found
