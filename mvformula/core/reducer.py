"""A frame's design and responses as a scatter, by the cheapest of three routes.

Within one cell of the factors' cross, every design column is a constant times a product of numeric
columns. So where cells are few, each is reduced on those products alone, and only its few rows are
coded. Where rows are many, sums by level may be quicker still: see `Tallies`. Otherwise the design
is built a block at a time.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvformula.core.tallies import Tallies
from mvformula.formula.coded import CodedRows
from mvformula.formula.layout import Layout, cell_numbers, multiplied
from mvformula.formula.syntax import Name, Node, is_call, names_in
from mvformula.numerics.arrays import Bools, Floats, Ints
from mvformula.numerics.reduction import Rows, block_rows, fill_from, precision_of, reduce_rows
from mvformula.numerics.scatter import DOUBLE_ROUNDING, SINGLE_ROUNDING, Scatter
from mvformula.numerics.threads import map_threads, split

# Rough costs in nanoseconds, good enough to choose a route.
CELL_COST, GATHER_COST, ENTRY_COST, PRODUCT_COST = 80_000, 8, 1.0, 0.03
MANY_ROWS, MODERATE_ROWS, FULL_CELL = 4096, 50_000, 150
SHORT_COLUMN, KEPT_CELLS, WIDE = 20_000, 5_000_000, 100


def rows_by_code(codes: Ints, count: int) -> list[Ints]:
    """The positions that hold each code."""
    small = codes.astype(np.min_scalar_type(count))  # NumPy sorts these by radix.
    order = np.argsort(small, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


def supplied_columns(layout: Layout, variables: Sequence[Node]) -> Bools:
    """The design columns that bring in a column of the data, unlike later powers and products."""
    supplied, seen = np.zeros(layout.width, dtype=bool), set[str]()
    for term, span in zip(layout.terms, layout.spans, strict=True):
        nodes = [variables[part.variable] for part in term if not part.contrast]
        inputs = {name for node in nodes for name in names_in(node)}
        if not inputs <= seen or (len(term) == len(nodes) == 1 and isinstance(nodes[0], Name)):
            are_powers = any(is_call(node, "fitted.powers", "fitted.products") for node in nodes)
            supplied[span][: 1 if are_powers else None] = True
        seen |= inputs
    return supplied


class Reducer:
    """Reduces the same rows again and again, with other responses and weights."""

    def __init__(self, layout: Layout, frame: CodedRows, rows: Ints | None = None) -> None:
        self.layout, self.frame = layout, frame
        self.rows = frame.count if rows is None else rows
        self.count = frame.count if rows is None else len(rows)
        self.products = list(dict.fromkeys(filter(None, layout.products)))
        self.tallies = self._tallies()
        self.kept: Floats | None = None

    def keep_design(self) -> None:
        """Build short columns once, since fetching each again would cost more than its sums."""
        count = self.frame.count
        if count <= SHORT_COLUMN and count * self.layout.width <= KEPT_CELLS and self.builds_design:
            self.kept = self.layout.columns(self.frame)

    def fill(self, rows: Rows, origin: Floats, out: Floats) -> None:
        """As `Layout.fill`."""
        if self.kept is None:
            self.layout.fill(self.frame, rows, origin, out)
        else:
            width = len(self.kept)
            np.subtract(self.kept[:, rows], origin[:width, None], out=out[:width])

    @cached_property
    def cells(self) -> list[Ints] | None:
        return self._cells(slice(0, self.count) if isinstance(self.rows, int) else self.rows)

    @property
    def builds_design(self) -> bool:
        return self.tallies is None and self.cells is None

    def _tallies(self) -> Tallies | None:
        factors, width = self.layout.factors, self.layout.width
        if not factors or self.count <= (MANY_ROWS if self.products else MODERATE_ROWS):
            return None
        tallies, cells = Tallies(self.layout, self.frame), prod(part.size for part in factors)
        by_blocks = self.count * width * (ENTRY_COST + width * PRODUCT_COST)
        by_cells = self.count * GATHER_COST * (len(self.products) + 3)
        by_cells += min(cells, self.count) * CELL_COST
        return tallies if tallies.cost(self.count) < min(by_blocks, by_cells) else None

    def _cells(self, rows: Rows) -> list[Ints] | None:
        """The rows of each cell, if reducing by cells is the cheaper route."""
        factors, width = self.layout.factors, self.layout.width
        saving = self.count * (
            width * (ENTRY_COST + width * PRODUCT_COST) - GATHER_COST * (len(self.products) + 2)
        )
        each = CELL_COST + 4 * (len(self.products) + 2) * width * width * PRODUCT_COST
        if not self.products and self.count <= MODERATE_ROWS:
            # With factors alone, cells lose no digit of their means. That is worth a little time.
            saving = max(saving, each * self.count / FULL_CELL)
        if not factors or saving < 2 * each or prod(part.size for part in factors) > 2**62:
            return None
        codes, distinct = pd.factorize(cell_numbers(self.frame, factors, rows))
        if len(distinct) * each > saving:
            return None
        cells = rows_by_code(codes, len(distinct))
        return cells if isinstance(rows, slice) else [rows[cell] for cell in cells]

    def scatter(self, responses: Sequence[NDArray[Any]], weights: Floats | None = None) -> Scatter:
        """Of the layout's columns, then the responses. Weights must be positive on the rows."""
        precision = np.append(self.precision, [precision_of(x) for x in responses])
        return replace(self._reduced(responses, weights), precision=precision)

    @cached_property
    def precision(self) -> Floats:
        """See `Scatter.precision`."""
        supplied = supplied_columns(self.layout, self.frame.evaluated.recipe.variables)
        singles = {
            (variable, at)
            for variable, columns in self.frame.numbers.items()
            for at, column in enumerate(columns)
            if precision_of(column) == SINGLE_ROUNDING
        }
        is_double = list(map(singles.isdisjoint, self.layout.products))
        return np.where(is_double, DOUBLE_ROUNDING, SINGLE_ROUNDING) * supplied

    def _reduced(self, responses: Sequence[NDArray[Any]], weights: Floats | None) -> Scatter:
        if self.tallies is not None:
            if quick := self.tallies.scatter(self.rows, responses, weights):
                return quick
            self.tallies = None
        if self.cells is not None:
            return self._by_cells(self.cells, responses, weights)
        layout, fill_responses = self.layout, fill_from(responses)

        def fill(rows: Rows, origin: Floats, out: Floats) -> None:
            self.fill(rows, origin, out)
            fill_responses(rows, origin[layout.width :], out[layout.width :])

        return reduce_rows(fill, layout.width + len(responses), self.rows, weights)

    def _by_cells(
        self, cells: list[Ints], responses: Sequence[NDArray[Any]], weights: Floats | None
    ) -> Scatter:
        frame, layout, products = self.frame, self.layout, self.products
        width = len(products) + len(responses)

        def fill(rows: Rows, origin: Floats, out: Floats) -> None:
            in_table = frame.in_table(rows)
            for at, product in enumerate(products):
                np.subtract(multiplied(frame, product, in_table), origin[at], out=out[at])
            fill_from(responses)(rows, origin[len(products) :], out[len(products) :])

        # Where in a cell's scatter each column is found; the last place is the constant's.
        places = {product: at for at, product in enumerate(products)}
        source = [places.get(product, -1) for product in layout.products]
        source += range(len(products), width)

        def coded(run: slice) -> Scatter:
            parts = [reduce_rows(fill, width, x, weights) for x in cells[run]]
            pattern = np.ones((len(parts), len(source)))
            examples = np.array([cell[0] for cell in cells[run]])
            for term in layout.coded_terms:
                pattern[:, term.columns] = term.table.T[cell_numbers(frame, term.factors, examples)]

            def spread_out(rows: list[Floats], constant: Floats | float) -> Floats:
                stacked = np.vstack(rows)
                return np.column_stack([stacked, np.broadcast_to(constant, len(stacked))])[
                    :, source
                ]

            sizes = np.array([part.weight for part in parts])
            within = spread_out([part.factor for part in parts], 0.0)
            within *= np.repeat(pattern, [len(part.factor) for part in parts], axis=0)
            rounding = spread_out([x.rounding for x in parts], DOUBLE_ROUNDING * np.sqrt(sizes))
            return Scatter.of_parts(
                sum(part.count for part in parts),
                sizes,
                pattern * spread_out([part.mean for part in parts], 1.0),
                pattern * spread_out([part.remainder for part in parts], 0.0),
                [within],
                np.linalg.norm(pattern * rounding, axis=0),
            )

        size = max(1, min(block_rows(len(source)) // (width + 1), -(-len(cells) // 2)))
        return Scatter.total(map_threads(coded, split(len(cells), size)))


def group_scatters(
    layout: Layout,
    frame: CodedRows,
    groups: Sequence[Ints | None],
    responses: Sequence[NDArray[Any]],
    weights: Floats | None,
) -> list[Scatter]:
    """`Reducer.scatter` of each group of rows. ``None`` stands for all the rows."""
    reducers = [Reducer(layout, frame, rows) for rows in groups]
    first, *others = reducers
    if others:
        first.keep_design()
    for reducer in others:
        reducer.precision, reducer.kept = first.precision, first.kept

    def of_group(reducer: Reducer) -> Scatter:
        return reducer.scatter(responses, weights)

    # One long group fills the cores by itself, and a narrow one is done before a thread starts.
    side_by_side = first.kept is not None and layout.width >= WIDE
    return map_threads(of_group, reducers) if side_by_side else list(map(of_group, reducers))
