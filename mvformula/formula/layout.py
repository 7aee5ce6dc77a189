"""The columns of a design after the intercept: computing them, and multiplying by them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mvformula.formula.coded import CodedRows
from mvformula.formula.coding import coding_table
from mvformula.formula.contrasts import DUMMIES, TREATMENT, Contrast
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.memory import allocate
from mvformula.numerics.reduction import Rows, block_rows, length, pick
from mvformula.numerics.threads import map_threads, split

FEW_ROWS = 512
# From so many levels, a factor costs less as the means of its levels than as columns.
MANY_LEVELS = 300

Product: TypeAlias = tuple[tuple[int, int], ...]
"""The numeric columns that multiply into a design column, each as (variable, column)."""


class Part(NamedTuple):
    """A variable within a term."""

    variable: int
    size: int
    """Its levels, or its columns if it is numeric."""
    contrast: Contrast | None

    @property
    def width(self) -> int:
        return self.contrast.width(self.size) if self.contrast else self.size


def leftmost_fastest(choices: Sequence[Iterable[Any]]) -> list[tuple[Any, ...]]:
    return [picked[::-1] for picked in product(*choices[::-1])]


def cell_numbers(frame: CodedRows, factors: Sequence[Part], rows: Rows) -> Ints:
    """Each row's place in the cross of the factors."""
    cells = pick(frame.codes[factors[-1].variable], rows).astype(np.intp)
    for part in factors[-2::-1]:
        cells *= part.size
        cells += pick(frame.codes[part.variable], rows)
    return cells


def multiplied(frame: CodedRows, numbers: Product, rows: Rows) -> NDArray[Any]:
    """A product of numeric columns, on rows counted in the table."""
    value, *others = (pick(frame.numbers[variable][at], rows) for variable, at in numbers)
    for other in others:
        value = np.multiply(value, other, dtype=float)
    return value


class CodedTerm(NamedTuple):
    columns: slice
    factors: list[Part]
    table: Floats
    by_product: dict[Product, list[int]]
    """The term's columns, counted within it, that each product multiplies."""


