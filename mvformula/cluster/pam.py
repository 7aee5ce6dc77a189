"""Partitioning around medoids.

It seeks the k rows m_1 ... m_k, the medoids, that make the mean over the rows x of

    min_j d(x, m_j)

least. BUILD adds the row that lowers this most, k times. SWAP then exchanges a medoid for another
row, the best exchange each time, until none lowers it (Kaufman and Rousseeuw 1990, chapter 2). The
search is in `numerics.medoids`.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster import objects
from mvformula.cluster.dist import METHODS, Dist, dist_of, given_or_measured
from mvformula.cluster.objects import Objects
from mvformula.cluster.partition import (
    Allocation,
    cluster_factor,
    cluster_numbers,
    plot_on_variables,
)
from mvformula.cluster.points import (
    open_points,
    read_points,
    second_argument,
    spread_option,
    standardisation,
)
from mvformula.cluster.printing import (
    MOST_ROWS,
    clustering_vector,
    distance_summary,
    quartiles_and_mean,
    row_names,
)
from mvformula.cluster.silhouette import Silhouette, silhouette_of
from mvformula.cluster.stability import Stability, held_distances, stability_of
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_blocks
from mvformula.core.matrix import finite_columns
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, Table, Text, Vector
from mvformula.display.printable import Printout
from mvformula.errors import DataError, Error, checked_call, choose, flag, match_arg, whole_number
from mvformula.numerics.arrays import Bools, Floats, Ints
from mvformula.numerics.distances import METRICS, NEED_WHOLE_ROWS, Distances, unit_rows
from mvformula.numerics.medoids import Medoids, extreme_distances, find_medoids
from mvformula.saved import ROWS, saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# These two need more than a name to measure new rows. They can come as a dist.
OWN_METRICS = [name for name in METHODS if name not in ("minkowski", "mahalanobis")]
COMPONENTS = ["medoids", "id_med", "cluster", "objective", "isolation", "clusinfo"]
FEW_ROWS = 100
"""Below this, R's summary describes the distances too."""


@checked_call
def pam(
    formula: Any = None,
    data: Data = None,
    k: int | None = None,
    *,
    metric: str = "euclidean",
    stand: bool = False,
    scale: bool = False,
    medoids: Any = None,
    do_swap: bool = True,
    **rows: Unpack[RowOptions],
) -> Pam:
    """Clusters around ``k`` of the rows themselves, as R's ``cluster::pam`` finds them.

    It minimises the mean of ``d(x, m(x))`` over the rows, where ``m(x)`` is the nearest medoid.

    Parameters
    ----------
    formula, data
        ``"~ a + b"`` and a table, a table alone, or a `dist`.
    k
        The number of clusters, less than the number of rows.
    metric
        ``euclidean``, ``manhattan`` or another method of `dist`. ``gower`` gives the fit to that
        `dist`, whose medoids are labels.
    stand
        Centre each column, and divide it by its mean absolute deviation.
    scale
        Centre each column, and divide it by its standard deviation, as R's ``scale`` does.
        The medoids are then in those units.
    medoids
        The positions, from 0, of the rows to start from.
    do_swap
        Whether to improve the first medoids by swapping.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    Pam
        With ``cluster``, ``medoids``, ``objective``, ``clusinfo`` and ``silhouette()``.

    References
    ----------
    Kaufman and Rousseeuw (1990), Finding Groups in Data, chapter 2.

    Examples
    --------
    >>> pam({"x": [1, 2, 3, 20, 21, 22]}, k=2).medoids["x"].tolist()
    [2, 21]
    """
    data, k = second_argument(formula, data, k)
    k, metric = whole_number("k", k), match_arg("metric", metric, OWN_METRICS)
    option, do_swap = spread_option(scale, stand), flag("do_swap", do_swap)
    if isinstance(formula, Dist) or metric == "gower":
        d = given_or_measured(formula, data, metric, spread=option, **rows)
        return _fit(d, k, medoids, do_swap)
    frame, points = read_points(*open_points(formula, data, **rows), metric)
    origin, spread = standardisation(points, frame.design.names, metric, option)
    standard, scaled = (points - origin) / spread, option == "scale"
    fit = _fit(dist_of(frame, standard, metric), k, medoids, do_swap)
    at = fit.id_med.to_numpy()
    shown = (standard if scaled else points)[:, at]
    table = pd.DataFrame(shown.T, fit.labels[at], pd.Index(frame.design.names))
    whole = all(x.dtype.kind in "iub" for xs in frame.rows().numbers.values() for x in xs)
    if whole and not scaled and np.abs(shown).max() < 2**31:  # R's integers never print as 1e+06.
        table = table.astype(np.int64)
    return replace(fit, medoids=table, _frame=frame, _origin=origin, _scale=spread, _scaled=scaled)


