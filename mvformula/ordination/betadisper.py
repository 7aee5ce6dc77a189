"""Whether groups differ in their spread: Anderson's (2006) multivariate form of Levene's test.

Dissimilarities are turned into principal coordinates, which are imaginary on axes with negative
eigenvalues. A row's distance to the centre of its group is

    z = sqrt(squared distance on the real axes - squared distance on the imaginary axes)

and the groups' mean z are compared by an analysis of variance.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core.anova import AnovaTable
from mvformula.core.frame import dropped_blocks, model_frame
from mvformula.core.marks import values_at
from mvformula.core.names import numbered
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, Heading, Text, Vector
from mvformula.errors import DataError, Error, checked_call, choose, flag, match_arg, warn
from mvformula.formula import roles
from mvformula.numerics import scaling
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.distances import Distances
from mvformula.numerics.triangular import axis_signs
from mvformula.ordination import diagrams
from mvformula.ordination.community import adjusted, dissimilarities
from mvformula.ordination.permutations import Permutations, p_values, strata_of
from mvformula.ordination.pseudo_f import PermutationAnova
from mvformula.regression.aov import aov
from mvformula.regression.lm import lm
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NEGLIGIBLE = 1.5e-8
"""As in vegan, an eigenvalue under this share of the first has no axis."""


@checked_call
def betadisper(
    d: Any,
    group: Any,
    type: str = "median",
    *,
    bias_adjust: bool = False,
    sqrt_dist: bool = False,
    add: bool | str = False,
) -> Dispersion:
    """The distance of each row to the centre of its group, to compare the groups' spreads.

    In principal coordinates, ``z = sqrt(real squared distance - imaginary squared distance)``.

    Parameters
    ----------
    d
        A `Dist` or a symmetric matrix.
    group
        A vector with each row's group. Rows where it is missing are left out.
    type
        The centre: the spatial ``"median"``, or the ``"centroid"``.
    bias_adjust
        Multiply by ``sqrt(n / (n - 1))`` in a group of n, as small groups seem too tight.
    sqrt_dist, add
        As for `adonis2`.

    Returns
    -------
    Dispersion
        With ``distances``, ``anova()``, ``permutest()`` and ``tukey_hsd()``.

    References
    ----------
    Anderson (2006), Biometrics 62, 245-253.

    Examples
    --------
    >>> d = mv.dist({"x": [0, 2, 10, 20]})
    >>> betadisper(d, ["a", "a", "b", "b"]).group_distances.round(6).to_dict()
    {'a': 1.0, 'b': 5.0}
    """
    type, d = match_arg("type", type, ("median", "centroid")), dissimilarities(d, "d")
    labels = values_at("group", group, d.labels, None, None)
    if len(labels) != d.nobs:
        raise Error(f"group has {len(labels):,} values for {d.nobs:,} rows.")
    known = labels.notna().to_numpy()
    if known.sum() < 2:
        raise DataError("betadisper needs at least 2 rows with a group.")
    d = d if known.all() else d._among(np.flatnonzero(known))
    groups = pd.Series(as_factor(labels[known]), d.labels, name="group")
    codes, levels = groups.cat.codes.to_numpy(), groups.cat.categories

    values, points = principal_coordinates(adjusted(d, sqrt_dist, add))
    centres = np.empty((len(levels), len(values)))
    for code, axes in itertools.product(range(len(levels)), (values > 0, values < 0)):
        own = points[np.ix_(codes == code, axes)]
        centres[code, axes] = spatial_median(own) if type == "median" else own.mean(axis=0)
    squares = np.square(points - centres[codes]) @ np.sign(values)
    if squares.min() < -1e-12 * values[0]:
        warn("Some squared distances are negative, and are taken as zero.")
    distances = np.sqrt(np.maximum(squares, 0))
    if flag("bias_adjust", bias_adjust):
        sizes = np.bincount(codes)[codes]
        if sizes.min() < 2:
            raise DataError("bias_adjust needs at least 2 rows in every group.")
        distances *= np.sqrt(sizes / (sizes - 1))
    names = numbered("PCoA", len(values))
    return Dispersion(
        pd.Series(distances, d.labels, name="distance"),
        groups,
        pd.Series(values, names),
        pd.DataFrame(points, d.labels, names),
        pd.DataFrame(centres, levels, names),
        type,
        d.dropped,
    )


def as_factor(labels: pd.Series[Any]) -> pd.Categorical[str]:
    """With the levels in use, named and ordered as a formula has them."""
    frame = model_frame("group ~ 1", {"group": labels.array}, roles.RESPONSE)
    levels, codes = frame.rows().response_classes()
    return pd.Categorical.from_codes(codes, pd.Index(levels))


def principal_coordinates(distances: Distances) -> tuple[Floats, Floats]:
    """The eigenvalues that are not zero, largest first, and the coordinates on their axes."""
    if (centred := scaling.embedded(distances)) is not None:
        values, points = scaling.axes_of_points(centred, min(centred.shape))
    else:
        values, vectors = np.linalg.eigh(scaling.inner_products(distances, copies=5))
        values, points = values[::-1], (vectors * np.sqrt(np.abs(values)))[:, ::-1]
    if not values[0] > 0:
        raise DataError("All the dissimilarities are zero: every row is the same.")
    kept = np.abs(values) > NEGLIGIBLE * values[0]
    return values[kept], points[:, kept] * axis_signs(points[:, kept])


def spatial_median(points: Floats) -> Floats:
    """The point with the least total distance to the rows, by Weiszfeld's reweighted means.

    The steps slow down near a row, so the nearest is tested for being the median itself: it is if
    the unit vectors to the other rows sum to less than the rows on it (Vardi and Zhang 2000).
    """
    centre = np.median(points, axis=0)
    small = 1e-12 * np.linalg.norm(points - centre) / np.sqrt(len(points))

    def pull(origin: Floats) -> tuple[Floats, Floats, int]:
        gaps = points - origin
        lengths = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
        weights = 1 / np.where(lengths > small, lengths, np.inf)
        return weights @ gaps, weights, int(np.sum(weights == 0))

    for step in range(10_000):
        force, weights, upon = pull(centre)
        if (strength := np.linalg.norm(force)) <= upon + 1e-11 * len(points):
            break
        if step % 10 == 9:
            force_there, _, rows_there = pull(nearest := points[weights.argmax()])
            if np.linalg.norm(force_there) < rows_there * (1 - 1e-9):
                return np.asarray(nearest)
        centre = centre + (1 - upon / strength) * force / weights.sum()
    return np.asarray(centre)


def _group_moments(values: Floats, codes: Ints) -> tuple[Floats, Floats, Floats]:
    """The groups' sizes; and for each row of ``values``, their means and sums of squares."""
    members = [values[:, codes == code] for code in range(int(codes.max()) + 1)]
    means = np.column_stack([x.mean(axis=1) for x in members])
    squares = np.column_stack([x.var(axis=1) * x.shape[1] for x in members])
    return np.bincount(codes).astype(float), means, squares


