"""Columns of mixed kinds, coded for Gower's (1971) distance as R's ``cluster::daisy`` reads them.

The distance between two rows is a mean, perhaps weighted, of a term for each column that both
have a value in:

    numbers, dates    |x - y| / the column's range
    ordered factors   the same, for the positions of the levels
    factors, text     0 if they are equal, else 1
    logicals          the same, but the column does not count where both are false
"""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from mvformula.core.arguments import vector
from mvformula.core.frame import Data, ModelFrame, RowOptions, coded_rows, refuse_unknown_options
from mvformula.errors import DataError, Error, FormulaError
from mvformula.formula import roles
from mvformula.formula.coded import CodedRows
from mvformula.formula.evaluated import is_logical, numeric_columns
from mvformula.formula.formula import is_formula
from mvformula.formula.recipe import prepare
from mvformula.numerics.arrays import LARGEST_VALUE, Floats
from mvformula.numerics.gower_kernel import ABSENT
from mvformula.sources import values


def read_mixed(
    formula: Any, data: Data, weights: Any, **rows: Unpack[RowOptions]
) -> tuple[ModelFrame, Floats, Floats | None]:
    """The rows, complete or not; their coded columns, one to a row; and any weights of those."""
    refuse_unknown_options(rows)
    if not is_formula(formula) and (formula is None or data is None):
        formula, data = "~ .", formula if data is None else data
    recipe, source = prepare(formula, data, roles.TERMS_ALONE, **rows)
    if any(len(term) > 1 for term in recipe.terms.terms):
        raise FormulaError("Gower's distance takes columns joined by +, and no interactions.")
    # The variables are read as they are, so the design needs no terms, and no contrasts.
    uncoded = replace(recipe, terms=replace(recipe.terms, terms=()))
    design, used = coded_rows(uncoded, source, keep_incomplete=True)
    names = [recipe.labels[at] for at in recipe.terms.used]
    coded = [_coded(used.evaluated.values[at], recipe.labels[at], used) for at in recipe.terms.used]
    if weights is not None:
        weights = vector(weights, names, "weights")
        if weights.min() < 0 or not weights.any():
            raise Error("weights must not be negative, nor all zero.")
        weights = np.repeat(weights / weights.max(), list(map(len, coded)))
    frame = ModelFrame(design, used.count, used.count, used.offered - used.count, {}, coded=used)
    return frame, np.array([column for own in coded for column in own]), weights


def _coded(value: values.Value, name: str, rows: CodedRows) -> list[Floats]:
    if isinstance(value, values.Strings | values.Factor):
        codes = rows.take(value.codes)
        if isinstance(value, values.Strings):
            counts = values.level_counts(codes, len(value.labels))
            values.refuse_misread_numbers(name, value.labels, counts.tolist())
        levels = np.where(codes < 0, np.nan, codes.astype(float))
        is_ordered = isinstance(value, values.Factor) and value.levels.ordered
        return [_over_range(levels, name) if is_ordered else levels]
    columns = [rows.take(x).astype(float) for x in numeric_columns(value, name, "")]
    if is_logical(value):
        return [np.where(x == 0, ABSENT, x) for x in columns]
    return [_over_range(x, name) for x in columns]


def _over_range(column: Floats, name: str) -> Floats:
    low, high = np.fmin.reduce(column), np.fmax.reduce(column)
    if max(-low, high) > LARGEST_VALUE:
        raise DataError(f"'{name}' is infinite, or past 1e140, in some rows. Make them missing.")
    return np.asarray((column - low) / (high - low or 1))
