"""Permutational multivariate analysis of variance, PERMANOVA.

With D the squared dissimilarities and J = I - 11'/n, the sites' inner products are G = -J D J / 2.
The total sum of squares is tr(G), and a term with the orthonormal basis Q explains tr(Q'GQ)
(McArdle and Anderson 2001). For one factor this is Anderson's (2001) partition, in which the
residual is the sum over groups of their squared dissimilarities, each divided by its group's size.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster.dist import Dist
from mvformula.core.anova import AnovaTable, wrapped
from mvformula.core.frame import Data, ModelFrame, RowOptions, model_frame
from mvformula.errors import DataError, Error, checked_call, match_arg
from mvformula.numerics import permuted, scaling
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.distances import Distances
from mvformula.ordination import pseudo_f
from mvformula.ordination.community import (
    Community,
    adjusted,
    dissimilarities,
    is_dissimilarity_matrix,
    refuse_other_rows,
    usable,
)
from mvformula.ordination.constraints import CONSTRAINED, Constraints
from mvformula.ordination.permutations import Permutations, strata_of
from mvformula.ordination.pseudo_f import PermutationAnova, Permuting, Term
from mvformula.ordination.vegdist import among_sites


@checked_call
def adonis2(
    formula: str,
    data: Data = None,
    *,
    permutations: Any = 999,
    method: str = "bray",
    binary: bool = False,
    sqrt_dist: bool = False,
    add: bool | str = False,
    by: str | None = None,
    strata: Any = None,
    seed: int | None = None,
    **rows: Unpack[RowOptions],
) -> PermutationAnova:
    """Test whether terms explain the dissimilarities among rows: PERMANOVA.

    ``F = (SS of the term / df) / (residual SS / df)``, where the sums of squares partition
    ``sum(d^2) / n``. Groups that differ in spread can also give a large F: see `betadisper`.

    Parameters
    ----------
    formula, data
        ``"species ~ a * b"``. On the left stands a table or a `Dist` from ``env``, or columns of
        the data in ``cbind``. ``Condition(z)`` removes z first.
    permutations
        How many; or an array with a row for each, of positions from 0. Where the rows have no
        more orders than that, all are used.
    method, binary
        How `vegdist` measures a table.
    sqrt_dist, add
        Take the dissimilarities' square roots; add the constant of ``"lingoes"`` (or True) or
        ``"cailliez"`` that makes them Euclidean.
    by
        None tests the whole model, ``"terms"`` each term after those before it, ``"margin"`` each
        after all the others, and ``"onedf"`` each column of the design in turn.
    strata
        A vector, or a column's name. Rows are exchanged only within its groups.
    seed
        Draws the permutations that vegan does after ``set.seed(seed)``.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    PermutationAnova
        With ``table`` and ``f_perm``.

    References
    ----------
    Anderson (2001), Austral Ecology 26, 32-46. McArdle and Anderson (2001), Ecology 82, 290-297.

    Examples
    --------
    >>> iris = mv.datasets.load("iris")
    >>> test = adonis2("cbind(Sepal.Length, Sepal.Width) ~ Species", iris, seed=1)
    >>> test.table.loc["Model", ["Df", "Pr(>F)"]].tolist()
    [2.0, 0.001]
    """
    by = None if by is None else match_arg("by", by, ("terms", "margin", "onedf"))
    frame = model_frame(formula, data, CONSTRAINED, **rows)
    distances = adjusted(_left_side(frame, method, binary), sqrt_dist, add)
    model = Constraints.of(frame)
    terms = pseudo_f.terms_tested(model, by)
    blocks = strata_of(strata, frame.rows().index, frame)
    scheme = Permutations.of(permutations, frame.count, blocks, seed)

    groups = None if by == "onedf" else _one_factor(frame, model)
    sums, total, conditioned = _partition(distances, model, terms, groups, scheme.orders)
    df = [term.stop - term.start for term in terms]
    statistics = pseudo_f.pseudo_f(sums, total - conditioned, df, model.df_residual)
    residual = pseudo_f.residual_sums(sums, total - conditioned)[0]
    squares = np.array([*sums[0, :-1], residual, total])
    columns = {
        "Df": np.array([*df, model.df_residual, frame.count - 1], dtype=float),
        "SumOfSqs": squares,
        "R2": squares / total,
    }
    labels = [term.label for term in terms]
    call = f"adonis2(formula = {wrapped(frame.recipe.formula)}" + f', by = "{by}"' * bool(by) + ")"
    table = AnovaTable(
        (*labels, "Residual", "Total"), columns | pseudo_f.tested_rows(statistics, 2), preface=call
    )
    null = pd.DataFrame(statistics[1:], columns=labels)
    heading = pseudo_f.heading("adonis", by, scheme)
    return PermutationAnova(null, frame.count, table, heading, frame.dropped)


def _left_side(frame: ModelFrame, method: str, binary: bool) -> Dist:
    """The dissimilarities among the rows used."""
    rows, given = frame.rows(), frame.recipe.distances
    if given is None:
        whole = frame.recipe.outside.get(str(frame.recipe.written["response"]))
        if len(rows.responses) != rows.table.height or not is_dissimilarity_matrix(whole):
            return among_sites(Community.on_left(frame), method, binary)
        given = whole
    d = dissimilarities(given, "What is not a table on the left of the formula")
    if binary or method not in ("bray", d.method):
        raise Error(
            "These dissimilarities are already measured. Give method and binary to vegdist."
        )
    refuse_other_rows(d.labels, rows.table.index, "The dissimilarities and the data")
    return d if rows.kept is None else d._among(rows.kept)


def _one_factor(frame: ModelFrame, model: Constraints) -> Ints | None:
    """Each row's group, if the model is just a mean for each group."""
    terms, codes = frame.design.layout.terms, frame.rows().codes
    if model.first or len(terms) > 1 or len(terms[0]) > 1 or not codes:
        return None
    [groups] = codes.values()
    return groups if np.count_nonzero(np.bincount(groups)) == len(model.kept) + 1 else None


def _partition(
    distances: Distances, model: Constraints, terms: list[Term], groups: Ints | None, orders: Ints
) -> tuple[Floats, float, float]:
    """Sums of squares: the terms' and the model's for each order, the total, the conditions'."""
    if (points := scaling.embedded(distances)) is not None:
        total, products = float(np.square(points).sum()), permuted.of_points(points.T)
        if not total:
            raise DataError("All the dissimilarities are zero: every row is the same.")
    else:
        squares = usable(replace(distances, power=2 * distances.power).condensed(copies=2))
        total = float(squares.sum()) / distances.size
        if groups is not None:  # Unlike the products below, this costs no more for many groups.
            sizes = np.maximum(np.bincount(groups), 1)
            between = total - permuted.sums_within_groups(squares, groups, orders) @ (1 / sizes)
            return np.column_stack([between, between]), total, 0.0
        products = permuted.of_squared_distances(squares, distances.size)
    permuting = Permuting.of(model, products)
    conditions = permuting.conditions[1:, None]
    conditioned = float(np.trace(products(conditions)[0])) if len(conditions) else 0.0
    return permuting.sums_of_squares(terms, orders), total, conditioned
