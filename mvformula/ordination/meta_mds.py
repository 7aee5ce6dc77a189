"""Non-metric multidimensional scaling, from many starts.

Points are placed so that their distances d follow the order of the dissimilarities. With f the
nearest values to d that never fall as dissimilarity rises, they minimise Kruskal's (1964)

    stress = sqrt(sum (d - f)^2 / sum d^2)

The transformation, the starts and the scaling follow Minchin (1987), as vegan's metaMDS does.
"""

from __future__ import annotations

from dataclasses import field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster import objects
from mvformula.cluster.dist import Dist, as_dist, given_or_measured
from mvformula.cluster.objects import Objects
from mvformula.cluster.points import second_argument
from mvformula.cluster.tree import call_text
from mvformula.core.arguments import numbers, seeds
from mvformula.core.frame import Data, RowOptions, dropped_blocks
from mvformula.core.names import numbered, signs_flipping
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, CallLine, Text
from mvformula.display.numbers import format_number
from mvformula.errors import DataError, Error, checked_call, choose, flag, warn, whole_number
from mvformula.numerics import scaling
from mvformula.numerics.arrays import Floats
from mvformula.numerics.distances import Distances
from mvformula.numerics.nonmetric import Stress
from mvformula.numerics.progress import progress
from mvformula.numerics.threads import map_threads, thread_count
from mvformula.numerics.triangular import axis_signs
from mvformula.ordination import diagrams
from mvformula.ordination.community import Community, is_dissimilarity_matrix, usable
from mvformula.ordination.decostand import standardised
from mvformula.ordination.vegdist import among_sites, ceiling
from mvformula.saved import ROWS, saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SEARCH_TOLERANCE, FINAL_TOLERANCE = 1e-7, 1e-14


@checked_call
def meta_mds(
    formula: Any = None,
    data: Data = None,
    *,
    distance: str | None = None,
    k: int = 2,
    try_: int = 20,
    trymax: int = 20,
    autotransform: bool = True,
    expand: bool = True,
    maxit: int = 200,
    previous_best: Any = None,
    trace: bool = False,
    seed: int | None = None,
    **rows: Unpack[RowOptions],
) -> NonmetricScaling:
    """Place sites in ``k`` dimensions so that their distances follow their dissimilarities' order.

    It minimises ``stress = sqrt(sum((d - f)^2) / sum(d^2))``, where f is the monotone regression
    of the distances d on the dissimilarities. The points are centred and turned to their principal
    axes, on each of which the largest is positive. If the index has a ceiling, one unit halves the
    similarity of two sites.

    Parameters
    ----------
    formula, data
        A table of abundances alone, ``"~ a + b"`` and a table, or a `Dist`.
    distance
        A method of `vegdist`, by default ``bray``.
    k
        The number of dimensions.
    try_, trymax
        After a start from classical scaling come ``try_`` random ones, and then more until the
        best solution has been found twice, but no more than ``trymax``.
    autotransform
        Take square roots if any value is over 50, and standardise by ``wisconsin`` if any is
        over 9. Tables with negative values are left as they are, and get no species scores.
    expand
        Give the species' scores, which are weighted averages, the variance of the sites'.
    maxit
        The most steps from each start. The best is then followed to its minimum.
    previous_best
        An earlier result, or points, to use as the first start.
    trace
        Print the stress from each start.
    seed
        Of the random starts.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    NonmetricScaling
        With ``stress``, ``points`` and ``species``.

    References
    ----------
    Kruskal (1964), Psychometrika 29, 115-129. Minchin (1987), Vegetatio 69, 89-107.

    Examples
    --------
    >>> iris = mv.datasets.load("iris")
    >>> round(meta_mds("~ . - Species", iris[::5], seed=1).stress, 2)
    0.02
    """
    data, distance = second_argument(formula, data, distance)
    k, maxit = whole_number("k", k), whole_number("maxit", maxit, 1, 10**9)
    least, most = whole_number("try_", try_, 0, 10**6), whole_number("trymax", trymax, 0, 10**6)
    autotransform, expand = flag("autotransform", autotransform), flag("expand", expand)
    table, name = None, "dissimilarities"
    if isinstance(formula, Dist) or (data is None and is_dissimilarity_matrix(formula)):
        d = given_or_measured(as_dist(formula), data, distance, **rows)
    else:
        table, name = _transformed(Community.read(formula, data, **rows), autotransform)
        d = among_sites(table, "bray" if distance is None else distance)
    if d.nobs < k + 2:
        raise DataError(f"Scaling in {k} dimensions needs at least {k + 2} rows, not {d.nobs}.")
    lower = usable(d._distances.condensed("Use cmdscale.", copies=8 + 4 * thread_count()))
    if not np.ptp(lower) > 1e-12 * lower[0]:
        raise DataError("All the dissimilarities are equal, so they have no order to follow.")

    stress, random = Stress(lower, d.nobs), np.random.default_rng(seeds(seed))
    first = _first_start(lower / lower.max(), (d.nobs, k), previous_best)
    best = _search(stress, first, random, min(least, most), most, maxit, flag("trace", trace))
    value, points = stress.minimise(best.points, 10 * maxit, FINAL_TOLERANCE)
    if value < 1e-3:
        warn("The stress is nearly zero: there may be too few data.")
    points, halved = _scaled(points, lower, ceiling(d))
    species = None
    if table is not None and table.values.min() >= 0:
        species = pd.DataFrame(_averages(points, table.values, expand), table.species)
        species.columns = numbered("NMDS", k)
    call = call_text("meta_mds", formula, distance=distance)
    made = Making(call, name, halved, expand, best.start)
    return NonmetricScaling(
        value, species, d.method, best.tries, best.repeats, points, made, d._objects, d
    )


