"""Silhouettes: how much nearer a row is to its own cluster than to the next.

With a the row's mean distance to the other rows of its cluster, and b the least of its mean
distances to the other clusters, its width is s = (b - a) / max(a, b). The cluster that gives b is
its neighbour. A row alone in its cluster has s = 0 (Rousseeuw 1987).
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster import objects
from mvformula.cluster.dist import Dist, given_or_measured
from mvformula.cluster.objects import Objects
from mvformula.cluster.printing import MOST_ROWS, row_names, six_numbers
from mvformula.core.frame import Data, RowOptions, dropped_blocks, refuse_unknown_options
from mvformula.core.result import Result, record
from mvformula.display.blocks import Block, Table, Text, Vector
from mvformula.display.printable import Printout
from mvformula.errors import DataError, Error, checked_call
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.silhouette import silhouette_widths
from mvformula.saved import saved
from mvformula.sources.convert import to_value
from mvformula.sources.values import Numbers, as_factor, missing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@checked_call
def silhouette(
    clusters: Any,
    d: Any = None,
    data: Data = None,
    *,
    metric: str | None = None,
    **rows: Unpack[RowOptions],
) -> Silhouette:
    """The silhouette width of every row, without a matrix of distances.

    The width is ``(b - a) / max(a, b)``, for a row's mean distances ``a`` to its own cluster and
    ``b`` to the nearest other.

    Parameters
    ----------
    clusters
        A cluster for each row, or the result of `kmeans` or `pam`. Rows with none are left out.
    d, data
        A `dist`; or a table, or a formula and a table, to be measured by ``metric``. The result
        of `kmeans` or `pam` needs neither.
    metric
        A method of `dist`. The default is ``euclidean`` or, if ``d`` is left out, any metric that
        the clustering was given.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    Silhouette
        With ``widths``, ``cluster_means``, ``mean`` and ``metric``.

    References
    ----------
    Rousseeuw (1987), Journal of Computational and Applied Mathematics 20, 53-65.

    Examples
    --------
    >>> round(silhouette([1, 1, 2, 2], {"x": [0, 1, 9, 10]}).mean, 3)
    0.889
    """
    refuse_unknown_options(rows)
    if isinstance(clusters, Result):
        fit: Any = clusters
        if not hasattr(fit, "silhouette"):
            raise Error("silhouette needs a cluster for each row. For a tree, use cutree(k=).")
        if d is None and data is None and rows.get("subset") is None:
            own: Silhouette = fit.silhouette(metric=metric)
            return own
        clusters = fit.cluster
    if d is None and data is None:
        raise Error("Give the distances, or the data, after the clusters.")
    clusters, d = _matched(clusters, given_or_measured(d, data, metric, **rows))
    codes, names = cluster_codes(clusters)
    if len(codes) != d.nobs:
        raise DataError(f"There are {len(codes):,} cluster labels for {d.nobs:,} rows.")
    if (codes < 0).any():
        known = np.flatnonzero(codes >= 0)
        codes, d = codes[known], d._among(known)
    return silhouette_of(codes, names, d)


def _matched(clusters: Any, d: Dist) -> tuple[Any, Dist]:
    """A Series goes with the rows of the same labels, where one set of labels holds the other."""
    if isinstance(clusters, pd.Series) and not clusters.index.equals(d.labels):
        own, labels = clusters.index, d.labels
        if own.is_unique and labels.is_unique:
            shared = labels.isin(own)
            # Two plain counts that differ in length say nothing about which rows are meant.
            counted = row_names(own) is None and row_names(labels) is None
            if shared.sum() == min(len(own), len(labels)) and not counted:
                d = d if shared.all() else d._among(np.flatnonzero(shared))
                return clusters.reindex(d.labels), d
    return clusters, d


def cluster_codes(clusters: Any) -> tuple[Ints, pd.Index[Any]]:
    """Each row's code, -1 if it has no cluster, and the names of the clusters in use."""
    value = to_value(clusters, "clusters")
    value = value if isinstance(value, Numbers) else as_factor(value, "clusters")
    known, codes = ~missing(value), np.full(len(value), -1)
    given = value.values if isinstance(value, Numbers) else value.codes
    codes[known], used = pd.factorize(given[known], sort=True)
    if not isinstance(value, Numbers):
        return codes, pd.Index([value.labels[at] for at in used])
    if np.all(np.abs(used) < 2**63) and np.all(used == np.floor(used)):
        return codes, pd.Index(used.astype(np.int64))
    raise DataError("Cluster labels must be whole numbers, text or a factor.")


