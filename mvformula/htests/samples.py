"""What a test is given, as a formula and a table or as vectors: samples, pairs or groups."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mvformula.core.frame import Data, RowOptions, refuse_no_rows, refuse_unknown_options
from mvformula.core.variables import Variables, read_formula
from mvformula.errors import DataError, Error, FormulaError, abridged, choose, listing
from mvformula.formula.formula import is_formula
from mvformula.formula.recipe import NA_ACTIONS
from mvformula.numerics.arrays import LARGEST_VALUE, Floats, Ints
from mvformula.sources.convert import to_value
from mvformula.sources.table import DataTable
from mvformula.sources.values import Matrix, Numbers, Value, missing


def read_vectors(vectors: Mapping[str, Any], rows: RowOptions) -> Variables:
    """Vectors of one length, by their arguments' names. A row with a gap in any is dropped."""
    for argument, vector in vectors.items():
        if isinstance(vector, str | set | dict) or not _has_length(vector):
            raise Error(
                f"{argument} must be a vector, not {abridged(vector)}. Give the columns "
                "themselves, or a formula such as 'y ~ g' and a table."
            )
    names = [vector_name(x, argument) for argument, x in vectors.items()]
    if len({len(vector) for vector in vectors.values()}) > 1:
        lengths = " and ".join(f"{len(vector):,}" for vector in vectors.values())
        raise DataError(f"{listing(names)} must have the same length, not {lengths}.")
    first = next((DataTable(x) for x in vectors.values() if isinstance(x, pd.Series)), None)
    values = [
        to_value(vector if first is None else first.align(vector), name)
        for name, vector in zip(names, vectors.values(), strict=True)
    ]
    absent = list(map(missing, values))
    gaps = {name: int(x.sum()) for name, x in zip(names, absent, strict=True) if x.any()}
    na_action = str(rows.get("na_action", "omit")).removeprefix("na.").removeprefix("na_")
    if choose("na_action", na_action, NA_ACTIONS) == "fail" and gaps:
        raise DataError(f"There are missing values in {listing(gaps)}, and na_action is 'fail'.")
    kept = np.flatnonzero(~np.logical_or.reduce(absent)) if gaps else None
    dropped = 0 if kept is None else len(values[0]) - len(kept)
    refuse_no_rows(len(values[0]) - dropped, dropped, gaps)
    return Variables(names, values, kept, dropped)


def vector_name(vector: Any, argument: str) -> str:
    return str(getattr(vector, "name", None) or argument)


def _has_length(given: Any) -> bool:
    return isinstance(given, Sized) and getattr(given, "ndim", 1) > 0


def formula_variables(
    x: Any, y: Any, data: Data, rows: RowOptions, specials: tuple[str, ...] = ()
) -> Variables | None:
    """None if ``x`` is no formula. After a formula, the table may stand in the place of ``y``."""
    if "B" in rows:
        raise Error("Write B as b.")
    refuse_unknown_options(rows)
    if not is_formula(x):
        if data is not None or rows.get("subset") is not None:
            raise Error(
                "data= and subset= go with a formula, such as 'y ~ g', and not with vectors."
            )
        return None
    if y is not None and data is not None:
        raise Error("After a formula, give one table.")
    return read_formula(x, y if data is None else data, rows, specials)


def read_variables(x: Any, y: Any, data: Data, rows: RowOptions) -> Variables:
    """The variables of a formula, or one vector, or two of the same length."""
    vectors = {"x": x} if y is None else {"x": x, "y": y}
    return formula_variables(x, y, data, rows) or read_vectors(vectors, rows)


