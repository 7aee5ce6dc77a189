"""Dropping and adding single terms, and the stepwise search, for any model that can score them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from mvformula.core.anova import AnovaTable, wrapped
from mvformula.core.frame import ModelFrame
from mvformula.display.numbers import format_number, round_to
from mvformula.errors import (
    DataError,
    Error,
    choose,
    flag,
    listing,
    match_arg,
    not_negative,
    warn,
    whole_number,
)
from mvformula.formula.formula import Formula
from mvformula.formula.syntax import Node, deparse
from mvformula.formula.terms import Terms, terms_of
from mvformula.numerics.arrays import Floats
from mvformula.postfit import refit
from mvformula.postfit.protocol import Refittable

Key = frozenset[Node]


@dataclass(frozen=True)
class Criterion:
    """The arguments that ``drop1``, ``add1`` and ``step`` share."""

    scale: float
    k: float
    test: str

    def __post_init__(self) -> None:
        not_negative("scale", self.scale)
        not_negative("k", self.k)


class Scored(Refittable, Protocol):
    """What the search asks of a model. It is a record with the field ``steps``."""

    @property
    def deviance(self) -> float: ...
    @property
    def df_residual(self) -> int: ...
    def extract_aic(self, scale: float = 0, k: float = 2) -> tuple[float, float]: ...

    def _score_terms(
        self, frame: Any, base: Sequence[int], changes: Sequence[int], criterion: Criterion
    ) -> dict[str, Floats]:
        """The columns of the table of `drop1` or `add1`, among them ``Df`` and ``AIC`` or ``Cp``.

        The first row is for the terms at the positions ``base`` of the frame's design. Then each
        of ``changes`` is dropped from those or added to them, with the coding left as it is.
        """


M = TypeVar("M", bound=Scored)


def _candidates(terms: Terms) -> dict[Key, Node]:
    nodes = (terms.node(term) for term in terms.terms)
    return dict(zip(refit.term_keys(terms), nodes, strict=True))


def _scope_terms(frame: ModelFrame, scope: Any) -> Terms:
    """From a formula, in which ``.`` is the model's own, or from a list of terms."""
    if _is_list(scope):
        scope = "~ " + " + ".join([*map(str, [scope] if isinstance(scope, str) else scope), "1"])
    return terms_of(refit.updated_formula(frame, scope))


def _is_list(scope: Any) -> bool:
    return isinstance(scope, list | tuple) or (isinstance(scope, str) and "~" not in scope)


def _outermost(keys: Sequence[Key]) -> list[Key]:
    """The terms that are margins of no other: only these may be dropped."""
    interactions = [key for key in keys if len(key) > 1]
    return [key for key in keys if not any(key < other for other in interactions)]


def _innermost(keys: Sequence[Key]) -> list[Key]:
    """The terms that have none of the others as a margin: only these may be added."""
    return [key for key in keys if len(key) == 1 or not any(other < key for other in keys)]


def _refuse_absent(terms: Mapping[Key, Node], present: Sequence[Key], where: str) -> None:
    if absent := [deparse(node) for key, node in terms.items() if key not in present]:
        raise Error(f"{where} has {listing(absent)}, which the model does not.")


def _deletions(fit: Scored, keys: Sequence[Key], criterion: Criterion) -> dict[str, Floats]:
    places = {key: at for at, key in enumerate(refit.term_keys(fit._frame.recipe.terms))}
    changes = [places[key] for key in keys]
    return fit._score_terms(fit._frame, range(len(places)), changes, criterion)


def _additions(
    fit: Scored, wide: ModelFrame, keys: Sequence[Key], criterion: Criterion
) -> dict[str, Floats]:
    """The new terms come last, so that they cannot change the coding of the model's own."""
    own = refit.term_keys(fit._frame.recipe.terms)
    order = list(dict.fromkeys([*_leading(wide, own, keys), *own, *keys]))
    places = {key: at for at, key in enumerate(order)}
    base, changes = ([places[key] for key in group] for group in (own, keys))
    return fit._score_terms(refit.in_order(wide, order), base, changes, criterion)


def _leading(wide: ModelFrame, own: Sequence[Key], keys: Sequence[Key]) -> list[Key]:
    """New factors that must come first: the model has no constant, and the first brings one."""
    variables = wide.recipe.terms.variables
    factors = {variables[part.variable] for part in wide.design.layout.factors}
    if wide.design.intercept or any(key <= factors for key in own):
        return []
    return [key for key in keys if len(key) == 1 and key <= factors]


