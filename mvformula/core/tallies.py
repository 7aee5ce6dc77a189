"""The cross-products of a design with factors, without writing out the factors' columns.

A coded column is a constant for each level, perhaps times some numbers. So its product with any
other column needs only sums by level, and a factor costs the same however many levels it has.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from mvformula.formula.coded import CodedRows
from mvformula.formula.layout import Layout, Part, Product, cell_numbers, multiplied
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.group_sums import sparse_product
from mvformula.numerics.reduction import NotFiniteError, Rows, blocks, length, pick, scatter_if_safe
from mvformula.numerics.scatter import Scatter
from mvformula.numerics.threads import map_threads, split, stop_if_failed, suited_blas
from mvformula.numerics.triangular import solve

BLOCK_ROWS, SHARES, MOST_SUMS = 32_000, 4, 50_000_000
# Rough costs in nanoseconds: of adding a row to a sum, and of each sum for each block.
ROW_COST, SUM_COST = 1.4, 1.0


class _Piece(NamedTuple):
    """The columns of a term that multiply the same numbers."""

    places: Ints
    """Where they stand in the cross-products, which start with a column of ones."""
    factors: list[Part]
    numbers: Product
    table: Floats

    @property
    def cells(self) -> int:
        return int(self.table.shape[1])

    def coded(self, by_cell: Floats) -> Floats:
        return sparse_product(self.table, by_cell)


def _whole_dependencies(products: Floats, whole: Ints, lightest: float) -> tuple[Ints, Floats]:
    """The columns to keep, and the matrix that makes every column from them.

    The columns at ``whole``, the ones first, hold whole numbers. So a whole combination of them
    is either exactly zero, or has a sum of squares of at least the lightest weight.
    """
    whole = whole[products.diagonal()[whole] > 0]
    squares = products[np.ix_(whole, whole)]
    lengths = np.sqrt(squares.diagonal())
    scaled = squares / lengths / lengths[:, None]
    np.fill_diagonal(scaled, 1.0)  # Of equal pivots the first is taken: the ones.
    factor, order, rank, _ = lapack.dpstrf(scaled, tol=1e-9)
    free, bound = order[:rank] - 1, order[rank:] - 1
    shares = solve(factor[:rank, :rank], factor[:rank, rank:])
    shares = np.rint(shares * lengths[bound] / lengths[free, None])
    zeros = np.zeros((len(whole), len(bound)))
    zeros[free], zeros[bound] = shares, -np.eye(len(bound))
    left = np.abs(np.sum(zeros * (squares @ zeros), axis=0))
    proven = left + 1e-13 * np.square(lengths @ np.abs(zeros)) < lightest / 2
    recipe = np.eye(len(products))
    recipe[np.ix_(whole[free], whole[bound[proven]])] = shares[:, proven]
    kept = np.delete(np.arange(len(products)), whole[bound[proven]])
    return kept, recipe[kept]


class Tallies:
    def __init__(self, layout: Layout, frame: CodedRows) -> None:
        self.layout, self.frame = layout, frame
        self.pieces = [
            _Piece(np.add(own, term.columns.start + 1), term.factors, numbers, term.table[own])
            for term in layout.coded_terms
            for numbers, own in term.by_product.items()
        ]

    def _sums(self, a: _Piece, b: _Piece) -> int:
        return a.cells if a.factors == b.factors else a.cells * b.cells

    def cost(self, count: int) -> float:
        pieces, plain = self.pieces, len(self.layout.plain_columns) + 2
        if len(pieces) > 100:
            return np.inf
        sums = [self._sums(*pair) for pair in combinations_with_replacement(pieces, 2)]
        if sum(sums) > MOST_SUMS:
            return np.inf
        passes = plain * (len(pieces) + 1) + 2 * len(sums)
        return count * passes * ROW_COST + (1 + count / BLOCK_ROWS) * sum(sums) * SUM_COST

    def scatter(
        self,
        rows: int | Ints,
        responses: Sequence[NDArray[Any]],
        weights: Floats | None,
    ) -> Scatter | None:
        """As `Reducer.scatter`, or ``None`` if cross-products would cost needed digits."""
        count = rows if isinstance(rows, int) else len(rows)
        width = self.layout.width + len(responses)
        places = np.append(self.layout.plain_columns, range(self.layout.width, width))
        places, spaced = places.astype(np.intp), np.linspace(0, count - 1, 101).astype(np.intp)
        origin = np.zeros(width)
        some = self._plain(
            spaced if isinstance(rows, int) else rows[spaced], responses, origin[places]
        )
        origin[places] = np.sort(some[1:])[:, len(spaced) // 2]

        @np.errstate(all="ignore")
        def of_share(share: Sequence[Rows]) -> list[Floats]:
            totals = self._of_block(share[0], responses, weights, origin[places])
            for block in share[1:]:
                stop_if_failed()
                more = self._of_block(block, responses, weights, origin[places])
                for total, part in zip(totals, more, strict=True):
                    total += part
            return totals

        runs = blocks(rows, BLOCK_ROWS)
        shares = [runs[run] for run in split(len(runs), -(-len(runs) // SHARES))]
        each = map_threads(of_share, shares)
        with suited_blas(width, width), np.errstate(all="ignore"):
            totals = [np.sum(parts, axis=0) for parts in zip(*each, strict=True)]
            products = self._coded(totals, np.append(0, places + 1), width + 1)
            if not np.isfinite(products.trace()):
                raise NotFiniteError
            if quick := scatter_if_safe(products, origin, count):
                return quick
            # Nested factors and empty cells leave columns that are sums of others.
            coded = [x.places for x in self.pieces if not (x.numbers or np.any(x.table % 1))]
            lightest = 1.0 if weights is None else pick(weights, blocks(rows, count)[0]).min()
            kept, recipe = _whole_dependencies(products, np.concatenate([[0], *coded]), lightest)
            if len(kept) == len(products):
                return None
            own = kept[1:] - 1
            quick = scatter_if_safe(products[np.ix_(kept, kept)], origin[own], count)
            return quick and quick.transform(recipe[1:, 1:], recipe[0, 1:])

    @np.errstate(all="ignore")
    def _plain(self, rows: Rows, responses: Sequence[NDArray[Any]], origin: Floats) -> Floats:
        """Ones, then the columns that involve no factor and the responses, less their origin."""
        in_table, products = self.frame.in_table(rows), self.layout.products
        columns = [
            multiplied(self.frame, products[at], in_table) for at in self.layout.plain_columns
        ]
        columns += [pick(response, rows) for response in responses]
        block = np.empty((len(columns) + 1, length(rows)))
        block[0] = 1
        for column, start, target in zip(columns, origin, block[1:], strict=True):
            np.subtract(column, start, out=target)
        return block

    def _of_block(
        self, rows: Rows, responses: Sequence[NDArray[Any]], weights: Floats | None, origin: Floats
    ) -> list[Floats]:
        """The plain columns' products, then each piece's sums with them and with later pieces."""
        frame, plain = self.frame, self._plain(rows, responses, origin)
        weighted = plain if weights is None else plain * pick(weights, rows)
        in_table = frame.in_table(rows)
        cells = [cell_numbers(frame, piece.factors, rows) for piece in self.pieces]
        numbers = [
            multiplied(frame, x.numbers, in_table) if x.numbers else None for x in self.pieces
        ]
        totals = [np.dot(weighted, plain.T)]
        for i, (piece, times) in enumerate(zip(self.pieces, numbers, strict=True)):
            own = weighted if times is None else weighted * times
            by_cell = np.array([np.bincount(cells[i], x, piece.cells) for x in own], dtype=float)
            totals.append(by_cell)
            for j, other in enumerate(self.pieces[i:], i):
                same = piece.factors == other.factors
                if same and numbers[j] is None:
                    totals.append(by_cell[0].copy())
                    continue
                both = cells[i] if same else cells[i] * other.cells + cells[j]
                values = own[0] if numbers[j] is None else own[0] * numbers[j]
                totals.append(
                    np.asarray(np.bincount(both, values, self._sums(piece, other)), float)
                )
        return totals

    def _coded(self, totals: list[Floats], plain: Ints, size: int) -> Floats:
        """The design's cross-products, from the sums by level."""
        products, sums = np.empty((size, size)), iter(totals)

        def put(down: Ints, across: Ints, values: Floats) -> None:
            products[np.ix_(down, across)], products[np.ix_(across, down)] = values, values.T

        put(plain, plain, next(sums))
        for i, piece in enumerate(self.pieces):
            put(plain, piece.places, piece.coded(next(sums).T).T)
            for other in self.pieces[i:]:
                if piece.factors == other.factors:
                    left = piece.table * next(sums)
                else:
                    left = piece.coded(next(sums).reshape(piece.cells, other.cells))
                put(piece.places, other.places, other.coded(left.T).T)
        return products