def _fit(d: Dist, k: int, start: Any, do_swap: bool) -> Pam:
    if k >= d.nobs:
        raise DataError(f"k must be less than the {d.nobs:,} rows, not {k:,}.")
    found = find_medoids(d._distances, k, _starting_rows(start, k, d.nobs), do_swap)
    return replace(pam_of(found, d._objects, d.method), _d=d)


def _starting_rows(medoids: Any, k: int, size: int) -> Ints | None:
    if medoids is None:
        return None
    rows = [whole_number("Each of medoids", at, 0, size - 1) for at in np.ravel(medoids).tolist()]
    if len(rows) != k or len(set(rows)) != k:
        raise Error(f"medoids must be the positions of {k} different rows.")
    return np.array(rows)


def pam_of(found: Medoids, clustered: Objects, metric: str | None) -> Pam:
    """What follows from each row's cluster and its distance to the medoid."""
    sizes = np.bincount(found.codes)
    numbers, largest = cluster_numbers(len(sizes)), np.zeros(len(sizes))
    np.maximum.at(largest, found.codes, found.gaps)
    to_medoid = {"max_diss": largest, "av_diss": np.bincount(found.codes, found.gaps) / sizes}
    return Pam(
        medoids=pd.Series(clustered.labels[found.places], numbers, name="medoid"),
        id_med=pd.Series(found.places, numbers, name="id_med"),
        size=pd.Series(sizes, numbers, name="size"),
        objective=pd.Series([found.built, found.gaps.mean()], ["build", "swap"], name="objective"),
        metric=metric,
        _codes=found.codes,
        _to_medoid=pd.DataFrame(to_medoid, numbers),
        _objects=clustered,
    )


def separation_of(distances: Distances, codes: Ints) -> pd.DataFrame:
    """Each cluster's largest distance within, least distance to another, and isolation."""
    sizes = np.bincount(codes)
    k, (farthest_own, nearest_other) = len(sizes), extreme_distances(distances, codes)
    diameters, separations = np.zeros(k), np.full(k, np.inf if k > 1 else 0.0)
    np.maximum.at(diameters, codes, farthest_own)
    np.minimum.at(separations, codes, nearest_other)
    isolated = (np.bincount(codes, farthest_own >= nearest_other) == 0) & (sizes > 1) & (k > 1)
    return separation_table(diameters, separations, isolated)


def separation_table(diameters: Floats, separations: Floats, isolated: Bools) -> pd.DataFrame:
    """A cluster is ``isolated`` if each row is nearer to all its own rows than to any other."""
    isolation = np.where(isolated, np.where(diameters < separations, "L*", "L"), "no")
    columns = {"diameter": diameters, "separation": separations, "isolation": isolation}
    return pd.DataFrame(columns, cluster_numbers(len(diameters)))


def nearest_medoid(
    medoids: Floats, by_row: Ints, metric: str, origin: Floats, scale: Floats, points: Floats
) -> Floats:
    """Each point's code, or -1. As in the fit, a tie goes to the medoid first in the data."""
    both, k = np.hstack([medoids[:, by_row], (points - origin) / scale]), len(by_row)
    both = unit_rows(both, metric) if metric in NEED_WHOLE_ROWS else both
    to_medoids = Distances(both.shape[1], np.ascontiguousarray(both), metric).rows(slice(0, k))
    codes = by_row[np.nan_to_num(to_medoids[:, k:], nan=np.inf).argmin(axis=0)]
    return np.where(np.isfinite(both[:, k:]).all(axis=0), codes, -1.0)


