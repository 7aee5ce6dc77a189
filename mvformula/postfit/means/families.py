"""The named families of contrasts, each as a sparse matrix with a row for each contrast."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from math import gcd
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy

from mvformula.core.arguments import one_or_several
from mvformula.errors import Error, LimitError, abridged, choose, listing, whole_number
from mvformula.numerics.arrays import Ints

MOST_CONTRASTS = 5_000_000
# Of the families in which every level has a part in every contrast.
MOST_LEVELS = 5_000


class Family(NamedTuple):
    names: list[str]
    weights: Any
    adjust: str = "none"
    """The default adjustment. Only all the pairs have Tukey's."""


class Settings(NamedTuple):
    reverse: bool = False
    ref: Any = None
    max_degree: int = 6
    minus: str = " - "
    """What joins the names of two levels. Ratios have a slash."""


def _enclosed(labels: Sequence[str]) -> list[str]:
    return [f"({label})" if re.search(r"[-+*/]", label) else label for label in labels]


def _differences(labels: Sequence[str], first: Ints, second: Ints, how: Settings) -> Family:
    if how.reverse:
        first, second = second, first
    count, labels = len(first), _enclosed(labels)
    leading = [label + how.minus for label in labels]
    names = [leading[a] + labels[b] for a, b in zip(first.tolist(), second.tolist(), strict=True)]
    entries = np.tile([1.0, -1.0], count), np.column_stack([first, second]).ravel()
    return Family(
        names, scipy.sparse.csr_array((*entries, 2 * np.arange(count + 1)), (count, len(labels)))
    )


def refuse_many(count: int) -> None:
    if count > MOST_CONTRASTS:
        raise LimitError(
            f"There would be {count:,} contrasts, and the limit is {MOST_CONTRASTS:,}. Compare "
            "within groups by '~ a | b', or choose fewer levels with at=."
        )


