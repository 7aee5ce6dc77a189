"""The nearest cluster to each of many, found through a k-d tree of their centres.

The centres give a lower bound on every linkage's distance, for a box and then for a cluster. Only
the clusters that it leaves in doubt are measured. Queries that lie together walk the tree together.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.compiled import helper, lean_kernel
from mvformula.numerics.lanes import (
    WIDTH,
    aligned,
    first_lane,
    lanes_in,
    larger,
    least,
    load,
    smaller,
    spread,
    store,
    where,
)
from mvformula.numerics.linkage.candidates import Neighbours, limit_for, offer, try_members
from mvformula.numerics.linkage.clusters import (
    Clusters,
    Linkage,
    PackedClusters,
    add_term,
    centres_of,
    pack,
    scan,
    scan_two,
)
from mvformula.numerics.linkage.kdtree import NARROW, KdTree, build_tree
from mvformula.numerics.linkage.measures import by_centres, scratch_for, task_size
from mvformula.numerics.linkage.stored import SINGLE
from mvformula.numerics.threads import map_threads

ROUNDING = 2.0**-51


class Boxes(NamedTuple):
    """For each node of a tree: its corners, and the clusters' terms that give the lowest bound."""

    low: Floats
    high: Floats
    inverse: Floats
    extra: Floats
    group: Floats
    """The group of all its clusters, or -1 if they differ."""


class QueryBatch(NamedTuple):
    """The queries that are walking together, one to a lane."""

    columns: Floats
    inverse: Floats
    extra: Floats
    limit: Floats
    """A cluster whose bound is above this is too far to matter."""
    noise: Floats
    """How far the rounding of the centres can move the bound, or its root."""
    group: Floats
    home: Floats
    """Where its own leaf starts."""


@lean_kernel
def _fit_boxes(tree: KdTree, packed: PackedClusters, group: Floats, boxes: Boxes) -> None:
    for node in range(len(tree.start) - 1, -1, -1):
        child = tree.child[node]
        if child:
            start, stop, lows, highs, groups = child, child + 2, boxes.low, boxes.high, boxes.group
            inverses, extras = boxes.inverse, boxes.extra
        else:
            start, stop, groups = tree.start[node], tree.stop[node], group
            lows, highs, inverses, extras = (
                packed.centres,
                packed.centres,
                packed.inverse,
                packed.extra,
            )
        low, high, inverse, extra, common = (
            boxes.low[node],
            boxes.high[node],
            0.0,
            np.inf,
            groups[start],
        )
        for at in range(start, stop):
            lower, higher = lows[at], highs[at]
            for c in range(len(low)):
                low[c], high[c] = min(low[c], lower[c]), max(high[c], higher[c])
            inverse, extra = max(inverse, inverses[at]), min(extra, extras[at])
            common = common if groups[at] == common else -1.0
        boxes.inverse[node], boxes.extra[node], boxes.group[node] = inverse, extra, common


@helper
def _within_limit(batch: QueryBatch, boxes: Boxes, node: int, manhattan: bool) -> int:
    """The mask of the queries that could find their nearest in a node."""
    low, high, total = boxes.low[node], boxes.high[node], spread(0.0)
    for c in range(len(low)):
        x = load(batch.columns, c * WIDTH)
        gap = x - smaller(larger(x, low[c]), high[c])
        total = add_term(total, gap, manhattan)
    room = load(batch.limit, 0) - load(batch.extra, 0) - boxes.extra[node]
    near = total <= room * (load(batch.inverse, 0) + boxes.inverse[node])
    return int(near & (load(batch.group, 0) != boxes.group[node]))


@helper
def _gather(batch: QueryBatch, packed: PackedClusters, group: Floats, queries: Ints) -> None:
    """Make a batch of some queries."""
    for q in range(WIDTH):
        a, size = queries[min(q, len(queries) - 1)], 0.0
        for c in range(len(batch.columns)):
            batch.columns[c, q] = packed.centres[a, c]
            size += abs(packed.centres[a, c])
        batch.inverse[q], batch.extra[q], batch.group[q] = (
            packed.inverse[a],
            packed.extra[a],
            group[a],
        )
        batch.home[q] = a - a % WIDTH
        batch.noise[q] = ROUNDING * size / np.sqrt(packed.inverse[a])


