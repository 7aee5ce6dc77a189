"""The number of clusters and the metric, chosen by mean silhouette or by the gap statistic.

For each k the rows are partitioned, and the silhouette widths (b - a) / max(a, b) of all the rows
are averaged. The k with the largest mean is chosen (Kaufman and Rousseeuw 1990, chapter 2). The
gap statistic is in `cluster.gap`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster.dist import METHODS, Dist, dist_of, given_or_measured
from mvformula.cluster.gap import dispersion, first_within_one_se, gap_table
from mvformula.cluster.kmeans import MOST_STARTS, algorithm_for, best_partition, criterion_for
from mvformula.cluster.kmeans_rows import as_rows
from mvformula.cluster.points import open_points, read_points, spread_option, standardised
from mvformula.cluster.stability import MOST_RESAMPLES
from mvformula.cluster.tree import Tree
from mvformula.core.frame import Data, RowOptions, dropped_blocks
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, Heading, Table, Text
from mvformula.display.numbers import format_fixed, format_number
from mvformula.errors import DataError, Error, checked_call, choose, flag, whole_number
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.distances import COEFFICIENTS, Distances
from mvformula.numerics.kmeans import search
from mvformula.numerics.kmeans.rows import HeldRows
from mvformula.numerics.linkage.agglomerate import RULES
from mvformula.numerics.medoids import find_medoids
from mvformula.numerics.r_random import RRandom
from mvformula.numerics.silhouette import silhouette_widths
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = ["metric", "k", "silhouette", "tot_withinss"]
NO_UNIFORM_REFERENCE = ("gower", "binary", *COEFFICIENTS)


@checked_call
def choose_k(
    formula: Any = None,
    data: Data = None,
    *,
    k: int | Iterable[int] | None = None,
    method: str = "kmeans",
    metric: str | Iterable[str] = "euclidean",
    scale: bool = False,
    gap: bool = False,
    b: int = 100,
    d_power: int = 1,
    nstart: int = 5,
    algorithm: str | None = None,
    init: str = "random",
    seed: int | None = None,
    **rows: Unpack[RowOptions],
) -> ChoiceOfK:
    """Cluster the rows for each number of clusters and each metric, and score each partition.

    The best k has the largest mean of the widths ``(b - a) / max(a, b)``: see `silhouette`.
    The gap is ``E log W - log W``, for the dispersion W within clusters, against uniform points.

    Parameters
    ----------
    formula, data
        ``"~ a + b"`` and a table, or a table alone; or, except for k-means and the gap, a `dist`.
    k
        The numbers of clusters: by default 2 to 8, or 1 to 8 with ``gap``. One has no silhouette.
    method
        ``kmeans``, ``pam``, or a linkage of `hclust`.
    metric
        One or more of the method's metrics. Each also measures its own silhouettes.
    scale
        Centre each column, and divide it by its standard deviation, as R's ``scale`` does.
    gap, b, d_power
        Add the gap statistic of R's ``cluster::clusGap``, from ``b`` uniform samples. W sums the
        Euclidean distances to the power 1, as in R, or 2, as Tibshirani proposed.
    nstart, algorithm, init
        As for `kmeans`, which gives the same clusters from the same values and seed.
    seed
        For ``pam`` and the linkages, the gap is R's after ``set.seed(seed)``.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    ChoiceOfK
        With ``table`` and ``best``; and with ``gap``, ``best_gap``.

    References
    ----------
    Kaufman and Rousseeuw (1990), Finding Groups in Data, chapter 2.
    Tibshirani, Walther and Hastie (2001), Journal of the Royal Statistical Society B 63, 411-423.

    Examples
    --------
    >>> choose_k({"x": [1, 2, 11, 12, 21, 22]}, k=[2, 3, 4], seed=1).best.tolist()
    [3]
    """
    method, gap = choose("method", method, ("kmeans", "pam", *RULES)), flag("gap", gap)
    b, d_power = whole_number("b", b, 2, MOST_RESAMPLES), whole_number("d_power", d_power, 1, 2)
    metrics = list(dict.fromkeys(choose("metric", name, METHODS) for name in _each(metric)))
    asked = range(1 if gap else 2, 9) if k is None else _each(k)
    counts = sorted({whole_number("k", count) for count in asked})
    if not metrics or max(counts, default=0) < 2:
        raise Error("Give at least one metric, and a k of 2 or more.")
    if gap and (isinstance(formula, Dist) or set(metrics) & set(NO_UNIFORM_REFERENCE)):
        raise Error(
            "The gap statistic compares with uniform points, so it needs measurements: not a "
            "dist, Gower's distance or a binary one."
        )
    init = choose("init", init, search.STARTS)
    nstart, option = whole_number("nstart", nstart, 1, MOST_STARTS), spread_option(scale)

    def by_kmeans(name: str, points: Floats) -> Iterator[search.LocalOptimum]:
        criterion = criterion_for(name)
        held, rule = (
            HeldRows(as_rows(points, criterion), criterion),
            algorithm_for(algorithm, criterion),
        )
        for count in counts:
            yield best_partition(
                held, search.starts(held, count, init, nstart, RRandom(seed)), rule
            )

    def partitions(name: str, points: Floats) -> list[Ints]:
        if method == "kmeans":
            return [np.asarray(best.labels) for best in by_kmeans(name, points)]
        return from_distances(Distances.between(points, name), method, counts)

    tables = []
    for name, d, points in _inputs(formula, data, metrics, method, option, **rows):
        if counts[-1] >= d.nobs:
            raise DataError(f"k must be less than the {d.nobs:,} rows, not {counts[-1]:,}.")
        if points is not None and method == "kmeans":
            fits = list(by_kmeans(name, points))
            found, within = [np.asarray(x.labels) for x in fits], [x.within.sum() for x in fits]
        else:
            found = from_distances(d._distances, method, counts)
            spread = d._distances if points is None else Distances.between(points)
            within = [dispersion(spread, codes, 2) for codes in found]
        widths = [
            silhouette_widths(d._distances, x)[1].mean() if x.any() else np.nan for x in found
        ]
        table = pd.DataFrame(dict(zip(COLUMNS, (name, counts, widths, within), strict=True)))
        if points is not None and gap:
            again = partial(partitions, name)
            table = table.join(gap_table(points, found, again, b, d_power, RRandom(seed)))
        tables.append(table)
    return ChoiceOfK(pd.concat(tables, ignore_index=True), d.nobs, d.dropped, method, b * gap)


def _inputs(
    formula: Any,
    data: Data,
    metrics: list[str],
    method: str,
    option: str | None,
    **rows: Unpack[RowOptions],
) -> Iterator[tuple[str, Dist, Floats | None]]:
    """Each metric's name and distances, and the points if they are measurements."""
    if isinstance(formula, Dist) or "gower" in metrics:
        if method == "kmeans":
            raise Error("k-means needs numeric points. Give method='pam', or a linkage.")
        if len(metrics) > 1:
            raise Error("With a dist, or Gower's distance, give one metric.")
        d = given_or_measured(formula, data, metrics[0], spread=option, **rows)
        yield d.method or "given", d, None
        return
    strictest = next((name for name in metrics if name in COEFFICIENTS), metrics[0])
    frame, points = read_points(*open_points(formula, data, **rows), strictest)
    for name in metrics:
        standard = standardised(points, frame.design.names, name, option)
        yield name, dist_of(frame, standard, name), standard


