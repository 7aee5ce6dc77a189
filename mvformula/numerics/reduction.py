"""Rows to a scatter, a block at a time and without copying the columns.

Cross-products about a point near the mean are three times as quick as QR, but square the
condition number. So a column that others nearly explain first has that part taken from it, and
the products are kept only where the result shows that they cost no needed digit.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.scatter import DOUBLE_ROUNDING, SINGLE_ROUNDING, Scatter
from mvformula.numerics.threads import map_threads, split, stop_if_failed, suited_blas
from mvformula.numerics.triangular import (
    column_norms,
    precise_triangle,
    safe_cholesky,
    solve,
    triangle,
)

Rows: TypeAlias = slice | Ints
Fill: TypeAlias = Callable[[Rows, Floats, Floats], None]
"""``fill(rows, origin, out)`` writes each column's rows, less its origin, as a row of ``out``."""

FEW_ROWS, CHEAP_QR = 4096, 4_000_000
# A column of which others leave less than this share would lose digits in cross-products.
MOSTLY_EXPLAINED = 2e-2
SHARES, NARROW_CELLS, TALL, SAMPLED = 16, 500_000, 5000, 101
# A small block with a nearly dependent column is cheap to do again in extended precision.
PRECISE_WORK, NEARLY_DEPENDENT = 100_000, 1e-3


class NotFiniteError(ArithmeticError):
    """The rows hold NaN or infinity. Finding out here saves clean data a pass."""