@cache
def _searcher(members: bool) -> Any:
    """The search, compiled with the code for clusters' members only if it needs them."""

    @lean_kernel
    def search(
        clusters: Clusters,
        packed: PackedClusters,
        linkage: Linkage,
        tree: KdTree,
        boxes: Boxes,
        group: Floats,
        local_group: Ints,
        local_best: Floats,
        queries: Ints,
        found: Neighbours,
        batch: QueryBatch,
        stack: Ints,
        scratch: Floats,
    ) -> None:
        centres, tiles = packed.centres, packed.centre_tiles
        for offset in range(0, len(queries), WIDTH):
            walking = queries[offset : offset + WIDTH]
            _gather(batch, packed, group, walking)
            for q in range(len(walking)):
                found.distance[offset + q] = local_best[local_group[offset + q]]
                batch.limit[q] = limit_for(found.distance[offset + q], batch.noise[q], linkage)
            # Node -1 is each query's own leaf, which gives it a tight limit for the walk.
            stack[0], stack[1], depth = 0, -1, 2
            while depth:
                depth -= 1
                node = stack[depth]
                pending = lanes_in(0, len(walking), 0)
                if node >= 0:
                    pending &= _within_limit(batch, boxes, node, linkage.manhattan)
                    child = tree.child[node]
                    if pending and child:
                        nearer = child + (walking[first_lane(pending)] >= tree.stop[child])
                        stack[depth], stack[depth + 1] = 2 * child + 1 - nearer, nearer
                        depth += 2
                        continue
                    pending &= load(batch.home, 0) != float(tree.start[node])
                gaps = ahead = spread(0.0)
                scanned = False
                while pending:
                    q = first_lane(pending)
                    pending &= pending - 1
                    a = np.uint64(walking[q])
                    start = int(batch.home[q]) if node < 0 else tree.start[node]
                    if scanned:
                        gaps, scanned = ahead, False
                    elif pending and node >= 0 and centres.shape[1] > NARROW:
                        following, scanned = centres[walking[first_lane(pending)]], True
                        gaps, ahead = scan_two(
                            centres[a], following, tiles, start, linkage.manhattan
                        )
                    else:
                        gaps = scan(centres[a], tiles, start, linkage.manhattan)
                    inverse = load(packed.inverse, start) + packed.inverse[a]
                    extra = load(packed.extra, start) + packed.extra[a]
                    mask = gaps <= (batch.limit[q] - extra) * inverse
                    mask &= load(group, start) != group[a]
                    if not mask:
                        continue
                    slot, noise = offset + q, batch.noise[q]
                    bounds = where(mask, gaps / inverse + extra, np.inf)
                    store(scratch[2], 0, bounds)
                    if members:
                        try_members(
                            packed, linkage, walking[q], start, mask, noise, found, slot, scratch
                        )
                    elif linkage.rule == SINGLE:
                        found.distance[slot] = least(bounds)
                        found.nearest[slot] = start + first_lane(bounds <= least(bounds))
                    else:
                        # These bounds differ from the distances only by rounding.
                        mask &= bounds <= limit_for(least(bounds), 2 * noise, linkage)
                        while mask:
                            b = start + first_lane(mask)
                            mask &= mask - 1
                            distance = by_centres(clusters, packed, walking[q], b)
                            offer(found, slot, walking[q], b, distance)
                    batch.limit[q] = limit_for(found.distance[slot], noise, linkage)
                    if linkage.rule == SINGLE:
                        # The rest of the group need only look for something nearer still.
                        limits = load(batch.limit, 0)
                        store(
                            batch.limit,
                            0,
                            where(load(batch.group, 0) != group[a], limits, batch.limit[q]),
                        )
                        local_best[local_group[slot]] = found.distance[slot]
            for slot in range(offset, offset + len(walking)):
                if local_best[local_group[slot]] < found.distance[slot]:
                    found.nearest[slot], found.distance[slot] = -1, local_best[local_group[slot]]

    return search


class NeighbourIndex:
    """Some clusters, packed in the order of a tree of their centres."""

    def __init__(self, clusters: Clusters, names: Ints, linkage: Linkage) -> None:
        order, self.tree = build_tree(centres_of(clusters, names))
        self.clusters, self.linkage = clusters, linkage
        self.packed = pack(clusters, names[order], linkage)

    def nearest(
        self, queries: Ints, group: Ints | None = None, group_best: Floats | None = None
    ) -> Neighbours:
        """The nearest cluster to each of some places, given in rising order.

        With ``group``, it is the nearest in another group. A query then gives up once it cannot
        beat the rest of its group, or ``group_best``, the least distance known for it.
        """
        packed, tree = self.packed, self.tree
        count, width = packed.centres.shape
        groups = aligned(count + WIDTH)
        groups[:count] = np.arange(count) if group is None else group
        groups[count:] = np.nan  # No comparison holds, so the last leaf's spare lanes never count.
        nodes = len(tree.start)
        low, high = np.full((nodes, width), np.inf), np.full((nodes, width), -np.inf)
        boxes = Boxes(low, high, *np.empty((3, nodes)))
        _fit_boxes(tree, packed, groups, boxes)
        found = Neighbours(np.full(len(queries), -1), *np.full((2, len(queries)), np.inf))
        search, scratch = _searcher(self.linkage.needs_members), scratch_for(packed)

        def run(task: slice) -> None:
            # Within a task, the queries of a group share their least distance. Tasks share nothing,
            # so that ties fall the same way however the threads run.
            if group is None or group_best is None:
                local_group, local_best = (
                    np.arange(task.stop - task.start),
                    found.distance[task].copy(),
                )
            else:
                present, local_group = np.unique(group[queries[task]], return_inverse=True)
                local_best = group_best[present]
            lanes = aligned((6 + width) * WIDTH).reshape(-1, WIDTH)
            search(
                self.clusters,
                packed,
                self.linkage,
                tree,
                boxes,
                groups,
                local_group,
                local_best,
                queries[task],
                Neighbours._make(field[task] for field in found),
                QueryBatch(lanes[6:], *lanes[:6]),
                np.empty(nodes + 2, dtype=np.int64),
                np.empty_like(scratch),
            )

        members = np.cumsum(packed.first[queries + 1] - packed.first[queries]) - 1
        cuts = [0, *(np.flatnonzero(np.diff(members // task_size(packed))) + 1), len(queries)]
        map_threads(run, list(map(slice, cuts, cuts[1:])))
        return found