def _table(
    fit: Scored, title: str, terms: Sequence[Node], values: dict[str, Floats], scale: float
) -> AnovaTable:
    preface = f"Model:\n{wrapped(fit._frame.recipe.formula)}"
    if scale:
        preface += f"\n\nscale:  {format_number(scale)} \n"
    return AnovaTable(("<none>", *map(deparse, terms)), values, title, preface)


def terms_to_drop(frame: ModelFrame, scope: Any) -> dict[Key, Node]:
    """Those of the ``scope``, or else the terms that are margins of no other."""
    own = _candidates(frame.recipe.terms)
    if scope is None:
        return {key: own[key] for key in _outermost(list(own))}
    terms = _candidates(_scope_terms(frame, scope))
    _refuse_absent(terms, list(own), "The scope")
    return terms


def drop1(
    fit: Scored, scope: Any = None, *, test: str = "none", scale: float = 0, k: float = 2
) -> AnovaTable:
    """The effect of dropping each term that is not a margin of another.

    Parameters
    ----------
    scope
        A formula or a list of the terms to try instead. ``"~ ."`` tries them all.
    test
        ``"F"`` or ``"Chisq"`` adds a test of each.
    scale
        A known error variance. A linear model then shows Mallows' Cp for the AIC.
    k
        The AIC's penalty for each coefficient. ``log(nobs)`` gives the BIC.
    """
    criterion = Criterion(scale, k, test)
    terms = terms_to_drop(fit._frame, scope)
    values = _deletions(fit, list(terms), criterion)
    return _table(fit, "Single term deletions", list(terms.values()), values, criterion.scale)


def add1(
    fit: Scored,
    scope: Any,
    *,
    test: str = "none",
    scale: float = 0,
    k: float = 2,
    env: Mapping[str, Any] | None = None,
) -> AnovaTable:
    """The effect of adding each term of ``scope`` whose margins are in the model.

    ``scope`` is a formula such as ``"~ . + x + z"`` or ``"~ .^2"``, or a list of terms. The other
    arguments are those of `drop1` and `lm`.
    """
    criterion = Criterion(scale, k, test)
    upper, own = _scope_terms(fit._frame, scope), refit.term_keys(fit._frame.recipe.terms)
    terms = {key: node for key, node in _candidates(upper).items() if key not in own}
    if not _is_list(scope):
        terms = {key: terms[key] for key in _innermost(list(terms))}
    if not terms:
        raise Error("The scope has no term to add. Write one such as '~ . + x + z'.")
    wanted = terms_of(refit.with_changes(fit._frame.recipe.formula, "+", terms.values()))
    wide = refit.widened(fit._frame, wanted, "Adding a term", env)
    if wide.used != fit._frame.used:
        warn(
            f"Every model is scored on the {wide.used:,} of {fit._frame.used:,} rows in which "
            "no new term is missing."
        )
    values = _additions(fit, wide, list(terms), criterion)
    return _table(fit, "Single term additions", list(terms.values()), values, criterion.scale)


@dataclass(frozen=True)
class _Scope:
    wide: ModelFrame
    """Of every term that may be in the model."""
    fixed: frozenset[Key]
    upper: dict[Key, Node]
    backward: bool
    criterion: Criterion

    def best_move(self, fit: Scored, trace: bool) -> tuple[str, Node] | None:
        """The sign and the term of the change that lowers the AIC most."""
        own = _candidates(fit._frame.recipe.terms)
        moves: list[tuple[str, Node]] = []
        values: dict[str, Floats] = {}
        if self.backward and (keys := _outermost([x for x in own if x not in self.fixed])):
            moves = [("-", own[key]) for key in keys]
            values = _deletions(fit, keys, self.criterion)
            if (aliased := np.flatnonzero(values["Df"] == 0)).size:
                return moves[int(aliased[-1]) - 1]
        if keys := _innermost([key for key in self.upper if key not in own]):
            added = _additions(fit, self.wide, keys, self.criterion)
            moves += [("+", self.upper[key]) for key in keys]
            pairs = zip(values.items(), added.values(), strict=False)
            values = {name: np.append(old, new[1:]) for (name, old), new in pairs} or added
        if not moves:
            return None
        # Rounding leaves ties to the order of the terms, and not to that of the rows.
        order = np.argsort(values["Cp" if "Cp" in values else "AIC"].round(8), kind="stable")
        order = order[values["Df"][order] != 0]
        if trace:
            labels = ["<none>", *(f"{sign} {deparse(node)}" for sign, node in moves)]
            rows = tuple(labels[at] for at in order)
            print(AnovaTable(rows, {name: column[order] for name, column in values.items()}))
        return moves[order[0] - 1] if order[0] else None


