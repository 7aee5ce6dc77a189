"""The model frame: a formula's design and the rows that it uses, for methods that need rows."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeAlias, TypedDict, Unpack

import numpy as np

from mvformula.core.result import attribute
from mvformula.display.blocks import Block, Text
from mvformula.errors import DataError, refuse_unknown
from mvformula.formula.coded import CodedRows
from mvformula.formula.design import Design
from mvformula.formula.evaluated import EvaluatedRows
from mvformula.formula.predictors import Predictors, has_predictors
from mvformula.formula.recipe import Recipe, prepare
from mvformula.formula.roles import Role
from mvformula.numerics.arrays import Floats
from mvformula.saved import ROWS, saved
from mvformula.sources.fingerprint import Fingerprint, changed
from mvformula.sources.source import Source

Data: TypeAlias = Any
"""A pandas, polars or Arrow table, a dict of columns, an array, a path, Dask, or blocks of rows."""


class RowOptions(TypedDict, total=False):
    """The arguments that every function of a formula takes. `mvformula.lm` describes them."""

    subset: Any
    na_action: str
    env: Mapping[str, Any] | None


@saved("model_frame")
@dataclass(frozen=True, eq=False)
class ModelFrame:
    """Saving keeps the design and the counts, and leaves the rows behind."""

    design: Design
    count: int
    """R's ``nobs``: the complete rows of positive weight."""
    used: int
    """The complete rows, with those of weight zero."""
    dropped: int
    gaps: dict[str, int]
    """The missing values of each variable that has any."""
    _: KW_ONLY
    coded: CodedRows | None = field(default=None, metadata=ROWS)
    """The rows, if they are in memory."""
    source: Source | None = field(default=None, metadata=ROWS)
    """The data, if they can be read again."""
    fingerprint: Fingerprint | None = field(default=None, metadata=ROWS)
    """Of the memory that the rows share with the user's table."""
    known_predictors: Predictors | None = field(default=None, metadata={"saved": "predictors"})
    """Those of rows that are not in memory."""

    def __post_init__(self) -> None:
        if self.coded is not None and self.fingerprint is None:
            object.__setattr__(self, "fingerprint", self._fingerprint(self.coded))

    def _fingerprint(self, rows: CodedRows) -> Fingerprint:
        return Fingerprint(rows.table.shared_arrays(self.recipe.inputs))

    def _refuse_if_changed(self, purpose: str) -> None:
        if self.fingerprint and not self.fingerprint.matches(throughout=bool(purpose)):
            raise changed(purpose or "This")

    @property
    def recipe(self) -> Recipe:
        return self.design.recipe

    def data(self, purpose: str) -> Source:
        """The data, to be read again. ``purpose`` begins the error if they cannot be."""
        if self.source is None:
            raise DataError(
                f"{purpose} needs the rows, and this model does not hold them: it was saved, "
                "extended with add_rows, or fitted to data that can be read only once. "
                "Use predict(data), or fit it again."
            )
        self._refuse_if_changed(purpose)
        return self.source

    def rows(self, purpose: str = "") -> CodedRows:
        """The rows used: their responses, weights, offset, groups and labels.

        After the fit, give a ``purpose``. It begins the error if the rows are gone or changed,
        and a large table is then checked throughout, in one pass, and not only in spots.
        """
        if self.coded is None:
            self.data(purpose or "This")
            return self._fetched
        self._refuse_if_changed(purpose)
        return self.coded

    @cached_property
    def _fetched(self) -> CodedRows:
        """The rows of a file or a Dask DataFrame, which refuses if it has changed."""
        table, design = self.data("This").collect(self.recipe.inputs), self.design
        return design.coded(EvaluatedRows(self.recipe, table, units=design.units))

    def matrix(self, *, intercept: bool = True) -> Floats:
        """The design matrix, a row for each row used, stored by columns."""
        rows = self.rows("The model matrix")
        return self.design.layout.columns(rows, intercept and self.design.intercept).T

    @cached_property
    def predictors(self) -> Predictors:
        """The levels, means and cell weights of the columns behind the terms."""
        if self.known_predictors:
            return self.known_predictors
        if self.coded is None and self.source is None:
            return Predictors.implied(self.design, self.moments, self.used)
        return Predictors.of(self.design, self.rows("A reference grid"), self.moments)

    @property
    def moments(self) -> dict[str, tuple[float, float]]:
        """The unweighted means and variances that are known without a pass over the rows."""
        return {}

    def lasting_predictors(self) -> Predictors | None:
        """What is kept of `predictors` when the rows are let go. Rows that changed leave none."""
        if self.coded is not None and has_predictors(self.design):
            with suppress(DataError):
                return self.predictors
        return self.known_predictors

    def _for_saving(self) -> Self:
        known = self.lasting_predictors()
        return replace(self, known_predictors=known and known.for_file(self.design, self.used))

    def under(self, design: Design) -> Self:
        """The same rows under ``with_terms`` or ``with_contrasts`` of this design."""
        return replace(self, design=design)

    def with_responses(self, columns: Sequence[Floats]) -> ModelFrame:
        """The same rows with other values in the response, such as simulated ones."""
        return replace(self, coded=self.rows().with_responses(columns), source=None)

    @classmethod
    def read(cls, recipe: Recipe, source: Source) -> ModelFrame:
        """Bring all the rows into memory. Infinite values are refused."""
        design, rows = coded_rows(recipe, source)
        rows.evaluated.refuse_infinite(rows.kept)
        count = rows.count if rows.weights is None else int(np.count_nonzero(rows.weights))
        if not count:
            raise DataError("All the weights are zero.")
        return ModelFrame(
            design,
            count,
            rows.count,
            rows.offered - rows.count,
            rows.selection.gaps,
            coded=rows,
            source=source if source.repeatable else None,
        )


