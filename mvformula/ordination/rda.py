"""Redundancy analysis: `lm` of every species on the constraints, then `pca` of the fitted values.

The table T is centred, and perhaps scaled, and the rows weigh the same. The eigenvalues are those
of the covariance of the fitted values, and then of the residuals (Rao 1964). `constrained` has the
decomposition, which `cca` shares.
"""

from typing import Any, Unpack

import numpy as np

from mvformula.core.frame import Data, RowOptions
from mvformula.errors import DataError, checked_call, flag
from mvformula.ordination.constrained import Ordination, Standardisation, ordinate, read_community


@checked_call
def rda(
    formula: Any = None, data: Data = None, *, scale: bool = False, **rows: Unpack[RowOptions]
) -> Ordination:
    """Redundancy analysis: the principal components of what the constraints explain.

    The constrained axes are the eigenvectors of ``cov(fitted values)``, and the unconstrained ones
    those of ``cov(residuals)``. On each axis the largest species score is positive.

    Parameters
    ----------
    formula, data
        ``"species ~ a + b + Condition(z)"``, where ``species`` is a table in ``env`` or a ``cbind``
        of columns, and z is removed first. A table alone gives principal components. A table of
        species and a second table take every column of the second as a constraint.
    scale
        Give each species unit variance.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    Ordination
        With ``eigenvalues``, ``adj_r_squared``, ``scores()``, ``anova()`` and a triplot.

    References
    ----------
    Rao (1964), Sankhya A 26, 329-358. Legendre and Legendre (2012), Numerical Ecology, 11.1.

    Examples
    --------
    >>> iris = mv.datasets.load("iris")
    >>> rda("cbind(Sepal.Length, Petal.Length) ~ Species", iris).eigenvalues.round(3).to_dict()
    {'RDA1': 3.353, 'RDA2': 0.004, 'PC1': 0.392, 'PC2': 0.052}
    """
    scale, community = flag("scale", scale), read_community(formula, data, **rows)
    y = community.values
    if len(y) < 2:
        raise DataError("rda needs at least 2 rows.")
    varies = np.ptp(y, axis=0) > 0
    center = np.where(varies, y.mean(axis=0), y[0])
    spread = y.std(axis=0, ddof=1) if scale else np.ones(len(center))
    standard = Standardisation(
        community.species,
        center,
        np.where(varies & (spread > 0), spread, 1),
        of_profiles=False,
        inertia="correlations" if scale else "variance",
    )
    return ordinate(community, standard, np.ones(len(y)))