@saved("dispersion")
@record
class Dispersion(Result):
    """The result of `betadisper`. Saved, it holds each row's group and coordinates."""

    distances: pd.Series[float]
    """From each row to the centre of its group."""
    group: pd.Series[Any]
    """Each row's group."""
    eigenvalues: pd.Series[float]
    """Of the principal coordinates. Negative ones show that no points have the dissimilarities."""
    vectors: pd.DataFrame
    """The principal coordinates of the rows."""
    centroids: pd.DataFrame
    """Those of the groups' centres."""
    type: str
    """``"median"`` or ``"centroid"``."""
    dropped: int
    """How many rows were left out for missing values."""

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self.distances)

    @property
    def group_distances(self) -> pd.Series[float]:
        """The mean distance in each group."""
        means = self.distances.groupby(self.group.array, observed=True).mean()
        return means.set_axis(self.centroids.index)

    def scores(self, display: str = "sites", *, choices: Any = None) -> pd.DataFrame:
        """The ``"sites"`` or ``"centroids"``, on the axes numbered from 1 (by default, two)."""
        [kind] = diagrams.displays([display], ("sites", "centroids"), {})
        at = diagrams.chosen_axes(choices, len(self.eigenvalues))
        return (self.vectors if kind == "sites" else self.centroids).iloc[:, at]

    def _data(self, response: str, factor: str) -> dict[str, Any]:
        if not 1 < len(self.centroids) < self.nobs:
            raise DataError("Comparing spreads needs at least 2 groups, and more rows than groups.")
        return {response: self.distances.to_numpy(), factor: self.group.array}

    def anova(self) -> AnovaTable:
        """The F test that the groups' mean distances are equal."""
        table: AnovaTable = lm("Distances ~ Groups", self._data("Distances", "Groups")).anova()
        return table

    def tukey_hsd(self, *, ordered: bool = False, conf_level: float = 0.95) -> Any:
        """Tukey's intervals for the differences between the groups' mean distances."""
        fit = aov("distances ~ group", self._data("distances", "group"))
        return fit.tukey_hsd(ordered=ordered, conf_level=conf_level)

    def permutest(
        self,
        *,
        pairwise: bool = False,
        permutations: Any = 999,
        strata: Any = None,
        seed: int | None = None,
    ) -> PermutationAnova:
        """The F test by permuting its residuals, and if ``pairwise`` a t test of each two groups.

        The other arguments are as for `adonis2`.
        """
        table, codes = self.anova().table, np.asarray(self.group.cat.codes, dtype=np.intp)
        blocks = strata_of(strata, self.distances.index, None)
        scheme = Permutations.of(permutations, self.nobs, blocks, seed)
        z, (between, within) = np.asarray(self.distances, dtype=np.float64), table["Df"]
        residuals = z - self.group_distances.to_numpy()[codes]
        sizes, means, squares = _group_moments(residuals[scheme.orders], codes)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = (means**2 @ sizes / between) / (squares.sum(axis=1) / within)
        statistics[0] = table["F value"].iloc[0]
        columns = {name: table[name].to_numpy() for name in ("Df", "Sum Sq", "Mean Sq")}
        tests = {"F": statistics[0], "N.Perm": scheme.count, "Pr(>F)": p_values(statistics)}
        columns |= {name: np.array([value, np.nan]) for name, value in tests.items()}
        title = "Permutation test for homogeneity of multivariate dispersions"
        return PermutationAnova(
            pd.DataFrame({"Groups": statistics[1:]}),
            self.nobs,
            AnovaTable(tuple(table.index), columns, preface="Response: Distances"),
            f"\n{title}\n{scheme.description}",
            self.dropped,
            self._pairwise(z[scheme.orders], codes) if flag("pairwise", pairwise) else None,
        )

    def _pairwise(self, permuted: Floats, codes: Ints) -> pd.DataFrame:
        sizes, means, squares = _group_moments(permuted, codes)
        p = np.full((len(sizes), len(sizes)), np.nan)
        for a, b in itertools.combinations(range(len(sizes)), 2):
            df = sizes[a] + sizes[b] - 2
            with np.errstate(divide="ignore", invalid="ignore"):
                variance = (squares[:, a] + squares[:, b]) / df * (1 / sizes[a] + 1 / sizes[b])
                t = np.abs(means[:, a] - means[:, b]) / np.sqrt(variance)
            p[a, b], p[b, a] = p_values(t), 2 * special.stdtr(df, -t[0])
        return pd.DataFrame(p, self.centroids.index, self.centroids.index)

    def tidy(self) -> pd.DataFrame:
        """For each ``group``: its ``size`` and mean ``distance``."""
        means, sizes = self.group_distances, np.bincount(self.group.cat.codes)
        return pd.DataFrame({"group": means.index, "size": sizes, "distance": means.to_numpy()})

    def glance(self) -> pd.DataFrame:
        """One row: the ``statistic`` and ``p_value`` of `anova`, and ``nobs``."""
        return self.anova().tidy().loc[:0, ["statistic", "p_value"]].assign(nobs=self.nobs)

    def plot(
        self,
        kind: str = "map",
        *,
        choices: Any = None,
        ellipse: float = False,
        alpha: float | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """A ``"map"`` of the rows joined to their centres, or a ``"box"`` plot of the distances.

        ``choices``, ``ellipse`` and ``alpha`` are as for `Ordination.plot`.
        """
        from mvformula.plots import ordination

        if choose("kind", kind, ("map", "box")) == "box":
            return ordination.distance_boxes(self.distances, self.group, self.type, ax=ax)
        points, centres = (self.scores(x, choices=choices) for x in ("sites", "centroids"))
        return ordination.spiders(points, self.group, centres, ellipse=ellipse, alpha=alpha, ax=ax)

    def _blocks(self) -> list[Block]:
        values, title = self.eigenvalues, "Eigenvalues for PCoA axes:"
        if len(values) > 8:
            title += f"\n(Showing 8 of {len(values)} eigenvalues)"
        counts = (
            f"No. of Positive Eigenvalues: {np.sum(values > 0)}\n"
            f"No. of Negative Eigenvalues: {np.sum(values < 0)}"
        )
        return [
            *(BLANK, Heading("\tHomogeneity of multivariate dispersions"), BLANK),
            *(
                Text(f'Call: betadisper(d, group, type = "{self.type}")'),
                BLANK,
                Text(counts),
                BLANK,
            ),
            Vector.of(self.group_distances, title=f"Average distance to {self.type}:", digits=4),
            BLANK,
            Vector.of(values.iloc[:8], title=title, digits=4),
            *dropped_blocks(self.dropped),
        ]
