"""Environmental variables fitted onto an ordination, one at a time.

A numeric variable is regressed on the sites' scores. Its arrow points along the coefficients, the
way in which it rises fastest, and r2 is that regression's. A factor is shown by the mean scores of
its levels, and r2 = 1 - within / total sum of squares (Jongman, ter Braak and van Tongeren 1995).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster.cmdscale import Scaling
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_note, model_frame
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Anova, Block, Heading, Table, Text
from mvformula.display.numbers import format_numbers
from mvformula.errors import DataError, Error, checked_call, flag, listing, not_negative
from mvformula.formula.formula import is_formula
from mvformula.formula.roles import Role
from mvformula.multivariate.pca import PrincipalComponents
from mvformula.multivariate.princomp import Princomp
from mvformula.numerics import permuted
from mvformula.numerics.arrays import Floats, Ints
from mvformula.ordination import diagrams
from mvformula.ordination.betadisper import Dispersion
from mvformula.ordination.community import Community, refuse_other_rows
from mvformula.ordination.constrained import Ordination
from mvformula.ordination.meta_mds import NonmetricScaling
from mvformula.ordination.permutations import Permutations, p_values, strata_of
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# ordination ~ variables
ON_SCORES = Role("response", specials=("dist",))
# The attribute in which each other kind of ordination has the scores of its sites.
SCORES: dict[type, str] = {
    NonmetricScaling: "points",
    Scaling: "points",
    Dispersion: "vectors",
    PrincipalComponents: "x",
    Princomp: "scores",
}


@checked_call
def envfit(
    formula: Any,
    data: Data = None,
    *,
    permutations: Any = 999,
    strata: Any = None,
    choices: Any = None,
    display: str = "sites",
    scaling: int | str = "species",
    na_rm: bool = False,
    seed: int | None = None,
    **rows: Unpack[RowOptions],
) -> EnvironmentalFit:
    """Fit each variable onto an ordination, as an arrow or as the centroids of its levels.

    For a number, ``r2`` is that of ``lm(variable ~ scores)``. For a factor it is
    ``1 - within / total``, of the scores' sums of squares. The sites of a `cca` keep their weights.

    Parameters
    ----------
    formula, data
        An ordination and a table of variables; or ``"ord ~ a + b"``, with ``ord`` in ``env``. It is
        a result of `meta_mds`, `rda`, `cca`, `betadisper`, `cmdscale` or `pca`, or a table of
        scores.
    permutations, strata, seed
        As for `adonis2`. Every variable is tested on the same permutations.
    choices
        The axes, numbered from 1. The default is the first two.
    display, scaling
        Which scores of an `rda` or a `cca`: ``"sites"`` or ``"lc"``, and how they are scaled.
    na_rm
        Leave out the rows with a missing value.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    EnvironmentalFit
        With ``vectors``, ``centroids`` and ``factors``. Plots of ordinations take it.

    References
    ----------
    Jongman, ter Braak and van Tongeren (1995), Data Analysis in Community and Landscape Ecology.

    Examples
    --------
    >>> iris = mv.datasets.load("iris")
    >>> fit = envfit(mv.rda("~ . - Species", iris), iris[["Species"]], seed=1)
    >>> fit.factors.round(3).to_dict("list")
    {'r2': [0.534], 'Pr(>r)': [0.001]}
    """
    if formula is None:
        raise Error("envfit needs an ordination, its scores or a formula first.")
    if not is_formula(formula):
        data = data.to_frame() if isinstance(data, pd.Series) else data
        rows["env"] = {**(rows.get("env") or {}), "(ordination)": formula}
        formula = "`(ordination)` ~ ."
    frame = model_frame(formula, data, ON_SCORES, **rows)
    if frame.dropped and not flag("na_rm", na_rm):
        raise DataError(f"There are missing values in {listing(frame.gaps)}. Give na_rm=True.")
    coded, design = frame.rows(), frame.design
    if not design.recipe.terms.used:
        raise Error("envfit needs at least one variable to fit.")
    scores, weights = _site_scores(frame, choices, display, scaling)
    points, weights = scores.to_numpy(), weights / weights.sum()
    centred = points - weights @ points
    if np.linalg.matrix_rank(centred) < points.shape[1] or len(points) < 3:
        raise DataError("The scores must be of 3 rows or more, and vary apart on every axis.")
    scheme = Permutations.of(permutations, frame.count, strata_of(strata, coded.index, frame), seed)

    columns = {
        design.variable(at).name + suffix: coded.take(column)
        for at in design.recipe.terms.used
        if at not in coded.codes
        for suffix, column in zip(design.variable(at).suffixes, coded.numbers[at], strict=True)
    }
    values = np.array(list(columns.values()), dtype=float).reshape(len(columns), frame.count)
    directions, r2 = fit_vectors(centred, weights, values, scheme.orders)
    vectors = pd.DataFrame(directions, pd.Index(list(columns)), scores.columns)

    owners: list[str] = []
    names, centroids, goodness = [], [], {}
    for at, codes in coded.codes.items():
        factor = design.variable(at)
        goodness[factor.name] = fit_factor(centred, weights, codes, scheme.orders)
        for code in np.unique(codes):
            mean = np.average(points[codes == code], axis=0, weights=weights[codes == code])
            centroids.append(mean)
            names.append(factor.name + factor.levels.labels[code])
            owners.append(factor.name)
    means = np.reshape(centroids, (len(owners), points.shape[1]))
    by_factor = np.reshape(list(goodness.values()), (len(goodness), len(scheme.orders))).T
    return EnvironmentalFit(
        vectors.assign(**_tests(r2)),
        pd.DataFrame(means, pd.Index(names), scores.columns),
        pd.DataFrame(_tests(by_factor), pd.Index(list(goodness))),
        frame.count,
        tuple(owners),
        scheme.description if scheme.count else "",
        frame.dropped,
    )


def _site_scores(
    frame: ModelFrame, choices: Any, display: str, scaling: Any
) -> tuple[pd.DataFrame, Floats]:
    """The scores and the weights of the rows used."""
    given, rows = frame.recipe.distances, frame.rows()
    if given is None:
        table = Community.on_left(frame)
        scores = pd.DataFrame(table.values, columns=table.species)
        return scores.iloc[:, diagrams.chosen_axes(choices, scores.shape[1])], np.ones(rows.count)
    if isinstance(given, Ordination):
        scores, weights = given._points_and_weights(choices, display, scaling)
    elif type(given) in SCORES:
        every = getattr(given, SCORES[type(given)])
        scores, weights = (
            every.iloc[:, diagrams.chosen_axes(choices, every.shape[1])],
            np.ones(len(every)),
        )
    else:
        raise Error(f"envfit needs an ordination or a table of scores, not {type(given).__name__}.")
    refuse_other_rows(scores.index, rows.table.index, "The ordination and the data")
    if (scores := scores.iloc[rows.take(np.arange(len(scores)))]).isna().any(axis=None):
        raise DataError("Some rows have no scores. Leave them out with subset.")
    return scores, rows.take(weights)


def fit_vectors(
    points: Floats, weights: Floats, values: Floats, orders: Ints
) -> tuple[Floats, Floats]:
    """For each row of ``values``: its unit arrow, and a column of r2 under each order.

    The points are centred, and the weights sum to 1. A constant has neither.
    """
    roots = np.sqrt(weights)[:, None]
    basis, factor = np.linalg.qr(points * roots)
    spans = np.ptp(values, axis=1, keepdims=True)
    values = (values - values.mean(axis=1, keepdims=True)) / np.where(spans > 0, spans, np.nan)
    targets, ones = np.column_stack([basis * roots, roots]), basis.sum(axis=0)

    def r_squared(batch: Ints) -> Floats:
        moved = values.take(batch, axis=1)
        moved -= (moved @ weights)[..., None]
        sums = moved @ targets
        effects, total = sums[..., :-1], np.square(moved, out=moved) @ weights
        explained = np.square(effects).sum(axis=2)
        # As in vegan, r is the plain correlation of the weighted values with their fit. Their sums
        # are zero, and r2 is explained / total, if the weights are equal.
        of_fit, of_values, count = effects @ ones, sums[..., -1], len(weights)
        spreads = (explained - of_fit**2 / count) * (total - of_values**2 / count)
        covariance = explained - of_fit * of_values / count
        return np.asarray(covariance**2 / np.where(spreads == 0, np.inf, spreads)).T

    slopes = values @ (basis * roots) @ np.linalg.inv(factor).T
    lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
    r2 = permuted.in_batches(r_squared, orders, 8 * max(values.size, 1))
    return slopes / np.where(lengths > 0, lengths, np.nan), r2


def fit_factor(points: Floats, weights: Floats, codes: Ints, orders: Ints) -> Floats:
    """r2 under each order, which moves the levels and leaves the points and their weights."""
    count = int(codes.max()) + 1

    def between(batch: Ints) -> Floats:
        cells = (codes[batch] + count * np.arange(len(batch))[:, None]).ravel()
        sizes, *sums = (
            np.bincount(cells, np.tile(weights * x, len(batch)), count * len(batch))
            for x in (1, *points.T)
        )
        squares = np.square(sums).sum(axis=0) / np.where(sizes > 0, sizes, 1)
        return np.asarray(squares.reshape(len(batch), count).sum(axis=1))

    return permuted.in_batches(between, orders, 8 * len(codes)) / np.sum(weights @ points**2)


def _tests(r2: Floats) -> dict[str, Floats]:
    return {"r2": r2[0], "Pr(>r)": p_values(r2) if len(r2) > 1 else np.full(r2.shape[1], np.nan)}


@saved("environmental_fit")
@record
class EnvironmentalFit(Result):
    """The result of `envfit`."""

    vectors: pd.DataFrame
    """For each numeric variable: the cosines of its direction, ``r2`` and ``Pr(>r)``."""
    centroids: pd.DataFrame
    """The mean scores of each level of each factor."""
    factors: pd.DataFrame
    """For each factor: ``r2`` and ``Pr(>r)``."""
    nobs: int
    """The number of rows used."""
    _owners: tuple[str, ...]
    """The factor of each centroid."""
    _scheme: str
    _dropped: int

    def scores(self, display: str = "vectors") -> pd.DataFrame:
        """The ``"vectors"``, each as long as its correlation; or the ``"factors"``' centroids."""
        [kind] = diagrams.displays(
            [display], ("vectors", "factors"), {"bp": "vectors", "cn": "factors"}
        )
        if kind == "factors":
            return self.centroids
        return self.vectors.iloc[:, :-2].mul(np.sqrt(self.vectors["r2"]), axis=0)

    def tidy(self) -> pd.DataFrame:
        """For each ``term``: its ``type``, ``r_squared`` and ``p_value``."""
        tests = np.vstack([self.vectors.iloc[:, -2:], self.factors])
        kinds = ["vector"] * len(self.vectors) + ["factor"] * len(self.factors)
        terms = {"term": [*self.vectors.index, *self.factors.index], "type": kinds}
        return pd.DataFrame(terms | {"r_squared": tests[:, 0], "p_value": tests[:, 1]})

    def glance(self) -> pd.DataFrame:
        """One row: the numbers of ``vectors`` and ``factors``, and ``nobs``."""
        counts = {"vectors": len(self.vectors), "factors": len(self.factors)}
        return pd.DataFrame([counts | {"nobs": self.nobs}])

    def _layers(self, axes: pd.Index[str], p_max: float | None) -> dict[str, pd.DataFrame]:
        if not axes.isin(own := self.centroids.columns).all():
            raise Error(f"The vectors were fitted on {listing(own)}, not on {listing(axes)}.")
        arrows, centroids = self.scores()[axes], self.centroids[axes]
        if p_max is not None:
            if not self._scheme:
                raise Error("p_max needs p-values, and envfit was given no permutations.")
            arrows = arrows[self.vectors["Pr(>r)"] <= not_negative("p_max", p_max)]
            centroids = centroids[self.factors["Pr(>r)"][list(self._owners)].to_numpy() <= p_max]
        return {"fitted arrows": arrows.dropna(), "fitted centroids": centroids}

    def plot(self, *, p_max: float | None = None, ax: Axes | None = None) -> Figure:
        """The arrows and centroids alone, of the variables whose p-value is at most ``p_max``."""
        axes = self.centroids.columns[:2]
        look = {"by": None, "labels": None, "ax": ax}
        return diagrams.diagram({}, axes, list(axes), None, self, p_max, **look)

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = []
        scheme = [Text(self._scheme)] if self._scheme else []
        shown = slice(None) if self._scheme else slice(-1)
        if len(self.vectors):
            table = Anova(self.vectors.iloc[:, shown], together=self.centroids.shape[1])
            blocks += [BLANK, Heading("***VECTORS"), BLANK, table, *scheme]
        if len(self.factors):
            blocks += [BLANK, Heading("***FACTORS:"), BLANK]
            means = self.centroids.to_numpy()
            cells = np.reshape(format_numbers(means.round(4).ravel(), 5), means.shape)
            blocks += [Table(self.centroids, title="Centroids:", cells=cells), BLANK]
            blocks += [Anova(self.factors.iloc[:, shown], title="Goodness of fit:"), *scheme, BLANK]
        note = [Text(dropped_note(self._dropped).strip("()"))] if self._dropped else []
        return [*blocks, *(note or [BLANK])]
