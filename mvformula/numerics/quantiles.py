"""R's default quantiles, exactly, of values in memory or in blocks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.threads import map_threads

C = TypeVar("C")
T = TypeVar("T")
BitCounter: TypeAlias = Callable[[Floats], Ints]
MANY_ROWS, FEW_QUANTILES = 20_000, 10
BITS = 16
SIGN = np.uint64(1 << 63)


def map_columns(work: Callable[[C], T], columns: Sequence[C], count: int) -> list[T]:
    """``work``, such as a sort, on each column of ``count`` rows; in threads if that pays."""
    return list(map(work, columns)) if count < MANY_ROWS else map_threads(work, columns)


def _ranks(count: int, probabilities: Floats) -> tuple[Ints, Floats]:
    """The two order statistics round each quantile, and how far it lies between them."""
    places = (count - 1) * probabilities
    return np.array([np.floor(places), np.ceil(places)], dtype=np.int64), places % 1


def _between(ends: Floats, share: Floats) -> Floats:
    low, high = ends
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(low == high, low, (1 - share) * low + share * high))


def quantiles(values: Floats, probabilities: Floats) -> Floats:
    if not len(values) or len(probabilities) > FEW_QUANTILES:
        return quantiles_of_sorted(np.sort(values), probabilities)
    ranks, share = _ranks(len(values), probabilities)
    arranged = np.array(values)
    _put_in_place(arranged, np.unique(ranks))
    return _between(arranged[ranks], share)


def _put_in_place(values: Floats, ranks: Ints) -> None:
    """Move these order statistics to their places. NumPy is quick only for one at a time."""
    if not len(ranks):
        return
    middle = len(ranks) // 2
    rank = ranks[middle]
    values.partition(rank)
    _put_in_place(values[:rank], ranks[:middle])
    _put_in_place(values[rank + 1 :], ranks[middle + 1 :] - rank - 1)


def quantiles_of_sorted(ordered: Floats, probabilities: Floats) -> Floats:
    if not len(ordered):
        return np.full(len(probabilities), np.nan)
    ranks, share = _ranks(len(ordered), probabilities)
    return _between(ordered[ranks], share)


def _count_bits(prefixes: NDArray[Any], known: int, values: Floats) -> Ints:
    """Among values whose leading ``known`` bits are each prefix, count the next bits."""
    bits = np.ascontiguousarray(values).view(np.uint64)
    keys = np.where(bits & SIGN, ~bits, bits | SIGN) >> np.uint64(64 - known - BITS)
    leading, following = keys >> np.uint64(BITS), (keys & np.uint64(2**BITS - 1)).astype(np.intp)
    return np.array([np.bincount(following[leading == p], minlength=2**BITS) for p in prefixes])


def streamed_quantiles(summed: Callable[[BitCounter], Ints], probabilities: Floats) -> Floats:
    """Fix 16 more bits of each order statistic in each of four passes.

    ``summed(counter)`` adds up ``counter(values)`` over all the blocks.
    """
    found = np.zeros(2 * len(probabilities), dtype=np.uint64)
    for known in range(0, 64, BITS):
        prefixes, which = np.unique(found, return_inverse=True)
        counts = summed(partial(_count_bits, prefixes, known))[which]
        if known == 0:
            if not counts.any():
                return np.full(len(probabilities), np.nan)
            ranks, share = _ranks(int(counts[0].sum()), probabilities)
            ranks = ranks.ravel()
        passed = counts.cumsum(axis=1) <= ranks[:, None]
        ranks = ranks - (counts * passed).sum(axis=1)
        found = found << np.uint64(BITS) | passed.sum(axis=1).astype(np.uint64)
    values = np.where(found & SIGN, found ^ SIGN, ~found).view(np.float64)
    return _between(values.reshape(2, -1), share)
