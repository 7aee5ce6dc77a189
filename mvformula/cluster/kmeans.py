"""k-means clustering.

It seeks the clusters C_1 ... C_k, with centres c_j and sizes n_j, that make

    W = sum_j sum_{x in C_j} |x - c_j|^2

least. Lloyd (1982) sends every row to its nearest centre, and then takes the means. MacQueen (1967)
takes the means after each row. Hartigan and Wong (1979) move x from cluster a to b whenever
n_b |x - c_b|^2 / (n_b + 1) < n_a |x - c_a|^2 / (n_a - 1), which is whenever W falls. Each stops at
a local optimum, so the best of several starts is kept. The loops are in `numerics.kmeans`.
"""

from __future__ import annotations

from dataclasses import field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster.dist import Dist, dist_of
from mvformula.cluster.kmeans_rows import as_rows, read_rows, scaled_by
from mvformula.cluster.objects import Objects
from mvformula.cluster.partition import (
    Allocation,
    cluster_factor,
    cluster_numbers,
    plot_on_variables,
)
from mvformula.cluster.points import open_points, read_points, second_argument
from mvformula.cluster.printing import clustering_vector
from mvformula.cluster.silhouette import Silhouette, silhouette_of
from mvformula.cluster.stability import Stability, stability_of
from mvformula.core import frame as model_frame
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_blocks
from mvformula.core.matrix import finite_columns
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, Table, Text, Vector
from mvformula.display.printable import Printout
from mvformula.errors import (
    DataError,
    Error,
    checked_call,
    choose,
    flag,
    listing,
    match_arg,
    warn,
    whole_number,
)
from mvformula.formula.design import Design
from mvformula.formula.evaluated import named_columns
from mvformula.numerics import distances
from mvformula.numerics.arrays import LARGEST_VALUE, Floats, Ints
from mvformula.numerics.kmeans import search
from mvformula.numerics.kmeans.rows import HeldRows, Metric, RowBlocks
from mvformula.numerics.r_random import RRandom
from mvformula.saved import NOT_SAVED, ROWS, saved
from mvformula.sources.table import DataTable, is_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ALGORITHMS = ("Hartigan-Wong", "Lloyd", "Forgy", "MacQueen")
METRICS = ("euclidean", "sqeuclidean", "cityblock", "manhattan", "cosine", "correlation")
MOST_ROUNDS = 10_000
MOST_STARTS = 100_000
COMPONENTS = "cluster centers totss withinss tot_withinss betweenss size iter ifault"


@checked_call
def kmeans(
    formula: Any = None,
    data: Data = None,
    centers: Any = None,
    *,
    nstart: int = 1,
    iter_max: int | None = None,
    algorithm: str | None = None,
    init: str = "random",
    metric: str = "euclidean",
    scale: bool = False,
    seed: int | None = None,
    **rows: Unpack[RowOptions],
) -> KMeans:
    """Split the rows into clusters, each near its centre. No cluster ends up empty.

    It minimises ``sum |x - c(x)|^2`` over the rows, where ``c(x)`` is the centre of x's cluster.

    Parameters
    ----------
    formula, data
        ``"~ a + b"`` and a table, or a table alone. With Lloyd's algorithm, large files and Dask
        DataFrames are read a block at a time, once for each round.
    centers
        The number of clusters, or a table of starting centres.
    nstart
        How many starts to try, if ``centers`` is a number. The best is kept.
    iter_max
        The most rounds. By default it runs until it converges.
    algorithm
        ``Hartigan-Wong``, the default for sums of squares; ``Lloyd``; or ``MacQueen``.
    init
        ``random`` rows, as in R; ``kmeans++``; ``farthest`` point first; or ``hierarchical``,
        which is Ward's clusters of a sample of 2,000 rows.
    metric
        ``euclidean`` is R's k-means: sums of squares, and Euclidean silhouettes. MATLAB's metrics
        measure their own silhouettes: ``sqeuclidean``, which gives the same clusters;
        ``cityblock`` or ``manhattan``, with medians; ``cosine``, with means of unit vectors; and
        ``correlation``, the same after centring each row.
    scale
        Centre each column, and divide it by its standard deviation, as R's ``scale`` does.
        The centres, given or found, are then in those units. `predict` scales new rows alike.
    seed
        Gives the clusters that R finds after ``set.seed(seed)``.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    KMeans
        With ``cluster``, ``centers``, ``size``, ``withinss`` and ``silhouette()``.

    References
    ----------
    Hartigan and Wong (1979), Applied Statistics 28, 100-108.

    Examples
    --------
    >>> kmeans({"x": [1, 2, 9, 10]}, centers=2, seed=1).cluster.tolist()
    [1, 1, 2, 2]
    """
    data, centers = second_argument(formula, data, centers)
    if isinstance(formula, Dist):
        raise Error("k-means needs the points themselves. For distances, use pam or hclust.")
    if centers is None:
        raise Error("Give centers: the number of clusters, or a table of starting centres.")
    criterion = criterion_for(metric)
    algorithm, init = algorithm_for(algorithm, criterion), choose("init", init, search.STARTS)
    iter_max = None if iter_max is None else whole_number("iter_max", iter_max)
    nstart, random = whole_number("nstart", nstart, 1, MOST_STARTS), RRandom(seed)
    opened = open_points(formula, data, **rows)
    frame, blocks, scaling = read_rows(*opened, criterion, algorithm, flag("scale", scale))
    if pd.api.types.is_list_like(centers) or is_table(centers):
        starts = [_given_centres(centers, frame.design, criterion)]
    else:
        starts = search.starts(blocks, whole_number("centers", centers), init, nstart, random)
    best = best_partition(blocks, starts, algorithm, iter_max)
    numbers = cluster_numbers(len(best.sizes))
    return KMeans(
        centers=pd.DataFrame(best.centres, numbers, pd.Index(frame.design.names)),
        size=pd.Series(best.sizes, numbers, name="size").astype(int),
        withinss=pd.Series(best.within, numbers, name="withinss"),
        totss=search.total_about_centre(blocks, best),
        iter=best.rounds + (not best.converged),  # R counts the round that it did not make.
        ifault=0 if best.converged else 2,
        algorithm=algorithm,
        metric=criterion.name,
        silhouette_metric=metric,
        _frame=frame,
        _codes=best.labels,
        _assigned_by=best.assigned_by,
        _scaling=scaling,
        _starts=(init, nstart),
    )