def _pairwise(labels: Sequence[str], how: Settings) -> Family:
    count = len(labels)
    refuse_many(count * (count - 1) // 2)
    first, second = np.tril_indices(count, -1) if how.reverse else np.triu_indices(count, 1)
    return _differences(labels, first, second, how._replace(reverse=False))._replace(adjust="tukey")


def _consecutive(labels: Sequence[str], how: Settings) -> Family:
    places = np.arange(len(labels))
    return _differences(labels, places[1:], places[:-1], how)._replace(adjust="mvt")


def _against_control(labels: Sequence[str], how: Settings) -> Family:
    controls = _positions(0 if how.ref is None else how.ref, labels)
    others = np.delete(np.arange(len(labels)), controls)
    if not len(others):
        raise Error("ref names every level, which leaves none to compare with it.")
    # The mean of the controls joins the levels as one more.
    shown, count = _enclosed(labels), len(labels)
    name = ",".join(shown[at] for at in controls)
    name = f"avg({name})" if controls[1:] else name
    pairs = [(name, shown[at]) if how.reverse else (shown[at], name) for at in others.tolist()]
    mean = np.bincount(controls, minlength=count) / len(controls)
    control = scipy.sparse.csr_array(np.ones((len(others), 1))) @ scipy.sparse.csr_array(mean[None])
    weights = scipy.sparse.eye_array(count, format="csr")[others] - control
    return Family(list(map(how.minus.join, pairs)), -weights if how.reverse else weights, "mvt")


def _positions(ref: Any, labels: Sequence[str]) -> list[int]:
    places: dict[object, int] = {label: at for at, label in enumerate(labels)}
    places |= {at: at for at in range(len(labels))}
    wanted = one_or_several(ref)
    if not len(wanted) or any(not isinstance(x, str | Integral) or x not in places for x in wanted):
        raise Error(
            f"ref must be among {listing(labels)}, or a position from 0; not {abridged(ref)}."
        )
    return list(dict.fromkeys(places[x] for x in wanted))


def _square(count: int) -> Any:
    if count > MOST_LEVELS:
        raise LimitError(f"These contrasts take at most {MOST_LEVELS:,} levels, not {count:,}.")
    return np.eye(count)


def _effects(labels: Sequence[str], how: Settings) -> Family:
    weights = _square(len(labels)) - 1 / len(labels)
    return Family([f"{label} effect" for label in _enclosed(labels)], weights, "fdr")


def _deleted_effects(labels: Sequence[str], how: Settings) -> Family:
    family = _effects(labels, how)
    return family._replace(weights=family.weights * len(labels) / (len(labels) - 1))


def _mean_changes(labels: Sequence[str], how: Settings) -> Family:
    before = np.cumsum(_square(len(labels)), axis=0)[:-1]
    weights = (1 - before) / (1 - before).sum(axis=1)[:, None] - before / before.sum(axis=1)[
        :, None
    ]
    shown = _enclosed(labels)
    names = [f"{a}|{b}" for a, b in pairwise(shown)]
    return Family(names, -weights if how.reverse else weights, "mvt")


def _helmert(labels: Sequence[str], how: Settings) -> Family:
    identity = _square(len(labels))
    weights = identity[1:] * np.arange(1, len(labels))[:, None] - np.cumsum(identity, axis=0)[:-1]
    return Family([f"{label} vs earlier" for label in _enclosed(labels[1:])], weights)


def _polynomial(labels: Sequence[str], how: Settings) -> Family:
    """The orthogonal polynomials of equally spaced levels, in the least whole numbers.

    They are Gram's polynomials, whose recurrence is exact in integers.
    """
    count = len(labels)
    degrees = min(count - 1, whole_number("max_degree", how.max_degree, 1, 20))
    x = [2 * at - count + 1 for at in range(count)]
    rows = [[1] * count, x]
    for n in range(1, degrees):
        each = zip(x, rows[n], rows[n - 1], strict=True)
        rows.append(
            [((2 * n + 1) * t * a - n * (count**2 - n**2) * b) // (n + 1) for t, a, b in each]
        )
    divisors = [gcd(*row) for row in rows]
    weights = [[value // d for value in row] for row, d in zip(rows, divisors, strict=True)]
    names = ["linear", "quadratic", "cubic", "quartic", *(f"degree {n}" for n in range(5, 21))]
    return Family(names[:degrees], np.array(weights[1:], dtype=float))


def _last_as_control(labels: Sequence[str], how: Settings) -> Family:
    return _against_control(
        labels, how._replace(ref=len(labels) - 1 if how.ref is None else how.ref)
    )


FAMILIES: dict[str, Callable[[Sequence[str], Settings], Family]] = {
    "pairwise": _pairwise,
    "revpairwise": lambda labels, how: _pairwise(labels, how._replace(reverse=True)),
    "tukey": _pairwise,
    "trt.vs.ctrl": _against_control,
    "trt.vs.ctrl1": _against_control,
    "trt.vs.ctrlk": _last_as_control,
    "dunnett": _against_control,
    "consec": _consecutive,
    "mean_chg": _mean_changes,
    "poly": _polynomial,
    "eff": _effects,
    "del.eff": _deleted_effects,
    "helmert": _helmert,
    "identity": lambda labels, how: Family(list(labels), scipy.sparse.eye_array(len(labels))),
}


def family_name(method: object) -> str:
    """An underscore may stand for a dot."""
    dotted = method.replace("_", ".") if isinstance(method, str) else None
    return dotted if dotted in FAMILIES else choose("method", method, FAMILIES)


def family_of(method: Any, labels: Sequence[str], how: Settings) -> Family:
    """By its name, or from the user's own weights. A lone level has no named contrasts."""
    if isinstance(method, Mapping) or hasattr(method, "columns"):
        family = _own(method, labels)
    elif (name := family_name(method)) == "identity" or len(labels) > 1:
        family = FAMILIES[name](labels, how)
    else:
        family = Family([], np.zeros((0, 1)))
    return family._replace(weights=scipy.sparse.csr_array(family.weights))


def _own(given: Any, labels: Sequence[str]) -> Family:
    rows = {}
    for name, weights in given.items():
        try:
            rows[str(name)] = row = np.asarray(weights, dtype=float)
        except (TypeError, ValueError):
            row = np.zeros(0)
        if row.shape != (len(labels),) or not np.isfinite(row).all():
            raise Error(
                f"The contrast '{name}' must have a number for each of the {len(labels):,} "
                f"levels {listing(labels)}."
            )
    if not rows:
        raise Error("Give at least one contrast, such as {'a - b': [1, -1, 0]}.")
    return Family(list(rows), np.array(list(rows.values())))
