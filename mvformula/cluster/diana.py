"""Divisive hierarchical clustering.

All the rows start together, and the cluster of largest diameter splits until every row is alone.
Its row with the largest mean distance to the others starts a splinter group S. Then the row x with
the largest

    mean d(x, the rest) - mean d(x, S)

joins S, for as long as that is positive. A split's height is the diameter of the cluster
(Kaufman and Rousseeuw 1990, chapter 6). The loop is in `numerics.linkage.divisive`.
"""

from __future__ import annotations

from dataclasses import field, replace
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster import objects, tree
from mvformula.cluster.dist import Dist, given_or_measured
from mvformula.cluster.objects import Objects
from mvformula.cluster.points import spread_option
from mvformula.cluster.printing import MOST_ROWS, distance_summary, quartiles_and_mean, row_names
from mvformula.cluster.tree import Tree, call_text, refuse_one_row
from mvformula.core.frame import Data, RowOptions, dropped_blocks
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, Table, Vector
from mvformula.display.numbers import zapsmall
from mvformula.display.printable import Printout
from mvformula.errors import checked_call
from mvformula.numerics.arrays import Floats
from mvformula.saved import ROWS, saved

COMPONENTS = ["order", "height", "banner", "dc", "merge", "labels", "call"]


@checked_call
def diana(
    formula: Any = None,
    data: Data = None,
    *,
    metric: str | None = None,
    p: float = 2,
    stand: bool = False,
    scale: bool = False,
    **rows: Unpack[RowOptions],
) -> Diana:
    """Split clusters until every row is alone, as R's ``cluster::diana`` does.

    Rows join a splinter group S while ``mean d(x, the rest) > mean d(x, S)``. It holds one
    condensed matrix of the distances: 4 n^2 bytes for n rows.

    Parameters
    ----------
    formula, data
        ``"~ a + b"`` and a table, a table alone, or a `dist`.
    metric, p
        A method of `dist`, ``euclidean`` by default, and Minkowski's exponent.
    stand
        Centre each column, and divide it by its mean absolute deviation.
    scale
        Centre each column, and divide it by its standard deviation, as R's ``scale`` does.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    Diana
        With all that `hclust` gives, and the divisive coefficient ``dc``.

    References
    ----------
    Kaufman and Rousseeuw (1990), Finding Groups in Data, chapter 6.

    Examples
    --------
    >>> diana({"x": [1, 2, 10, 12]}).height.tolist()
    [1.0, 2.0, 11.0]
    """
    d = given_or_measured(formula, data, metric, p, spread_option(scale, stand), **rows)
    refuse_one_row(d, "diana")
    call = call_text("diana", formula, metric=metric, scale=scale, subset=rows.get("subset"))
    return Diana("diana", d.method, call, Tree.of(d._distances, "diana"), d._objects, _d=d)


@saved("diana")
@record
class Diana(Result):
    """A tree made by splitting. ``height`` goes with ``merge``, as after R's ``as.hclust``."""

    method: str
    """``diana``."""
    dist_method: str | None
    """The metric, or None for distances that were given."""
    call: str
    """The call, as it prints."""
    _tree: Tree
    _objects: Objects
    _distance_quartiles: Floats | None = None
    """With their mean. They take another pass, so they wait for a summary or for saving."""
    _d: Dist | None = field(default=None, metadata=ROWS)

    nobs = objects.nobs
    labels = objects.labels
    dropped = objects.dropped
    merge = tree.merge
    height = tree.height
    order = tree.order
    linkage = tree.linkage
    cutree = tree.cutree
    cophenetic = tree.cophenetic
    stability = tree.stability
    tidy = tree.tidy
    augment = tree.augment
    plot = tree.plot

    @property
    def banner(self) -> Floats:
        """The diameter of the cluster that split between each two rows in ``order``."""
        return self._tree.height[self._tree.leaves.joins]

    @property
    def dc(self) -> float:
        """The divisive coefficient: 1 - mean(diameter of a row's last cluster) / whole diameter."""
        return self._tree.coefficient()

    def glance(self) -> pd.DataFrame:
        """One row: as for `hclust`, and ``dc``."""
        return tree.glance(self).assign(dc=self.dc)

    @cached_property
    def _quartiles(self) -> Floats:
        if self._d is None:
            return np.asarray(self._distance_quartiles)
        return np.array(zapsmall(quartiles_and_mean(self._d._distances.condensed(copies=3))))

    def _for_saving(self) -> Self:
        return replace(self, _distance_quartiles=self._quartiles)

    def _tree_blocks(self) -> list[Block]:
        order, shown = self.order, self.merge[:MOST_ROWS]
        # Like merge, R's order counts unnamed rows from 1.
        names = order + 1 if row_names(self.labels) is None else self.labels[order].astype(str)
        return [
            Table(shown, title="Merge:", omitted=self.nobs - 1 - len(shown)),
            Vector(names, title="Order of objects:"),
            Vector(self.banner, title="Height:"),
            Vector([self.dc], title="Divisive coefficient:"),
            BLANK,
        ]

    def _blocks(self) -> list[Block]:
        return [*self._tree_blocks(), Vector(COMPONENTS, title="Available components:", quote=True)]

    def summary(self) -> Printout:
        """The tree, and the quartiles and the mean of the distances."""
        return Printout(
            [
                *self._tree_blocks(),
                *distance_summary(self._quartiles, self.dist_method, self.nobs),
                *dropped_blocks(self.dropped),
                BLANK,
                self._blocks()[-1],
            ]
        )
