"""Agglomeration on a stored matrix, by the Lance-Williams formulas.

Each step merges the first smallest pair in row order and keeps the new cluster at the lower
index. The arithmetic is arranged so that rounding, and with it every tie, falls as it does in R.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mvformula.numerics import lanes
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.compiled import helper, lean_kernel
from mvformula.numerics.lanes import WIDTH, load, prefetch
from mvformula.numerics.linkage.dendrogram import Merges, chained

SINGLE, COMPLETE, AVERAGE, MCQUITTY, WARD, CENTROID, MEDIAN = range(7)
UPDATES_PER_CALL = 2**23
AHEAD = 64
SMALL = 500
LAST = 2**63 - 1
TIE = 1 + 1e-11
"""Within this ratio, rounding may decide which of two distances is the smaller."""

# Unsigned indices spare each look-up the test for a negative one.
Slots = NDArray[np.uint32]


class Tied(Exception):
    """Two distances tie, so the tree depends on the algorithm."""


def any_tie(heights: Floats) -> bool:
    ordered = np.sort(heights)
    return bool((ordered[1:] <= ordered[:-1] * TIE).any())


def refuse_ties(heights: Floats) -> None:
    if any_tie(heights):
        raise Tied


@helper
def _update(rule: int, ik: Floats, jk: Floats, ij: float, ni: float, nj: float, nk: Floats) -> None:
    """Replace ``ik``, the distances from cluster i to others, by those from i and j together."""
    count = len(ik)
    if rule == SINGLE:
        for k in range(count):
            ik[k] = ik[k] if ik[k] < jk[k] else jk[k]
    elif rule == COMPLETE:
        for k in range(count):
            ik[k] = ik[k] if ik[k] > jk[k] else jk[k]
    elif rule == WARD:
        for k in range(count):
            ik[k] = ((ni + nk[k]) * ik[k] + (nj + nk[k]) * jk[k] - nk[k] * ij) / (ni + nj + nk[k])
    else:
        if rule in (MCQUITTY, MEDIAN):
            ni = nj = 1.0
        inward = ni * nj * ij / (ni + nj) if rule in (CENTROID, MEDIAN) else 0.0
        for k in range(count):
            ik[k] = (ni * ik[k] + nj * jk[k] - inward) / (ni + nj)


@helper
def first_least(values: Floats, barred: Floats) -> int:
    """The first place where ``values + barred`` is least. ``barred`` is 0 or infinity."""
    if len(values) < WIDTH:
        lowest, place = np.inf, 0
        for at in range(len(values)):
            if values[at] + barred[at] < lowest:
                lowest, place = values[at], at
        return place
    best, starts = lanes.spread(np.inf), lanes.spread(0.0)
    for at in range(0, len(values), WIDTH):
        start = min(at, len(values) - WIDTH)
        lower = lanes.smaller(load(values, start) + load(barred, start), best)
        best, starts = lower, lanes.where(lower != best, float(start), starts)
    lowest = lanes.least(best)
    start = int(lanes.least(lanes.where(best <= lowest, starts, np.inf)))
    return int(start + lanes.first_lane(load(values, start) + load(barred, start) <= lowest))


@helper
def _place(live: Slots, k: int) -> int:
    low, high = 0, len(live) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if live[middle] < k else (low, middle)
    return low


@helper
def _read_column(d: Floats, offset: Ints, rows: Slots, column: int, out: Floats) -> None:
    """Reading down a column misses the cache at every cell. Asking ahead overlaps the misses."""
    coming = rows[AHEAD:]
    for k in rows[:AHEAD]:
        prefetch(d, offset[k] + column)
    for at in range(len(rows)):
        if at < len(coming):
            prefetch(d, offset[coming[at]] + column)
        out[rows[at]] = d[np.uint64(offset[rows[at]] + column)]


@helper
def count_within(values: Floats, barred: Floats, limit: float) -> int:
    count = 0
    for at in range(len(values)):
        count += values[at] + barred[at] <= limit
    return count


@lean_kernel
def _merge(
    d: Floats,
    rule: int,
    ceiling: float,
    untied: bool,
    begun: bool,
    done: int,
    stop: int,
    live: Slots,
    links: Ints,
    values: Floats,
) -> int:
    """Go on from step ``done`` until step ``stop`` or a height over ``ceiling``.

    Returns the step reached, or -1 at a tie if the merges are to be ``untied``.
    """
    offset, nearest, first, second, pending = links[0], links[1], links[2], links[3], links[4]
    size, gone, least, height = values[0], values[1], values[2], values[3]
    to_i, to_j = values[4], values[5]
    total, waiting = len(live), 0
    if not begun:
        for k in range(total - 1):
            pending[k] = k
        least[total - 1], waiting = np.inf, total - 1
    step = done
    while True:
        # Each cluster remembers its nearest among the later ones.
        for k in pending[:waiting]:
            row = d[offset[k] + k + 1 : offset[k] + total]
            at = first_least(row, gone[k + 1 :])
            nearest[k], least[k] = k + 1 + at, row[at] + gone[k + 1 + at]
        i = first_least(least, gone)
        j, ij = nearest[i], least[i]
        if step == stop or (ij > ceiling and (begun or step > 0)):
            return step
        first[step], second[step], height[step] = i, j, ij
        step += 1
        count = total - step
        at_i, at_j = _place(live[: count + 1], i), _place(live[: count + 1], j)
        tail = live[at_j : count + 1]
        for at in range(len(tail) - 1):
            tail[at] = tail[at + 1]

        above, between = live[:at_i], live[at_i + 1 : at_j]
        _read_column(d, offset, live[:at_j], j, to_j)
        _read_column(d, offset, above, i, to_i)
        row_i, row_j = d[offset[i] + i + 1 : offset[i] + total], d[offset[j] + j + 1 :]
        ni, nj = size[i], size[j]
        size[i], gone[j] = ni + nj, np.inf
        for part in range(3):
            if part == 0:
                ik, jk, start = to_i[:i], to_j[:i], 0
            elif part == 1:
                ik, jk, start = row_i[: j - i - 1], to_j[i + 1 : j], i + 1
            else:
                ik, jk, start = row_i[j - i :], row_j[: total - j - 1], j + 1
            barred, near = gone[start:], ij * TIE
            if untied and count_within(ik, barred, near) + count_within(jk, barred, near):
                return -1
            _update(rule, ik, jk, ij, ni, nj, size[start:])

        pending[0], waiting = i, 1
        for k in above:
            d[np.uint64(offset[k] + i)] = new = to_i[k]
            if new < least[k]:
                nearest[k], least[k] = i, new
            elif nearest[k] == i or nearest[k] == j:
                pending[waiting] = k
                waiting += 1
        for k in between:
            if nearest[k] == j:
                pending[waiting] = k
                waiting += 1


@lean_kernel
def _close_up(d: Floats, offset: Ints, live: Slots) -> None:
    """Keep only the live rows and columns, at the start of the matrix."""
    cell = np.uint64(0)
    for at in range(len(live)):
        row = offset[live[at]]
        for k in live[at + 1 :]:
            d[cell] = d[np.uint64(row + k)]
            cell += np.uint64(1)


def row_offsets(count: int) -> Ints:
    """In a condensed matrix, the pair i < j lies at ``offsets[i] + j``."""
    rows = np.arange(count)
    return rows * (2 * count - rows - 3) // 2 - 1


def merge_stored(
    condensed: Floats,
    sizes: Floats,
    rule: int,
    advance: Callable[[int], object],
    ceiling: float = np.inf,
    untied: bool = False,
) -> Merges:
    """Merge clusters of the given sizes, overwriting ``condensed``.

    After the first merge, it stops short of any that is higher than ``ceiling``. If the merges
    are to be ``untied``, a tie raises `Tied`.
    """
    count = len(sizes)
    names, parts, begun = np.arange(count), [], False
    links, values = np.zeros((5, count), dtype=np.int64), np.zeros((6, count))
    values[0] = sizes
    while True:
        # Rows are scanned whole, so the matrix is closed up each time that a third has gone.
        live, links[0] = np.arange(count, dtype=np.uint32), row_offsets(count)
        done, stop, last = 0, 0, count // 3 if count > SMALL else count - 1
        while done == stop < last:
            stop = min(last, done + 1 + UPDATES_PER_CALL // count)
            reached = _merge(
                condensed, rule, ceiling, untied, begun, done, stop, live, links, values
            )
            if reached < 0:
                raise Tied
            advance(reached - done)
            done, begun = reached, True
        parts.append(Merges(links[2, :done], links[3, :done], values[3, :done]).among(names))
        count -= done
        if count == 1 or done < last:
            return chained(parts)
        live = live[:count]
        _close_up(condensed, links[0], live)
        names, links, values = names[live], links.take(live, axis=1), values.take(live, axis=1)
        links[1] = np.searchsorted(live, links[1])
