"""The ordination that `rda` and `cca` share: a regression, then principal components.

A standardised table T, with row weights W, is regressed on conditions Z and constraints X:

    W^(1/2) T = Q_z E_z + Q_x E_x + residuals

The constrained axes are the right singular vectors V of E_x, and the unconstrained ones those of
the residuals. With singular values d, the sites' scores are T V / d after removing Z ("sites"), or
the part of that which X explains ("lc"). See Legendre and Legendre (2012), chapter 11.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame as frames
from mvformula.core.frame import Data, ModelFrame, RowOptions, model_frame
from mvformula.core.names import numbered, signs_flipping
from mvformula.core.new_rows import augmented, for_each_row
from mvformula.core.result import Result, record
from mvformula.display.blocks import Block
from mvformula.errors import DataError, Error, choose, flag, match_arg, whole_number
from mvformula.formula.coded import CodedRows
from mvformula.formula.evaluated import named_columns
from mvformula.formula.formula import is_formula
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.group_sums import group_sums
from mvformula.numerics.spectrum import principal_axes
from mvformula.numerics.triangular import axis_signs, column_norms, solve
from mvformula.ordination import constrained_summary, constrained_tests, diagrams
from mvformula.ordination.community import Community
from mvformula.ordination.constraints import CONSTRAINED, Constraints, design_columns
from mvformula.saved import ROWS, saved
from mvformula.sources.opening import open_source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROUNDING = 1e-16
"""An axis with a smaller share of the total inertia is only rounding."""
SCALINGS = ("none", "sites", "species", "symmetric")
DISPLAYS = ("species", "sites", "constraints", "biplot", "regression", "centroids")
SHORT_DISPLAYS = dict(zip(("sp", "wa", "lc", "bp", "reg", "cn"), DISPLAYS, strict=True))


def read_community(formula: Any, data: Data, **rows: Unpack[RowOptions]) -> Community:
    """From a formula, a table alone, or a table of species and one of constraints."""
    if formula is not None and data is not None and not is_formula(formula):
        rows["env"] = {**(rows.get("env") or {}), "(species)": formula}
        formula = "`(species)` ~ ."
    if not is_formula(formula) or str(formula).lstrip().startswith("~"):
        return Community.read(formula, data, **rows)
    frame = model_frame(formula, data, CONSTRAINED, **rows)
    if frame.recipe.distances is not None:
        raise Error("The left side must be a table of species. For dissimilarities use adonis2.")
    return Community.on_left(frame)


@saved("standardisation")
@dataclass(frozen=True, eq=False)
class Standardisation:
    """How abundances become the table T."""

    species: pd.Index[Any]
    center: Floats
    scale: Floats
    of_profiles: bool
    """Whether each row is first divided by its total, as in correspondence analysis."""
    inertia: str
    """What the total inertia is called."""
    left_out: int = 0
    """The species that occur nowhere, and so have no profile."""

    def applied(self, y: Floats) -> Floats:
        if self.of_profiles:
            if (y < 0).any() or (y.sum(axis=1) == 0).any():
                raise DataError("Each row needs abundances that are not negative and not all zero.")
            y = y / y.sum(axis=1, keepdims=True)
        table = y - self.center
        table /= self.scale
        return table


@dataclass(frozen=True, eq=False)
class Sites:
    """What an ordination holds of its rows."""

    table: Floats
    """T."""
    model: Constraints
    totals: Floats
    """What turns a row's profile back into abundances. They are 1 if there are no profiles."""


