"""Sums over the rows of each group. Columns come one to a row, as a layout gives them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from mvformula.numerics.arrays import Floats, Ints

MANY_CELLS = 1000


def combinations_of(columns: Sequence[Ints] | Ints) -> tuple[Ints, Ints]:
    """A group for each combination of some codes from 0: each row's group, and a row of each."""
    keys, size = np.zeros(len(columns[0]), dtype=np.int64), 1
    for column in columns:
        base = int(column.max(initial=0)) + 1
        if size * base >= 2**63:
            keys, size = pd.factorize(keys)[0], len(keys)
        keys, size = keys * base + column, size * base
    codes, distinct = pd.factorize(keys)
    examples = np.empty(len(distinct), dtype=np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, examples


def group_sums(codes: Ints, size: int, columns: Floats, weights: Floats | None = None) -> Floats:
    """A row for each of ``size`` groups, with its weighted sum of each column."""
    sums = np.empty((size, len(columns)))
    for at, column in enumerate(columns):
        sums[:, at] = np.bincount(codes, column if weights is None else column * weights, size)
    return sums


def group_products(
    codes: Ints, size: int, left: Floats, right: Floats, weights: Floats | None = None
) -> Floats:
    """For each group, the matrix of weighted cross-products of ``left`` and ``right``."""
    products = np.empty((size, len(left), len(right)))
    for at, column in enumerate(left):
        weighted = column if weights is None else column * weights
        products[:, at] = group_sums(codes, size, right, weighted)
    return products


def sparse_product(coding: Floats, by_cell: Floats) -> Floats:
    """``coding @ by_cell``, where the coding of a large factor is nearly all zeros."""
    if coding.shape[1] < MANY_CELLS:
        return coding @ by_cell
    rows, cells = np.nonzero(coding)
    sparse = scipy.sparse.csr_array((coding[rows, cells], (rows, cells)), coding.shape)
    return np.asarray(sparse @ by_cell)
