"""A design's columns made orthonormal, for a method that iterates.

With X = Q R, the fit is to Q, where neither units nor collinearity cost digits. Its parameters g
give the coefficients b = R⁻¹ g.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from mvformula.core.aliasing import Aliasing
from mvformula.core.reducer import Reducer
from mvformula.errors import LimitError
from mvformula.formula.coded import CodedRows
from mvformula.formula.design import Design
from mvformula.formula.layout import Layout
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.least_squares import LeastSquares, regression_factor
from mvformula.numerics.memory import allocate
from mvformula.numerics.reduction import NotFiniteError
from mvformula.numerics.scatter import Scatter, out_of_range

# Beside Q, an iteration holds about so many square matrices as wide as the design.
SQUARES_HELD = 10


@dataclass(frozen=True, eq=False)
class Orthonormal:
    """Of the rows that have weight, and the columns that are not aliased."""

    x: Floats
    """Q, one column to a row, of weighted mean square 1. Any intercept is the first, all ones."""
    weights: Floats
    offset: Floats
    counted: slice | Ints
    """Where these rows stand among all that are used."""
    inverse: Floats
    """R⁻¹."""
    kept: Ints
    width: int
    """The number of columns, aliased or not."""
    scatter: Scatter

    @classmethod
    def of(
        cls, layout: Layout, intercept: bool, rows: CodedRows, weights: Floats | None
    ) -> Orthonormal:
        # Even a large factor has a column for each level here.
        shape = layout.width, rows.count + SQUARES_HELD * layout.width
        allocate(shape, f"Fitting {layout.width:,} columns", "Use fewer terms or levels.")
        some = None if weights is None or weights.all() else np.flatnonzero(weights)
        scatter = _scatter(Reducer(layout, rows, some), weights)
        squares = LeastSquares.of(*regression_factor(scatter, layout.width, intercept))
        inverse, start = squares.inverse * np.sqrt(scatter.weight), int(intercept)
        inverse *= np.sign(inverse.diagonal())
        matrix = np.zeros((squares.rank, layout.width))
        matrix[start:, squares.kept[start:] - start] = inverse[start:, start:].T
        origin = scatter.mean[: layout.width] * intercept
        x = layout.map_blocks(rows, origin, lambda block, _: np.dot(matrix, block), len(matrix)).T
        x[:start] = 1
        counted = slice(None) if some is None else some
        weights = np.ones(rows.count) if weights is None else weights
        offset = np.zeros(rows.count) if rows.offset is None else rows.offset
        return cls(
            x if some is None else x.take(some, axis=1),
            weights[counted],
            offset[counted],
            counted,
            inverse,
            squares.kept,
            squares.width,
            scatter,
        )

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def count(self) -> int:
        return len(self.weights)

    def block(self, rows: slice) -> Floats:
        """Some rows of `x`, together in memory."""
        return np.ascontiguousarray(self.x[:, rows])

    def projection(self, values: Floats) -> Floats:
        """The parameters that fit some values by weighted least squares."""
        return np.asarray(np.einsum("ij,j", self.x, self.weights * values) / self.scatter.weight)

    def coefficients(self, parameters: Floats) -> Floats:
        """R⁻¹ g, with NaN for each aliased column."""
        b = np.full(self.width, np.nan)
        b[self.kept] = self.inverse @ parameters
        return b

    def parameters(self, coefficients: Floats) -> Floats:
        """R b."""
        return np.asarray(np.linalg.solve(self.inverse, coefficients[self.kept]))

    def aliasing(self, design: Design) -> Aliasing | None:
        return Aliasing.of(design, self.scatter, self.kept)


def _scatter(reducer: Reducer, weights: Floats | None) -> Scatter:
    # A scatter needs a column, so an empty layout is given a response of zeros.
    responses = () if reducer.layout.width else [np.zeros(reducer.frame.count)]
    with suppress(NotFiniteError):
        scatter = reducer.scatter(responses, weights)
        if not out_of_range(scatter.magnitude).any():
            return scatter
    raise LimitError(
        "A column or the weights are too large or too small to square: sizes must be from 1e-140 "
        "to 1e140. Rescale them."
    )
