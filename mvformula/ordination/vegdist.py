"""Dissimilarities among sites, from the abundances of their species.

For sites x and y, with sums over the species, the default is Bray and Curtis's (1957)

    sum |x - y| / sum (x + y)

`numerics.abundance_kernels` has the formula of each index. Four others are Euclidean distances
after a standardisation, so methods that can work from points need no matrix for them.
"""

from __future__ import annotations

import math
from typing import Any, Unpack

import numpy as np

from mvformula.cluster.dist import Dist
from mvformula.cluster.objects import Objects
from mvformula.cluster.points import second_argument
from mvformula.core.frame import Data, RowOptions
from mvformula.core.storage import without_rows
from mvformula.errors import DataError, checked_call, flag, match_arg
from mvformula.numerics.abundance_kernels import INDICES
from mvformula.numerics.distances import OF_ABUNDANCES, Distances
from mvformula.ordination.community import Community
from mvformula.ordination.decostand import standardised, with_pseudocount

STANDARDISATIONS = {
    "chisq": "chi.square",
    "chord": "normalize",
    "hellinger": "hellinger",
    "aitchison": "clr",
}
METHODS = (*INDICES, *STANDARDISATIONS, "mahalanobis")
OF_MEASUREMENTS = ("euclidean", "manhattan", "gower", "mahalanobis")
"""These take any numbers."""
TAKE_EMPTY_SITES = (*OF_MEASUREMENTS, "binomial")
ANY_SIGN = (*OF_MEASUREMENTS, "altGower", "canberra", "chord")
CEILINGS = {
    "chord": math.sqrt(2),
    "hellinger": math.sqrt(2),
    "mountford": math.log(2),
} | dict.fromkeys(
    ("bray", "jaccard", "kulczynski", "canberra", "clark", "morisita", "horn", "chao", "raup"), 1.0
)


@checked_call
def vegdist(
    formula: Any = None,
    data: Data = None,
    *,
    method: str | None = None,
    binary: bool = False,
    na_rm: bool = False,
    pseudocount: float = 0,
    **rows: Unpack[RowOptions],
) -> Dist:
    """Ecologists' dissimilarities among the rows of a table of abundances.

    By default ``d(x, y) = sum(|x - y|) / sum(x + y)``. No matrix is built until one is asked for.
    Negative abundances and empty rows are refused by the indices that have no meaning for them.

    Parameters
    ----------
    formula, data
        A table alone, or ``"~ a + b"`` and a table.
    method
        ``bray`` (the default), ``jaccard``, ``kulczynski``, ``canberra``, ``clark``, ``gower``,
        ``altGower``, ``morisita``, ``horn``, ``binomial``, ``cao``, ``chao``, ``raup``,
        ``mountford``, ``manhattan``, ``euclidean``, ``mahalanobis``, ``chisq``, ``chord``,
        ``hellinger`` or ``aitchison``.
    binary
        Count only whether each species is present.
    na_rm
        Compare two sites on the species that are known for both.
    pseudocount
        What ``aitchison`` adds to each value.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    Dist
        Which `adonis2`, `betadisper`, `mantel`, `meta_mds`, `hclust`, `pam` and `cmdscale` take.

    References
    ----------
    Legendre and Legendre (2012), Numerical Ecology, chapter 7.

    Examples
    --------
    >>> vegdist({"oak": [3, 1], "ash": [1, 3]}).condensed()
    array([0.5])
    """
    data, method = second_argument(formula, data, method)
    table = Community.read(formula, data, keep_gaps=True, **rows)
    if not flag("na_rm", na_rm):
        table.refuse_gaps()
    return without_rows(
        among_sites(table, "bray" if method is None else method, binary, pseudocount)
    )


def among_sites(
    table: Community, method: str, binary: bool = False, pseudocount: float = 0
) -> Dist:
    method = match_arg("method", method, METHODS)
    name = f'The "{method}" dissimilarity'
    if flag("binary", binary):
        table.refuse_negative("binary=True")
        table = table.with_values(standardised(table.values, "pa"))
    if method == "aitchison":
        table = with_pseudocount(table, pseudocount)
    if method not in ANY_SIGN:
        table.refuse_negative(name)
    if method not in (*TAKE_EMPTY_SITES, "aitchison"):
        table.refuse_empty_sites(name)
    if method in ("morisita", "chao"):
        table.refuse_cells(table.values % 1 > 0, f"{name} needs counts of individuals")
    if method == "morisita" and not (table.values > 1).any(axis=1).all():
        raise DataError(f'{name} needs a count over 1 in every row. Use "horn".')
    if method == "mahalanobis":
        table.refuse_cells(np.isnan(table.values), f"{name} needs complete rows")
    shown = "binary " * bool(binary) + method
    return Dist(shown, _distances(table.values, method), Objects.of(table.frame))


def _distances(y: Any, method: str) -> Distances:
    if method in STANDARDISATIONS:
        y, method = standardised(y, STANDARDISATIONS[method]), "euclidean"
    columns = y.T
    if method == "gower":
        # As in vegan, a constant column does not count in the mean.
        columns = standardised(columns, "range")
        if (varying := (columns > 0).any(axis=1)).any():
            columns = columns[varying]
    # With gaps, R's dist would scale a sum up to all the columns, and vegan does not.
    as_dist_does = method in ("euclidean", "manhattan", "mahalanobis") and not np.isnan(y).any()
    return Distances.between(columns, method if as_dist_does else OF_ABUNDANCES + method)


def ceiling(d: Dist) -> float | None:
    """The dissimilarity of sites with no species in common, if that is fixed."""
    held = d._distances
    name = str(d.method).removeprefix("binary ")
    as_in_dist = held.metric == d.method  # Its canberra and jaccard are other formulas.
    return None if as_in_dist or held.power != 1 else CEILINGS.get(name)