def model_frame(
    formula: Any,
    data: Data,
    role: Role,
    *,
    weights: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    by: Any = None,
    **rows: Unpack[RowOptions],
) -> ModelFrame:
    """Read a method's formula and data into memory."""
    refuse_unknown_options(rows)
    prepared = prepare(formula, data, role, weights=weights, contrasts=contrasts, by=by, **rows)
    return ModelFrame.read(*prepared)


def refuse_unknown_options(rows: Mapping[str, Any]) -> None:
    """``**rows`` gathers every keyword that a function does not know."""
    shared = list(RowOptions.__annotations__)
    if rows.keys() <= set(shared):
        return
    # The user called the outermost of our functions that handed its **rows on.
    own: list[str] = []
    for caller, _ in traceback.walk_stack(inspect.currentframe()):
        arguments = inspect.getargs(caller.f_code)
        if arguments.varkw == "rows" and caller.f_globals["__name__"].startswith("mvformula."):
            own = arguments.args
    refuse_unknown((name for name in rows if name not in shared), own + shared)


def coded_rows(
    recipe: Recipe, source: Source, *, keep_incomplete: bool = False
) -> tuple[Design, CodedRows]:
    """All the rows, in memory. ``keep_incomplete`` is for numeric columns alone."""
    evaluated = EvaluatedRows(recipe, source.collect(recipe.inputs))
    selection = evaluated.select(keep_incomplete=keep_incomplete and recipe.na_action != "fail")
    design, rows = Design.learn(evaluated, selection, is_whole=True)
    refuse_no_rows(rows.count, rows.offered - rows.count, selection.gaps)
    design.check()
    return design, rows


def refuse_no_rows(used: int, dropped: int, gaps: Mapping[str, int]) -> None:
    if used:
        return
    if not dropped:
        raise DataError("There are no rows to use: the data or the subset are empty.")
    worst = sorted(gaps, key=lambda name: -gaps[name])
    hint = " In mean() and its like, write na.rm = TRUE." if "(" in worst[0][1:] else ""
    raise DataError(
        f"No row is complete. Of {dropped:,} rows, values are missing in "
        + ", ".join(f"{gaps[name]:,} for '{name}'" for name in worst[:5])
        + f".{hint}"
    )


def dropped_note(count: int) -> str:
    """R's words for rows dropped for missing values."""
    return f"({count} observation{'s' * (count != 1)} deleted due to missingness)"


def dropped_blocks(count: int) -> list[Block]:
    """The line that ends a summary where rows were incomplete."""
    return [Text(dropped_note(count), {"dropped": count})] if count else []


class Fitted(Protocol):
    """A result of a formula and data."""

    @property
    def _frame(self) -> ModelFrame: ...


@attribute
def nobs(fit: Fitted) -> int:
    """The number of rows used."""
    return fit._frame.count


@attribute
def formula(fit: Fitted) -> str:
    """The formula, with any dots written out."""
    return str(fit._frame.recipe.formula)
