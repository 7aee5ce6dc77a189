"""A sample: a design and the scatter of its rows. Every linear method starts from one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from mvformula.core.absorption import means_by_level
from mvformula.core.frame import (
    Data,
    ModelFrame,
    RowOptions,
    refuse_no_rows,
    refuse_unknown_options,
)
from mvformula.core.reducer import group_scatters, rows_by_code
from mvformula.errors import DataError, LimitError, listing
from mvformula.formula.basis import recoding
from mvformula.formula.coded import CodedRows
from mvformula.formula.coding import refuse_many_columns
from mvformula.formula.contrasts import DUMMIES, TREATMENT
from mvformula.formula.design import Design
from mvformula.formula.evaluated import EvaluatedRows, Selection
from mvformula.formula.layout import MANY_LEVELS, Layout
from mvformula.formula.predictors import MOST_CELLS, Predictors, has_predictors
from mvformula.formula.recipe import SUBSET, WEIGHTS, Recipe, prepare, with_vector
from mvformula.formula.roles import Role
from mvformula.formula.syntax import Constant, Name
from mvformula.numerics.arrays import Floats
from mvformula.numerics.level_means import LevelMeans
from mvformula.numerics.reduction import NotFiniteError
from mvformula.numerics.scatter import Scatter, out_of_range
from mvformula.saved import saved
from mvformula.sources.collected import columns_of, joined
from mvformula.sources.fingerprint import Fingerprint
from mvformula.sources.opening import open_source
from mvformula.sources.source import Source
from mvformula.sources.table import DataTable
from mvformula.sources.values import as_text

# The most cells of a stream that wait to be reduced together.
MOST_WAITING = 8_000_000


@saved("sample")
@dataclass(frozen=True, eq=False)
class Sample(ModelFrame):
    """Its rows may never have been in memory together."""

    reduced: tuple[Scatter, ...] = field(metadata={"saved": "scatters"})
    """For each group, or for all rows: the design's basis, then the responses less any offset."""
    log_weights: float
    """The sum of the logs of the positive weights, which a likelihood needs."""
    gapped_groups: tuple[str, ...] = ()
    """The groups of the dropped rows."""
    levels: LevelMeans | None = None
    """In place of ``reduced`` where a factor is absorbed: of the design's ``basis_within``."""

    @property
    def lost_groups(self) -> list[str]:
        """The groups that had rows, and lost them all to missing values."""
        if (group := self.design.group) is None:
            return []
        places = group.levels.find(self.gapped_groups)
        return [label for label, at in zip(self.gapped_groups, places, strict=True) if at < 0]

    @cached_property
    def groups(self) -> tuple[Scatter, ...]:
        """For each group that has rows: the design's columns but the intercept, then responses."""
        return self._recoded(self.design, self.design.layout)

    @cached_property
    def scatter(self) -> Scatter:
        """The same for all the rows."""
        return Scatter.total(self.groups)

    @property
    def moments(self) -> dict[str, tuple[float, float]]:
        """Of the numeric columns that are terms by themselves, if no row is weighted."""
        if self.recipe.weights is not None or not self.reduced:
            return {}
        scatter, basis, found = Scatter.total(self.reduced), self.design.basis, {}
        variances = scatter.spread**2 / scatter.weight
        for (part, *others), span in zip(basis.terms, basis.spans, strict=True):
            node = self.recipe.variables[part.variable]
            if isinstance(node, Name) and not (others or part.contrast or part.size > 1):
                found[node.name] = float(scatter.mean[span.start]), float(variances[span.start])
        return found

    def _merged_predictors(self, other: Sample, design: Design) -> Predictors | None:
        own, others = (x.lasting_predictors() if x.used else None for x in (self, other))
        if not (self.used and other.used and (own or others)):
            return own or others
        own = own or Predictors.implied(self.design, self.moments, self.used)
        others = others or Predictors.implied(other.design, other.moments, other.used)
        return own.merge(others, other.used / (self.used + other.used), design)

    @cached_property
    def level_means(self) -> LevelMeans:
        """By the absorbed factor: the design's other columns, then the response."""
        return self._by_level(self.design, self.design.layout.beside_large_factor)

    def _recoding(
        self, design: Design, basis: Layout, target: Layout
    ) -> tuple[Floats, Floats] | None:
        """The matrix and the constant that give ``target`` and the responses, if they differ."""
        levels = {
            part.variable: design.variable(part.variable).levels.find(
                self.design.variable(part.variable).levels.labels
            )
            for part in target.factors
        }
        if target == basis and all(found == sorted(found) for found in levels.values()):
            return None
        matrix, constant = recoding(basis, target, levels)
        responses = len(design.responses)
        whole = np.zeros((basis.width + responses, target.width + responses))
        whole[: basis.width, : target.width] = matrix
        whole[basis.width :, target.width :] = np.eye(responses)
        return whole, np.append(constant, np.zeros(responses))

    def _recoded(self, design: Design, target: Layout) -> tuple[Scatter, ...]:
        """The scatters as columns of a design with the same levels or more."""
        basis, scatters = self.design.basis, self.reduced
        if self.levels is not None and (factor := self.design.absorbed):
            basis, scatters = self.design.basis_within, (self.levels.total,)
            if any(part.variable == factor.variable for part in target.factors):
                refuse_many_columns(factor.size)
                indicators = factor._replace(contrast=TREATMENT)
                basis = Layout(((indicators,), *basis.terms))
                scatters = (self.levels.with_indicators(0, first=1),)
        change = self._recoding(design, basis, target)
        return scatters if change is None else tuple(x.transform(*change) for x in scatters)

    def _by_level(self, design: Design, target: Layout) -> LevelMeans:
        """The same as means by the levels of the factor that ``design`` absorbs."""
        factor, own = design.absorbed, self.design.absorbed
        assert factor is not None
        if self.levels is None or own is None or own.variable != factor.variable:
            layout = Layout(((factor._replace(contrast=DUMMIES),), *target.terms))
            return LevelMeans.of_indicators(self._recoded(design, layout)[0], factor.size)
        change = self._recoding(design, self.design.basis_within, target)
        means = self.levels if change is None else self.levels.transform(*change)
        ours, theirs = (x.variable(factor.variable).levels for x in (self.design, design))
        return means if ours is theirs else means.among(theirs.find(ours.labels), factor.size)

    def under(self, design: Design) -> Self:
        """The same rows under ``with_terms`` or ``with_contrasts`` of this design."""
        if design.absorbed:
            levels = self._by_level(design, design.basis_within)
            return replace(self, design=design, reduced=(), levels=levels)
        return replace(
            self, design=design, reduced=self._recoded(design, design.basis), levels=None
        )

    def with_responses(self, columns: Sequence[Floats]) -> Sample:
        return _of_rows(self.design, self.rows().with_responses(columns), keep_rows=True)

    def scatter_in(self, layout: Layout) -> Scatter:
        """The scatter of any other coding of the design's terms, then the responses."""
        return Scatter.total(self._recoded(self.design, layout))

    def merge(self, other: Sample) -> Sample:
        """The sample of both sets of rows. It keeps neither."""
        first = self if self.used else other
        design, reduced, levels = first.design, first.reduced, first.levels
        if self.used and other.used:
            design = self.design.merge(other.design)
            design.refuse_excess(self.used + other.used)
        if self.count and other.count and design.absorbed:
            ours, theirs = (x._by_level(design, design.basis_within) for x in (self, other))
            reduced, levels = (), ours.merge(theirs)
        elif self.used and other.used and design.absorbed:  # One has only weights of zero.
            reduced, levels = (
                (),
                (self if self.count else other)._by_level(design, design.basis_within),
            )
        elif self.used and other.used:
            levels = None
            parts: dict[int, list[Scatter]] = {}
            for sample in (self, other):
                group = sample.design.group
                places = (
                    design.group.levels.find(group.levels.labels) if design.group and group else [0]
                )
                for at, scatter in zip(places, sample._recoded(design, design.basis), strict=True):
                    parts.setdefault(at, []).append(scatter)
            reduced = tuple(Scatter.total(parts[at]) for at in sorted(parts))
        return Sample(
            design,
            self.count + other.count,
            self.used + other.used,
            self.dropped + other.dropped,
            dict(Counter(self.gaps) + Counter(other.gaps)),
            reduced,
            self.log_weights + other.log_weights,
            gapped_groups=tuple(sorted({*self.gapped_groups, *other.gapped_groups})),
            levels=levels,
            known_predictors=self._merged_predictors(other, design),
        )

    def adding(self, data: Any, weights: Any = None) -> Sample:
        """With more rows, read by the fitted transforms."""
        recipe, source = for_more_rows(self.recipe), open_source(data, self.design.notation)
        if (weights is not None) != (recipe.weights == Name(WEIGHTS)):
            raise DataError("Give weights= for new rows exactly where the fit's were an array.")
        if weights is not None:
            source = with_vector(source, WEIGHTS, weights)
        merged = self.merge(_reduce(recipe, source, self.design.units))
        merged.check()
        return merged

    def _held(self) -> tuple[Layout, tuple[Scatter, ...]]:
        """The columns that were reduced, and scatters that give each one's mean and spread."""
        if self.levels is None:
            return self.design.basis, self.reduced
        return self.design.basis_within, (self.levels.margins,)

    def check(self) -> None:
        """What can be judged only once every block is in."""
        self.design.check()
        basis, scatters = self._held()
        sizes = reduce(np.maximum, (scatter.magnitude for scatter in scatters))
        if (beyond := out_of_range(sizes)).any():
            at = int(beyond.argmax())
            names = [self.design.product_name(product) or "weights" for product in basis.products]
            raise LimitError(
                f"'{[*names, *self.design.response_names][at]}' is too "
                f"{'large' if sizes[at] > 1 else 'small'} to square: its size, with any weights, "
                "must be from 1e-140 to 1e140. Rescale it."
            )

    def _fingerprint(self, rows: CodedRows) -> Fingerprint:
        basis, scatters = self._held()
        same_means = partial(_same_means, basis, rows, scatters)
        return Fingerprint(rows.table.shared_arrays(self.recipe.inputs), same_means)

    @classmethod
    def read(cls, recipe: Recipe, source: Source) -> Sample:
        return sample_of(recipe, source)