@dataclass(frozen=True, eq=False)
class Groups:
    """Values, each in one of several groups. No group is empty."""

    values: Floats
    codes: Ints
    sizes: Ints
    labels: tuple[str, ...]
    response: str
    factor: str
    dropped: int

    def split(self) -> list[Floats]:
        """Each group's values, in the order of the rows."""
        # NumPy sorts narrow integers by counting.
        order = np.argsort(self.codes.astype(np.min_scalar_type(len(self.labels))), kind="stable")
        return np.split(self.values.take(order), np.cumsum(self.sizes)[:-1])

    def moments(self) -> tuple[Floats, Floats]:
        """Each group's mean, and its sum of squares about that."""
        # About one of its own values, a constant group is exactly zero.
        origins = np.empty(len(self.labels))
        origins[self.codes] = self.values
        deviations = self.values - origins.take(self.codes)
        means = np.bincount(self.codes, deviations) / self.sizes
        deviations -= means.take(self.codes)
        squares = np.bincount(self.codes, np.square(deviations, out=deviations))
        return origins + means, np.asarray(squares, dtype=float)

    def refuse_lone_rows(self) -> None:
        if lone := [self.labels[at] for at in np.flatnonzero(self.sizes < 2)]:
            raise DataError(
                f"Each group needs at least 2 rows, and {listing(lone)} of '{self.factor}' has 1."
            )

    def refuse_constant(self, squares: Floats) -> None:
        if constant := [self.labels[at] for at in np.flatnonzero(squares == 0)]:
            raise DataError(
                f"'{self.response}' is constant in the group {listing(constant)} of "
                f"'{self.factor}', and this test needs each group to vary."
            )


def groups_of(variables: Variables, *, ranked: bool = False) -> Groups:
    """The first variable, in the groups that the others make together."""
    factors = [variables.factor(at) for at in range(1, len(variables.names))]
    codes, labels = factors[0].codes.astype(np.intp, copy=False), list(factors[0].labels)
    for factor in factors[1:]:
        cells, codes = np.unique(
            factor.codes.astype(np.intp) * len(labels) + codes, return_inverse=True
        )
        pairs = (divmod(cell, len(labels)) for cell in cells.tolist())
        labels = [f"{labels[earlier]}.{factor.labels[own]}" for own, earlier in pairs]
    sizes = np.bincount(codes, minlength=len(labels))
    if not (used := sizes > 0).all():
        codes, labels = (np.cumsum(used) - 1)[codes], [labels[at] for at in np.flatnonzero(used)]
    response, factor_name = variables.names[0], " * ".join(variables.names[1:])
    if len(labels) < 2:
        raise DataError(f"'{factor_name}' has only the group {listing(labels)} in the rows used.")
    values = variables.numbers(0, ranked=ranked)
    return Groups(
        values, codes, sizes[used], tuple(labels), response, factor_name, variables.dropped
    )


def read_groups(
    x: Any,
    g: Any,
    data: Data,
    rows: RowOptions,
    *,
    ranked: bool = False,
    crossed: bool = False,
    keep_gaps: bool = False,
) -> Groups:
    """``"y ~ g"``; values and their groups; or a list, dict or DataFrame of samples.

    If groups may be ``crossed``, the formula may have several factors. ``keep_gaps`` leaves
    missing values in their places.
    """

    def rows_of(variables: Variables) -> Variables:
        return variables.with_gaps_in_first() if keep_gaps else variables

    if variables := formula_variables(x, g, data, rows):
        count = len(variables.names)
        if not variables.has_response or count < 2 or (count > 2 and not crossed):
            raise FormulaError(
                f"Write 'y ~ g', not '{x}'. Join several factors with interaction()."
            )
        return groups_of(rows_of(variables), ranked=ranked)
    if g is not None:
        return groups_of(rows_of(read_vectors({"x": x, "g": g}, rows)), ranked=ranked)
    listed = dict(enumerate(x, 1)) if isinstance(x, list | tuple) else x
    if not isinstance(listed, Mapping | pd.DataFrame) or len(listed.keys()) < 2:
        raise Error("Give a formula 'y ~ g', values and their groups, or a list of samples.")
    each = [read_vectors({f"Sample {label}": sample}, rows) for label, sample in listed.items()]
    samples = [rows_of(variables).numbers(0, ranked=ranked) for variables in each]
    sizes = np.array(list(map(len, samples)))
    codes = np.repeat(np.arange(len(samples)), sizes)
    dropped = sum(variables.dropped for variables in each)
    return Groups(
        np.concatenate(samples), codes, sizes, tuple(map(str, listed)), "x", "sample", dropped
    )


