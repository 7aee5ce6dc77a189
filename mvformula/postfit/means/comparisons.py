"""A family of contrasts applied within each group of a table's rows, and the labels that result."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy

from mvformula.core.arguments import one_or_several
from mvformula.core.reducer import rows_by_code
from mvformula.errors import Error, abridged, choose, listing
from mvformula.formula.layout import leftmost_fastest
from mvformula.numerics.arrays import Ints
from mvformula.postfit.means.families import Settings, family_name, family_of, refuse_many
from mvformula.sources.levels import number_label
from mvformula.sources.values import NUMBER

Names: TypeAlias = str | Sequence[str] | None


class Contrasts(NamedTuple):
    labels: pd.DataFrame
    weights: Any
    """Sparse, with a row for each contrast and a column for each estimate."""
    adjust: str


def names_among(names: Names, labels: pd.DataFrame) -> tuple[str, ...]:
    listed = () if names is None else one_or_several(names)
    return tuple(dict.fromkeys(choose("A predictor", name, labels.columns) for name in listed))


def group_numbers(labels: pd.DataFrame, by: Sequence[str]) -> Ints:
    """The groups are counted in the order in which they first appear."""
    groups = np.zeros(len(labels), dtype=np.intp)
    for name in by:
        codes, levels = pd.factorize(labels[name])
        groups = pd.factorize(groups * len(levels) + codes)[0]
    return groups


def texts(column: pd.Series[Any], named: bool) -> list[str]:
    """Levels that are all numbers may be ``named``, as in ``dose0.5``."""
    codes, levels = pd.factorize(column)
    if column.dtype == bool:
        names = [str(level).upper() for level in levels]
    else:
        names = list(map(number_label if column.dtype.kind == "f" else str, levels))
    if named and all(map(NUMBER.fullmatch, names)):
        names = [f"{column.name}{text}" for text in names]
    found: list[str] = np.array(names, dtype=object)[codes].tolist()
    return found


def row_names(labels: pd.DataFrame, by: Sequence[str] = ()) -> list[str]:
    """Each row's levels in one piece of text, with those of ``by`` after a bar."""
    own = [texts(column, True) for name, column in labels.items() if name not in by]
    if by:
        own += [["|"] * len(labels), *(texts(labels[name], True) for name in by)]
    return list(map(" ".join, zip(*own, strict=True)))


def contrasts(
    labels: pd.DataFrame, by: Sequence[str], method: Any, interaction: Any, how: Settings
) -> Contrasts:
    compared = labels.drop(columns=list(by))
    if not compared.shape[1]:
        raise Error(f"Every predictor splits the table, so none is left to compare: {listing(by)}.")
    groups, names = group_numbers(labels, by), row_names(compared)
    members = list(rows_by_code(groups, int(groups.max()) + 1))
    order = np.concatenate(members)
    known: dict[tuple[str, ...], Contrasts] = {}
    parts, total = [], 0
    for rows in members:
        own = tuple(names[at] for at in rows.tolist())
        if own not in known and interaction is False:
            family = family_of(method, own, how)
            shown = pd.DataFrame({"contrast": family.names})
            known[own] = Contrasts(shown, family.weights, family.adjust)
        elif own not in known:
            methods = method if interaction is True else interaction
            known[own] = _of_interaction(compared.take(rows), methods, how)
        parts.append(known[own])
        refuse_many(total := total + len(known[own].labels))
    if not total:
        raise Error(f"Contrasts need two levels, and there is only one of {listing(compared)}.")
    weights = scipy.sparse.block_diag([part.weights for part in parts], format="csr")
    weights = scipy.sparse.csr_array(
        (weights.data, order[weights.indices], weights.indptr), weights.shape
    )
    firsts = np.repeat([rows[0] for rows in members], [len(part.labels) for part in parts])
    fixed = labels[list(by)].take(firsts).reset_index(drop=True)
    shown = pd.concat([part.labels for part in parts if len(part.labels)], ignore_index=True)
    shown = shown.rename(columns=lambda name: name + "1" * (name in by))
    adjust = next(part.adjust for part in parts if len(part.labels))
    return Contrasts(pd.concat([shown, fixed], axis=1), weights, adjust)


def of_each(labels: pd.DataFrame, method: Any, how: Settings) -> Contrasts:
    """Each predictor's contrasts with the others fixed, in one table. A dot marks that compared."""
    varying = [name for name in labels.columns if labels[name].nunique() > 1] or [labels.columns[0]]
    parts, tables = [], []
    for name in varying:
        others = [other for other in labels.columns if other != name]
        parts.append(found := contrasts(labels, others, method, False, how))
        fixed = {other: texts(found.labels[other], False) for other in others}
        tables.append(
            pd.DataFrame(fixed, found.labels.index).assign(contrast=found.labels.iloc[:, 0])
        )
    table = pd.concat(tables, ignore_index=True).fillna(".")
    table = table[[*table.columns.drop("contrast"), "contrast"]]
    return Contrasts(table, scipy.sparse.vstack([x.weights for x in parts], "csr"), "bonferroni")


def _of_interaction(labels: pd.DataFrame, methods: Any, how: Settings) -> Contrasts:
    """Each factor's contrasts of the next one's, with weights that are their Kronecker product."""
    listed = list(methods) if isinstance(methods, list | tuple) else [methods]
    if not 0 < len(listed) <= labels.shape[1]:
        raise Error(
            f"interaction must be a method, or one for each of {listing(labels)}; "
            f"not {abridged(methods)}."
        )
    found, places, size = {}, np.zeros(len(labels), dtype=np.intp), 1
    for at, (name, column) in enumerate(labels.items()):
        method = listed[at % len(listed)]
        codes, levels = pd.factorize(np.array(texts(column, False), dtype=object))
        suffix = family_name(method) if isinstance(method, str) else "custom"
        found[f"{name}_{suffix}"] = family_of(method, list(levels), how)
        places, size = places + size * codes, size * len(levels)
    if size != len(labels):
        raise Error(f"Interaction contrasts need every combination of {listing(labels)}.")
    refuse_many(prod(len(family.names) for family in found.values()))
    weights = reduce(scipy.sparse.kron, [family.weights for family in reversed(found.values())])
    names = leftmost_fastest([family.names for family in found.values()])
    shown = pd.DataFrame(names, columns=pd.Index(found))
    return Contrasts(shown, scipy.sparse.csr_array(weights)[:, places], "none")
