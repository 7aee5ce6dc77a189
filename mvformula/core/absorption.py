"""Least squares with a large factor, in time and memory that are linear in its levels.

The model y = X s + a[level] is fitted within the levels: s is the regression of y on X, each less
its level's mean, and then a = mean(y) - mean(X) s (Frisch and Waugh 1933; Lovell 1963). The errors
of s and of the levels' means are independent. R's coefficients are s and the differences of a from
its first level, so their covariance is a diagonal plus a matrix of low rank.

What has no such form, as the whole factor R has not, is computed from a column for each level.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvformula.core.reducer import Reducer
from mvformula.formula.coded import CodedRows
from mvformula.formula.coding import refuse_many_columns
from mvformula.formula.layout import Layout, Part, cell_numbers
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.least_squares import LeastSquares, regression_factor
from mvformula.numerics.level_means import LevelMeans, level_means
from mvformula.numerics.memory import allocate
from mvformula.numerics.reduction import precision_of
from mvformula.numerics.scatter import Scatter
from mvformula.numerics.triangular import column_norms, solve, triangle
from mvformula.saved import saved

# A column with less than this share in a dependency has no part in it.
INVOLVED = 1e-6


def means_by_level(
    factor: Part,
    layout: Layout,
    rows: CodedRows,
    responses: Sequence[NDArray[Any]],
    weights: Floats | None,
) -> LevelMeans:
    """Of the layout's columns, then the responses."""
    every = slice(0, rows.count)
    coded = [x for x in layout.coded_terms if list(x.by_product) == [()]]
    starts = {term.columns.start for term in coded}
    pairs = zip(layout.terms, layout.spans, strict=True)
    numeric = Layout(tuple(term for term, span in pairs if span.start not in starts))
    columns = allocate((numeric.width + len(responses), rows.count), "The numeric columns")
    with np.errstate(all="ignore"):
        numeric.fill(rows, every, np.zeros(numeric.width), columns[: numeric.width])
    for column, response in zip(columns[numeric.width :], responses, strict=True):
        column[:] = response
    others = [(cell_numbers(rows, term.factors, every), term.table) for term in coded]
    found = level_means(cell_numbers(rows, [factor], every), factor.size, others, columns, weights)

    is_coded = np.zeros(layout.width + len(responses), dtype=bool)
    for term in coded:
        is_coded[term.columns] = True
    order = np.argsort(np.argsort(~is_coded, kind="stable"))
    precision = np.append(Reducer(layout, rows).precision, list(map(precision_of, responses)))
    within = replace(found.within.select(order), precision=precision)
    return LevelMeans(found.weights, found.origin[order], found.means[:, order], within)


def within_levels(levels: LevelMeans, columns: Sequence[int] | None = None) -> LeastSquares:
    """The regression of the last column on some of the others, each less its level's mean."""
    within, total = levels.within, levels.margins
    chosen = slice(None) if columns is None else np.array([*columns, len(levels.origin) - 1])
    if columns is not None:
        within = within.select(chosen)
    # What the factor leaves of a column is judged against the whole column.
    noise = np.maximum(within.noise, total.arithmetic_noise[chosen])
    rounded = total.tolerance[chosen] * (within.spread <= total.tolerance[chosen])
    return LeastSquares.of(within.factor, (noise + rounded)[:-1])


