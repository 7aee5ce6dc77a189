"""Correspondence analysis, and its canonical form (ter Braak 1986).

With each site's profile p = y / sum(y), and the species' shares c of the grand total, the table is

    T = (p - c) / sqrt(c)

and each row weighs as its total. The total inertia is then chi-squared over the grand total.
`constrained` has the decomposition, which `rda` shares.
"""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from mvformula.core.frame import Data, RowOptions
from mvformula.errors import checked_call
from mvformula.ordination.constrained import Ordination, Standardisation, ordinate, read_community


@checked_call
def cca(formula: Any = None, data: Data = None, **rows: Unpack[RowOptions]) -> Ordination:
    """Canonical correspondence analysis, for species that each peak somewhere along a gradient.

    It is `rda` of ``(y / row total - c) / sqrt(c)``, for the species' shares c, with the rows
    weighted by their totals. On each axis the largest species score is positive. Negative values
    and empty rows are refused, and species that occur nowhere are left out.

    Parameters
    ----------
    formula, data
        As for `rda`. A table alone gives correspondence analysis.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    Ordination
        With ``eigenvalues``, ``adj_r_squared``, ``scores()``, ``anova()`` and a triplot.

    References
    ----------
    ter Braak (1986), Ecology 67, 1167-1179.

    Examples
    --------
    >>> cca({"oak": [3, 1], "ash": [1, 3]}).eigenvalues.round(2).to_dict()
    {'CA1': 0.25}
    """
    community = read_community(formula, data, **rows)
    community.refuse_negative("cca")
    community.refuse_empty_sites("cca")
    totals = community.values.sum(axis=0)
    if not (present := totals > 0).all():
        y, species = community.values[:, present], community.species[present]
        community = replace(community, values=y, species=species)
    shares = totals[present] / totals.sum()
    standard = Standardisation(
        community.species,
        shares,
        np.sqrt(shares),
        of_profiles=True,
        inertia="scaled Chi-square",
        left_out=int(np.sum(~present)),
    )
    return ordinate(community, standard, community.values.sum(axis=1))
