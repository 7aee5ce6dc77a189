"""A table as coloured cells, with its rows and its columns in the order of their trees.

Each tree is that of `hclust`. At every merge, the branch with the lesser sum of its rows' means
goes first, as in R. Scaling changes the colours only, and not the trees.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from mvformula.cluster.dist import Dist
from mvformula.cluster.points import open_points
from mvformula.cluster.tree import Tree
from mvformula.core.frame import Data, RowOptions, coded_rows
from mvformula.core.matrix import finite_columns
from mvformula.core.output import plot_options
from mvformula.errors import DataError, Error, checked_call, flag, match_arg
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.distances import METRICS, NEED_WHOLE_ROWS, Distances
from mvformula.numerics.linkage.agglomerate import RULES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCALES = {
    "row": "Standard score in its row",
    "column": "Standard score in its column",
    "none": "Value",
}


@checked_call
@plot_options
def heatmap(
    formula: Any = None,
    data: Data = None,
    *,
    scale: str = "row",
    method: str = "complete",
    metric: str = "euclidean",
    rowv: bool = True,
    colv: bool = True,
    **rows: Unpack[RowOptions],
) -> Figure:
    """Draw a table as coloured cells, beside the trees of its rows and columns, as R does.

    By default a cell's colour is ``(x - mean) / sd``, for the mean and the sd of its row.

    Parameters
    ----------
    formula, data
        ``"~ a + b"`` and a table, or a table alone.
    scale
        Standardise the colours within each ``row`` or ``column``, or ``none``. As in R, the trees
        are of the values as given.
    method, metric
        The linkage and the distance, as for `hclust`.
    rowv, colv
        False leaves the rows, or the columns, in their own order and without a tree.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `dist`. Missing cells are grey.

    Returns
    -------
    Figure
        With the first row at the bottom, as in R.

    References
    ----------
    Eisen, Spellman, Brown and Botstein (1998), PNAS 95, 14863-14868.

    Examples
    --------
    >>> figure = heatmap(mv.datasets.load("USArrests"), scale="column", pyplot=False)
    """
    from mvformula.plots.clustered_heatmap import clustered_heatmap

    if isinstance(formula, Dist):
        raise Error("heatmap needs the table itself. A dist is drawn by its plot().")
    scale, method = match_arg("scale", scale, SCALES), match_arg("method", method, RULES)
    metric = match_arg("metric", metric, METRICS)
    opened = open_points(formula, data, **rows)
    design, used = coded_rows(*opened, keep_incomplete=metric not in NEED_WHOLE_ROWS)
    values = finite_columns(design, used).T
    if min(values.shape) < 2:
        raise DataError("heatmap needs at least 2 rows and 2 columns.")
    return clustered_heatmap(
        values if scale == "none" else standard_scores(values, axis=int(scale == "row")),
        used.index,
        design.names,
        ordered_tree(values, method, metric) if flag("rowv", rowv) else None,
        ordered_tree(values.T, method, metric) if flag("colv", colv) else None,
        SCALES[scale],
    )


def ordered_tree(values: Floats, method: str, metric: str) -> tuple[Ints, Floats, Ints]:
    """The merges, heights and order of the tree of the rows, with the lighter branches first."""
    tree = Tree.of(Distances.between(values.T.copy(), metric), method)
    merge = tree.merge.copy()
    # As in R, long sums decide which weights tie.
    means = np.nanmean(values, axis=1, dtype=np.longdouble).astype(float).tolist()
    sums: list[float] = []
    for step, parts in enumerate(merge.tolist()):
        left, right = (means[-part - 1] if part < 0 else sums[part - 1] for part in parts)
        sums.append(left + right)
        if left > right:
            merge[step] = parts[::-1]
    return merge, tree.height, Tree(merge, tree.height).leaves.order


def standard_scores(values: Floats, axis: int) -> Floats:
    """NaN where the known values do not vary."""
    centred = values - np.fmin.reduce(values, axis, keepdims=True)  # Exactly zero if constant.
    counts = (~np.isnan(values)).sum(axis, keepdims=True)
    with np.errstate(all="ignore"):
        centred -= np.nansum(centred, axis, keepdims=True) / counts
        variances = np.nansum(centred**2, axis, keepdims=True) / (counts - 1)
        return np.asarray(centred / np.sqrt(variances))