def _transformed(table: Community, autotransform: bool) -> tuple[Community, str]:
    y, name = table.values, "data"
    if not autotransform or y.min() < 0:
        return table, name
    largest = y.max()
    if largest > 50:
        y, name = np.sqrt(y), f"sqrt({name})"
    if largest > 9:
        y, name = standardised(y, "wisconsin"), f"wisconsin({name})"
    return table.with_values(y), name


def _first_start(lower: Floats, shape: tuple[int, int], previous: Any) -> Floats:
    if previous is None:
        products = scaling.inner_products(Distances.from_condensed(lower))
        return scaling.leading_axes(products, shape[1])[1]
    is_result = isinstance(previous, NonmetricScaling)
    points = numbers(previous._points if is_result else previous, "previous_best")
    if points.shape != shape or not np.ptp(points, axis=0).any():
        raise Error(
            f"previous_best must be {shape[0]:,} different points in {shape[1]} dimensions."
        )
    return points


class Best(NamedTuple):
    stress: float
    points: Floats
    start: int
    tries: int
    repeats: int


def _search(
    stress: Stress, first: Floats, random: np.random.Generator, least: int, most: int, maxit: int,
    trace: bool,
) -> Best:  # fmt: skip
    """Starts run side by side and are judged in order, so the cores do not change the result."""
    best, run = Best(np.inf, first, 0, 0, 0), 0
    with progress("Scaling", most + 1, "starts") as advance:

        def descend(start: Floats) -> tuple[float, Floats]:
            found = stress.minimise(start, maxit, SEARCH_TOLERANCE)
            advance(1)
            return found

        while True:
            count = min(max(least + 1 - run, thread_count()), most + 1 - run, 100)
            starts = [random.random(first.shape) if run + at else first for at in range(count)]
            for value, points in map_threads(descend, starts):
                if trace:
                    print(f"Run {run} stress {format_number(value)}")
                alike = run > 0 and value < best.stress + 5e-4 and _alike(points, best.points)
                if value < best.stress:
                    best = Best(value, points, run, run, best.repeats * alike)
                best = best._replace(tries=run, repeats=best.repeats + alike)
                if run == most or (run >= least and best.repeats):
                    return best
                run += 1


def _alike(a: Floats, b: Floats) -> bool:
    """Whether two centred configurations match after Procrustes rotation, by vegan's limits."""
    a, b = a / np.linalg.norm(a), b / np.linalg.norm(b)
    left, values, right = np.linalg.svd(b.T @ a)
    misses = np.linalg.norm(a - values.sum() * b @ left @ right, axis=1)
    return bool(np.sqrt(np.mean(misses**2)) < 0.005 and misses.max() < 0.01)


def _distances_among(points: Floats) -> Floats:
    first, second = np.triu_indices(len(points), 1)
    return np.asarray(np.sqrt(sum((axis[first] - axis[second]) ** 2 for axis in points.T)))


def _scaled(points: Floats, lower: Floats, most: float | None) -> tuple[Floats, bool]:
    """On principal axes; in half changes of similarity, or else as wide as the dissimilarities."""
    points = points @ np.linalg.svd(points, full_matrices=False).Vh.T
    points *= axis_signs(points)
    distances, near = _distances_among(points), lower < 0.8 * (most or 0)
    if most and near.sum() > 10 and np.ptp(distances[near]) > 0:
        x, y = distances[near], lower[near]
        if (slope := (x - x.mean()) @ y / np.square(x - x.mean()).sum()) > 0:
            return points * 2 * slope / (most - y.mean() + slope * x.mean()), True
    return points * lower.max() / distances.max(), False


def _averages(points: Floats, y: Floats, expand: bool) -> Floats:
    """Each species at the weighted mean of its sites. One that occurs nowhere has no place."""
    totals, weights = y.sum(axis=0), y.sum(axis=1)
    means = y.T @ points / np.where(totals > 0, totals, np.nan)[:, None]
    if not expand:
        return np.asarray(means)
    centre = np.average(points, axis=0, weights=weights)
    among_species = totals[totals > 0] @ (means[totals > 0] - centre) ** 2
    stretch = weights @ (points - centre) ** 2 / np.where(among_species > 0, among_species, np.inf)
    return np.asarray(centre + (means - centre) * np.sqrt(stretch))