@saved("pam")
@record
class Pam(Result):
    """Clusters around medoids. Saved, it holds the medoids and each row's label and silhouette."""

    medoids: Any
    """The medoids' rows (scaled only by ``scale``), or their labels if distances were given."""
    id_med: pd.Series[int]
    """The position of each cluster's medoid among the rows used, from 0."""
    size: pd.Series[int]
    """The number of rows in each cluster."""
    objective: pd.Series[float]
    """The mean distance to the nearest medoid, after ``build`` and after ``swap``."""
    metric: str | None
    """None for distances that were measured elsewhere."""
    _codes: Ints
    _to_medoid: pd.DataFrame
    _objects: Objects
    _: KW_ONLY
    _d: Dist | None = field(default=None, metadata=ROWS)
    # For a fit to data, how new rows are read and standardised.
    _frame: ModelFrame | None = None
    _origin: Floats | None = None
    _scale: Floats | None = None
    _scaled: bool = False
    # These take another pass over all the pairs, so they wait for a summary or for saving.
    _separation: pd.DataFrame | None = None
    _silhouette: Silhouette | None = None
    _distance_quartiles: Floats | None = None

    nobs = objects.nobs
    labels = objects.labels
    dropped = objects.dropped

    @cached_property
    def _completed(self) -> Self:
        d, codes = self._d, self._codes
        if d is None:
            return self
        described = self._frame is not None and self.nobs < FEW_ROWS
        return replace(
            self,
            _separation=separation_of(d._distances, codes),
            _silhouette=self.silhouette() if len(self.size) > 1 else None,
            _distance_quartiles=quartiles_and_mean(d.condensed()) if described else None,
        )

    def _for_saving(self) -> Self:
        return self._completed

    @cached_property
    def cluster(self) -> pd.Series[Any]:
        """Each row's cluster, from 1: R's ``clustering``."""
        return self._objects.series(self._codes + 1, "cluster")

    @property
    def clusinfo(self) -> pd.DataFrame:
        """Each cluster's size, largest and mean distance to its medoid, diameter and separation."""
        return self._by_cluster().drop(columns="isolation")

    @property
    def isolation(self) -> pd.Series[Any]:
        """``L*`` if a cluster's diameter is less than its separation, ``L`` if so row by row."""
        return self._by_cluster()["isolation"]

    def _by_cluster(self) -> pd.DataFrame:
        return pd.concat([self.size, self._to_medoid, self._completed._separation], axis=1)

    def _measured(self, purpose: str) -> tuple[ModelFrame, Floats, Floats]:
        if self._frame is None or self._origin is None or self._scale is None:
            raise DataError(
                f"{purpose} needs numeric columns, and pam was given only distances, or Gower's."
            )
        return self._frame, self._origin, self._scale

    def _points(self, purpose: str) -> Floats:
        frame, origin, scale = self._measured(purpose)
        return (finite_columns(frame.design, frame.rows(purpose)) - origin) / scale

    def _allocation(self, purpose: str) -> Allocation:
        frame, origin, scale = self._measured(purpose)
        medoids, by_row = self.medoids.to_numpy().T, self.id_med.to_numpy().argsort()
        medoids = medoids if self._scaled else (medoids - origin) / scale
        nearest = partial(nearest_medoid, medoids, by_row, str(self.metric), origin, scale)
        return Allocation(frame.design, len(by_row), nearest)

    @cached_property
    def _own_silhouette(self) -> Silhouette:
        if self._d is not None:
            return silhouette_of(self._codes, self.size.index, self._d)
        if self._silhouette is None:
            raise DataError("Silhouettes need at least 2 clusters.")
        return self._silhouette

    def silhouette(self, metric: str | None = None) -> Silhouette:
        """Every row's silhouette, by the clustering's own distances or by another metric."""
        if metric in (None, self.metric):
            return self._own_silhouette
        purpose = "A silhouette by another metric"
        frame, points = self._measured(purpose)[0], self._points(purpose)
        d = dist_of(frame, points, choose("metric", metric, METRICS))
        return silhouette_of(self._codes, self.size.index, d)

    def stability(self, *, b: int = 100, seed: int | None = None) -> Stability:
        """Each cluster's mean Jaccard coefficient over ``b`` resamples, by the same distances."""
        distances, k = held_distances(self._d), len(self.size)

        def refit(rows: Ints, _: object) -> Ints:
            return find_medoids(distances.taking(rows), k, None, True).codes

        return stability_of(self._codes, k, refit, "pam", b, seed)

    def predict(self, newdata: Data = None) -> Any:
        """The cluster whose medoid is nearest to each row; NaN for an incomplete row."""
        return self.cluster if newdata is None else self._allocation("predict").predict(newdata)

    def augment(self, newdata: Data = None) -> Any:
        """The data, or new data, with the column ``_cluster``."""
        if newdata is not None:
            return self._allocation("augment").augment(newdata)
        if self._objects.frame is None and self._frame is None:
            return pd.DataFrame({"_cluster": pd.Categorical(self._codes + 1)}, self.labels)
        rows = (self._objects.frame or self._measured("augment")[0]).rows("augment")
        return rows.augmented(cluster_factor(rows, self._codes, len(self.size)))

    def _mean_widths(self) -> Floats:
        single = len(self.size) == 1
        return np.array([np.nan] if single else self.silhouette().cluster_means, dtype=np.float64)

    def tidy(self) -> pd.DataFrame:
        """A row for each cluster: `clusinfo`, ``avg_width``, ``cluster`` and the medoid."""
        table = self.clusinfo.rename(columns={"av_diss": "avg_diss"})
        table = table.assign(avg_width=self._mean_widths(), cluster=table.index)
        return pd.concat([x.reset_index(drop=True) for x in (table, self.medoids)], axis=1)

    def glance(self) -> pd.DataFrame:
        """One row: ``avg_silhouette_width``, the final ``objective`` and ``nobs``."""
        width = np.average(self._mean_widths(), weights=self.size)
        row = {"avg_silhouette_width": width, "objective": self.objective["swap"]}
        return pd.DataFrame([row | {"nobs": self.nobs}])

    def plot(
        self,
        variables: Any = None,
        *,
        ellipse: float = False,
        alpha: float | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The clusters and their medoids; or the silhouettes, if the rows are not held.

        ``variables`` names the columns to draw them on, in the data's own units: one, two,
        or more for a panel of each pair.
        ``ellipse`` is True, or a level such as 0.9: the normal ellipse that holds that share of
        each group. ``alpha`` is the opacity of the points.
        """
        from mvformula.plots.scores import clusters

        if variables is not None:
            frame = self._measured("A plot on the variables")[0]
            own = finite_columns(frame.design, frame.rows("plot"))
            medoids = pd.DataFrame(own.T[self.id_med], columns=self.medoids.columns)
            options = {"ellipse": ellipse, "alpha": alpha, "ax": ax}
            return plot_on_variables(variables, own, self._codes, medoids, **options)
        if self._objects.frame is None or self._frame is None:
            return self.silhouette().plot(ax=ax)
        points, names = self._points("plot").T, self.medoids.columns
        centres = points[self.id_med]
        return clusters(
            points, self._codes + 1, names, centers=centres, ellipse=ellipse, alpha=alpha, ax=ax
        )

    def _medoid_table(self) -> Table:
        at = self.id_med.to_numpy()
        ids = at + 1  # R's ID is a position, from 1.
        labels = None if row_names(self.labels) is None else self.labels[at]
        if self._frame is not None:
            cells = np.column_stack([ids, self.medoids])
            return Table(cells, labels, ["ID", *self.medoids.columns], title="Medoids:")
        if labels is None:
            return Table(np.column_stack([ids, ids]), None, ["ID", ""], title="Medoids:")
        quoted = [(f'"{place}"', f'"{label}"') for place, label in zip(ids, labels, strict=True)]
        return Table(quoted, None, ["ID", ""], title="Medoids:", align="left")

    def _fit_blocks(self) -> list[Block]:
        return [
            self._medoid_table(),
            clustering_vector(pd.Series(self._codes + 1, self.labels)),
            Vector.of(self.objective, title="Objective function:"),
            BLANK,
        ]

    def _blocks(self) -> list[Block]:
        return [*self._fit_blocks(), Vector(COMPONENTS, title="Available components:", quote=True)]

    def _silhouette_blocks(self) -> list[Block]:
        if len(self.size) == 1:
            return []
        found = self.silhouette()
        shown = found._table().iloc[np.lexsort((-found._widths, self._codes))[:MOST_ROWS]]
        return [
            Table(shown, title="Silhouette plot information:", omitted=self.nobs - len(shown)),
            Vector(found.cluster_means, title="Average silhouette width per cluster:"),
            Vector([found.mean], title="Average silhouette width of total data set:"),
            BLANK,
        ]

    def summary(self) -> Printout:
        """The fit, each cluster's spread and isolation, and the silhouettes."""
        info, isolation = self.clusinfo, self.isolation
        blocks = [
            *self._fit_blocks(),
            Table(info.to_numpy(), None, info.columns, title="Numerical information per cluster:"),
            BLANK,
            Text("Isolated clusters:"),
        ]
        for kind in ("L", "L*"):
            found = isolation.index[isolation == kind]
            listed = repr(Printout([Vector(found)])) if len(found) else "character(0)"
            blocks.append(Text(f" {kind}-clusters: {listed}"))
        blocks += [BLANK, *self._silhouette_blocks()]
        if (quartiles := self._completed._distance_quartiles) is not None:
            blocks += distance_summary(quartiles, self.metric, self.nobs)
        return Printout([*blocks, *dropped_blocks(self.dropped)])
