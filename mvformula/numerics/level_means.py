"""The means of some columns at each level of a factor, and their scatter about those means.

It is all that least squares needs of a factor, in memory that is linear in its levels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.linalg import lapack

from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.group_sums import group_sums, sparse_product
from mvformula.numerics.memory import allocate
from mvformula.numerics.reduction import NotFiniteError, Rows, pick, reduce_rows
from mvformula.numerics.scatter import DOUBLE_ROUNDING, Scatter
from mvformula.numerics.threads import brief_lapack, map_threads
from mvformula.numerics.triangular import column_norms, solve, stacked_triangle, triangle
from mvformula.saved import saved

# An indicator with no more than this share of its weight unexplained is a sum of others.
NESTED = 1e-10


@saved("level_means")
@dataclass(frozen=True, eq=False)
class LevelMeans:
    weights: Floats
    """Of each level."""
    origin: Floats
    means: Floats
    """A row for each level, less ``origin``."""
    within: Scatter
    """Of the rows about their own level's mean."""

    @cached_property
    def total(self) -> Scatter:
        """The scatter of the same columns, with no regard to the factor."""
        return self._scatter(self.means, self.origin, self.within, stacked_triangle)

    @cached_property
    def margins(self) -> Scatter:
        """`total` without the products of different columns, which cost the cube of their count."""
        return self._scatter(self.means, self.origin, self.within, _lengths_alone)

    def _scatter(
        self,
        means: Floats,
        origin: Floats,
        within: Scatter,
        factorise: Callable[[list[Floats]], Floats],
    ) -> Scatter:
        weight = float(self.weights.sum())
        offset = self.weights @ means / weight
        factor = factorise([within.factor, np.sqrt(self.weights)[:, None] * (means - offset)])
        return Scatter.around(
            within.count, weight, origin, offset, factor, within.rounding, within.precision
        )

    def with_indicators(self, place: int, first: int) -> Scatter:
        """The scatter with, at ``place``, a column for each level from the ``first`` on."""
        size, width = self.means.shape
        allocate((size + width, size + width), f"A column for each of {size:,} levels", copies=6)

        def widened(values: Floats, added: Floats | float = 0.0) -> Floats:
            middle = np.broadcast_to(added, (*values.shape[:-1], size - first))
            return np.concatenate([values[..., :place], middle, values[..., place:]], axis=-1)

        within = self.within
        within = replace(
            within,
            factor=widened(within.factor),
            rounding=widened(within.rounding, DOUBLE_ROUNDING * np.sqrt(self.weights[first:])),
            precision=None if within.precision is None else widened(within.precision),
        )
        means = widened(self.means, np.eye(size)[:, first:])
        return self._scatter(means, widened(self.origin), within, stacked_triangle)

    @classmethod
    def of_indicators(cls, scatter: Scatter, size: int) -> LevelMeans:
        """From a scatter that starts with a column for each of ``size`` levels."""
        shares, rest = scatter.mean[:size], scatter.select(slice(size, None))
        weights = np.where(shares > 1e-13, shares * scatter.weight, 0)
        sums = scatter.factor[:, :size].T @ scatter.factor[:, size:]
        present = np.flatnonzero(weights)[1:]  # About their means, one indicator is the others'.
        columns = np.append(present, np.arange(size, len(scatter.mean)))
        factor = triangle(scatter.factor[:, columns])[len(present) :, len(present) :]
        zeros = np.zeros_like(rest.mean)
        within = replace(rest, mean=zeros, remainder=zeros, factor=factor)
        means = sums / np.where(weights > 0, weights, np.inf)[:, None] + rest.remainder
        return cls(weights, rest.mean, means, within)

    def transform(self, matrix: Floats, constant: Floats) -> LevelMeans:
        """Those of ``rows @ matrix + constant``."""
        within = self.within.transform(matrix, 0 * constant)
        rounding = within.rounding + DOUBLE_ROUNDING * np.sqrt(within.weight) * np.abs(constant)
        origin, within = self.origin @ matrix + constant, replace(within, rounding=rounding)
        return LevelMeans(self.weights, origin, self.means @ matrix, within)

    def among(self, places: Sequence[int], size: int) -> LevelMeans:
        """With its levels at ``places`` among more."""
        weights, means = np.zeros(size), np.zeros((size, len(self.origin)))
        weights[places], means[places] = self.weights, self.means
        return replace(self, weights=weights, means=means)

    def merge(self, other: LevelMeans) -> LevelMeans:
        """Where both have a level, the distance between its two means joins the scatter."""
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        step = (other.means - self.means) + (other.origin - self.origin)
        shared = np.flatnonzero(self.weights * share)
        between = np.sqrt(self.weights * share)[shared, None] * step[shared]
        with_between = replace(other.within, factor=np.vstack([other.within.factor, between]))
        within = Scatter.within([self.within, with_between])
        return LevelMeans(weights, self.origin, self.means + share[:, None] * step, within)


def _lengths_alone(factors: list[Floats]) -> Floats:
    rows = np.vstack(factors)
    largest = np.abs(rows).max(axis=0)  # Dividing by it keeps the squares in range.
    rows /= np.where(largest > 0, largest, 1)
    return np.diag(largest * column_norms(rows))