@saved("nonmetric_making")
@record
class Making:
    """What the printout says of how a solution was made."""

    call: str
    data: str
    half_change: bool
    expanded: bool
    start: int


@saved("nonmetric_scaling")
@record
class NonmetricScaling(Result):
    """The result of `meta_mds`. Saved, it holds the points with their labels."""

    stress: float
    """Kruskal's stress, from 0 to 1."""
    species: pd.DataFrame | None
    """The species' scores, if the data were abundances."""
    distance: str | None
    """The index of dissimilarity."""
    tries: int
    """The number of random starts."""
    converged: int
    """How many times the best solution was found again."""
    _points: Floats
    _making: Making
    _objects: Objects
    _d: Dist | None = field(default=None, metadata=ROWS)

    nobs = objects.nobs
    labels = objects.labels
    dropped = objects.dropped
    augment = objects.augment_with_points

    @property
    def _names(self) -> pd.Index[str]:
        return numbered("NMDS", self._points.shape[1])

    @cached_property
    def points(self) -> pd.DataFrame:
        """A row for each site, and a column for each dimension."""
        return self._objects.matrix(self._points, self._names)

    def scores(self, display: str = "sites", *, choices: Any = None) -> pd.DataFrame:
        """The ``"sites"`` or the ``"species"``, on the axes numbered from 1 (by default, all)."""
        [kind] = diagrams.displays([display], ("sites", "species"), {})
        if (table := self.points if kind == "sites" else self.species) is None:
            raise Error("There are no species scores: the data were not abundances.")
        count = len(self._names)
        return table if choices is None else table.iloc[:, diagrams.chosen_axes(choices, count)]

    def flip(self, axis: str, *more: str) -> Self:
        """The same solution with some axes reversed, as in ``flip("NMDS2")``."""
        signs = signs_flipping([axis, *more], self._names)
        species = None if self.species is None else self.species * signs
        return replace(self, _points=self._points * signs, species=species)

    def tidy(self) -> pd.DataFrame:
        """Every score, with its ``label``, and whether the ``score`` is of sites or species."""
        tables = {"sites": pd.DataFrame(self._points, self.labels.to_flat_index(), self._names)}
        tables |= {} if self.species is None else {"species": self.species}
        return pd.concat(tables, names=["score", "label"]).reset_index()

    def glance(self) -> pd.DataFrame:
        """One row: ``stress``, ``k``, ``tries``, ``converged`` and ``nobs``."""
        row = {"stress": self.stress, "k": len(self._names), "tries": self.tries}
        return pd.DataFrame([row | {"converged": self.converged, "nobs": self.nobs}])

    def plot(
        self,
        kind: str = "map",
        *,
        choices: Any = None,
        display: Any = ("sites", "species"),
        by: Any = None,
        labels: Any = None,
        ellipse: float = False,
        alpha: float | None = None,
        vectors: Any = None,
        p_max: float | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The ``"map"``, with `Ordination.plot`'s arguments; or Shepard's ``"stress"`` plot."""
        if choose("kind", kind, ("map", "stress")) == "stress":
            from mvformula.plots.ordination import shepard

            if self._d is None:
                raise DataError("This needs the dissimilarities, and a saved result has none.")
            return shepard(self._d.condensed(), _distances_among(self._points), self.stress, ax=ax)
        shown = diagrams.displays(display, ("sites", "species"), {})
        names = self._names[diagrams.chosen_axes(choices, len(self._names))]
        tables = {"sites": self.points, "species": self.species}
        layers = {key: x[names] for key, x in tables.items() if key in shown and x is not None}
        look = {"by": by, "labels": labels, "ellipse": ellipse, "alpha": alpha, "ax": ax}
        frame, title = self._objects.frame, f"Stress {self.stress:.3f}"
        return diagrams.diagram(
            layers, names, list(names), frame, vectors, p_max, title=title, **look
        )

    def _blocks(self) -> list[Block]:
        made, times = self._making, f"{self.converged} time{'s' * (self.converged > 1)}"
        repeated = f"repeated {times} in" if self.converged else "not repeated after"
        start = "random start" if made.start else "metric scaling or null solution"
        expanded = "expanded" if made.expanded else "non-expanded"
        lines = [
            f"Dimensions: {len(self._names)}",
            f"Stress:     {format_number(self.stress)}",
            "Stress type 1, weak ties",
            f"Best solution was {repeated} {self.tries} tries",
            f"The best solution was from try {made.start} ({start})",
            "Scaling: centring, PC rotation" + ", halfchange scaling" * made.half_change,
            "Species: scores missing"
            if self.species is None
            else f"Species: {expanded} scores based on '{made.data}'",
        ]
        return [
            *(BLANK, CallLine(made.call), BLANK),
            *(Text("global Multidimensional Scaling using monoMDS"), BLANK),
            *(Text(f"Data:     {made.data}\nDistance: {self.distance or 'user supplied'}"), BLANK),
            *(Text("\n".join(lines), {"stress": self.stress}), BLANK),
            *dropped_blocks(self.dropped),
        ]