@dataclass(frozen=True, eq=False)
class Samples:
    """One sample or two. Pairs are one sample, of their differences."""

    x: Floats
    y: Floats | None
    name: str
    dropped: int
    paired: bool = False
    labels: tuple[str, ...] = ()
    """Of the two groups, if a factor made them."""

    @property
    def nobs(self) -> int:
        return len(self.x) + (0 if self.y is None else len(self.y))


def read_samples(
    x: Any, y: Any, data: Data, rows: RowOptions, *, paired: bool = False, ranked: bool = False
) -> Samples:
    """``"y ~ g"``, ``"y ~ 1"`` or ``"Pair(a, b) ~ 1"``; or one vector or two."""
    if variables := formula_variables(x, y, data, rows, ("Pair",)):
        return _samples_of_formula(variables, paired, ranked)
    if paired:
        return _differences(read_vectors({"x": x, "y": y}, rows), ranked)
    first = read_vectors({"x": x}, rows)
    one = Samples(first.numbers(0, ranked=ranked), None, first.names[0], first.dropped)
    if y is None:
        return one
    second = read_vectors({"y": y}, rows)
    name, dropped = f"{one.name} and {second.names[0]}", one.dropped + second.dropped
    return Samples(one.x, second.numbers(0, ranked=ranked), name, dropped)


def read_sample(x: Any, data: Data, rows: RowOptions, *, ranked: bool = False) -> Samples:
    """One vector, ``"~ y"`` or ``"y ~ 1"``."""
    samples = read_samples(x, None, data, rows, ranked=ranked)
    if samples.y is not None:
        raise FormulaError("This takes one sample, as in 'y ~ 1'. Choose a group with subset=.")
    return samples


def _samples_of_formula(variables: Variables, paired: bool, ranked: bool) -> Samples:
    names, recipe = variables.names, variables.recipe
    assert recipe is not None
    if recipe.paired and isinstance(both := variables.values[0], Matrix):
        if len(both.columns) != 2:
            raise DataError("Each side of Pair() must be one column.")
        values: list[Value] = [Numbers(column) for column in both.columns]
        pairs = _differences(replace(variables, names=names * 2, values=values), ranked)
        return replace(pairs, name=names[0])
    if paired:
        raise Error(
            "A formula with groups does not say which rows are pairs. Write 'Pair(a, b) ~ 1', "
            "or give two vectors with paired=True."
        )
    if len(names) == 1:
        return Samples(variables.numbers(0, ranked=ranked), None, names[0], variables.dropped)
    if len(names) != 2 or not variables.has_response:
        raise FormulaError(f"Write 'y ~ g', 'y ~ 1' or 'Pair(a, b) ~ 1', not '{recipe.formula}'.")
    groups = groups_of(variables, ranked=ranked)
    if len(groups.labels) != 2:
        raise DataError(
            f"This test compares 2 groups, and '{groups.factor}' has {len(groups.labels):,}: "
            f"{listing(groups.labels)}. Choose two with subset=."
        )
    x, y = groups.split()
    return Samples(x, y, " by ".join(names), groups.dropped, labels=groups.labels)


def _differences(pairs: Variables, ranked: bool) -> Samples:
    are_numbers = all(isinstance(value, Numbers) for value in pairs.values)
    with np.errstate(invalid="ignore", over="ignore"):
        differences = pairs.numbers(0, ranked=are_numbers) - pairs.numbers(1, ranked=are_numbers)
    if not ranked and not np.einsum("i,i", differences, differences) <= LARGEST_VALUE**2:
        raise DataError(f"{listing(dict.fromkeys(pairs.names))} has infinite or enormous values.")
    if ranked and np.isnan(differences).any():
        raise DataError("Both values of a pair are infinite, so it has no difference.")
    return Samples(differences, None, " and ".join(pairs.names), pairs.dropped, paired=True)