def block_rows(width: int) -> int:
    """Rows in a block: enough to outweigh Python's overhead, few enough to stay in cache."""
    return max(min(24_000, 1_000_000 // max(width, 1)), min(2 * width, 4096))


def blocks(rows: int | Ints, size: int) -> Sequence[Rows]:
    """Cut a count of rows, or their positions, into equal blocks of at most ``size``."""
    count = rows if isinstance(rows, int) else len(rows)
    runs = split(count, math.ceil(count / math.ceil(count / size))) if count else []
    return runs if isinstance(rows, int) else [rows[run] for run in runs]


def length(rows: Rows) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def pick(column: NDArray[Any], rows: Rows) -> NDArray[Any]:
    """``column[rows]``, by the quickest way."""
    if isinstance(rows, slice) or not column.flags.c_contiguous:
        return column[rows]
    return column.take(rows, mode="clip")


def fill_from(columns: Sequence[NDArray[Any]]) -> Fill:
    def fill(rows: Rows, origin: Floats, out: Floats) -> None:
        for column, start, target in zip(columns, origin, out, strict=True):
            np.subtract(pick(column, rows), start, out=target)

    return fill


def sampled_rows(fill: Fill, width: int, rows: int | Ints) -> Floats:
    """A few evenly spaced rows, with a column to a row."""
    count = rows if isinstance(rows, int) else len(rows)
    spaced = np.arange(SAMPLED) * (count - 1) // (SAMPLED - 1)
    block = np.empty((width, SAMPLED))
    with np.errstate(all="ignore"):
        fill(spaced if isinstance(rows, int) else rows[spaced], np.zeros(width), block)
    return block


def medians(sampled: Floats) -> Floats:
    """An origin that outliers do not drag, and that leaves a constant column exactly zero."""
    return np.sort(sampled)[:, SAMPLED // 2].copy()


def _explained_parts(sampled: Floats) -> Floats:
    """Column j regresses the j-th of ones and the columns on earlier ones, if they explain it.

    Taking that part from the rows before squaring them keeps the digits of what is left.
    """
    size = len(sampled) + 1
    parts = np.zeros((size, size))
    if 2 * size > SAMPLED:
        return parts
    columns = np.vstack([np.ones(SAMPLED), sampled]).T
    factor = triangle(columns)
    lengths = column_norms(factor)
    explained = np.abs(factor.diagonal()) <= MOSTLY_EXPLAINED * lengths
    for at in np.flatnonzero(explained & (lengths > 0)):
        earlier = np.flatnonzero(~explained[:at])
        small = triangle(factor[:, np.append(earlier, at)])
        parts[earlier, at] = solve(small[:-1, :-1], small[:-1, -1])
    return parts


def precision_of(column: NDArray[Any]) -> float:
    """The relative error of a number stored in this column's type."""
    is_single = column.itemsize < 8 and column.dtype.kind == "f"
    return SINGLE_ROUNDING if is_single else DOUBLE_ROUNDING


def scatter_of(columns: Sequence[NDArray[Any]], weights: Floats | None = None) -> Scatter:
    """The scatter of whole columns of finite numbers. Weights must be positive."""
    precision = np.array([precision_of(column) for column in columns])
    return reduce_rows(fill_from(columns), len(columns), len(columns[0]), weights, precision)


def reduce_rows(
    fill: Fill,
    width: int,
    rows: int | Ints,
    weights: Floats | None = None,
    precision: Floats | float = DOUBLE_ROUNDING,
) -> Scatter:
    """The scatter of the first ``rows`` rows, or of those at the given positions."""
    count = rows if isinstance(rows, int) else len(rows)
    if count == 0:
        return Scatter.empty(width)
    reducer = _Reducer(fill, width, weights, precision)
    if count <= width or (count <= FEW_ROWS and count * width**2 <= CHEAP_QR):
        return reducer.by_qr(blocks(rows, count))
    # With short or narrow blocks, the threads would spend their time passing Python's lock.
    narrow, wide = min(NARROW_CELLS // (width + 1), count // 8), min(TALL, -(-count // 4))
    pieces = blocks(rows, max(block_rows(width), narrow, wide))
    # The shares depend on the data alone, so any number of threads gives the same digits.
    count_shares = min(SHARES, max(2, 4000 // width)) if width else 1
    shares = [pieces[run] for run in split(len(pieces), math.ceil(len(pieces) / count_shares))]
    if not np.isfinite(sampled := sampled_rows(fill, width, rows)).all():
        raise NotFiniteError
    origin = medians(sampled)
    with suited_blas(count, width), np.errstate(all="ignore"):
        taken = _explained_parts(sampled - origin[:, None])
        products = sum(map_threads(lambda x: reducer.cross_products(x, origin, taken), shares))
        quick = scatter_if_safe(np.asarray(products), origin, count, precision, taken)
    return quick or Scatter.total(map_threads(reducer.by_qr, shares))


def scatter_if_safe(
    products: Floats,
    origin: Floats,
    count: int,
    precision: Floats | float = DOUBLE_ROUNDING,
    taken: Floats | None = None,
) -> Scatter | None:
    """From the products of ones and the shifted columns, unless they have lost needed digits.

    ``taken`` has the multiples of earlier columns that were taken from each.
    """
    if (whole := safe_cholesky(products)) is None:
        return None
    if taken is not None and taken.any():
        left, whole = column_norms(whole), whole + whole @ taken
        if np.any(left > 2 * column_norms(whole)):  # The sampled rows were not typical.
            return None
    offset = whole[0, 1:] / whole[0, 0]
    return _finished(count, float(products[0, 0]), origin, offset, whole[1:, 1:].copy(), precision)


def _finished(
    count: int,
    weight: float,
    origin: Floats,
    offset: Floats,
    factor: Floats,
    precision: Floats | float,
) -> Scatter:
    size = np.hypot(column_norms(factor), np.sqrt(weight) * (origin + offset))
    rounding, each = DOUBLE_ROUNDING * size, np.full(len(size), precision)
    return Scatter.around(count, weight, origin, offset, factor, rounding, each)


class _Reducer:
    def __init__(
        self, fill: Fill, width: int, weights: Floats | None, precision: Floats | float
    ) -> None:
        self.fill, self.width, self.weights, self.precision = fill, width, weights, precision

    def read(self, rows: Rows) -> Floats:
        block = np.empty((self.width, length(rows)))
        with np.errstate(all="ignore"):
            self.fill(rows, np.zeros(self.width), block)
        if not np.isfinite(block).all():
            raise NotFiniteError
        return block

    def cross_products(self, share: Sequence[Rows], origin: Floats, taken: Floats) -> Floats:
        """Above the diagonal, the weighted products of ones and the columns, less what is taken."""
        width = self.width
        buffer, products = np.empty((0, 0)), np.zeros((width + 1, width + 1))
        # BLAS takes columns in fours, and the rest slowly. A dozen are quicker one by one.
        even = width - width % 4 if width > 12 else 0
        explained = np.flatnonzero(taken.any(axis=0)).tolist()
        with np.errstate(all="ignore"):
            for rows in share:
                stop_if_failed()
                if buffer.shape[1] != length(rows):
                    buffer = np.empty((width + 1, length(rows)))
                    buffer[0] = 1
                self.fill(rows, origin, buffer[1:])
                if self.weights is not None:
                    buffer[1:] *= np.sqrt(pick(self.weights, rows), out=buffer[0])
                for at in explained:
                    buffer[at] -= np.dot(taken[:at, at], buffer[:at])
                # Unlike @, dot lets other threads run even when its result is small.
                if even:
                    block = buffer[1 : even + 1]
                    products[1 : even + 1, 1 : even + 1] += np.dot(block, block.T)
                products[0, : even + 1] += np.dot(buffer[: even + 1], buffer[0])
                for at in range(even + 1, width + 1):
                    products[: at + 1, at] += np.dot(buffer[: at + 1], buffer[at])
                if not np.isfinite(products.trace()):
                    raise NotFiniteError
        return products

    def by_qr(self, share: Sequence[Rows]) -> Scatter:
        parts: list[Scatter] = []
        for rows in share:
            stop_if_failed()
            parts.append(self.one_block(rows))
            if len(parts) == 8:
                parts = [Scatter.total(parts)]
        return Scatter.total(parts)

    def one_block(self, rows: Rows) -> Scatter:
        scatter = self.centred(self.read(rows), rows, partial(triangle, overwrite=True))
        if not np.isfinite(scatter.rounding).all():
            raise NotFiniteError
        count = scatter.count
        small = count > self.width and count * self.width**2 <= PRECISE_WORK
        if small and np.any(np.abs(scatter.factor.diagonal()) < NEARLY_DEPENDENT * scatter.spread):
            return self.centred(self.read(rows).astype(np.longdouble), rows, precise_triangle)
        return scatter

    def centred(
        self, block: NDArray[Any], rows: Rows, factorise: Callable[[Any], Floats]
    ) -> Scatter:
        count = block.shape[1]
        weights = np.ones(count) if self.weights is None else pick(self.weights, rows)
        with np.errstate(all="ignore"):
            weight = float(weights.sum())
            # The second mean mends the rounding of the first.
            origin = np.asarray(np.dot(block, weights) / weight, dtype=float)
            block -= origin[:, None]
            offset = np.dot(block, weights) / weight
            block -= offset[:, None]
            if self.weights is not None:
                block *= np.sqrt(weights)
            factor = factorise(block.T)
            return _finished(count, weight, origin, offset.astype(float), factor, self.precision)