def criterion_for(metric: str) -> Metric:
    """The distance whose sum is made least."""
    return Metric("sqeuclidean" if choose("metric", metric, METRICS) == "euclidean" else metric)


def algorithm_for(algorithm: str | None, criterion: Metric) -> str:
    squares = criterion.name == "sqeuclidean"
    if algorithm is None:
        return "Hartigan-Wong" if squares else "Lloyd"
    algorithm = match_arg("algorithm", algorithm, ALGORITHMS).replace("Forgy", "Lloyd")
    if algorithm != "Lloyd" and not squares:
        raise Error(f"{algorithm} is for sums of squares. With {criterion.name}, use 'Lloyd'.")
    return algorithm


def best_partition(
    blocks: RowBlocks, starts: list[Floats], algorithm: str, iter_max: int | None = None
) -> search.LocalOptimum:
    """The start that ends with the least W. Only ``iter_max`` may stop it short."""
    best = search.best_of_starts(blocks, starts, algorithm, iter_max or MOST_ROUNDS)
    if not best.converged:
        if iter_max is None:
            raise DataError(
                f"k-means did not converge in {MOST_ROUNDS:,} iterations. Try another algorithm "
                "or seed, or give iter_max to kmeans to accept an unfinished fit."
            )
        warn(f"k-means did not converge in {iter_max:,} iterations.")
    return best


