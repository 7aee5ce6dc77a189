"""Agglomerative hierarchical clustering.

Every row starts alone, and the nearest two clusters merge until one is left. When clusters a and
b merge, the linkage gives their distance to any other c (Lance and Williams 1967), for sizes n:

    single    min(d_ac, d_bc)
    complete  max(d_ac, d_bc)
    average   (n_a d_ac + n_b d_bc) / (n_a + n_b)
    mcquitty  (d_ac + d_bc) / 2
    centroid  (n_a d_ac + n_b d_bc) / (n_a + n_b) - n_a n_b d_ab / (n_a + n_b)^2
    median    (d_ac + d_bc) / 2 - d_ab / 4
    ward.D    ((n_a + n_c) d_ac + (n_b + n_c) d_bc - n_c d_ab) / (n_a + n_b + n_c)
    ward.D2   the same for squared distances (Murtagh and Legendre 2014)

The searches that find these merges, mostly without a matrix, are in `numerics.linkage`.
"""

from __future__ import annotations

from dataclasses import field
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster import objects, tree
from mvformula.cluster.dist import Dist, given_or_measured
from mvformula.cluster.objects import Objects
from mvformula.cluster.points import second_argument, spread_option
from mvformula.cluster.printing import six_numbers
from mvformula.cluster.tree import Tree, call_text, refuse_one_row
from mvformula.core.frame import Data, RowOptions, dropped_blocks
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, CallLine, Table, Text
from mvformula.display.printable import Printout
from mvformula.errors import Error, checked_call, match_arg
from mvformula.numerics.linkage.agglomerate import RULES
from mvformula.saved import ROWS, saved

LAST_MERGES = 8


@checked_call
def hclust(
    formula: Any = None,
    data: Data = None,
    *,
    method: str | None = None,
    metric: str | None = None,
    p: float = 2,
    scale: bool = False,
    **rows: Unpack[RowOptions],
) -> Hclust:
    """Merge the nearest two clusters until one is left, as R's ``hclust`` does.

    By default the distance between clusters A and B is ``max d(a, b)``, over a in A and b in B.

    Parameters
    ----------
    formula, data
        ``"~ a + b"`` and a table, a table alone, or a `dist`.
    method
        The linkage: ``complete`` (the default), ``single``, ``average``, ``mcquitty``, ``ward.D``,
        ``ward.D2``, ``centroid`` or ``median``. As in R, the last two and ``ward.D`` have their
        geometric meaning only on squared distances: give ``metric="sqeuclidean"``.
    metric, p
        A method of `dist`, ``euclidean`` by default, and Minkowski's exponent.
    scale
        Centre each column, and divide it by its standard deviation, as R's ``scale`` does.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    Hclust
        With ``merge``, ``height``, ``order``, ``cutree()`` and ``plot()``.

    Notes
    -----
    Up to 5,000 rows, and for `as_dist`, the tree is R's, ties included. Above that it is R's where
    nothing ties, and otherwise a valid tree that is the same on every run.

    Memory is linear in the rows for ``single``, ``complete``, ``average`` and ``ward.D2`` on
    ``euclidean``; ``ward.D``, ``centroid`` and ``median`` on ``sqeuclidean``; and ``single``,
    ``complete`` and ``average`` on ``manhattan``, ``cosine`` and ``correlation``.

    References
    ----------
    Lance and Williams (1967), The Computer Journal 9, 373-380.

    Examples
    --------
    >>> hclust({"x": [1, 2, 10, 12]}).cutree(k=2).tolist()
    [1, 1, 2, 2]
    """
    data, method = second_argument(formula, data, method)
    if isinstance(method, str) and method == "ward":
        raise Error("R now calls the 'ward' method 'ward.D'. Ward's own criterion is 'ward.D2'.")
    method = match_arg("method", "complete" if method is None else method, RULES)
    d = given_or_measured(formula, data, metric, p, spread_option(scale), **rows)
    refuse_one_row(d, "hclust")
    call = call_text(
        "hclust", formula, method=method, metric=metric, scale=scale, subset=rows.get("subset")
    )
    return Hclust(method, d.method, call, Tree.of(d._distances, method), d._objects, d)


@saved("hclust")
@record
class Hclust(Result):
    """Rows merged two clusters at a time. Saved, it holds the merges and each row's label."""

    method: str
    """The linkage."""
    dist_method: str | None
    """The metric, or None for distances that were given."""
    call: str
    """The call, as it prints."""
    _tree: Tree
    _objects: Objects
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
    glance = tree.glance

    @property
    def ac(self) -> float:
        """agnes' agglomerative coefficient: 1 - mean(height of a row's first merge) / top."""
        return self._tree.coefficient()

    def _blocks(self) -> list[Block]:
        lines = [f"Cluster method   : {self.method}"]
        lines += [f"Distance         : {self.dist_method}"] if self.dist_method else []
        lines += [f"Number of objects: {self.nobs}"]
        values = {"method": self.method, "dist_method": self.dist_method, "nobs": self.nobs}
        return [BLANK, CallLine(self.call), BLANK, Text("\n".join(lines), values), BLANK]

    def summary(self) -> Printout:
        """The tree's heights, and its last merges with the sizes of what they join."""
        last = self.merge[::-1][:LAST_MERGES]
        left, right = np.where(last < 0, 1, self._tree.leaves.sizes[np.maximum(last, 1) - 1]).T
        columns = {"height": self.height[::-1][:LAST_MERGES], "left": left, "right": right}
        merges = pd.DataFrame(columns, [f"{k + 1} to {k}" for k in range(1, len(last) + 1)])
        title = "Last merges, by number of groups, with the rows on each side:"
        return Printout(
            [
                *self._blocks()[:-1],
                *dropped_blocks(self.dropped),
                BLANK,
                six_numbers(self.height, "Heights:"),
                BLANK,
                Table(merges, title=title, digits=4),
            ]
        )