@saved("absorbed_least_squares")
class AbsorbedSquares(LeastSquares):
    """For one response. The levels' columns stand at ``place`` among those after the intercept."""

    def __init__(
        self, levels: LevelMeans, place: int, intercept: bool, within: LeastSquares | None = None
    ) -> None:
        self.levels, self.place, self.intercept = levels, place, intercept
        self.within = within or within_levels(levels)

    def _quantities(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("levels", "place", "intercept", "within")}

    @classmethod
    def _from_quantities(cls, quantities: dict[str, Any], _: object) -> AbsorbedSquares:
        return cls(*(quantities[name] for name in ("levels", "place", "intercept", "within")))

    @cached_property
    def width(self) -> int:
        return self.within.width + len(self.levels.weights)

    @cached_property
    def level_columns(self) -> Ints:
        """Each level's coefficient. With an intercept, that is the first level's."""
        columns = self.place + np.arange(len(self.levels.weights))
        columns[0] *= not self.intercept
        return columns

    @cached_property
    def other_columns(self) -> Ints:
        return np.delete(np.arange(self.width), self.level_columns)

    @cached_property
    def slopes(self) -> Floats:
        """s, with 0 for a column that the factor and earlier columns explain."""
        return np.nan_to_num(self.within.coefficients[:, 0])

    @cached_property
    def level_effects(self) -> Floats:
        """a, with the columns and the response taken about the means' origin."""
        return self.levels.means[:, -1] - self.levels.means[:, :-1] @ self.slopes

    def _as_coefficients(self, slopes: Floats, response: float = 0) -> Floats:
        """The coefficients that some slopes imply, where the response is 0 or 1 times its own."""
        levels, combination = self.levels, np.vstack([-slopes, np.full(slopes.shape[1], response)])
        effects = levels.means @ combination
        values = np.empty((self.width, slopes.shape[1]))
        values[self.other_columns] = slopes
        values[self.level_columns] = effects + levels.origin @ combination
        if self.intercept:
            values[self.level_columns[1:]] = effects[1:] - effects[0]
        return values

    def _of_level_means(self, which: Ints) -> Floats:
        """What adding 1 to the mean of each of these levels adds to the coefficients."""
        values = allocate((self.width, len(which)), "The levels that cannot be estimated")
        values[:] = 0
        if self.intercept:
            values[np.ix_(self.level_columns, which == 0)] = -1
        values[self.level_columns[which], np.arange(len(which))] = 1
        return values

    @cached_property
    def dependencies(self) -> tuple[Ints, Floats]:
        """The aliased columns, and for each the n with X n = 0 that is 1 there and 0 at the others.

        As in R, the last column of a dependency is the one left out, though it be a level.
        """
        within, rank = self.within, self.within.rank
        explained = np.delete(np.arange(within.width), within.kept)
        slopes = np.zeros((within.width, len(explained)))
        if explained.size:
            factor = triangle(self.levels.within.factor[:, np.append(within.kept, explained)])
            slopes[within.kept] = -solve(factor[:rank, :rank], factor[:rank, rank:])
            slopes[explained, np.arange(len(explained))] = 1
        empty = np.flatnonzero(self.levels.weights == 0)
        vectors = np.hstack([self._as_coefficients(slopes), self._of_level_means(empty)])
        total, sizes = self.levels.margins, np.ones(self.width)
        spread = np.where(total.constant, np.sqrt(total.weight), total.spread)[:-1]
        sizes[self.other_columns] = spread / np.sqrt(total.weight)
        return _from_the_last(vectors, sizes, self.intercept)

    def _without_aliased(self, values: Floats) -> Floats:
        """The same fitted values, from coefficients that are 0 where aliased."""
        aliased, vectors = self.dependencies
        return values - vectors @ values[aliased] if aliased.size else values

    @cached_property
    def kept(self) -> Ints:
        return np.delete(np.arange(self.width), self.dependencies[0])

    @cached_property
    def coefficients(self) -> Floats:
        values = self._without_aliased(self._as_coefficients(self.slopes[:, None], response=1))
        values[self.dependencies[0]] = np.nan
        return values

    @cached_property
    def rss(self) -> Floats:
        return self.within.rss

    def explained(self, intercept: bool) -> Floats:
        levels = self.levels
        centre = levels.weights @ levels.means[:, -1] / levels.weights.sum()
        deviations = levels.means[:, -1] - (centre if intercept else -levels.origin[-1])
        return np.asarray(levels.weights @ np.square(deviations) + self.within.explained(False))

    def squared_length(self, step: Floats) -> float:
        levels, slopes, effects = self.levels, step[self.other_columns], step[self.level_columns]
        if self.intercept:
            effects[1:] += effects[0]
        between = effects + (levels.means + levels.origin)[:, :-1] @ slopes
        return float(levels.weights @ np.square(between)) + self.within.squared_length(slopes)

    @cached_property
    def slope_root(self) -> Floats:
        """What errors of variance 1 in the orthonormal columns within levels add to b."""
        slopes = np.zeros((self.within.width, self.within.rank))
        slopes[self.within.kept] = self.within.inverse
        return self._without_aliased(self._as_coefficients(slopes))

    @cached_property
    def covariance_parts(self) -> tuple[Floats, Floats]:
        """U and d of the kept columns, where (X'WX)⁻¹ = U U' + diag(d²)."""
        weights = self.levels.weights
        errors = 1 / np.sqrt(np.where(weights > 0, weights, np.inf))
        # The first level's mean, and that of an aliased level, reach other coefficients too.
        is_shared = np.isin(self.level_columns, self.dependencies[0])
        is_shared[0] |= self.intercept
        shared = np.flatnonzero(is_shared & (weights > 0))
        of_levels = self._without_aliased(self._of_level_means(shared) * errors[shared])
        own = np.zeros(self.width)
        own[self.level_columns] = np.where(is_shared, 0, errors)
        return np.hstack([self.slope_root, of_levels])[self.kept], own[self.kept]

    @cached_property
    def scatter(self) -> Scatter:
        """With a column for each level."""
        refuse_many_columns(len(self.levels.weights))
        return self.levels.with_indicators(self.place, int(self.intercept))

    @cached_property
    def factor(self) -> Floats:
        factor, _ = regression_factor(self.scatter, self.width - self.intercept, self.intercept)
        return triangle(factor[:, np.append(self.kept, self.width)])


def _from_the_last(vectors: Floats, sizes: Floats, intercept: bool) -> tuple[Ints, Floats]:
    """Gauss-Jordan elimination that takes each pivot from the last row that can give one."""
    scaled = np.ascontiguousarray((vectors * sizes[:, None]).T)
    pivots = np.full(len(scaled), -1)

    def last_involved(vector: Floats) -> int:
        shares = np.abs(vector[int(intercept) :])  # The intercept comes first, so it is kept.
        return int(intercept) + int(np.flatnonzero(shares >= INVOLVED * shares.max())[-1])

    lasts = np.array(list(map(last_involved, scaled)), dtype=np.intp)
    for _ in range(len(scaled)):
        row = lasts[pivots < 0].max()
        rivals = np.flatnonzero((pivots < 0) & (lasts == row))
        at = rivals[np.argmax(np.abs(scaled[rivals, row]) / column_norms(scaled[rivals].T))]
        scaled[at] /= scaled[at, row]
        pivots[at] = row
        for other in np.flatnonzero(scaled[:, row]):
            if other != at:
                scaled[other] -= scaled[other, row] * scaled[at]
        for other in rivals[rivals != at]:
            lasts[other] = last_involved(scaled[other])
    order = np.argsort(pivots)
    return pivots[order], scaled[order].T / sizes[:, None] * sizes[pivots[order]]
