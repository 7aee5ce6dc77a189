"""Arguments that give something for each variable, in order or by name."""

from collections.abc import Container, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mvformula.errors import Error, listing, suggestion, whole_number
from mvformula.numerics.arrays import Floats


def numbers(given: Any, what: str, *, finite: bool = True) -> Floats:
    """An argument as an array of real numbers."""
    try:
        if np.iscomplexobj(given) or given is None:
            raise TypeError
        values = np.asarray(given, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise Error(f"{what} must hold numbers, in rows of one length.") from None
    if finite and not np.isfinite(values).all():
        raise Error(f"{what} has missing or infinite values.")
    return values


def labels_of(given: Any) -> list[str] | None:
    """The names that a dict, a Series or a DataFrame's columns carry. Positions are not names."""
    if not isinstance(given, Mapping | pd.Series | pd.DataFrame):
        return None
    keys = list(given.keys())
    return None if keys == list(range(len(keys))) else list(map(str, keys))


def unlabelled(given: Any) -> Any:
    return list(given.values()) if isinstance(given, Mapping) else given


def one_or_several(given: Any) -> list[Any]:
    """An argument that may be one name, label or position, or any sequence of them."""
    return list(np.ravel(np.asarray(given, dtype=object)))


def positions(wanted: Any, names: Sequence[str], what: str) -> list[int]:
    """Where some variables stand, given by name or by position from 0."""
    places = {key: at for at, name in enumerate(names) for key in (name.strip("`"), name)}
    found = []
    for item in wanted if pd.api.types.is_list_like(wanted) else [wanted]:
        if isinstance(item, str) and item not in places:
            raise Error(
                f"{what} names '{item}', but the variables are {listing(names)}."
                + suggestion(item, names)
            )
        found.append(
            places[item]
            if isinstance(item, str)
            else whole_number(f"A position in {what}", item, 0, len(names) - 1)
        )
    if not found or len(set(found)) < len(found):
        raise Error(f"{what} must name at least one variable, and each only once.")
    return found


def key_for(name: str, known: Container[str]) -> str:
    """A formula puts an odd name in backticks, and a table or a dict need not."""
    return name if name in known else name.strip("`")


def _order(labels: list[str], names: Sequence[str], what: str) -> list[int]:
    places = {label: at for at, label in enumerate(labels)}
    keys = [key_for(name, places) for name in names]
    if absent := [key for key in keys if key not in places]:
        raise Error(f"{what} has nothing for {listing(absent)}; it names {listing(labels)}.")
    return [places[key] for key in keys]


def vector(given: Any, names: Sequence[str], what: str, *, finite: bool = True) -> Floats:
    """A new array with a number for each variable, matched by name if the numbers have names."""
    items = unlabelled(given)
    if (labels := labels_of(given)) is not None and not isinstance(given, pd.DataFrame):
        items = np.array(items, dtype=object)[_order(labels, names, what)].tolist()
    values = np.array(numbers(items, what, finite=finite), ndmin=1)
    if values.shape != (len(names),):
        raise Error(
            f"{what} must have one {'finite ' * finite}number for each of the {len(names):,} "
            f"variables ({listing(names)}), not {' by '.join(map(str, values.shape))}."
        )
    return values


def one_or_each(given: Any, names: Sequence[str], what: str) -> Floats:
    """The same, where one number may stand for all the variables."""
    return vector([given] * len(names) if isinstance(given, Real) else given, names, what)


def square(given: Any, names: Sequence[str], what: str) -> Floats:
    """A new matrix with a row and a column for each variable, matched by name if it has names."""
    values = np.array(numbers(given, what), ndmin=2)
    if (labels := labels_of(given)) is not None:
        rows = _order(labels_of(given.T) or labels, names, what)
        columns = _order(labels, names, what)
        if len(values) == len(labels):
            values = values[np.ix_(rows, columns)]
    if values.shape != (len(names), len(names)):
        raise Error(
            f"{what} must be {len(names):,} by {len(names):,}, for {listing(names)}, "
            f"not {' by '.join(map(str, values.shape))}."
        )
    return values


def seeds(seed: int | None) -> np.random.SeedSequence:
    """The root of a method's random numbers."""
    return np.random.SeedSequence(
        None if seed is None else whole_number("seed", seed, -(2**63), 2**64 - 1) % 2**64
    )
