"""Measuring the clusters that a search cannot rule out, and keeping the nearest."""

from typing import NamedTuple

import numpy as np

from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.compiled import helper
from mvformula.numerics.lanes import WIDTH, first_lane, larger, least, load, store, where
from mvformula.numerics.linkage.clusters import Linkage, PackedClusters, scan
from mvformula.numerics.linkage.measures import (
    SLACK,
    all_pairs,
    farthest_pair,
    members_of,
    pair_by_pair,
    worth_pruning,
)
from mvformula.numerics.linkage.stored import COMPLETE, SINGLE

SCAN_GAIN = 12
"""A pair of members costs this many times less in a scan than on its own."""
WITNESSES = 16


class Neighbours(NamedTuple):
    """For each query."""

    nearest: Ints
    """A packed cluster's place, or -1 if another query of the group found something nearer."""
    distance: Floats
    """To the nearest; without one, a lower bound."""
    runner_up: Floats
    """The next distance, if it is nearly as small."""


@helper
def limit_for(distance: float, noise: float, linkage: Linkage) -> float:
    """The bound above which a cluster cannot come as near as ``distance``."""
    if linkage.rule == SINGLE:  # Its bounds are exact, and any one of several ties will do.
        return distance * (1 - 2.0**-53)
    if linkage.manhattan:
        return distance * SLACK + noise
    root = (distance if linkage.rooted else np.sqrt(distance)) * SLACK + noise
    return root * root


@helper
def _precedence(a: int, b: int) -> int:
    """Settles ties alike for both clusters, and in no pattern, so that many pairs are mutual."""
    return ((a + 1) * (b + 1) + (a ^ b)) * 0x1E3779B97F4A7C15 & 0x7FFFFFFFFFFFFFFF


@helper
def offer(found: Neighbours, slot: int, a: int, b: int, distance: float) -> None:
    """Take b as the nearest to a, if it is the best so far."""
    rival, best = found.nearest[slot], found.distance[slot]
    if rival >= 0:
        found.runner_up[slot] = min(found.runner_up[slot], max(best, distance))
    if distance < best or (
        distance == best and (rival < 0 or _precedence(a, b) < _precedence(a, rival))
    ):
        found.nearest[slot], found.distance[slot] = b, distance


@helper
def try_members(
    packed: PackedClusters,
    linkage: Linkage,
    a: int,
    start: int,
    mask: int,
    noise: float,
    found: Neighbours,
    slot: int,
    scratch: Floats,
) -> None:
    """Measure and offer a mask's clusters, likeliest first. Their bounds are in ``scratch``."""
    first, exact, bounds = packed.first, scratch[1], scratch[2]
    mine, limit = members_of(packed, a), limit_for(found.distance[slot], noise, linkage)
    if linkage.rule == COMPLETE and len(mine) > 1:
        # Any one member gives a bound as the centre does, and the farthest of a few a better one.
        extra, raised = load(packed.extra, start), load(bounds, 0)
        for i in range(mine.start, min(mine.stop, mine.start + WITNESSES)):
            gaps = scan(packed.members[i], packed.centre_tiles, start, linkage.manhattan)
            raised = larger(raised, gaps + extra)
            mask &= raised <= limit
            if not mask:
                return
        store(bounds, 0, raised)
    pairs, rest, stop = 0, mask, start
    while rest:
        stop = start + first_lane(rest) + 1
        rest &= rest - 1
        theirs = len(mine) * (first[stop] - first[stop - 1])
        # The largest distance is usually ruled out by one of the first pairs.
        pairs += min(theirs, 4) if linkage.rule == COMPLETE else theirs
    whole = limit < np.inf and SCAN_GAIN * pairs > len(mine) * (first[stop] - first[start] + WIDTH)
    measured = False
    while mask:
        waiting = where(mask, load(bounds, 0), np.inf)
        lane = first_lane(waiting <= least(waiting))
        b, cutoff = start + lane, found.distance[slot] * SLACK
        theirs = first[b + 1] - first[b]
        if not measured and (whole or (linkage.rule != COMPLETE and theirs * SCAN_GAIN > WIDTH)):
            others = range(start, stop) if whole else range(b, b + 1)
            store(exact, 0, 0.0)
            all_pairs(packed, linkage, mine, others, exact[others.start - start :], scratch[0])
            distance, measured = exact[lane], whole
        elif measured:
            distance = exact[lane]
        elif worth_pruning(packed, linkage, len(mine), theirs, 0):
            distance = farthest_pair(packed, linkage.manhattan, a, mine, b, cutoff, scratch[0])
        else:
            distance = pair_by_pair(packed, linkage, a, b, cutoff)
        if distance <= cutoff:
            offer(found, slot, a, b, distance)
            limit = limit_for(found.distance[slot], noise, linkage)
        mask &= ~(1 << lane) & ((load(exact, 0) <= cutoff) if measured else (waiting <= limit))