def silhouette_of(codes: Ints, names: pd.Index[Any], d: Dist) -> Silhouette:
    """``codes`` count from 0 into ``names``, all of which are used."""
    if not 2 <= len(names) < len(codes):
        raise DataError(
            "Silhouettes need at least 2 clusters, and fewer clusters than rows. "
            f"Here there are {len(names):,} for {len(codes):,} rows."
        )
    neighbours, widths = silhouette_widths(d._distances, codes)
    if np.isnan(widths).any():
        raise DataError("Some distances are missing or infinite. Leave out those rows.")
    power = d._distances.power
    metric = (d.method or "the given") + ("" if power == 1 else f"^{power:g}")
    return Silhouette(metric, names, codes, neighbours, widths, d._objects)


@saved("silhouette")
@record
class Silhouette(Result):
    """The silhouette of every row. Saved, it holds each row's label, clusters and width."""

    metric: str
    """The distance that the widths compare."""
    _clusters: pd.Index[Any]
    _codes: Ints
    _neighbours: Ints
    """Each row's own and next cluster, as positions in ``_clusters``."""
    _widths: Floats
    _objects: Objects

    nobs = objects.nobs
    labels = objects.labels
    dropped = objects.dropped

    @property
    def mean(self) -> float:
        """The mean width."""
        return float(self._widths.mean())

    @cached_property
    def widths(self) -> pd.DataFrame:
        """For each row: its ``cluster``, the next nearest (``neighbor``), and ``sil_width``."""
        if self._objects.places is None or not self.dropped:
            return self._table()
        places = self._objects.places.series(np.arange(self.nobs), gap=-1)
        table = self._table().reset_index(drop=True)
        return table.reindex(places.to_numpy(dtype=int)).set_axis(places.index)

    def _table(self) -> pd.DataFrame:
        """`widths`, with no place for incomplete rows."""
        names = self._clusters.to_numpy()
        columns = {"cluster": names[self._codes], "neighbor": names[self._neighbours]}
        return pd.DataFrame(columns | {"sil_width": self._widths}, self.labels)

    @cached_property
    def size(self) -> pd.Series[int]:
        """The number of rows in each cluster."""
        return pd.Series(np.bincount(self._codes), self._clusters, name="size")

    @cached_property
    def cluster_means(self) -> pd.Series[float]:
        """The mean width in each cluster."""
        means = np.bincount(self._codes, self._widths) / np.bincount(self._codes)
        return pd.Series(means, self._clusters, name="avg_width")

    def tidy(self) -> pd.DataFrame:
        """A row for each cluster: ``cluster``, ``size`` and ``avg_width``."""
        table = pd.concat([self.size, self.cluster_means], axis=1)
        return table.rename_axis("cluster").reset_index()

    def glance(self) -> pd.DataFrame:
        """One row: ``avg_silhouette_width``, ``nobs`` and ``metric``."""
        row = {"avg_silhouette_width": self.mean, "nobs": self.nobs, "metric": self.metric}
        return pd.DataFrame([row])

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Each cluster's widths, in falling order."""
        from mvformula.plots.silhouettes import silhouettes

        cluster = pd.Categorical.from_codes(self._codes, self._clusters)
        figure = silhouettes(self._widths, cluster, labels=self.labels, ax=ax)
        (ax or figure.axes[0]).set_title(f"From {self.metric} distances")
        return figure

    def _blocks(self) -> list[Block]:
        shown = self._table().iloc[:MOST_ROWS]
        title = f"Silhouette widths from {self.metric} distances:"
        return [Table(shown, title=title, omitted=self.nobs - len(shown))]

    def summary(self) -> Printout:
        """The size and mean width of each cluster, and the quartiles of all the widths."""
        opening = f"Silhouette of {self.nobs} units in {len(self._clusters)} clusters"
        counted = self._clusters.tolist() == list(range(1, len(self._clusters) + 1))
        ids = "" if counted else f", ids = ({', '.join(map(str, self._clusters))}),"
        title = f" Cluster sizes{ids} and average silhouette widths:"
        return Printout(
            [
                Text(f"{opening} from {self.metric} distances :", {"mean": self.mean}),
                Vector(self.cluster_means, self.size, title=title),
                six_numbers(self._widths, "Individual silhouette widths:"),
                *dropped_blocks(self.dropped),
            ]
        )
