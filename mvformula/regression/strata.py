"""The analysis of variance with error strata, for split plots and repeated measures.

Let P_k project on the first k terms of Error(). The stratum of term k is the range of
Q_k = P_k - P_(k-1), and what no term spans is "Within". Each stratum has its own regression,

    Q_k y = Q_k X b + e_k

and its terms are tested against its own residuals. The tests are exact where the design is
balanced (Nelder 1965; Chambers, Freeny and Heiberger 1992, in Statistical Models in S, chapter 5).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.anova import effect_sizes
from mvformula.core.frame import ModelFrame, dropped_blocks
from mvformula.core.names import labels
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, CallLine, Heading, Text, Vector
from mvformula.display.numbers import format_number
from mvformula.errors import DataError, Error, LimitError, choose, warn
from mvformula.formula.coded import CodedRows
from mvformula.formula.contrasts import Contrast
from mvformula.formula.design import INTERCEPT, Design
from mvformula.formula.layout import multiplied
from mvformula.formula.terms import Term
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.cell_projection import CellColumns, residuals
from mvformula.numerics.least_squares import LeastSquares
from mvformula.numerics.scatter import out_of_range
from mvformula.numerics.triangular import column_norms, triangle
from mvformula.postfit import design, refit
from mvformula.postfit.means import marginal
from mvformula.postfit.means.basis import Basis
from mvformula.regression import aov_tables
from mvformula.regression.anova import Effects
from mvformula.regression.lm_summary import PERFECT_FIT
from mvformula.regression.responses import stacked
from mvformula.regression.strata_means import strata_basis
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WITHIN = "Within"
# What projecting may leave of a column that has no part in a stratum: of its spread, and its size.
SPREAD_NOISE, SIZE_NOISE = 1e-10, 1e-14
UNBALANCED = (
    "Some cells of Error() are empty or of unequal size, so the F tests are only approximate. "
    "lmer allows for that."
)


@saved("stratum")
@dataclass(frozen=True, eq=False)
class Stratum:
    name: str
    df: int
    """Its dimension."""
    columns: Ints
    """The design's columns that have a part in it."""
    squares: LeastSquares
    """Of those columns."""
    rss: Floats
    """For each response. It is 0 where only rounding is left."""

    @property
    def df_residual(self) -> int:
        return self.df - self.squares.rank

    @property
    def sigma(self) -> Floats:
        return np.asarray(np.sqrt(self.rss / (self.df_residual or np.nan)))

    @property
    def estimated(self) -> Ints:
        """The design's columns that have a coefficient here."""
        return self.columns[self.squares.kept]

    def effects(self, design: Design) -> Effects:
        """Each term given those before it. One that adds nothing here is left out."""
        positions, effects = self.estimated - design.intercept, []
        for label, span in zip(design.recipe.terms.labels, design.layout.spans, strict=True):
            if (own := (span.start <= positions) & (positions < span.stop)).any():
                effects.append((label, self.squares.effects[own]))
        return effects


def stratified(frame: ModelFrame) -> StratifiedAnalysis:
    """What `aov` does with a formula that has ``Error()``."""
    if frame.recipe.weights is not None:
        raise Error("Error() strata cannot have weights. lmer takes them.")
    if not frame.design.specials:
        raise Error("The changed formula has no Error(). Fit it with aov.")
    strata, balanced = strata_of(frame)
    if not balanced:
        warn(UNBALANCED)
    return StratifiedAnalysis(balanced, strata, frame)


def strata_of(frame: ModelFrame) -> tuple[tuple[Stratum, ...], bool]:
    """The regression in each stratum, and whether the cells of Error() are balanced."""
    rows, error = frame.rows("An analysis by strata"), frame.design.specials[0]
    width, left = len(frame.design.columns), _columns_and_responses(frame, rows)
    noise = SPREAD_NOISE * column_norms(left - left.mean(axis=0)) + SIZE_NOISE * column_norms(left)
    names, terms = error.recipe.terms.labels, error.recipe.terms.terms
    named = [(INTERCEPT, ())] * error.intercept + list(zip(names, terms, strict=True))
    spanning: list[CellColumns] = []
    strata, rank = [], 0
    for name, term in named:
        spanning += _cell_columns(rows.specials[0], term)
        before, rank_before = left, rank
        left, rank = residuals(spanning, before)
        if rank > rank_before:
            strata.append(_regression(name, rank - rank_before, before - left, width, noise))
    if rank < rows.count:
        strata.append(_regression(WITHIN, rows.count - rank, left, width, noise))
    balanced = all(np.ptp(np.bincount(x.cells)) == 0 for x in spanning if x.values is None)
    return tuple(strata), balanced


