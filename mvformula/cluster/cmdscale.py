"""Classical multidimensional scaling, or principal coordinates.

With D the squared distances and J = I - 11'/n, the inner products of centred points are

    B = -J D J / 2 = V L V'

and the coordinates are the first k columns of V L^(1/2) (Gower 1966). Euclidean distances among
the rows of a centred X have B = X X', so there the singular values of X serve, with no matrix.
"""

from __future__ import annotations

from dataclasses import field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster import objects
from mvformula.cluster.dist import Dist, as_dist, given_or_measured
from mvformula.cluster.objects import Objects
from mvformula.cluster.points import DistancesAsPoints, second_argument
from mvformula.cluster.printing import row_names
from mvformula.core.frame import Data, RowOptions, dropped_blocks
from mvformula.core.marks import marks
from mvformula.core.names import numbered, signs_flipping
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, Heading, Table, Text, Vector
from mvformula.display.numbers import format_fixed, format_numbers
from mvformula.display.printable import Printout
from mvformula.errors import DataError, checked_call, flag, warn, whole_number
from mvformula.numerics import scaling
from mvformula.numerics.arrays import Floats
from mvformula.numerics.triangular import axis_signs
from mvformula.saved import ROWS, saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@checked_call
def cmdscale(
    d: Any = None,
    data: Data = None,
    k: int | None = None,
    *,
    eig: bool = False,
    add: bool = False,
    metric: str | None = None,
    **rows: Unpack[RowOptions],
) -> Scaling:
    """Place objects in ``k`` dimensions so that their distances are near the given ones.

    The coordinates are ``V sqrt(L)``, for the leading eigenvalues L and eigenvectors V of the
    doubly centred ``-d^2 / 2``. The largest coordinate on each axis is positive. Euclidean
    distances among points need no matrix, however many the rows.

    Parameters
    ----------
    d, data
        A `dist` or a square matrix of distances; or a table, or a formula and a table, to be
        measured by ``metric``.
    k
        The most dimensions, 2 by default. Those with no positive eigenvalue are left out.
    eig
        Print the eigenvalues too. They are attributes in any case.
    add
        Add to every distance the least constant that makes them Euclidean.
    metric
        A method of `dist`.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    Scaling
        With ``points``, ``eig``, ``gof`` and ``ac``.

    References
    ----------
    Gower (1966), Biometrika 53, 325-338. Cailliez (1983), Psychometrika 48, 305-308.

    Examples
    --------
    >>> cmdscale(as_dist([1, 3, 2]), k=1).points.round(2)["Dim1"].tolist()
    [-1.33, -0.33, 1.67]
    """
    data, k = second_argument(d, data, k)
    eig, add = flag("eig", eig), flag("add", add)
    try:
        d = given_or_measured(d, data, metric, **rows)
    except DistancesAsPoints:
        if data is not None or metric is not None:
            raise
        d = as_dist(d)
    if d.nobs < 2:
        raise DataError("cmdscale needs at least 2 rows.")
    k = whole_number("k", 2 if k is None else k, 1, d.nobs - 1)
    centred, every, added = scaling.embedded(d._distances), None, 0.0
    if centred is not None:
        values, points = scaling.axes_of_points(centred, k)
        every = np.append(values, np.zeros(d.nobs - len(values)))
        rounding = 1e-26 * values[0]
    else:
        added = scaling.additive_constant(d._distances) if add else 0.0
        values, points = scaling.leading_axes(scaling.inner_products(d._distances, added), k)
        rounding = 1e-14 * values[0]
    if not (kept := int((values[:k] > rounding).sum())):
        raise DataError("All the distances are zero, so there is nothing to scale.")
    if kept < k:
        warn(f"Only {kept} of the first {k} eigenvalues are positive.")
    points = points[:, :kept]
    return Scaling(added, points * axis_signs(points), every, eig, d._objects, d)