def _search(
    frame: ModelFrame, scope: Any, direction: Any, criterion: Criterion, env: Any
) -> _Scope:
    own = frame.recipe.terms
    direction = direction or ("backward" if scope is None else "both")
    direction = match_arg("direction", direction, ("both", "backward", "forward"))
    limits = scope if isinstance(scope, Mapping) else {"upper": scope}
    for name in limits:
        choose("A key of scope", name, ("lower", "upper"))
    lower, upper = (
        None if limits.get(name) is None else _scope_terms(frame, limits[name])
        for name in ("lower", "upper")
    )
    upper = None if direction == "backward" else own if scope is None else upper
    fixed = _candidates(lower) if lower else {}
    _refuse_absent(fixed, refit.term_keys(own), "The lower scope")
    wide = refit.widened(frame, upper, "Adding a term", env) if upper else frame
    if wide.used != frame.used:
        gappy = [name for name in wide.gaps if name not in frame.gaps]
        raise DataError(
            f"The scope's {listing(gappy)} is missing in {frame.used - wide.used:,} of the "
            "fit's rows, and models of different rows cannot be compared. Fit the first model to "
            "the complete rows, with subset= or dropna()."
        )
    offered = _candidates(upper) if upper else {}
    return _Scope(wide, frozenset(fixed), offered, direction != "forward", criterion)


def _announce(word: str, aic: float, formula: Formula) -> None:
    print(f"{word}:  AIC={format_number(round_to(aic, 2))}\n{wrapped(formula)}\n")


def step(
    fit: M,
    scope: Any = None,
    *,
    direction: str | None = None,
    trace: bool = True,
    k: float = 2,
    scale: float = 0,
    steps: int = 1000,
    test: str = "none",
    env: Mapping[str, Any] | None = None,
) -> M:
    """Drop or add one term at a time while that lowers the AIC, always on the same rows.

    Parameters
    ----------
    scope
        The formula of the largest model, or ``{"lower": "~ x", "upper": "~ .^2"}``.
    direction
        ``"both"``, ``"backward"`` or ``"forward"``. The default is the first with a scope, and the
        second without.
    trace
        Whether to print each step, as R does.
    steps
        The most steps to take.
    k, scale, test, env
        As for `drop1` and `add1`.

    Returns
    -------
    The chosen model. Its ``steps`` lists the changes.
    """
    criterion, trace = Criterion(scale, k, test), flag("trace", trace)
    steps = whole_number("steps", steps, 0)
    aic = fit.extract_aic(criterion.scale, criterion.k)[1]
    if not np.isfinite(aic):
        raise DataError(
            "This model has no finite AIC, so there is nothing to improve: it fits exactly, or "
            "has no likelihood. Start from a smaller one."
        )
    search = _search(fit._frame, scope, direction, criterion, env)
    labels, path = [""], [(fit.df_residual, fit.deviance, aic)]
    if trace:
        _announce("Start", aic, fit._frame.recipe.formula)
    while len(path) <= steps and np.isfinite(aic) and (move := search.best_move(fit, trace)):
        formula = refit.with_changes(fit._frame.recipe.formula, move[0], [move[1]])
        fit = fit._refit(refit.pruned(refit.arranged(search.wide, formula)))
        before, aic = aic, fit.extract_aic(criterion.scale, criterion.k)[1]
        if trace:
            _announce("\nStep", aic, formula)
        if aic >= before + 1e-7:
            break
        labels.append(f"{move[0]} {deparse(move[1])}")
        path.append((fit.df_residual, fit.deviance, aic))
    df, deviance, scores = np.array(path, dtype=float).T
    values = {
        "Df": np.diff(df, prepend=np.nan),
        "Deviance": np.abs(np.diff(deviance, prepend=np.nan)),
        "Resid. Df": df,
        "Resid. Dev": deviance,
        "Cp" if criterion.scale else "AIC": scores,
    }
    return cast(M, replace(cast(Any, fit), steps=AnovaTable(tuple(labels), values)))