def ordinate(community: Community, standard: Standardisation, totals: Floats) -> Ordination:
    """``totals`` also weigh the rows."""
    table, count = standard.applied(community.values), len(totals)
    model = Constraints.of(community.frame, totals / totals.mean(), table)
    fit, z = model.fit, model.conditioned
    parts = fit.effects[:z], fit.effects[z:], fit.residual_factor
    total = sum(float(np.square(part).sum()) for part in parts)
    if not total > 1e-28 * count * standard.of_profiles:
        raise DataError("There is nothing to ordinate: the rows do not differ in their species.")
    dfs = z, len(model.kept), model.df_residual
    values, axes = zip(*map(_principal_axes, parts, dfs, [total] * 3), strict=True)
    singular, vectors = np.concatenate(values[1:]), np.hstack(axes[1:])
    vectors *= axis_signs(vectors / standard.scale[:, None] if standard.of_profiles else vectors)

    rank = len(values[1])
    directions = np.zeros((fit.rank, rank))
    directions[z:] = fit.effects[z:] @ vectors[:, :rank] / values[1]
    lengths, divisor = column_norms(model.factor), count if standard.of_profiles else count - 1
    prefixes = ("CCA", "CA") if standard.of_profiles else ("RDA", "PC")
    names = numbered(prefixes[0], rank).append(numbered(prefixes[1], len(values[2])))
    inertia = {"Total": total} | {
        name: float(part @ part)
        for name, part in zip(("Conditional", "Constrained", "Unconstrained"), values, strict=True)
    }
    return Ordination(
        pd.Series(singular**2 / divisor, names),
        pd.Series(inertia) / divisor,
        rank,
        tuple(np.delete(np.array(model.names, object), fit.kept)),
        standard,
        vectors,
        column_norms(np.vstack(parts)) / np.sqrt(divisor),
        Regression(
            tuple(model.names), fit.kept, z, model.means, lengths,
            solve(model.factor, directions), (model.factor / lengths).T @ directions,
        ),
        community.frame,
        Sites(table, model, totals),
    )  # fmt: skip


def _principal_axes(part: Floats, df: int, total: float) -> tuple[Floats, Floats]:
    if not (count := min(df, *part.shape)) or not part.any():
        return np.zeros(0), np.zeros((part.shape[1], 0))
    values, axes = principal_axes(part, count, count)
    real = values**2 > ROUNDING * total
    return values[real], axes[:, real]


@saved("ordination_regression")
@dataclass(frozen=True, eq=False)
class Regression:
    """How the constrained axes, of unit length, depend on the columns of Z and X."""

    names: tuple[str, ...]
    kept: Ints
    conditioned: int
    """The rank of Z."""
    means: Floats
    lengths: Floats
    """This and the rest have a row for each column kept."""
    coefficients: Floats
    correlations: Floats

    def with_aliased(self, values: Floats, axes: pd.Index[str]) -> pd.DataFrame:
        """Rows for the columns kept, among rows of NaN for the rest."""
        every = np.full((len(self.names), len(axes)), np.nan)
        every[self.kept] = values
        return pd.DataFrame(every, pd.Index(self.names), axes)