@np.errstate(all="ignore")
def level_means(
    codes: Ints,
    size: int,
    others: Sequence[tuple[Ints, Floats]],
    columns: Floats,
    weights: Floats | None,
) -> LevelMeans:
    """Of the columns of some other factors, then of ``columns``, which come one to a row.

    Each other factor is its rows' cells and its coding: a row for each column, by cell. These are
    never written out. ``columns`` is overwritten.
    """
    origin = columns[:, 0].copy()
    columns -= origin[:, None]
    factors = [(codes, size), *((cells, coding.shape[1]) for cells, coding in others)]
    by_level, *by_cell = map_threads(lambda x: group_sums(*x, columns, weights), factors)
    if not np.isfinite(by_level).all():
        raise NotFiniteError
    level_weights, shares, indicators = _indicator_products(factors, weights)
    means = by_level / np.where(level_weights > 0, level_weights, 1)[:, None]
    cell_sums = np.vstack([np.empty((0, len(columns))), *by_cell]) - shares.T @ by_level
    root, effects, slopes = _on_indicators(indicators, level_weights @ shares, cell_sums)

    # The residuals are taken row by row, so a column that the factors explain leaves none.
    ends = np.cumsum([count for _, count in factors[1:]], dtype=np.intp)
    fitted = [(means - shares @ slopes).T.copy(), *np.split(slopes.T.copy(), ends, axis=1)[:-1]]

    def fill(rows: Rows, start: Floats, out: Floats) -> None:
        np.subtract(columns[:, rows], start[:, None], out=out)
        for (cells, _), values in zip(factors, fitted, strict=True):
            out -= values.take(pick(cells, rows), axis=1)

    counted = len(codes) if weights is None or weights.all() else np.flatnonzero(weights)
    left = reduce_rows(fill, len(columns), counted, weights)
    codings = [coding for _, coding in others]
    root, shares = (_coded(x, ends, codings) for x in (root, shares))
    factor = np.block([[root, effects], [np.zeros((len(left.factor), root.shape[1])), left.factor]])
    origin, means = np.append(np.zeros(root.shape[1]), origin), np.hstack([shares, means])
    squares = np.square(factor).sum(axis=0) + level_weights @ np.square(means + origin)
    zeros, rounding = np.zeros(len(origin)), DOUBLE_ROUNDING * np.sqrt(squares)
    within = Scatter(left.count, left.weight, zeros, zeros, factor, rounding)
    return LevelMeans(level_weights, origin, means, within)


def _indicator_products(
    factors: Sequence[tuple[Ints, int]], weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """The first factor's weights; the others' shares of each; their cross-products within it."""

    def crossed(a: tuple[Ints, int], b: tuple[Ints, int]) -> Floats:
        cells = a[0].astype(np.intp) * b[1] + b[0]
        return (
            np.bincount(cells, weights, a[1] * b[1]).reshape(a[1], b[1]).astype(float, copy=False)
        )

    (codes, size), *others = factors
    edges = np.cumsum([0, *(count for _, count in others)])
    spans = [slice(*edges[at : at + 2]) for at in range(len(others))]
    counts = allocate((size, int(edges[-1])), f"Crossing {size:,} levels with others", copies=6)
    for span, other in zip(spans, others, strict=True):
        counts[:, span] = crossed(factors[0], other)
    level_weights = counts[:, spans[0]].sum(axis=1) if others else np.bincount(codes, weights, size)
    products = np.diag(counts.sum(axis=0))
    for (down, a), (across, b) in combinations(zip(spans, others, strict=True), 2):
        products[down, across] = crossed(a, b)
        products[across, down] = products[down, across].T
    shares = counts / np.where(level_weights > 0, level_weights, 1)[:, None]
    return level_weights.astype(float), shares, products - shares.T @ counts


def _on_indicators(
    products: Floats, weights: Floats, sums: Floats
) -> tuple[Floats, Floats, Floats]:
    """Least squares on dependent indicators: their root R11, then R12, and some coefficients."""
    root, slopes = np.zeros((0, len(products))), np.zeros_like(sums)
    lengths = np.sqrt(np.where(weights > 0, weights, 1))
    scaled = products / lengths / lengths[:, None]
    if not scaled.diagonal().max(initial=0) > NESTED:
        return root, slopes[:0], slopes
    with brief_lapack(len(scaled)):
        packed, pivots, rank, _ = lapack.dpstrf(scaled, tol=NESTED)
    order, root = pivots - 1, np.empty((rank, len(products)))
    root[:, order] = np.triu(packed[:rank]) * lengths[order]
    square = root[:, order[:rank]]
    effects = solve(square, sums[order[:rank]], transposed=True)
    slopes[order[:rank]] = solve(square, effects)
    return root, effects, slopes


def _coded(by_cell: Floats, ends: Ints, codings: Sequence[Floats]) -> Floats:
    parts = np.split(by_cell, ends, axis=1)[:-1]
    coded = [sparse_product(coding, part.T).T for part, coding in zip(parts, codings, strict=True)]
    return np.hstack([by_cell[:, :0], *coded])