def from_distances(distances: Distances, method: str, counts: list[int]) -> list[Ints]:
    """The clusters, from 0, of ``pam`` or of a linkage, for each number of them."""
    if method == "pam":
        return [find_medoids(distances, count, None, True).codes for count in counts]
    tree = Tree.of(distances, method)
    return [tree.cut(count, None) - 1 for count in counts]


def _each(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


@saved("choose_k")
@record
class ChoiceOfK(Result):
    """How well a method does with each number of clusters and each metric."""

    table: pd.DataFrame
    """For each ``metric`` and ``k``: the mean ``silhouette`` in that metric; ``tot_withinss``.

    With ``gap``, also R's ``log_w``, ``e_log_w``, ``gap`` and its standard error ``se_sim``.
    """
    nobs: int
    """The number of rows used."""
    dropped: int
    """How many rows were left out for missing values."""
    method: str = "kmeans"
    """``kmeans``, ``pam`` or a linkage."""
    b: int = 0
    """The number of uniform samples behind the gap statistic, if there is one."""

    @property
    def best(self) -> pd.Series[int]:
        """For each metric, the k with the largest mean silhouette."""
        by_k = self.table.dropna().set_index("k")
        return by_k.groupby("metric", sort=False)["silhouette"].idxmax().rename("k")

    @property
    def best_gap(self) -> pd.Series[int] | None:
        """For each metric, the least k whose gap is within a standard error of the next one's."""
        if not self.b:
            return None
        chosen = {
            metric: own["k"].iloc[first_within_one_se(*own[["gap", "se_sim"]].to_numpy().T)]
            for metric, own in self.table.groupby("metric", sort=False)
        }
        return pd.Series(chosen, name="k").rename_axis("metric")

    def tidy(self) -> pd.DataFrame:
        """The `table`."""
        return self.table

    def glance(self) -> pd.DataFrame:
        """The row of the `table` with the largest mean silhouette."""
        return self.table.nlargest(1, "silhouette").reset_index(drop=True).assign(nobs=self.nobs)

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Any gap, the mean silhouette and the sum within, by k. Given ``ax``, only the first."""
        from mvformula.plots.silhouettes import choice_of_k

        table, gap = self.table, None
        if (best := self.best_gap) is not None:
            gap = table["gap"], table["se_sim"], table["k"] == table["metric"].map(best)
        curves = (table[name] for name in COLUMNS[1:])
        return choice_of_k(*curves, metric=table["metric"], gap=gap, ax=ax)

    def _blocks(self) -> list[Block]:
        cells = [
            [
                metric,
                str(k),
                *format_fixed([width], 4),
                format_number(within),
                *format_fixed(gap, 4),
            ]
            for metric, k, width, within, *gap in self.table.itertuples(index=False)
        ]
        choices = {"Largest mean silhouette": self.best}
        if (best := self.best_gap) is not None:
            choices[f"Gap statistic of {self.b} samples, by Tibshirani's rule"] = best
        lines = [
            f"{rule}: " + ", ".join(f"k = {k} for {metric}" for metric, k in chosen.items())
            for rule, chosen in choices.items()
        ]
        name = {"kmeans": "k-means", "pam": "Medoids"}.get(self.method, f"The {self.method} tree")
        return [
            Heading(f"{name} of {self.nobs} rows by number of clusters"),
            BLANK,
            Table(self.table, [""] * len(cells), cells=cells),
            BLANK,
            *map(Text, lines),
            *dropped_blocks(self.dropped),
        ]