@saved("ordination")
@record
class Ordination(Result):
    """The result of `rda` or `cca`. Saved, it holds no sites, and still scores new ones."""

    eigenvalues: pd.Series[float]
    """The inertia of each axis, the constrained ones first."""
    inertia: pd.Series[float]
    """``Total``, and its ``Conditional``, ``Constrained`` and ``Unconstrained`` parts."""
    rank: int
    """The number of constrained axes."""
    aliased: tuple[str, ...]
    """The columns that add nothing to those before them."""
    _standard: Standardisation
    _axes: Floats
    """V."""
    _spreads: Floats
    """The standard deviation of each column of T."""
    _regression: Regression
    _frame: ModelFrame
    _sites: Sites | None = field(default=None, metadata=ROWS)

    nobs = frames.nobs
    formula = frames.formula
    summary = constrained_summary.summary
    anova = constrained_tests.anova
    rsquare_adj = constrained_tests.rsquare_adj

    @property
    def method(self) -> str:
        """``"rda"`` or ``"cca"``."""
        return "cca" if self._standard.of_profiles else "rda"

    @property
    def r_squared(self) -> float:
        """The share of the total inertia that the constraints explain beyond the conditions."""
        return float(self.inertia["Constrained"] / self.inertia["Total"])

    @cached_property
    def adj_r_squared(self) -> float:
        """`r_squared` less what chance would give. For `cca`, from `rsquare_adj` with seed 1."""
        return self.rsquare_adj(seed=1)

    @property
    def coefficients(self) -> pd.DataFrame:
        """Of the centred conditions and constraints, for the unscaled ``"lc"`` scores."""
        own = self._regression
        return own.with_aliased(own.coefficients * self._site_unit, self._names[: self.rank])

    @property
    def fitted_values(self) -> pd.DataFrame:
        """The abundances that the constraints give."""
        return self._own_abundances(np.arange(self.rank))

    @property
    def residuals(self) -> pd.DataFrame:
        """The abundances that the unconstrained axes give. As in vegan, they keep the means."""
        return self._own_abundances(np.arange(self.rank, len(self._names)))

    @property
    def _names(self) -> pd.Index[str]:
        return self.eigenvalues.index

    @property
    def _divisor(self) -> int:
        """From a sum of squares to inertia."""
        return self.nobs if self._standard.of_profiles else self.nobs - 1

    @property
    def _site_unit(self) -> float:
        """Unscaled site scores have a sum of squares of 1, or in `cca` a weighted variance of 1."""
        return float(np.sqrt(self.nobs)) if self._standard.of_profiles else 1.0

    @property
    def _singular(self) -> Floats:
        """For unscaled site scores U, the table is U times these times V'."""
        return np.asarray(np.sqrt(self.eigenvalues.to_numpy() * self._divisor) / self._site_unit)

    def _held(self, purpose: str) -> Sites:
        if self._sites is None:
            raise DataError(f"{purpose} needs the rows, and a saved ordination does not hold them.")
        return self._sites

    def _labelled(self, values: Floats, columns: pd.Index[Any]) -> pd.DataFrame:
        assert self._frame.coded is not None
        return self._frame.coded.matrix(values, columns)

    def _site_scores(self, at: Ints, fitted: bool) -> Floats:
        """Unscaled. On an unconstrained axis there is only one kind."""
        sites, axes = self._held("Scoring the sites"), self._axes[:, at] / self._singular[at]
        model, z, constrained = sites.model, sites.model.conditioned, at < self.rank
        effects = model.fit.effects @ axes
        explained = model.basis[z:].T @ effects[z:]
        scores = sites.table @ axes - model.basis[:z].T @ effects[:z]
        return np.where(constrained, explained if fitted else scores, scores - explained)

    def _centroids(self, at: Ints) -> pd.DataFrame:
        """The weighted mean score of each level of each factor among the constraints."""
        model, scores = self._held("Finding centroids").model, self._site_scores(at, fitted=True)
        means, names = [np.zeros((0, len(at)))], []
        for number, codes in self._frame.rows("Finding centroids").codes.items():
            factor = model.design.variable(number)
            sizes = np.bincount(codes, model.weights, factor.size)
            sums = group_sums(codes, factor.size, scores.T, model.weights)
            means.append(sums[sizes > 0] / sizes[sizes > 0, None])
            names += [factor.name + factor.levels.labels[x] for x in np.flatnonzero(sizes)]
        return pd.DataFrame(np.vstack(means), pd.Index(names), self._names[at])

    def _multipliers(self, scaling: Any, at: Ints) -> tuple[Floats, Floats, Floats]:
        """For the unscaled scores of species, of sites and of arrows."""
        if not (number := _scaling_number(scaling)):
            return np.ones(len(at)), np.ones(len(at)), np.ones(len(at))
        values, total = self.eigenvalues.to_numpy()[at], self.inertia["Total"]
        power = {1: 0.5, 2: 0.0, 3: 0.25}[abs(number)]
        common: Any = 1.0
        if self.method == "rda":
            values, common = values / total, (self._divisor * total) ** 0.25
        elif number < 0:
            common = np.where(values < 1 - 1e-12, 1 - values, np.nan) ** -0.5
        species = values ** (0.5 - power) * common
        if self.method == "rda" and number < 0:
            spreads = np.where(self._spreads > 0, self._spreads, np.nan)[:, None]
            species = species * np.sqrt(total / self._divisor) / spreads
        return species, values**power * common, np.asarray(values**power)

    def scores(
        self,
        display: str = "all",
        *,
        choices: Any = None,
        scaling: int | str = "species",
        correlation: bool = False,
        hill: bool = False,
    ) -> Any:
        """A table of coordinates on some axes or, for ``"all"``, a dict of every kind.

        Parameters
        ----------
        display
            ``"species"``; ``"sites"`` (``"wa"``), from their species; ``"constraints"`` (``"lc"``),
            the sites from their constraints; ``"biplot"`` (``"bp"``), the constraints' arrows;
            ``"centroids"`` (``"cn"``), of factors' levels; or ``"regression"`` (``"reg"``).
        choices
            The axes, numbered from 1. The default is the first two.
        scaling
            Which scores carry the eigenvalues: ``"sites"`` (1), ``"species"`` (2), ``"symmetric"``
            (3), or ``"none"`` (0).
        correlation, hill
            As a negative scaling: `rda` divides species by their standard deviations, and `cca`
            divides scores by ``sqrt(1 - eigenvalue)``.
        """
        if flag("correlation", correlation) and self.method == "cca":
            raise Error("correlation is for rda. For cca there is hill.")
        if flag("hill", hill) and self.method == "rda":
            raise Error("hill is for cca. For rda there is correlation.")
        if correlation or hill:
            scaling = -abs(_scaling_number(scaling))
        at = diagrams.chosen_axes(choices, len(self._names))
        if match_arg("display", display, ("all", *DISPLAYS, *SHORT_DISPLAYS)) != "all":
            name = match_arg("display", display, (*DISPLAYS, *SHORT_DISPLAYS))
            return self._scores(SHORT_DISPLAYS.get(name, name), at, scaling)
        kinds = DISPLAYS if self.rank else DISPLAYS[:2]
        return {kind: found for kind in kinds if len(found := self._scores(kind, at, scaling))}

    def _scores(self, display: str, at: Ints, scaling: Any) -> pd.DataFrame:
        for_species, for_sites, for_arrows = self._multipliers(scaling, at)
        own, standard, names = self._regression, self._standard, self._names[at]
        if display == "species":
            axes = self._axes[:, at] / (standard.scale[:, None] if standard.of_profiles else 1)
            return pd.DataFrame(axes * for_species, standard.species, names)
        if display in ("sites", "constraints"):
            return self._labelled(self._site_scores(at, display != "sites") * for_sites, names)
        if display == "centroids":
            return self._centroids(at) * for_sites
        arrows = np.zeros((len(own.kept), len(self._names)))
        standardised = own.coefficients * own.lengths[:, None]
        arrows[:, : self.rank] = own.correlations if display == "biplot" else standardised
        every = own.with_aliased(arrows[:, at] * for_arrows, names)
        every.loc[:, at >= self.rank] = 0.0
        return every.iloc[own.kept[own.conditioned :]] if display == "biplot" else every

    def _points_and_weights(
        self, choices: Any, display: str, scaling: Any
    ) -> tuple[pd.DataFrame, Floats]:
        """For `envfit`."""
        fitted = choose("display", display, ("sites", "wa", "lc", "constraints")) in (
            "lc",
            "constraints",
        )
        at = diagrams.chosen_axes(choices, len(self._names))
        points = self._site_scores(at, fitted) * self._multipliers(scaling, at)[1]
        assert self._frame.coded is not None
        table = pd.DataFrame(points, self._frame.coded.index, self._names[at])
        return table, self._held("envfit").model.weights

    def flip(self, axis: str, *more: str) -> Self:
        """The same ordination with some axes reversed, as in ``flip("RDA2")``."""
        signs, own = signs_flipping([axis, *more], self._names), self._regression
        regression = replace(
            own,
            coefficients=own.coefficients * signs[: self.rank],
            correlations=own.correlations * signs[: self.rank],
        )
        return replace(self, _axes=self._axes * signs, _regression=regression)

    def predict(
        self,
        newdata: Data = None,
        type: str = "response",
        *,
        rank: int | str = "full",
        scaling: int | str = "none",
    ) -> Any:
        """Abundances or scores, from the constrained axes if there are any.

        Parameters
        ----------
        newdata
            Constraints; or abundances, for ``"wa"`` and for an ordination with no constraints.
        type
            ``"response"`` gives abundances. A new row's total is unknown, so `cca` gives it as
            shares that sum to 1. ``"lc"`` scores sites by their constraints, and ``"wa"`` by
            their species.
        rank
            How many axes to use.
        scaling
            Of the scores, as for `scores`.
        """
        choose("type", type, ("response", "lc", "wa"))
        most = self.rank or len(self._names)
        is_full = isinstance(rank, str) and rank == "full"
        at = np.arange(most if is_full else whole_number("rank", rank, 1, most))
        multipliers = self._multipliers(scaling, at)[1]
        if type == "lc" and not self.rank:
            raise Error('There are no constrained axes. type="wa" scores sites by their species.')
        if newdata is None and type == "response":
            return self._own_abundances(at)
        if newdata is None:
            return self._labelled(
                self._site_scores(at, type == "lc") * multipliers, self._names[at]
            )
        columns = self._standard.species if type == "response" else self._names[at]

        def finished(scores: Floats) -> Floats:
            return self._profiles(scores, at) if type == "response" else scores * multipliers

        def from_constraints(fit: Ordination, rows: CodedRows) -> pd.DataFrame:
            return rows.matrix(finished(fit._lc_scores(rows)[:, at]), columns)

        if self.rank and type != "wa":
            return for_each_row(self, newdata, from_constraints)
        scores, labels = self._wa_scores(newdata, at)
        return pd.DataFrame(finished(scores), labels, columns)

    def _lc_scores(self, rows: CodedRows) -> Floats:
        own = self._regression
        centred = design_columns(self._frame.design, rows)[own.kept].T - own.means[own.kept]
        return np.asarray(centred @ own.coefficients * self._site_unit)

    def _wa_scores(self, newdata: Data, at: Ints) -> tuple[Floats, pd.Index[Any]]:
        if self._regression.conditioned:
            raise Error('With Condition(), new sites cannot be scored by species. Use type="lc".')
        names = [str(name).strip("`") for name in self._standard.species]
        table = open_source(newdata).collect(names)
        y = named_columns(table, names, "A species").T
        return self._standard.applied(y) @ self._axes[:, at] / self._singular[at], table.index

    def _profiles(self, scores: Floats, at: Ints) -> Floats:
        table = (scores * self._singular[at]) @ self._axes[:, at].T
        return np.asarray(self._standard.center + self._standard.scale * table)

    def _own_abundances(self, at: Ints) -> pd.DataFrame:
        profiles = self._profiles(self._site_scores(at, fitted=True), at)
        return self._labelled(profiles * self._held("This").totals[:, None], self._standard.species)

    def augment(self, newdata: Data = None) -> Any:
        """The data beside ``_fittedRDA1`` and so on, the ``"lc"`` scores in the default scaling.

        With no constraints, they are the sites' scores on the first two axes.
        """
        if not self.rank and newdata is not None:
            raise Error('There are no constraints. Score new sites by predict(newdata, type="wa").')
        at = np.arange(self.rank) if self.rank else diagrams.chosen_axes(None, len(self._names))

        def columns(fit: Ordination, rows: CodedRows) -> pd.DataFrame:
            scores = fit._lc_scores(rows) if fit.rank else fit._site_scores(at, fitted=True)
            return rows.matrix(scores * fit._multipliers(2, at)[1], "_fitted" + fit._names[at])

        return augmented(self, newdata, columns)

    def tidy(self) -> pd.DataFrame:
        """For each ``axis``: its ``eigenvalue``, and its share of what the conditions leave."""
        values = self.eigenvalues.to_numpy()
        shares = values / values.sum()
        columns = {"eigenvalue": values, "percent": shares, "cumulative": shares.cumsum()}
        return pd.DataFrame({"axis": self._names} | columns)

    def glance(self) -> pd.DataFrame:
        """One row: the parts of the `inertia`, ``r_squared`` and ``nobs``."""
        row = {str(name).lower(): value for name, value in self.inertia.items()}
        return pd.DataFrame([row | {"r_squared": self.r_squared, "nobs": self.nobs}])

    def plot(
        self,
        kind: str = "triplot",
        *,
        choices: Any = None,
        display: Any = ("sp", "wa", "cn"),
        scaling: int | str = "species",
        by: Any = None,
        labels: Any = None,
        ellipse: float = False,
        alpha: float | None = None,
        vectors: Any = None,
        p_max: float | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The ``"triplot"`` of sites, species and constraints, or the ``"scree"`` plot.

        Parameters
        ----------
        choices, scaling
            As for `scores`.
        display
            Some of ``"sp"``; ``"wa"`` or ``"lc"``; and ``"cn"`` (centroids for factors and arrows
            for the rest) or ``"bp"`` (arrows for all).
        by, labels
            A vector or a column's name, to mark the sites by and to write beside them.
        ellipse
            True, or a level such as 0.9: the normal ellipse that holds that share of each group.
        alpha
            The opacity of the points.
        vectors, p_max
            An `envfit` to add, and the largest p-value of its variables to show.
        """
        from mvformula.plots.components import scree
        from mvformula.plots.scores import axis_names

        if choose("kind", kind, ("triplot", "scree")) == "scree":
            return scree(self.eigenvalues, ax=ax)
        shown = diagrams.displays(display, DISPLAYS[:4] + DISPLAYS[5:], SHORT_DISPLAYS)
        at = diagrams.chosen_axes(choices, len(self._names))
        layers = {name: self._scores(name, at, scaling) for name in shown}
        arrows = layers.get("biplot")
        if "centroids" in layers and arrows is None and self.rank:
            design = self._frame.design
            arrows = self._scores("biplot", at, scaling)
            alone = zip(design.layout.terms, design.layout.spans, strict=True)
            spans = [span for term, span in alone if len(term) == 1 and term[0].contrast]
            arrows = arrows.drop([x for span in spans for x in design.names[span]], errors="ignore")
        drawn = {
            "sites": layers.get("constraints", layers.get("sites")),
            "species": layers.get("species"),
            "centroids": layers.get("centroids"),
            "arrows": arrows,
        }
        titles = axis_names(self._names[at], self.eigenvalues.iloc[at] / self.inertia["Total"])
        look = {"by": by, "labels": labels, "ellipse": ellipse, "alpha": alpha, "ax": ax}
        return diagrams.diagram(drawn, self._names[at], titles, self._frame, vectors, p_max, **look)

    @property
    def _call(self) -> str:
        options = {"scale": "TRUE"} if self._standard.inertia == "correlations" else {}
        recipe = self._frame.recipe
        many_columns = recipe.formula.left is None and len(self._standard.species) > 10
        return recipe.call(self.method, formula="~." if many_columns else recipe.formula, **options)

    def _blocks(self) -> list[Block]:
        return constrained_summary.blocks_of(self)


def _scaling_number(scaling: Any) -> int:
    if isinstance(scaling, str):
        return SCALINGS.index(match_arg("scaling", scaling, SCALINGS))
    return whole_number("scaling", scaling, -3, 3)
