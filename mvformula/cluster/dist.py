"""Distances among the rows of a table.

For rows x and y, with sums over the columns:

    euclidean  sqrt(sum (x - y)^2)         minkowski  (sum |x - y|^p)^(1/p)
    manhattan  sum |x - y|                 canberra   sum |x - y| / (|x| + |y|)
    maximum    max |x - y|                 cosine     1 - x'y / (|x| |y|)

Gower's distance, for columns of mixed kinds, is in `cluster.gower`.

A `Dist` keeps the points, and `numerics.distances` measures them when a method asks.
"""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster import objects
from mvformula.cluster.gower import read_mixed
from mvformula.cluster.objects import Objects
from mvformula.cluster.points import (
    open_points,
    read_points,
    second_argument,
    spread_option,
    standardised,
)
from mvformula.cluster.printing import six_numbers
from mvformula.core.frame import Data, ModelFrame, RowOptions, refuse_unknown_options
from mvformula.core.result import Result, record
from mvformula.core.storage import Functions, without_rows
from mvformula.display.blocks import Block, Table, Text
from mvformula.display.numbers import format_numbers
from mvformula.display.printable import Printout
from mvformula.errors import DataError, Error, checked_call, match_arg
from mvformula.formula.evaluated import named_columns
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.distances import METRICS, NEED_WHOLE_ROWS, Distances
from mvformula.saved import saved
from mvformula.sources import values
from mvformula.sources.opening import open_source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

METHODS = [*METRICS, "gower"]
MOST_DRAWN = 1_000
MOST_PRINTED = 316
"""R stops printing at 99,999 cells. Of a larger matrix, only the corner is shown."""
CORNER = 8
NO_MATRIX_NEEDED = "hclust, pam and silhouette can use the dist itself."


@checked_call
def dist(
    formula: Any = None,
    data: Data = None,
    *,
    method: str | None = None,
    p: float = 2,
    scale: bool = False,
    weights: Any = None,
    **rows: Unpack[RowOptions],
) -> Dist:
    """The distances among the rows of a table. No matrix is built until one is asked for.

    By default ``d(x, y) = sqrt(sum((x - y)^2))``, over the columns.

    Parameters
    ----------
    formula, data
        ``"~ a + b"`` and a table, or a table alone.
    method
        R's ``euclidean`` (the default), ``maximum``, ``manhattan``, ``canberra``, ``binary`` or
        ``minkowski``; ``sqeuclidean``, ``cityblock``, ``cosine``, ``correlation`` or
        ``mahalanobis``; or, for zeros and ones, a coefficient of `similarity`, as one minus it.
        For ``kulczynski``, which has no upper bound, it is ``1 / (1 + s)``. ``gower`` takes
        numbers, factors, text and logicals together, as ``cluster::daisy`` does.
    p
        Minkowski's exponent.
    scale
        Centre each column, and divide it by its standard deviation, as R's ``scale`` does.
    weights
        For ``gower``, each variable's weight: a list in the formula's order, or a dict by name.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`, but incomplete rows are kept. As in R,
        a pair is measured on the columns that both rows have, and the sum is scaled up to all the
        columns. ``cosine``, ``correlation`` and ``mahalanobis`` leave incomplete rows out.

    Returns
    -------
    Dist
        With ``as_matrix()`` and ``condensed()``. The other cluster methods take it as data.

    References
    ----------
    Mardia, Kent and Bibby (1979), Multivariate Analysis, chapter 13.
    Gower (1971), Biometrics 27, 857-871.

    Examples
    --------
    >>> dist({"x": [0, 3], "y": [0, 4]}).condensed()
    array([5.])
    """
    data, method = second_argument(formula, data, method)
    metric = match_arg("method", "euclidean" if method is None else method, METHODS)
    if weights is not None:
        if metric != "gower":
            raise Error("weights is for method='gower'. For other distances, scale the columns.")
        return without_rows(_gower(formula, data, weights, **rows))
    keep_incomplete = metric not in NEED_WHOLE_ROWS
    d = _measured(formula, data, metric, p, spread_option(scale), keep_incomplete, **rows)
    return without_rows(d)


