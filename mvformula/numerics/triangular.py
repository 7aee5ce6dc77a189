"""Triangular factors: making them, solving with them, and judging their rank."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from mvformula.numerics.arrays import Bools, Floats, Ints
from mvformula.numerics.threads import THREADED_WIDTH, brief_lapack, suited_blas

# The most by which cross-products may magnify rounding: 11 digits are left.
SAFE_GROWTH = 1e5
# Below this, a sum of squares has lost digits to underflow.
FAINT = 1e-290


def column_norms(matrix: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", matrix, matrix)))


def _below_diagonal(size: int) -> Bools:
    steps = np.arange(size)
    return steps[:, None] > steps


def triangle(rows: Floats, *, overwrite: bool = False) -> Floats:
    """The R of a QR decomposition: the same cross-products in the fewest rows."""
    height, width = rows.shape
    if not rows.size:
        return np.zeros((0, width))
    if min(height, width) >= THREADED_WIDTH:
        # NumPy and SciPy each have a BLAS, and one's idle threads would slow the other's.
        return np.asarray(np.linalg.qr(rows, "r"))
    with suited_blas(height, width):
        packed = lapack.dgeqrf(rows, lwork=64 * width, overwrite_a=overwrite)[0]
    # Only the square on the left has anything below its diagonal.
    factor = np.array(packed[: min(height, width)], order="C")
    factor[:, : len(factor)][_below_diagonal(len(factor))] = 0
    return factor


def safe_cholesky(products: Floats) -> Floats | None:
    """The same from the upper half of the cross-products, unless those have lost needed digits."""
    # Squares that underflow would pass for a column of zeros.
    faint = products.diagonal() < FAINT
    if faint.any() and (products[faint].any() or products[:, faint].any()):
        return None
    varying = np.ix_(~faint, ~faint) if faint.any() else np.s_[:, :]
    with brief_lapack(len(products)):
        part, failed = lapack.dpotrf(products[varying])
    if failed:
        return None
    with np.errstate(over="ignore"):
        growth = column_norms(inverse(part / column_norms(part)).T) ** 2
    if not growth.max(initial=0) <= SAFE_GROWTH:
        return None
    factor = np.zeros(products.shape)
    factor[varying] = part
    return factor


def stacked_triangle(factors: Sequence[Floats]) -> Floats:
    """The triangle of several factors' rows together. Many wide ones go by cross-products."""
    rows = np.vstack(factors)
    height, width = rows.shape
    if width > 50 and height > 2 * width:
        with suited_blas(height, width):
            if (factor := safe_cholesky(np.dot(rows.T, rows))) is not None:
                return factor
    return triangle(rows, overwrite=True)


def precise_triangle(rows: NDArray[np.longdouble]) -> Floats:
    """The same in extended precision, which LAPACK lacks, by modified Gram-Schmidt."""
    columns = rows.T.copy()
    factor = np.zeros((len(columns), len(columns)))
    for at, column in enumerate(columns):
        if length := np.sqrt(column @ column):
            unit = column / length
            factor[at, at:] = shares = columns[at:] @ unit
            columns[at:] -= np.outer(shares, unit)
    return factor


def solve(factor: Floats, right: Floats, *, transposed: bool = False) -> Floats:
    """``factor⁻¹ @ right``, or ``factor⁻ᵀ @ right``, for a square factor of full rank."""
    if not right.size:
        return np.zeros(right.shape)
    # LAPACK's dtrtrs would wake BLAS's threads however small the job, and wait for them.
    columns = right.reshape(len(right), -1)
    return np.reshape(blas.dtrsm(1.0, factor, columns, trans_a=int(transposed)), right.shape)


def inverse(factor: Floats) -> Floats:
    with brief_lapack(len(factor)):
        return np.asarray(lapack.dtrtri(factor)[0]) if factor.size else factor


def independent_columns(factor: Floats, noise: Floats) -> tuple[Ints, Floats]:
    """Pass over each column that earlier ones explain, as R does.

    Only the first ``len(noise)`` columns are candidates; the rest, responses say, are carried
    along. A column is dependent if what remains of it is no longer than the noise of the
    combination that leaves it. That holds in any units.

    Returns the columns kept, and the triangular factor of those and the carried columns.
    """
    count = len(noise)
    if (empty := column_norms(factor[:, :count]) <= noise).any():
        others = np.flatnonzero(~empty)
        rest = triangle(factor[:, np.append(others, np.arange(count, factor.shape[1]))])
        kept, rest = independent_columns(rest, noise[others])
        return others[kept], rest
    square = factor[:count, :count]
    if len(square) == count and np.all(np.abs(square.diagonal()) > noise):
        # Column j of the inverse is that combination, divided by the length of what remains.
        with np.errstate(over="ignore", invalid="ignore"):
            if np.all(noise @ np.abs(inverse(square)) < 1):
                return np.arange(count), factor
    return _pass_over_dependent(factor.copy(), noise)


def _pass_over_dependent(work: Floats, noise: Floats) -> tuple[Ints, Floats]:
    count = len(noise)
    kept = np.empty(min(count, len(work)), dtype=np.intp)
    inverted = np.zeros((len(kept), len(kept)))
    rank = 0
    for column in range(count):
        below = work[rank : column + 1, column]
        length = np.sqrt(below @ below)
        if length <= noise[column]:
            continue
        combination = inverted[:rank, :rank] @ work[:rank, column]
        if length <= noise[column] + np.abs(combination) @ noise[kept[:rank]]:
            continue
        if len(below) > 1:
            # Columns passed over left this one sticking out below the diagonal: reflect it in.
            normal = below / length
            normal[0] += np.copysign(1.0, normal[0])
            rest = work[rank : column + 1, column:]
            rest -= np.outer(normal, normal @ rest / abs(normal[0]))
        inverted[:rank, rank] = -combination / work[rank, column]
        inverted[rank, rank] = 1 / work[rank, column]
        kept[rank] = column
        rank += 1
    carried = triangle(work[rank:, count:])
    reduced = np.zeros((rank + len(carried), rank + carried.shape[1]))
    reduced[:rank, :rank] = np.triu(work[:rank, kept[:rank]])
    reduced[:rank, rank:] = work[:rank, count:]
    reduced[rank:, rank:] = carried
    return kept[:rank], reduced


def axis_signs(axes: Floats) -> Floats:
    """For each column, the sign that makes its largest entry positive.

    Of entries equal but for rounding the first decides, so that row order cannot flip an axis.
    """
    sizes = np.abs(axes)
    largest = np.argmax(sizes >= sizes.max(axis=0, initial=0) * (1 - 1e-10), axis=0)
    return np.where(axes[largest, np.arange(axes.shape[1])] < 0, -1.0, 1.0)