@dataclass(frozen=True)
class Layout:
    terms: tuple[tuple[Part, ...], ...]

    @cached_property
    def spans(self) -> list[slice]:
        """Each term's columns."""
        spans, start = [], 0
        for term in self.terms:
            spans.append(slice(start, start := start + prod(part.width for part in term)))
        return spans

    @property
    def width(self) -> int:
        return int(self.spans[-1].stop) if self.terms else 0

    @cached_property
    def factors(self) -> list[Part]:
        found = {part.variable: part for term in self.terms for part in term if part.contrast}
        return list(found.values())

    @cached_property
    def large_factor(self) -> int | None:
        """The position of a term that is the indicators of many levels, and in no interaction."""
        if not any(part.size >= MANY_LEVELS for part in self.factors):
            return None
        uses = Counter(part.variable for term in self.terms for part in term)
        sizes = {
            at: part.size
            for at, (part, *others) in enumerate(self.terms)
            if not others and uses[part.variable] == 1 and part.contrast in (TREATMENT, DUMMIES)
        }
        # Not always the largest, so that blocks of the same data choose alike.
        enough = max(MANY_LEVELS, 0.8 * max(sizes.values(), default=0))
        return next((at for at, size in sizes.items() if size >= enough), None)

    @cached_property
    def beside_large_factor(self) -> Layout:
        return Layout(tuple(x for at, x in enumerate(self.terms) if at != self.large_factor))

    def absorbed(self, intercept: bool) -> Part | None:
        """The large factor, if with any intercept it gives each level a constant of its own."""
        if self.large_factor is None:
            return None
        (factor,) = self.terms[self.large_factor]
        return factor if (factor.contrast == TREATMENT) == intercept else None

    @property
    def large_span(self) -> slice:
        assert self.large_factor is not None
        return self.spans[self.large_factor]

    @cached_property
    def products(self) -> list[Product]:
        """For each column."""
        products: list[Product] = []
        for term in self.terms:
            own: list[Product] = [()]
            for part in term:
                if part.contrast:
                    own *= part.width
                else:
                    own = [(*x, (part.variable, at)) for at in range(part.size) for x in own]
            products += own
        return products

    @cached_property
    def coded_terms(self) -> list[CodedTerm]:
        coded = []
        for term, span in zip(self.terms, self.spans, strict=True):
            if factors := [part for part in term if part.contrast]:
                by_product: dict[Product, list[int]] = {}
                for at, numbers in enumerate(self.products[span]):
                    by_product.setdefault(numbers, []).append(at)
                table = coding_table(tuple((part.size, part.contrast) for part in term))
                coded.append(CodedTerm(span, factors, table, by_product))
        return coded

    @cached_property
    def _plain_terms(self) -> list[tuple[tuple[Part, ...], slice]]:
        pairs = zip(self.terms, self.spans, strict=True)
        return [(term, span) for term, span in pairs if not any(part.contrast for part in term)]

    @cached_property
    def plain_columns(self) -> list[int]:
        """The columns that involve no factor."""
        return [at for _, span in self._plain_terms for at in range(span.start, span.stop)]

    def _plain_values(self, frame: CodedRows, in_table: Rows) -> Iterator[NDArray[Any]]:
        for term, span in self._plain_terms:
            if len(term) == 1:
                for column in frame.numbers[term[0].variable]:
                    yield pick(column, in_table)
            else:
                for numbers in self.products[span]:
                    yield multiplied(frame, numbers, in_table)

    def _fill_plain(
        self, frame: CodedRows, in_table: Rows, origin: Floats, out: Floats, places: Sequence[int]
    ) -> None:
        """Write the plain columns, less their origin, as the rows ``places`` of ``out``."""
        plain, values = self.plain_columns, self._plain_values(frame, in_table)
        # With few rows, a subtraction for each column would cost more than the arithmetic.
        if len(out) == len(plain) > 0 and length(in_table) <= FEW_ROWS and out.flags.c_contiguous:
            np.concatenate(list(values), out=out.reshape(-1))
            out -= origin[plain, None]
        else:
            for at, place, value in zip(plain, places, values, strict=True):
                np.subtract(value, origin[at], out=out[place])

    def fill(self, frame: CodedRows, rows: Rows, origin: Floats, out: Floats) -> None:
        """Write each column's ``rows``, less its origin, as a row of ``out``."""
        in_table = frame.in_table(rows)
        self._fill_plain(frame, in_table, origin, out, self.plain_columns)
        for term in self.coded_terms:
            block = out[term.columns]
            term.table.take(cell_numbers(frame, term.factors, rows), axis=1, out=block, mode="clip")
            for numbers, columns in term.by_product.items():
                if numbers:
                    whole = len(columns) == len(block)
                    block[slice(None) if whole else columns] *= multiplied(frame, numbers, in_table)
            if origin[term.columns].any():
                block -= origin[term.columns, None]

    def columns(self, frame: CodedRows, intercept: bool = False) -> Floats:
        """The whole design, one column to a row, so that its transpose is the usual matrix."""
        out = allocate((self.width + intercept, frame.count), "The design matrix", "")
        out[:intercept] = 1
        origin = np.zeros(self.width)
        # No block is read again, so they may be as tall as those of one column.
        _over_blocks(frame, 1, lambda rows: self.fill(frame, rows, origin, out[intercept:, rows]))
        return out

    def map_blocks(
        self,
        frame: CodedRows,
        origin: Floats,
        compute: Callable[[Floats, slice], Floats],
        size: int,
    ) -> Floats:
        """``size`` numbers for each row, in linear memory and on every core.

        ``compute(x, rows)`` gets a block of the design less ``origin``, one column to a row of
        ``x``, and answers in the same way. The result has one row for each row used.
        """
        out = allocate((size, frame.count), "The result", "Give fewer rows at a time.")

        def work(rows: slice) -> None:
            block = np.empty((self.width, length(rows)))
            self.fill(frame, rows, origin, block)
            out[:, rows] = compute(block, rows)

        _over_blocks(frame, max(self.width, size), work)
        return out.T

    def times(self, frame: CodedRows, matrix: Floats, origin: Floats) -> Floats:
        """``(design - origin) @ matrix``. A factor costs one look-up, however many its levels."""
        if self.large_factor is not None:
            return self._times_with_large_factor(
                frame, matrix, origin, *self.terms[self.large_factor]
            )
        plain = self.plain_columns
        out = np.empty((matrix.shape[1], frame.count))
        slopes = (matrix if len(plain) == len(matrix) else matrix[plain]).T
        constant, effects = np.zeros((len(out), 1)), []
        for term in self.coded_terms:
            own = matrix[term.columns]
            constant[:, 0] -= origin[term.columns] @ own
            for numbers, columns in term.by_product.items():
                effects.append((term.factors, numbers, own[columns].T @ term.table[columns]))

        def work(rows: slice) -> None:
            in_table, block = frame.in_table(rows), np.empty((len(plain), length(rows)))
            self._fill_plain(frame, in_table, origin, block, range(len(plain)))
            total = np.matmul(slopes, block, out=out[:, rows])
            for factors, numbers, by_cell in effects:
                effect = by_cell.take(cell_numbers(frame, factors, rows), axis=1)
                total += effect * multiplied(frame, numbers, in_table) if numbers else effect
            if effects:
                total += constant

        _over_blocks(frame, max(len(plain), len(out)), work)
        return out.T

    def _times_with_large_factor(
        self, frame: CodedRows, matrix: Floats, origin: Floats, factor: Part
    ) -> Floats:
        span = self.large_span
        others = np.delete(matrix, span, axis=0), np.delete(origin, span)
        values = self.beside_large_factor.times(frame, *others)
        by_level = np.pad(matrix[span], [(factor.size - factor.width, 0), (0, 0)])
        values += (by_level - origin[span] @ matrix[span])[frame.codes[factor.variable]]
        return values


def _over_blocks(frame: CodedRows, width: int, work: Callable[[slice], None]) -> None:
    def quietly(rows: slice) -> None:
        with np.errstate(all="ignore"):  # Infinite new data give NaN, as in R.
            work(rows)

    map_threads(quietly, split(frame.count, block_rows(width)))
