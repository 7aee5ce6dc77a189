"""What a least-squares fit with an absorbed factor says about any rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mvformula.core.absorption import INVOLVED, AbsorbedSquares
from mvformula.core.aliasing import Aliasing
from mvformula.core.coefficients import Coefficients
from mvformula.core.solution import Solution
from mvformula.formula.coded import CodedRows
from mvformula.formula.design import Design
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.block_sums import sum_over_blocks
from mvformula.numerics.least_squares import LeastSquares
from mvformula.numerics.scatter import Scatter

# Up to this many rows times squared columns, each level gets a robust error of its own.
MOST_SANDWICH_WORK = 2e11


def solution_from(
    design: Design, scatter: Scatter, squares: LeastSquares, coefficients: Floats
) -> Solution:
    """Absorbed squares hold their own scatter."""
    if isinstance(squares, AbsorbedSquares):
        return AbsorbedSolution(design, squares, coefficients)
    return Solution(design, scatter, squares, coefficients)


class AbsorbedSolution(Solution):
    """What it does not define for itself is computed from a column for each level."""

    squares: AbsorbedSquares

    def __init__(self, design: Design, squares: AbsorbedSquares, coefficients: Floats) -> None:
        self.design, self.squares, self.coefficients = design, squares, coefficients
        self.levels, self.others = squares.levels, design.layout.beside_large_factor
        self.count = squares.levels.within.count

    @cached_property
    def scatter(self) -> Scatter:  # type: ignore[override]
        return self.squares.scatter

    @cached_property
    def rounding_rss(self) -> Floats:
        rounding = self.levels.margins.arithmetic_noise
        return np.asarray(np.square(rounding[-1:] + rounding[:-1] @ np.abs(self.squares.slopes)))

    @cached_property
    def origin(self) -> Floats:
        return (
            self._for_each_column(self._shares, self.levels.margins.mean)[
                int(self.design.intercept) :
            ]
            * self.design.intercept
        )

    @property
    def _shares(self) -> Floats:
        return np.asarray(self.levels.weights / self.levels.weights.sum())

    def _for_each_column(self, of_levels: Floats, of_others: Floats) -> Floats:
        values = np.empty(self.squares.width)
        values[self.squares.level_columns], values[self.squares.other_columns] = (
            of_levels,
            of_others[:-1],
        )
        return values

    @cached_property
    def aliasing(self) -> Aliasing | None:
        aliased, null_vectors = self.squares.dependencies
        if not aliased.size:
            return None
        total, shares = self.levels.margins, self._shares
        deviations = total.spread / np.sqrt(total.weight)
        sizes = self._for_each_column(np.sqrt(shares), np.hypot(deviations, total.mean))
        sizes[: int(self.design.intercept)] = 1
        deviations = self._for_each_column(np.sqrt(shares * (1 - shares)), deviations)
        return Aliasing.judged(self.design, aliased, null_vectors, sizes, deviations)

    def estimates(self, response: int = 0) -> Coefficients:
        root, own = self.squares.covariance_parts
        values, sigma = self.coefficients[:, 0], float(self.sigma[0])
        return Coefficients(
            self.design.columns, values, root, sigma, self.df_residual, self.aliasing, own=own
        )

    def _codes(self, rows: CodedRows) -> Ints:
        assert self.design.absorbed is not None
        return rows.codes[self.design.absorbed.variable]

    @property
    def _response_origin(self) -> Floats:
        return self.levels.origin[-1:]

    def _about_origin(self, rows: CodedRows) -> Floats:
        values = self.others.times(rows, self.squares.slopes[:, None], self.levels.origin[:-1])
        values[:, 0] += self.squares.level_effects[self._codes(rows)]
        return values

    def _white_within(self, block: Floats, codes: Ints) -> Floats:
        """Columns less the means' origin, made orthonormal within the levels."""
        within = self.squares.within
        deviations = block[within.kept] - self.levels.means[codes][:, within.kept].T
        return np.asarray(within.inverse.T @ deviations)

    @cached_property
    def _level_variances(self) -> Floats:
        return 1 / np.where(self.levels.weights > 0, self.levels.weights, np.inf)

    def variances(self, rows: CodedRows) -> Floats:
        codes = self._codes(rows)

        def squared_lengths(block: Floats, some: slice) -> Floats:
            return np.asarray(np.square(self._white_within(block, codes[some])).sum(axis=0))

        within = self.others.map_blocks(rows, self.levels.origin[:-1], squared_lengths, 1)[:, 0]
        return np.asarray(within + self._level_variances[codes])

    def for_sandwich(self) -> Solution:
        if self.count * self.squares.width**2 <= MOST_SANDWICH_WORK:
            return self
        return _SlopesAlone(self.design, self.squares, self.coefficients)


class _SlopesAlone(AbsorbedSolution):
    """Only the columns within levels. What also depends on the levels' means gets no error."""

    @property
    def from_orthonormal(self) -> Floats:
        squares, (root, own) = self.squares, self.squares.covariance_parts
        of_slopes, of_levels = np.split(np.abs(root), [squares.within.rank], axis=1)
        depends = own + of_levels.sum(axis=1) > INVOLVED * of_slopes.sum(axis=1)
        return np.where(depends[:, None], np.nan, root[:, : squares.within.rank])

    def orthonormal(self, rows: CodedRows, some: slice) -> Floats:
        block = np.empty((self.others.width, some.stop - some.start))
        self.others.fill(rows, some, self.levels.origin[:-1], block)
        return self._white_within(block, self._codes(rows)[some])

    def leverages(self, rows: CodedRows, some: slice, orthonormal: Floats) -> Floats:
        of_levels = self._level_variances[self._codes(rows)[some]]
        return super().leverages(rows, some, orthonormal) + of_levels

    def summed(self, rows: CodedRows, part: Callable[[slice], Floats], extra: int = 0) -> Floats:
        return sum_over_blocks(rows.count, self.others.width + extra, part)