def _same_means(basis: Layout, rows: CodedRows, reduced: tuple[Scatter, ...]) -> bool:
    """Whether a mixture of the columns, each in units of its spread, has the mean that it had."""
    scatter, width = Scatter.total(reduced), basis.width
    sizes = scatter.spread + 1e9 * scatter.rounding
    mixture = np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.where(sizes > 0, sizes, 1)
    with np.errstate(all="ignore"):
        mixed = basis.times(rows, mixture[:width, None], scatter.mean[:width])[:, 0]
        for at, response in enumerate(_less_offset(rows), width):
            mixed += mixture[at] * (response - scatter.mean[at])
        if rows.weights is not None:
            mixed = np.where(rows.weights > 0, mixed * rows.weights, 0)
        return bool(abs(mixed.sum()) <= 1e-9 * np.sqrt(scatter.weight * len(sizes)))


def _less_offset(rows: CodedRows) -> tuple[NDArray[Any], ...]:
    if rows.offset is None:
        return rows.responses
    with np.errstate(invalid="ignore"):
        return tuple(response - rows.offset for response in rows.responses)


def fit_sample(
    formula: Any,
    data: Data,
    role: Role,
    *,
    weights: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    by: Any = None,
    **rows: Unpack[RowOptions],
) -> Sample:
    """Read a method's formula and data, and reduce the rows to a scatter."""
    refuse_unknown_options(rows)
    prepared = prepare(formula, data, role, weights=weights, contrasts=contrasts, by=by, **rows)
    return sample_of(*prepared)