def _columns_and_responses(frame: ModelFrame, rows: CodedRows) -> Floats:
    offset = 0.0 if rows.offset is None else rows.offset
    both = np.column_stack([frame.matrix(), *(y - offset for y in rows.responses)])
    if (beyond := out_of_range(np.abs(both).max(axis=0))).any():
        name = (*frame.design.columns, *frame.design.response_names)[int(beyond.argmax())]
        raise LimitError(f"The size of '{name}' must be from 1e-140 to 1e140. Rescale it.")
    return both


def _cell_columns(rows: CodedRows, term: Term) -> Iterator[CellColumns]:
    """A term of Error(): the cells of its factors, times each product of its numeric columns."""
    cells = np.zeros(rows.count, dtype=np.intp)
    for codes in (rows.codes[at] for at in term if at in rows.codes):
        cells = pd.factorize(cells * (int(codes.max()) + 1) + codes)[0]
    numeric = [at for at in term if at not in rows.codes]
    for numbers in product(*([(at, j) for j in range(len(rows.numbers[at]))] for at in numeric)):
        values = multiplied(rows, numbers, rows.in_table(slice(None))) if numbers else None
        yield CellColumns(cells, None if values is None else values.astype(float))


def _regression(name: str, df: int, part: Floats, width: int, noise: Floats) -> Stratum:
    """Of the responses on the design, from their parts in one stratum."""
    present = column_norms(part) > noise
    columns = np.flatnonzero(present[:width])
    chosen = np.hstack([part[:, columns], part[:, width:] * present[width:]])
    squares = LeastSquares.of(triangle(chosen), noise[columns])
    exact = (squares.rss <= np.square(noise[width:])) | (squares.rank == df)
    return Stratum(name, df, columns, squares, np.where(exact, 0.0, squares.rss))


