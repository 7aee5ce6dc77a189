"""Estimated marginal means and trends, as in the R package emmeans.

The model's predictions on a reference grid are averaged over the predictors that are not named.
With x the average row of the design, a mean is x'b, and its variance x'Vx (Searle, Speed and
Milliken 1980, The American Statistician 34, 216-221; Lenth 2016, Journal of Statistical Software
69(1)).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mvformula.core.arguments import one_or_several
from mvformula.core.frame import ModelFrame
from mvformula.core.links import IDENTITY
from mvformula.errors import DataError, Error, abridged, choose, listing
from mvformula.formula.evaluate import evaluate
from mvformula.formula.parser import parse
from mvformula.formula.predictors import Predictor, columns_behind
from mvformula.formula.syntax import Chain, Name, Node, children, deparse, is_call, names_in
from mvformula.numerics.arrays import Floats
from mvformula.postfit.means.averaging import Averaging, mean_functions
from mvformula.postfit.means.basis import Basis, Outcomes, basis_of
from mvformula.postfit.means.comparisons import Names
from mvformula.postfit.means.covariates import given_values, with_covariates
from mvformula.postfit.means.estimates import Estimates
from mvformula.postfit.means.families import family_name
from mvformula.postfit.means.grid import Grid, predictor_named, shown_name, span_of
from mvformula.postfit.means.joint import JointTests, tests_by_group
from mvformula.postfit.means.result import (
    INTERACTION_NOTE,
    Inference,
    MarginalMeans,
    MeansAndContrasts,
    finite_number,
)
from mvformula.postfit.means.scales import Scale, scale_of
from mvformula.postfit.protocol import Regression
from mvformula.sources.values import Numbers


def emmeans(
    fit: Regression,
    specs: str | Sequence[str],
    *,
    by: Names = None,
    at: Mapping[str, Any] | None = None,
    cov_reduce: Any = True,
    cov_keep: Names = None,
    weights: str | Sequence[float] = "equal",
    type: str = "link",
    level: float = 0.95,
    adjust: str | None = None,
    infer: bool | tuple[bool, bool] | None = None,
    offset: float | None = None,
    regrid: str | None = None,
    **options: Any,
) -> Any:
    """Estimated marginal means: the predictions for each level, averaged over the other factors.

    Covariates stand at their means, before any transform. That needs none of the fit's rows.

    Parameters
    ----------
    specs
        The predictors to keep: ``"~ a"``, ``"~ a * b"``, ``"~ a | b"`` for a table at each level
        of b, ``"~ 1"``, or names. ``"pairwise ~ a"`` also gives those contrasts.
    by
        Names, in place of those after a bar.
    at
        For any predictor, the values or levels to use.
    cov_reduce, cov_keep
        For the other covariates, in place of the mean: a function such as ``numpy.median``,
        ``"range"``, or False for every distinct value; or a dict of these by name. ``cov_keep``
        names those that take every value. Both need the fit's rows.
    weights
        Of the levels averaged over: ``"equal"``; ``"proportional"`` to their joint frequencies;
        ``"outer"``, each factor's own; ``"cells"``, their frequencies within each mean; ``"flat"``,
        equal for the cells that occur; or a number for each combination.
    type
        ``"response"`` transforms back through a link and any transform of the response.
    level, adjust, infer
        The confidence level, an adjustment for the number of means, and whether to show intervals
        and tests. `MarginalMeans.summary` describes them.
    offset
        A value in place of the model's offset, such as 0 for rates.
    regrid
        ``"response"`` transforms each prediction back before the averaging.
    **options
        ``ddf`` for `lmer`, and ``mode`` for `polr` and `multinom`.

    Returns
    -------
    `MarginalMeans`, with ``pairs``, ``contrast``, ``confint``, ``cld`` and ``plot``.

    References
    ----------
    Lenth (2016), Least-squares means, Journal of Statistical Software 69(1).

    Examples
    --------
    >>> fit = mv.lm("breaks ~ wool + tension", mv.datasets.load("warpbreaks"))
    >>> fit.emmeans("~ tension")["emmean"].round(1).tolist()
    [36.4, 26.4, 21.7]
    """
    at = with_covariates(fit._frame, at, cov_reduce, cov_keep)
    request = Request.of(fit, specs, by, at, weights, regrid, options)
    offset = None if offset is None else finite_number("offset", offset)
    functions = mean_functions(request.grid, request.averaging, request.basis, offset)
    means = request.result(*functions, request.basis.name, request.scale)
    return request.shown(means, "emmeans", adjust, type=type, level=level, infer=infer)


def emtrends(
    fit: Regression,
    specs: str | Sequence[str],
    var: str,
    *,
    by: Names = None,
    at: Mapping[str, Any] | None = None,
    cov_reduce: Any = True,
    cov_keep: Names = None,
    weights: str | Sequence[float] = "equal",
    type: str = "link",
    level: float = 0.95,
    adjust: str | None = None,
    infer: bool | tuple[bool, bool] | None = None,
    delta_var: float | None = None,
    regrid: str | None = None,
    **options: Any,
) -> Any:
    """The slope on a covariate for each level, averaged over the other factors.

    It is the difference quotient (f(x + d) - f(x)) / d of the linear predictor, without offsets.

    Parameters
    ----------
    var
        The covariate, or a transform of it that is in the formula, such as ``"log(x)"``.
    delta_var
        d, by default a thousandth of the covariate's range, as in emmeans.
    specs, by, at, cov_reduce, cov_keep, weights, type, level, adjust, infer, regrid, **options
        As for ``emmeans``. Only ``regrid="response"`` gives slopes on the response's scale.

    Returns
    -------
    `MarginalMeans`, whose contrasts compare the slopes.

    References
    ----------
    Lenth (2016), Least-squares means, Journal of Statistical Software 69(1).

    Examples
    --------
    >>> fit = mv.lm("len ~ supp * dose", mv.datasets.load("ToothGrowth"))
    >>> fit.emtrends("~ supp", var="dose")["dose.trend"].round(2).tolist()
    [7.81, 11.72]
    """
    at = with_covariates(fit._frame, at, cov_reduce, cov_keep)
    request = Request.of(fit, specs, by, at, weights, regrid, options)
    grid, averaging, basis = request.grid, request.averaging, request.basis
    column, node = _covariate(grid, var)
    step = _step(fit._frame, column) if delta_var is None else finite_number("delta_var", delta_var)
    moved, offset = grid.shifted(column, step), None if basis.outcomes else 0.0
    before, after = (mean_functions(x, averaging, basis, offset) for x in (grid, moved))
    run = _run(grid, moved, averaging, column, node)[:, None]
    functions, constants = (after[0] - before[0]) / run[:, None], (after[1] - before[1]) / run
    trends = request.result(functions, constants, f"{var}.trend", Scale(), column)
    return request.shown(trends, "emtrends", adjust, type=type, level=level, infer=infer)


def joint_tests(
    fit: Regression,
    *,
    by: Names = None,
    at: Mapping[str, Any] | None = None,
    weights: str = "equal",
    **options: Any,
) -> JointTests:
    """An F test for each predictor and interaction, of its contrasts among the marginal means.

    With factors alone these are the tests of type III. A covariate stands at its mean plus and
    minus 1, so only its slope there is tested.

    Parameters
    ----------
    by
        Predictors at each of whose levels the others are tested.
    at, weights, **options
        As for ``emmeans``.
    """
    grid = (first := Request.of(fit, [], by, at, weights, None, options)).grid
    if grid.nests:
        raise Error(f"{listing(grid.nests)} is nested, so test the terms with anova().")
    fixed, design = first.specification.by, grid.design
    numeric = [x for x in design.recipe.terms.used if design.variable(x).known is None]
    at = dict(at or {})
    for name in columns_behind(design, numeric):
        values = grid.axes[name].values
        if isinstance(values, Numbers) and len(values) == 1 and name not in (*at, *fixed):
            at[shown_name(name)] = values.floats[0] + np.array([-1, 1])
    tested = [x for x in grid.axes if x not in fixed and (x in grid.varying or shown_name(x) in at)]
    terms = {
        names
        for columns in grid.term_columns
        for size in range(1, len(columns) + 1)
        for names in combinations([x for x in tested if x in columns], size)
    }
    groups, tables = tuple(map(shown_name, fixed)), []
    for term in sorted(terms, key=lambda names: (len(names), list(map(tested.index, names)))):
        names = list(map(shown_name, term))
        means = emmeans(fit, names, by=groups, at=at, weights=weights, **options)
        if all(means._labels[name].nunique() > 1 for name in names):
            found = means.contrast(interaction="consec")
            tables.append(tests_by_group(found._labels, groups, found._estimates))
            tables[-1].insert(0, "model term", ":".join(names), allow_duplicates=True)
    if not tables:
        raise Error("No predictor is left to test.")
    table = pd.concat(tables).sort_index(kind="stable")
    if not table["df1"].any():
        raise DataError("No term has a contrast that can be estimated.")
    return JointTests(table[table["df1"] > 0].reset_index(drop=True), groups)


def _covariate(grid: Grid, var: object) -> tuple[str, Node]:
    """The column that moves, and the expression in it that the slope is taken on."""
    if not isinstance(var, str):
        raise Error(f"var must name the covariate whose slope is wanted, not {abridged(var)}.")
    recipe, label = grid.design.recipe, var if var in grid.axes else deparse(parse(var))
    node: Node = Name(var)
    if var not in grid.axes and label in recipe.labels:
        node = recipe.variables[recipe.labels.index(label)]
    if len(names := set(names_in(node))) != 1:
        raise Error(f"var must depend on one covariate, and '{var}' has {listing(names)}.")
    column = names.pop()
    column = column if column in grid.axes else predictor_named(column, grid.axes)
    numeric = [at for at in recipe.terms.used if grid.design.variable(at).known is None]
    is_numeric = isinstance(grid.axes[column].values, Numbers)
    if not is_numeric or column not in columns_behind(grid.design, numeric):
        raise Error(f"'{column}' is not a numeric term of the model, so it has no slope.")
    return column, node


def _step(frame: ModelFrame, column: str) -> float:
    """A thousandth of the range, or of 1 for a constant."""
    exact = frame.predictors.columns.get(column, Predictor()).range
    low, high = span_of(frame, column) or (0, 0)
    return (exact or high - low or 1) / 1000


def _run(grid: Grid, moved: Grid, averaging: Averaging, column: str, node: Node) -> Floats:
    """For each target, the change in the expression."""
    codes = averaging.targets.codes.get(column, np.zeros(len(averaging.targets.weights), np.intp))
    if (
        not isinstance(node, Name)
        and column in grid.varying
        and column not in averaging.targets.codes
    ):
        raise Error(f"Give '{column}' one value, or name it in the specification.")
    before, after = (
        evaluate(
            node, {column: x.axes[column].take(codes)}.__getitem__, grid.design.recipe.functions
        ).value
        for x in (grid, moved)
    )
    if not (isinstance(before, Numbers) and isinstance(after, Numbers)) or np.any(
        before.floats == after.floats
    ):
        raise Error(f"var must be one numeric column that changes with '{column}'.")
    return after.floats - before.floats


class Specification(NamedTuple):
    primary: list[str]
    by: list[str]
    method: str | None = None

    @classmethod
    def read(cls, specs: Any, by: Names, known: Sequence[str]) -> Specification:
        left, groups, shown = None, [], set(map(shown_name, known))
        if isinstance(specs, str) and specs not in shown:
            node = parse(specs)
            if isinstance(node, Chain) and node.operators == ("~",):
                left, node = node.arguments
            node = children(node)[0] if is_call(node, "~") else node
            if isinstance(node, Chain) and node.operators == ("|",):
                node, right = node.arguments
                groups = list(names_in(right))
            specs = list(names_in(node))
        primary, given = (
            [predictor_named(name, known) for name in one_or_several(x)]
            for x in (specs, groups if by is None else by)
        )
        method = None if left is None else family_name(deparse(left))
        given = list(dict.fromkeys(given))
        return cls([x for x in dict.fromkeys(primary) if x not in given], given, method)

    def with_nests(self, nests: Mapping[str, list[str]]) -> Specification:
        """A nested level means nothing without those that it lies within."""

        def around(names: list[str]) -> list[str]:
            return [outer for name in names for outer in nests.get(name, ())]

        by = list(dict.fromkeys([*around(self.by), *self.by]))
        nested = [name for name in self.primary if name in nests]
        primary = dict.fromkeys([*nested, *reversed(around(nested)), *self.primary])
        return self._replace(primary=[name for name in primary if name not in by], by=by)


@dataclass(frozen=True)
class Request:
    """What means and trends share."""

    fit: Regression
    basis: Basis
    scale: Scale
    grid: Grid
    specification: Specification
    averaging: Averaging
    outcomes: dict[str, int]
    """The labels and positions of the outcomes that are wanted."""

    @classmethod
    def of(
        cls,
        fit: Regression,
        specs: Any,
        by: Names,
        at: Any,
        weights: Any,
        regrid: object,
        options: Mapping[str, Any],
    ) -> Request:
        basis, at = basis_of(fit, options), given_values(at)
        if not basis.coefficients.df > 0:
            raise DataError(
                "Comparing means needs residual degrees of freedom, and there are none."
            )
        response = None if basis.outcomes else fit._frame.recipe.response
        scale = scale_of(basis.link, response, basis.response_name)
        if choose("regrid", regrid, (None, "response")) and scale.steps:
            basis, scale = _on_response(basis, scale), Scale()
        name = basis.outcomes.name if basis.outcomes else ""
        outcomes = _outcomes_wanted(basis.outcomes, at.pop(name, None) if name else None)
        grid = Grid.of(fit._frame, at, basis.design)
        read = Specification.read(specs, by, [*grid.axes, *filter(None, [name])])
        read = read.with_nests(grid.nests)
        kept = [x for x in (*read.primary, *read.by) if x in grid.axes]
        return cls(fit, basis, scale, grid, read, Averaging.of(grid, kept, weights), outcomes)

    def result(
        self, functions: Floats, constants: Floats, heading: str, scale: Scale, moving: str = ""
    ) -> MarginalMeans:
        """From what `mean_functions` gives. Outcomes that are not named are averaged equally."""
        grid, (primary, by, _) = self.grid, self.specification
        name, wanted = self.basis.outcomes.name if self.basis.outcomes else "", self.outcomes
        codes, kept = dict(self.averaging.targets.codes), [*primary, *by]
        averaged = [x for x in grid.varying if x not in kept]
        averaged.sort(key=lambda x: -len(grid.nests.get(x, ())))
        if name:
            functions, constants = (x[:, list(wanted.values())] for x in (functions, constants))
        if name in kept:
            targets, codes[name] = np.divmod(np.arange(constants.size), len(wanted))
            codes = {x: own if x == name else own[targets] for x, own in codes.items()}
            order = np.lexsort([codes[x] for x in kept])
            codes = {x: own[order] for x, own in codes.items()}
            functions, constants = (
                functions.reshape(len(order), -1)[order],
                constants.ravel()[order],
            )
        else:
            functions, constants = functions.mean(axis=1), constants.mean(axis=1)
            if len(wanted) > 1:
                averaged.insert(len(averaged) if name == "cut" else 0, name)
        labels = {
            shown_name(x): pd.Categorical.from_codes(codes[x], pd.Index(wanted))
            if x == name
            else grid.axes[x].shown(x, codes[x])
            for x in kept
        }
        crossed = _interacting(grid, set(kept), moving)
        notes = [f"NOTE: {x} is nested in {', '.join(own)}" for x, own in grid.nests.items()]
        return MarginalMeans(
            pd.DataFrame(labels or {"1": pd.Categorical(["overall"])}),
            Estimates.of(replace(self.basis, outcomes=None), functions, constants),
            heading,
            scale,
            Inference(),
            self.fit._frame.count,
            by=tuple(map(shown_name, by)),
            averaged_over=tuple(map(shown_name, averaged)),
            notes=(*notes, *[INTERACTION_NOTE] * bool(crossed)),
            _response=self._response_name,
            _crosses_interaction=not crossed.isdisjoint(averaged),
        )

    @property
    def _response_name(self) -> str:
        recipe = self.fit._frame.recipe
        names = set(names_in(recipe.response)) if recipe.response else set()
        is_undone = self.scale.steps and len(names) == 1
        return shown_name(names.pop()) if is_undone else recipe.written["response"]

    def shown(
        self, means: MarginalMeans, name: str, adjust: str | None, **options: Any
    ) -> MarginalMeans | MeansAndContrasts:
        """Beside contrasts, the adjustment is theirs."""
        if (method := self.specification.method) is None:
            return means.summary(adjust=adjust, **options)
        contrasts = means.contrast(method, adjust=adjust, **options)
        return MeansAndContrasts(means.summary(**options), contrasts, name)


def _interacting(grid: Grid, kept: set[str], moving: str) -> set[str]:
    """The other predictors of the interactions that hold all those kept."""
    terms = zip(grid.term_columns, grid.design.recipe.terms.terms, strict=True)
    holding = [own for own, term in terms if term[1:] and kept and kept <= own]
    return set().union(*holding) - kept - {moving}


def _outcomes_wanted(outcomes: Outcomes | None, chosen: Any) -> dict[str, int]:
    places = {label: at for at, label in enumerate(outcomes.labels if outcomes else ())}
    if chosen is None or outcomes is None:
        return places
    labels = one_or_several(chosen) or [None]
    return {x: places[x] for x in (choose(outcomes.name, str(x), places) for x in labels)}


def _on_response(basis: Basis, scale: Scale) -> Basis:
    """The basis whose outcomes are those of this one, transformed back."""
    outcomes = basis.outcomes or Outcomes(partial(_linear, basis))

    def compute(rows: Floats, offset: Floats) -> tuple[Floats, Floats]:
        eta, functions = outcomes.compute(rows, offset)
        values, slopes = scale.back(eta)
        return values, slopes[:, :, None] * functions

    moved = outcomes._replace(compute=compute, is_linear=False)
    return replace(basis, link=IDENTITY, name=scale.heading, outcomes=moved)


def _linear(basis: Basis, rows: Floats, offset: Floats) -> tuple[Floats, Floats]:
    return (rows @ np.nan_to_num(basis.coefficients.values) + offset)[:, None], rows[:, None]