@saved("cmdscale")
@record
class Scaling(Result):
    """Points whose distances are near the given ones. Saved, it holds them with their labels."""

    ac: float
    """The constant that was added to the distances."""
    _points: Floats
    _eigenvalues: Floats | None
    """All of them. From a matrix they take cubic time, so they wait for `eig` or for saving."""
    _prints_eig: bool
    _objects: Objects
    _d: Dist | None = field(default=None, metadata=ROWS)

    nobs = objects.nobs
    labels = objects.labels
    dropped = objects.dropped
    augment = objects.augment_with_points

    @property
    def _names(self) -> pd.Index[str]:
        return numbered("Dim", self._points.shape[1])

    @cached_property
    def points(self) -> pd.DataFrame:
        """A row for each object, and a column for each dimension."""
        return self._objects.matrix(self._points, self._names)

    @cached_property
    def eig(self) -> Floats:
        """All the eigenvalues, largest first. Negative ones show distances that no points have."""
        if self._eigenvalues is not None:
            return self._eigenvalues
        assert self._d is not None
        products = scaling.inner_products(self._d._distances, self.ac, copies=2)
        return np.asarray(np.linalg.eigvalsh(products)[::-1], dtype=np.float64)

    @property
    def gof(self) -> Floats:
        """R's ``GOF``: the share kept of the absolute eigenvalues, and of the positive ones."""
        values = self.eig
        kept = values[: len(self._names)].sum()
        return np.array([kept / np.abs(values).sum(), kept / np.maximum(values, 0).sum()])

    def _for_saving(self) -> Self:
        return replace(self, _eigenvalues=self.eig)

    def tidy(self) -> pd.DataFrame:
        """For each ``dimension``: its ``eigenvalue``, ``percent`` and ``cumulative`` share."""
        kept = self.eig[: len(self._names)]
        shares = kept / np.abs(self.eig).sum()
        columns = {"eigenvalue": kept, "percent": shares, "cumulative": shares.cumsum()}
        return pd.DataFrame({"dimension": np.arange(1, len(kept) + 1)} | columns)

    def glance(self) -> pd.DataFrame:
        """One row: both measures of `gof`, ``ac`` and ``nobs``."""
        row = dict(zip(("gof_absolute", "gof_positive"), self.gof, strict=True))
        return pd.DataFrame([row | {"ac": self.ac, "nobs": self.nobs}])

    def plot(
        self,
        *,
        by: Any = None,
        labels: Any = None,
        ellipse: float = False,
        alpha: float | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The first two dimensions, to one scale. The arguments are as for `pca`'s plot."""
        from mvformula.plots.scores import scores

        points, frame = self.points.iloc[:, :2], self._objects.frame
        rows = None if frame is None else frame.rows("plot")
        marked = marks(points.index, by, labels, rows.table if rows else None, rows)
        return scores(
            points, points.columns, equal=True, ellipse=ellipse, alpha=alpha, ax=ax, **marked
        )

    def flip(self, axis: str, *more: str) -> Self:
        """The same result with some axes reversed, as in ``flip("Dim2")``."""
        signs = signs_flipping([axis, *more], self._names)
        return replace(self, _points=self._points * signs)

    def _blocks(self) -> list[Block]:
        points = Table(self._points, row_names(self.labels))
        if not (self._prints_eig or self.ac):
            return [points]
        eig = Vector(self.eig, title="$eig") if self._prints_eig else Text("$eig\nNULL")
        parts: list[Block] = [replace(points, title="$points"), eig, Text("$x\nNULL")]
        parts += [Vector([self.ac], title="$ac"), Vector(self.gof, title="$GOF")]
        return [block for part in parts for block in (part, BLANK)]

    def summary(self) -> Printout:
        """The eigenvalue of each dimension, and the goodness of fit."""
        table = self.tidy().iloc[:, 1:].to_numpy().T
        cells = [format_numbers(table[0]), *(format_fixed(shares, 4) for shares in table[1:])]
        return Printout(
            [
                Heading(f"Classical scaling of {self.nobs} objects"),
                BLANK,
                Table(table, ["Eigenvalue", "Proportion", "Cumulative"], self._names, cells=cells),
                BLANK,
                Vector(self.gof, ["absolute", "positive"], title="Goodness of fit:", digits=4),
                *dropped_blocks(self.dropped),
            ]
        )