@saved("aov_strata")
@record
class StratifiedAnalysis(Result):
    """What `aov` returns for a formula with ``Error()``: R's ``aovlist``."""

    is_balanced: bool
    """Whether, in each term of ``Error()``, all the cells have as many rows."""
    _strata: tuple[Stratum, ...]
    _frame: ModelFrame
    _basis: Basis | None = None
    """That of marginal means, once the rows are gone."""

    formula = frame.formula
    nobs = frame.nobs
    term_labels = design.term_labels
    xlevels = design.xlevels
    model_matrix = design.model_matrix
    update = refit.update
    emmeans = marginal.emmeans
    emtrends = marginal.emtrends
    joint_tests = marginal.joint_tests

    @property
    def strata(self) -> list[str]:
        """Their names, from the intercept's to ``"Within"``."""
        return [stratum.name for stratum in self._strata]

    @property
    def coefficients(self) -> dict[str, Any]:
        """Those that each stratum estimates: a Series, or a DataFrame for several responses."""
        design, found = self._frame.design, {}
        for stratum in self._strata:
            names = labels(design.columns[at] for at in stratum.estimated.tolist())
            values = stratum.squares.coefficients[stratum.squares.kept]
            table = pd.DataFrame(values, names, labels(design.response_names))
            found[stratum.name] = table if values.shape[1] > 1 else pd.Series(values[:, 0], names)
        return found

    def summary(self) -> StrataSummary:
        """A table for each stratum, in which each term is tested given those before it."""
        design, shown = self._frame.design, self._shown
        tables = []
        for stratum in shown:
            notes = [PERFECT_FIT * bool(stratum.df_residual and not x) for x in stratum.rss]
            width = len(INTERCEPT) * (design.intercept and 0 in stratum.columns)
            tables.append(aov_tables.tables(design, stratum.effects(design), stratum, notes, width))
        return StrataSummary(tuple(x.name for x in shown), tuple(tables), self._frame.dropped)

    def tidy(self) -> pd.DataFrame:
        """The rows of `summary`, with their strata."""
        return self.summary().tidy()

    def glance(self) -> pd.DataFrame:
        """The residual standard error of each stratum, and of each response."""
        rows = [
            {"stratum": x.name, "response": name, "sigma": sigma, "deviance": rss}
            | {"df_residual": x.df_residual, "nobs": self.nobs}
            for x in self._shown
            for name, sigma, rss in zip(
                self._frame.design.response_names, x.sigma, x.rss, strict=True
            )
        ]
        return pd.DataFrame(rows)

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """A bar for the mean square of each row of `summary`."""
        from mvformula.plots.estimates import bars

        table = self.tidy()
        names = table[[x for x in ("response", "stratum", "term") if x in table]]
        return bars(table["meansq"], names.agg(": ".join, axis=1), ylabel="Mean Sq", ax=ax)

    @property
    def _shown(self) -> list[Stratum]:
        """R leaves out the intercept's stratum."""
        shown = list(self._strata[self._frame.design.specials[0].intercept :])
        if not shown:
            raise DataError("One row has no variance to analyse.")
        return shown

    def _blocks(self) -> Sequence[Block]:
        design = self._frame.design
        blocks: list[Block] = [BLANK, CallLine(self._frame.recipe.call("aov"))]
        if design.specials[0].intercept:
            means = self._strata[0].squares.coefficients[0]
            grand: Block = Text(f"Grand Mean: {format_number(means[0])}", {"grand_mean": means[0]})
            if len(means) > 1:
                grand = Vector(means, design.response_names, title="Grand Means:")
            blocks += [BLANK, grand]
        for number, stratum in enumerate(self._strata[design.specials[0].intercept :], 1):
            effects, squares = stratum.effects(design), stratum.squares
            notes = aov_tables.estimation_notes(squares)
            blocks += [BLANK, Heading(f"Stratum {number}: {stratum.name}"), BLANK]
            blocks += aov_tables.terms_blocks(design, effects, stratum, notes if effects else [])
        return blocks

    def _refit(self, frame: ModelFrame) -> StratifiedAnalysis:
        return stratified(frame)

    def _means_basis(self) -> Basis:
        if self._basis:
            return self._basis
        summed = self._frame.under(self._frame.design.with_contrasts(Contrast("contr.sum")))
        return strata_basis(summed, strata_of(summed)[0])

    def _for_saving(self) -> StratifiedAnalysis:
        with suppress(Error):
            return replace(self, _basis=self._means_basis())
        return self

    _function = "aov with Error()"


@saved("strata_summary")
@record
class StrataSummary(Result):
    """A table for each stratum. Index it by ``"Within"``, R's ``"Error: Within"``, or from 0."""

    names: tuple[str, ...]
    """Of the strata."""
    _tables: tuple[Any, ...]
    _dropped: int = 0

    def __getitem__(self, stratum: str | int) -> Any:
        name = stratum.removeprefix("Error: ") if isinstance(stratum, str) else stratum
        chosen = choose("stratum", name, [*self.names, *range(len(self))])
        return self._tables[chosen if isinstance(chosen, int) else self.names.index(chosen)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def tidy(self) -> pd.DataFrame:
        """The tables one below another, with broom's columns."""
        return stacked([table.tidy() for table in self._tables], self.names, "stratum")

    def effect_sizes(self) -> pd.DataFrame:
        """Those of `AnovaTable.effect_sizes`, each against the residuals of its own stratum.

        As in R's effectsize, omega squared also allows for the variation in the first stratum.
        """
        table = self.tidy()
        if "response" in table:
            raise Error("Effect sizes are of one response. Fit it by itself.")
        errors = table[table.term == "Residuals"].set_index("stratum").reindex(self.names)
        terms = table[table.term != "Residuals"].set_index(["stratum", "term"])
        own, first = errors.loc[terms.index.get_level_values(0)], errors.iloc[0]
        others = own.sumsq * (own.index != self.names[0]) + first.sumsq + first.meansq
        residual = own.sumsq.to_numpy(), own.meansq.to_numpy()
        return effect_sizes(terms.sumsq, terms.df, *residual, table.sumsq.sum(), others.to_numpy())

    def _blocks(self) -> Sequence[Block]:
        blocks: list[Block] = []
        for name, table in zip(self.names, self._tables, strict=True):
            blocks += [BLANK, Heading(f"Error: {name}"), *table._blocks()]
        return blocks + dropped_blocks(self._dropped)