@checked_call
def as_dist(matrix: Data) -> Dist:
    """Take distances that are already measured, as R's ``as.dist`` does.

    Parameters
    ----------
    matrix
        A square table or array, of which the part below the diagonal is used, as in R. A first
        column of text gives the labels. A vector is taken as that part, column by column, which
        is how SciPy's ``pdist`` gives it.

    Returns
    -------
    Dist
        Which `hclust`, `diana`, `pam`, `silhouette` and `cmdscale` take as data.

    References
    ----------
    Kaufman and Rousseeuw (1990), Finding Groups in Data, chapter 1.

    Examples
    --------
    >>> as_dist([[0, 2], [2, 0]]).nobs
    2
    """
    if isinstance(matrix, Dist):
        return matrix
    if isinstance(matrix, list | tuple | np.ndarray | pd.Series):
        try:
            matrix = np.asarray(matrix, dtype=float)
        except (TypeError, ValueError, OverflowError):
            raise DataError("as_dist needs numbers, in rows of equal length.") from None
    if isinstance(matrix, np.ndarray) and matrix.ndim == 1:
        distances = Distances.from_condensed(matrix.copy())
        return Dist(None, distances, Objects(pd.RangeIndex(distances.size)))
    square, labels = _square_and_labels(matrix)
    lower = np.concatenate([square[at + 1 :, at] for at in range(len(square))])
    return Dist(None, Distances.from_condensed(lower), Objects(labels))


def _square_and_labels(matrix: Data) -> tuple[Floats, pd.Index[Any]]:
    source = open_source(matrix)
    table = source.collect(source.names)
    names, labels = list(table.names), table.index
    if len(names) == table.height + 1:
        first = table.column(names[0])
        if isinstance(first, values.Strings | values.Factor):
            labels, names = pd.Index(np.array(first.labels, object)[first.codes]), names[1:]
    if len(names) != table.height or not names:
        raise DataError(
            f"as_dist needs a square matrix, not {table.height:,} rows by {len(names):,} columns. "
            "For distances among the rows of a table, use dist."
        )
    if isinstance(labels, pd.RangeIndex) and labels.start == 0 and names[0] not in ("V1", "0"):
        labels = pd.Index(names)
    return named_columns(table, names, "A distance").T, labels


def dist_of(frame: ModelFrame, points: Floats, metric: str, p: float = 2) -> Dist:
    return Dist(metric, Distances.between(points, metric, _positive("p", p)), Objects.of(frame))


def given_or_measured(
    formula: Any,
    data: Data,
    metric: str | None,
    p: float = 2,
    spread: str | None = None,
    **rows: Unpack[RowOptions],
) -> Dist:
    """A `Dist` as it is, or the distances among the complete rows of some data.

    Gower's distance keeps the incomplete rows too. ``spread`` is a `spread_option`.
    """
    if isinstance(formula, Dist):
        refuse_unknown_options(rows)
        if spread:
            raise Error(f"{spread} needs the data, not their distances.")
        other_metric = metric not in (None, "euclidean", formula.method)
        if data is not None or rows.get("subset") is not None or other_metric:
            raise Error(
                "These distances are already measured. Give data, metric and subset to dist."
            )
        return formula
    metric = match_arg("metric", "euclidean" if metric is None else metric, METHODS)
    return _measured(formula, data, metric, p, spread, False, **rows)


def _measured(
    formula: Any,
    data: Data,
    metric: str,
    p: float,
    spread: str | None,
    keep_incomplete: bool,
    **rows: Unpack[RowOptions],
) -> Dist:
    if metric == "gower":  # It divides by the ranges, so a change of units changes nothing.
        return _gower(formula, data, None, **rows)
    opened = open_points(formula, data, **rows)
    frame, points = read_points(*opened, metric, keep_incomplete=keep_incomplete)
    return dist_of(frame, standardised(points, frame.design.names, metric, spread), metric, p)


def _gower(formula: Any, data: Data, weights: Any, **rows: Unpack[RowOptions]) -> Dist:
    frame, points, by_column = read_mixed(formula, data, weights, **rows)
    d = dist_of(frame, points, "gower")
    return replace(d, _distances=replace(d._distances, weights=by_column))