def _centre_columns(centers: Any, design: Design) -> Floats:
    """A table is matched by name, to the analysed columns or else to those they are made from."""
    names, inputs = design.names, design.recipe.predictor_inputs
    if is_table(centers) and not isinstance(centers, np.ndarray | pd.Series):
        table = DataTable(centers)
        if all(map(table.holds, names)):
            return named_columns(table, names, "A centre")
        if all(map(table.holds, inputs)):
            rows = design.replay(table)
            return finite_columns(design, rows) if rows.count == table.height else np.empty(0)
        if not all(name.isdecimal() for name in table.names):
            raise DataError(f"centers must have the columns {listing(names)}.")
    try:
        given = np.array(centers, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise Error("centers must be a number of clusters, or a table of numbers.") from None
    return given[None] if given.ndim == 1 and len(names) == 1 else given.T


def _given_centres(centers: Any, design: Design, metric: Metric) -> Floats:
    columns, width = _centre_columns(centers, design), len(design.names)
    if columns.ndim != 2 or len(columns) != width or not columns.size:
        raise DataError(f"centers must have a complete row for each cluster, of {width} columns.")
    if not np.all(np.abs(columns) <= LARGEST_VALUE):
        raise DataError("centers holds missing or infinite values.")
    if not search.all_different(centres := as_rows(columns, metric)):
        raise DataError("The starting centers must be distinct.")
    return centres


def _nearest_centre(
    metric: Metric, centres: Floats, scaling: Floats | None, points: Floats
) -> Floats:
    return metric.classify(centres, scaled_by(scaling, points))


@saved("kmeans")
@record
class KMeans(Result):
    """Clusters around centres. For another ``metric`` the sums are of that metric's distances."""

    centers: pd.DataFrame
    """A row for each cluster."""
    size: pd.Series[int]
    """The number of rows in each cluster."""
    withinss: pd.Series[float]
    """The sum of squares within each cluster."""
    totss: float
    """The sum of squares about the overall centre."""
    iter: int
    """The number of rounds."""
    ifault: int
    """2 if ``iter_max`` stopped it before it converged, else 0."""
    algorithm: str
    """``Hartigan-Wong``, ``Lloyd`` or ``MacQueen``."""
    metric: str
    """The distance whose sum was made least."""
    silhouette_metric: str
    """The distance that `silhouette` uses by default."""
    _frame: ModelFrame
    _codes: Ints | None = field(default=None, metadata=ROWS)
    """Each row's cluster, from 0, if the rows were in memory."""
    _assigned_by: Floats | None = field(default=None, metadata=ROWS)
    """The centres that last assigned the rows."""
    _scaling: Floats | None = None
    """With ``scale``, the columns' means and standard deviations."""
    _starts: tuple[str, int] = field(default=("random", 1), metadata=NOT_SAVED)
    """``init`` and ``nstart``, for resamples."""

    nobs = model_frame.nobs
    formula = model_frame.formula

    @property
    def dropped(self) -> int:
        """How many rows were left out for missing values."""
        return self._frame.dropped

    @property
    def tot_withinss(self) -> float:
        """The sum of `withinss`."""
        return float(self.withinss.to_numpy().sum())

    @property
    def betweenss(self) -> float:
        """``totss`` less `tot_withinss`."""
        return max(0.0, self.totss - self.tot_withinss)

    @cached_property
    def cluster(self) -> pd.Series[Any]:
        """Each row's cluster, from 1. The rows of a large file are fetched into memory."""
        frame, codes = self._in_memory("cluster")
        return Objects.of(frame).series(np.add(codes, 1, dtype=np.int64), "cluster")

    def _in_memory(self, purpose: str) -> tuple[ModelFrame, Ints]:
        if self._codes is not None:
            return self._frame, self._codes
        self._frame.data(purpose)
        return self._fetched

    @cached_property
    def _fetched(self) -> tuple[ModelFrame, Ints]:
        """Rows that were read in blocks, which must still give the fit's sizes and sums."""
        frame, points = read_points(self._frame.recipe, self._frame.data("This"), self.metric)
        codes, criterion = (
            self._allocation(self._assigned_by).codes(frame.rows()),
            Metric(self.metric),
        )
        if np.array_equal(np.bincount(codes + 1), [0, *self.size]):
            held = HeldRows(as_rows(points, criterion), criterion)
            within = held.within(codes.astype(np.int32), self._centres)
            if np.allclose(within, self.withinss, rtol=1e-9, atol=0):
                return frame, codes
        raise DataError("The data have changed since the fit, so its rows cannot be fetched.")

    @cached_property
    def _centres(self) -> Floats:
        return np.array(self.centers, dtype=float, order="C")

    def _allocation(self, centres: Floats | None = None) -> Allocation:
        centres = self._centres if centres is None else centres
        nearest = partial(_nearest_centre, Metric(self.metric), centres, self._scaling)
        return Allocation(self._frame.design, len(centres), nearest)

    def _points(self, purpose: str) -> Floats:
        frame = self._in_memory(purpose)[0]
        return scaled_by(self._scaling, finite_columns(frame.design, frame.rows(purpose)))

    def fitted(self) -> pd.DataFrame:
        """Each row's centre."""
        frame, codes = self._in_memory("fitted")
        return Objects.of(frame).matrix(self._centres[codes], self.centers.columns)

    def predict(self, newdata: Data = None) -> Any:
        """The cluster whose centre is nearest to each row; NaN for an incomplete row."""
        return self.cluster if newdata is None else self._allocation().predict(newdata)

    def augment(self, newdata: Data = None) -> Any:
        """The data, or new data, with the column ``_cluster``."""
        if newdata is not None:
            return self._allocation().augment(newdata)
        frame, codes = self._in_memory("augment")
        rows = frame.rows("augment")
        return rows.augmented(cluster_factor(rows, codes, len(self.size)))

    def silhouette(self, metric: str | None = None) -> Silhouette:
        """Every row's silhouette: Euclidean, unless a metric is given here or to `kmeans`."""
        metric = self.silhouette_metric if metric is None else metric
        frame, codes = self._in_memory("silhouette")
        d = dist_of(frame, self._points("silhouette"), choose("metric", metric, distances.METRICS))
        return silhouette_of(codes, self.size.index, d)

    def stability(self, *, b: int = 100, seed: int | None = None) -> Stability:
        """Each cluster's mean Jaccard coefficient over ``b`` resamples, fitted alike."""
        codes, metric, k = self._in_memory("stability")[1], Metric(self.metric), len(self.size)
        points = as_rows(self._points("stability"), metric)

        def refit(rows: Ints, random: RRandom) -> Ints:
            held = HeldRows(points[rows], metric)
            starts = search.starts(held, k, *self._starts, random)
            return np.asarray(best_partition(held, starts, self.algorithm).labels)

        return stability_of(codes, k, refit, "k-means", b, seed)

    def tidy(self) -> pd.DataFrame:
        """A row for each cluster: its centre, ``size``, ``withinss`` and ``cluster``."""
        parts = [self.centers, self.size, self.withinss, self.size.index.to_series(name="cluster")]
        return pd.concat(parts, axis=1).reset_index(drop=True)

    def glance(self) -> pd.DataFrame:
        """One row: the sums of squares, ``iter``, ``nobs`` and ``converged``."""
        names = ("totss", "tot_withinss", "betweenss", "iter", "nobs")
        row = {name: getattr(self, name) for name in names}
        return pd.DataFrame([row | {"converged": not self.ifault}])

    def plot(
        self,
        variables: Any = None,
        *,
        ellipse: float = False,
        alpha: float | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The clusters and their centres, on the first two principal components if need be.

        ``variables`` names the columns to draw in their place, in the data's own units: one, two,
        or more for a panel of each pair.
        ``ellipse`` is True, or a level such as 0.9: the normal ellipse that holds that share of
        each group. ``alpha`` is the opacity of the points.
        """
        from mvformula.plots.scores import clusters

        frame, codes = self._in_memory("plot")
        if variables is not None:
            own = finite_columns(frame.design, frame.rows("plot"))
            grouped = pd.DataFrame(own.T, columns=self.centers.columns).groupby(codes)
            middles = grouped.median() if Metric(self.metric).absolute else grouped.mean()
            options = {"ellipse": ellipse, "alpha": alpha, "ax": ax}
            return plot_on_variables(variables, own, codes, middles, **options)
        points = as_rows(self._points("plot"), Metric(self.metric))
        names, centres = self.centers.columns, self._centres
        return clusters(
            points, codes + 1, names, centers=centres, ellipse=ellipse, alpha=alpha, ax=ax
        )

    def _centre_blocks(self) -> list[Block]:
        sizes = ", ".join(map(str, self.size))
        kind = "medians" if Metric(self.metric).absolute else "means"
        return [
            Text(f"K-means clustering with {len(self.size)} clusters of sizes {sizes}"),
            BLANK,
            Table(self.centers, title=f"Cluster {kind}:"),
            BLANK,
        ]

    def _sum_blocks(self) -> list[Block]:
        what, ratio = "squares", "between_SS / total_SS"
        if self.metric != "sqeuclidean":
            what, ratio = f"{self.metric} distances", "between / total"
        share = f"{100 * self.betweenss / self.totss:5.1f}" if self.totss else "  NaN"
        return [
            Vector(self.withinss, title=f"Within cluster sum of {what} by cluster:"),
            Text(f" ({ratio} = {share} %)", {"betweenss": self.betweenss, "totss": self.totss}),
            BLANK,
        ]

    def _warning_blocks(self) -> list[Block]:
        text = "Warning: did *not* converge in specified number of iterations"
        return [Text(text)] if self.ifault else []

    def _blocks(self) -> list[Block]:
        vector: Block = Text("Clustering vector: not held in memory. Use predict(data).")
        if self._codes is not None:
            vector = clustering_vector(self.cluster)
        return [
            *self._centre_blocks(),
            vector,
            BLANK,
            *self._sum_blocks(),
            Text("Available components:"),
            BLANK,
            Vector(COMPONENTS.split(), quote=True),
            *self._warning_blocks(),
        ]

    def summary(self) -> Printout:
        """The centres, sizes and sums, and how the fit went."""
        rounds = f"{self.iter} iteration{'s' * (self.iter != 1)}"
        how = f"{self.algorithm} algorithm, {self.metric} distance, {rounds}, {self.nobs} rows"
        return Printout(
            [
                *self._centre_blocks(),
                *self._sum_blocks(),
                Text(how, {"iter": self.iter, "nobs": self.nobs}),
                *dropped_blocks(self.dropped),
                *self._warning_blocks(),
            ]
        )