def sample_of(recipe: Recipe, source: Source) -> Sample:
    if isinstance(source, DataTable):
        sample = _of_table(recipe, {}, source, is_whole=True)
    else:
        sample = _reduce(recipe, source, {})
    refuse_no_rows(sample.used, sample.dropped, sample.gaps)
    if not sample.count:
        raise DataError("All the weights are zero.")
    sample.check()
    return replace(sample, source=source if source.repeatable else None)


def _picks_positions(recipe: Recipe) -> bool:
    return isinstance(recipe.subset, Constant) or recipe.subset == Name(SUBSET)


def for_more_rows(recipe: Recipe) -> Recipe:
    """A subset given as positions or as an array says nothing of other rows."""
    return replace(recipe, subset=None) if _picks_positions(recipe) else recipe


def refuse_positions_in_blocks(recipe: Recipe) -> None:
    if _picks_positions(recipe):
        raise DataError("For data read in blocks, subset must be a condition, not row numbers.")


def _reduce(recipe: Recipe, source: Source, units: Mapping[str, str]) -> Sample:
    if not isinstance(source, DataTable):
        refuse_positions_in_blocks(recipe)
    of_block, merge = partial(_of_block, recipe, units), partial(_merged, recipe, units)
    return _with_waiting_rows(recipe, units, source.reduce(recipe.inputs, of_block, merge))


class _Blocks(NamedTuple):
    """Rows wait while they are few beside their design's width, as each scatter costs its cube."""

    sample: Sample | None
    waiting: tuple[DataTable, ...] = ()
    rows_wanted: int = 0