def _positive(name: str, value: object, most: float = math.inf) -> float:
    if isinstance(value, Real) and not value <= 0 and (value <= 1e300 or value == most):
        return float(value)
    raise Error(f"{name} must be a positive number, not {value!r}.")


@saved("dist")
@record
class Dist(Result):
    """The distances among some rows. Saved, it holds each row's label and values or distances."""

    method: str | None
    """The metric, or None for distances that were given."""
    _distances: Distances
    _objects: Objects

    nobs = objects.nobs
    labels = objects.labels
    dropped = objects.dropped

    def __pow__(self, exponent: float) -> Dist:
        power = self._distances.power * _positive("The power of a distance", exponent, 1e300)
        return replace(self, _distances=replace(self._distances, power=power))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.condensed(), dtype=dtype)

    def condensed(self) -> Floats:
        """The lower triangle by columns: R's ``c(d)``, and what SciPy's ``pdist`` returns."""
        return self._distances.condensed(NO_MATRIX_NEEDED)

    def as_matrix(self) -> pd.DataFrame:
        """The square matrix, labelled on both sides."""
        square = self._distances.square(NO_MATRIX_NEEDED)
        return pd.DataFrame(square, self.labels, self.labels, copy=False)

    def tidy(self) -> pd.DataFrame:
        """A row for each pair: ``item1``, ``item2`` and ``distance``."""
        distances = self._distances.condensed(copies=6)
        first, second = np.triu_indices(self.nobs, 1)
        pairs = {"item1": self.labels[first], "item2": self.labels[second]}
        return pd.DataFrame(pairs | {"distance": distances})

    def summary(self) -> Printout:
        """The quartiles and the mean of the distances."""
        return Printout([six_numbers(self._distances.condensed(copies=3))])

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """The matrix as a heat map. Of more than 1,000 rows, an evenly spaced 1,000 are shown."""
        from mvformula.plots.heatmaps import heatmap

        count = min(self.nobs, MOST_DRAWN)
        shown = self._among(np.arange(count) * self.nobs // count)
        title = f"{count:,} of {self.nobs:,} rows" if count < self.nobs else ""
        square, labels = shown._distances.square(), shown.labels
        return heatmap(square, labels, labels, scale="Distance", title=title, ax=ax)

    def _among(self, positions: Ints) -> Dist:
        """The distances among the rows at some positions. The others count as dropped."""
        kept = Objects(self.labels[positions], self.dropped + self.nobs - len(positions))
        return Dist(self.method, self._distances.taking(positions), kept)

    def _blocks(self) -> list[Block]:
        if self.nobs < 2:
            return [Text("dist(0)")]
        size = self.nobs if self.nobs <= MOST_PRINTED else CORNER
        shown = self._among(np.arange(size))
        lower, (columns, rows) = shown.condensed(), np.triu_indices(size - 1)
        numbers = np.full((size - 1, size - 1), np.nan)
        cells = np.full(numbers.shape, "", object)
        numbers[rows, columns], cells[rows, columns] = lower, format_numbers(lower)
        labels = shown.labels
        return [Table(numbers, labels[1:], labels[:-1], cells=cells, omitted=self.nobs - size)]

    def _quantities(self) -> dict[str, Any]:
        held = self._distances
        return {
            "objects": self._objects,
            "method": self.method,
            "points": None if held.columns is None else held.columns.T,
            "lower_triangle": held.stored,
            "metric": held.metric,
            "p": held.p,
            "power": held.power,
            "weights": held.weights,
        }

    @classmethod
    def _from_quantities(cls, saved: dict[str, Any], functions: Functions) -> Dist:
        if saved["points"] is None:
            distances = Distances.from_condensed(saved["lower_triangle"])
        else:
            points = np.ascontiguousarray(saved["points"].T, dtype=float)
            distances = Distances(points.shape[1], points, saved["metric"], saved["p"])
        if (weights := saved.get("weights")) is not None:
            weights = np.array(weights, dtype=float).reshape(len(saved["points"].T))
        distances = replace(distances, power=saved["power"], weights=weights)
        return cls(saved["method"], distances, saved["objects"])
