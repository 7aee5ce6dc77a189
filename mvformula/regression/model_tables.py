"""The tables of effects and of means that go with an analysis of variance.

A term's effect in a cell is the mean there of what the term adds to the fitted values, after the
terms before it. Its mean adds the grand mean and the effects of the terms that it contains. With r
rows in each cell, an effect has the standard error sigma / sqrt(r), and a difference of two means
sqrt(2) times that (Chambers, Freeny and Heiberger 1992, in Statistical Models in S, chapter 5).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvformula.core.result import record
from mvformula.display.blocks import BLANK, Block, Table, Text, Vector
from mvformula.display.numbers import format_number, format_numbers, zapsmall
from mvformula.display.printable import Printable
from mvformula.display.slices import slices
from mvformula.errors import DataError, Error, choose, flag, listing, match_arg
from mvformula.formula.coded import CodedRows
from mvformula.formula.layout import cell_numbers
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.triangular import solve
from mvformula.regression.lm_protocol import LinearFit

DIGITS = 4


class TermTable(NamedTuple):
    """Each factor of a term is an axis."""

    factors: list[str]
    levels: list[Sequence[str]]
    values: Floats
    replicates: Ints

    @property
    def is_even(self) -> bool:
        return not np.ptp(self.replicates)


def model_tables(fit: LinearFit, type: str = "effects", *, se: bool = False) -> ModelTables:
    """Each term's ``"effects"`` or ``"means"`` by level, as R's ``model.tables`` gives them.

    ``se`` adds standard errors, if each term's cells have equal counts. If they have not, the
    tables depend on the order of the terms, and `emmeans` is the better guide.
    """
    of_means = match_arg("type", type, ("effects", "means")) == "means"
    design, rows = fit._frame.design, fit._frame.rows("A table of effects")
    terms = dict(zip(design.recipe.terms.labels, design.layout.terms, strict=True))
    if numeric := [x for x, term in terms.items() if not all(part.contrast for part in term)]:
        raise DataError(f"model_tables is for factors, and not {listing(numeric)}. Use emmeans.")
    if rows.weights is not None or rows.offset is not None or not design.intercept:
        raise DataError("model_tables needs an intercept, and no weights or offset. Use emmeans.")
    added, mean = _added_by_terms(fit, rows), float(np.mean(rows.responses[0], dtype=float))
    held = [{part.variable for part in term} for term in terms.values()]
    tables = {}
    for at, (label, term) in enumerate(terms.items()):
        if not added[:, at].any():  # Earlier terms explain all its columns.
            continue
        values = added[:, at]
        if of_means:
            values = mean + added[:, [own <= held[at] for own in held]].sum(axis=1)
        cells, shape = cell_numbers(rows, term, slice(0, rows.count)), [x.size for x in term]
        counts = np.bincount(cells, minlength=np.prod(shape))
        means = np.bincount(cells, values, len(counts)) / np.where(counts, counts, np.nan)
        factors = [design.variable(part.variable) for part in term]
        tables[label] = TermTable(
            [factor.name for factor in factors],
            [factor.levels.labels for factor in factors],
            means.reshape(shape, order="F"),
            counts.reshape(shape, order="F"),
        )
    if flag("se", se) and (uneven := [x for x, table in tables.items() if not table.is_even]):
        raise Error(f"The cells of {listing(uneven)} differ in size. emmeans gives their errors.")
    sigma = float(fit._solution.sigma[0]) if se else None
    return ModelTables(tables, mean if of_means else None, sigma)


def _added_by_terms(fit: LinearFit, rows: CodedRows) -> Floats:
    """For each row, what each term adds to the fitted value of the terms before it."""
    layout, squares = fit._frame.design.layout, fit._squares
    effects = np.zeros((squares.rank, len(layout.terms)))
    for at, span in enumerate(layout.spans):
        own = (span.start < squares.kept) & (squares.kept <= span.stop)
        effects[own, at] = squares.effects[own, 0]
    b = np.zeros((squares.width, len(layout.terms)))
    b[squares.kept] = solve(squares.factor[: squares.rank, : squares.rank], effects)
    return layout.times(rows, b[1:], fit._solution.origin)


@record
class ModelTables(Printable):
    """What an `aov`'s ``model_tables()`` returns. Index it by a term for that term's Series."""

    _tables: dict[str, TermTable]
    grand_mean: float | None
    """``None`` for effects."""
    _sigma: float | None

    def __getitem__(self, term: str) -> pd.Series[float]:
        table = self._tables[choose("term", term, self._tables)]
        index = pd.MultiIndex.from_product(table.levels, names=table.factors)
        return pd.Series(
            table.values.flatten(), index if index.nlevels > 1 else index.get_level_values(0)
        )

    @property
    def se(self) -> pd.Series[float] | None:
        """By term: of an effect, or of a difference of two means."""
        if self._sigma is None:
            return None
        variance = self._sigma**2 * (1 if self.grand_mean is None else 2)
        return (variance / self._replicates) ** 0.5

    @property
    def _replicates(self) -> pd.Series[Any]:
        return pd.Series(
            {x: table.replicates.max() for x, table in self._tables.items()}, dtype=int
        )

    def _blocks(self) -> Sequence[Block]:
        blocks: list[Block] = [Text("Tables of effects")]
        if (mean := self.grand_mean) is not None:
            blocks = [Text(f"Tables of means\nGrand mean\n\n{format_number(mean)}", {"mean": mean})]
        for label, table in self._tables.items():
            blocks += [BLANK, Text(f" {label}"), *_table_blocks(table)]
        if (errors := self.se) is not None:
            title = "of effects" if mean is None else "for differences of means"
            cells = [format_numbers(errors.tolist(), DIGITS), list(map(str, self._replicates))]
            shown = pd.DataFrame([errors, self._replicates], pd.Index(["", "replic."]))
            blocks += [BLANK, Table(shown, title=f"Standard errors {title}", cells=cells)]
        return blocks


def _table_blocks(table: TermTable) -> list[Block]:
    """Cells of unequal size have a line of their replicates below their values."""
    values, (down, *others) = table.values, table.levels
    if not (others or table.is_even):
        both = np.array([zapsmall(values.tolist()), table.replicates])
        return [Table(both, ["", "rep"], down, digits=DIGITS)]
    if not table.is_even:
        values = np.stack([values, table.replicates], axis=1).reshape(-1, *values.shape[1:])
        down = [label for level in down for label in (level, "rep")]
    rounded = zapsmall(values.ravel().tolist(), DIGITS)
    if not others:
        return [Text(table.factors[0]), Vector(rounded, down)]
    texts = np.reshape(format_numbers(rounded, na=""), values.shape)
    return slices(values, texts, table.factors, [down, *others], align="left")