class _TooFewRowsError(Exception):
    """With the number of rows that are worth a scatter."""


def _of_block(recipe: Recipe, units: Mapping[str, str], table: DataTable) -> _Blocks:
    try:
        return _Blocks(_of_table(recipe, units, table, may_wait=True))
    except _TooFewRowsError as few:
        return _Blocks(None, (columns_of(table, recipe.inputs, copying=True),), *few.args)


def _merged(recipe: Recipe, units: Mapping[str, str], a: _Blocks, b: _Blocks) -> _Blocks:
    sample = a.sample.merge(b.sample) if a.sample and b.sample else a.sample or b.sample
    both = _Blocks(sample, a.waiting + b.waiting, max(a.rows_wanted, b.rows_wanted))
    if sum(table.height for table in both.waiting) < both.rows_wanted:
        return both
    return _Blocks(_with_waiting_rows(recipe, units, both))


def _with_waiting_rows(recipe: Recipe, units: Mapping[str, str], blocks: _Blocks) -> Sample:
    samples = [blocks.sample] if blocks.sample else []
    if blocks.waiting:
        samples.append(_of_table(recipe, units, joined(blocks.waiting)))
    return reduce(Sample.merge, samples)


def _of_table(
    recipe: Recipe,
    units: Mapping[str, str],
    table: DataTable,
    *,
    is_whole: bool = False,
    may_wait: bool = False,
) -> Sample:
    evaluated = EvaluatedRows(recipe, table, units=units)
    # Most data have no gaps, and the reduction finds any. It does not visit rows of weight zero.
    trusting = recipe.na_action != "fail" and recipe.weights is None
    for attempt in (True, False)[not trusting :]:
        selection = evaluated.select(trusting=attempt)
        design, rows = Design.learn(evaluated, selection, is_whole)
        if may_wait and (wanted := _rows_wanted(design)) > table.height:
            raise _TooFewRowsError(wanted)
        try:
            return _of_rows(design, rows, keep_rows=is_whole)
        except NotFiniteError:
            continue
    evaluated.refuse_infinite(selection.kept)
    raise LimitError(f"The products of {listing(recipe.terms.labels)} are too large. Rescale them.")


def _rows_wanted(design: Design) -> int:
    """As many as take about the memory of the scatter, or of the means by level."""
    if not any(factor.size >= MANY_LEVELS for factor in design.layout.factors):
        return 0
    width = (design.basis_within if design.absorbed else design.basis).width
    levels = design.absorbed.size if design.absorbed else 0
    return min(MOST_WAITING, 4 * (width + 3) * (width + levels)) // len(design.recipe.inputs)


def _of_rows(design: Design, frame: CodedRows, keep_rows: bool) -> Sample:
    evaluated, selection = frame.evaluated, frame.selection
    responses, weights = _less_offset(frame), frame.weights
    positive = None if weights is None or weights.all() else np.flatnonzero(weights)
    parts = [positive]
    if design.group and frame.groups is not None:
        parts = list(rows_by_code(frame.groups, design.group.size))
    count = frame.count if positive is None else len(positive)
    reduced, levels = [], None
    if design.absorbed and count:
        levels = means_by_level(design.absorbed, design.basis_within, frame, responses, weights)
    elif frame.count and not design.absorbed:
        reduced = group_scatters(design.basis, frame, parts, responses, weights)
    logs = (
        0.0 if weights is None else np.log(weights if positive is None else weights[positive]).sum()
    )
    sample = Sample(
        design,
        count,
        frame.count,
        frame.offered - frame.count,
        selection.gaps,
        tuple(reduced),
        float(logs),
        coded=frame if keep_rows else None,
        gapped_groups=_gapped_groups(evaluated, selection),
        levels=levels,
    )
    if keep_rows or not (frame.count and has_predictors(design)):
        return sample
    return replace(
        sample, known_predictors=Predictors.of(design, frame, sample.moments, MOST_CELLS)
    )


def _gapped_groups(evaluated: EvaluatedRows, selection: Selection) -> tuple[str, ...]:
    if selection.complete is None or (groups := evaluated.parts.get("group")) is None:
        return ()
    text = as_text(groups, evaluated.recipe.written["group"])
    offered = text.codes if selection.chosen is None else text.codes[selection.chosen]
    codes = np.unique(np.delete(offered, selection.complete))
    return tuple(sorted(text.labels[at] for at in codes[codes >= 0].tolist()))
