"""The five rules of MATLAB's ``classify``: those of `lda` and `qda`, and three simpler ones."""

from typing import Any, Unpack

from mvformula.core.frame import Data, RowOptions
from mvformula.errors import checked_call, choose
from mvformula.multivariate.groups import grouped_sample, read_prior
from mvformula.multivariate.lda import LinearDiscriminant, fit_linear
from mvformula.multivariate.qda import QuadraticDiscriminant, fit_quadratic

LINEAR = ("linear", "diaglinear")
QUADRATIC = ("quadratic", "diagquadratic", "mahalanobis")


@checked_call
def discriminant(
    formula: str,
    data: Data = None,
    *,
    type: str = "linear",
    prior: Any = "equal",
    **rows: Unpack[RowOptions],
) -> LinearDiscriminant | QuadraticDiscriminant:
    """Classify rows by one of the five rules of MATLAB's ``classify``.

    A row x goes to the group with the largest
    ``log(p_k) - (log det(S_k) + (x - m_k)' S_k⁻¹ (x - m_k)) / 2``. The rules differ in S_k.

    Parameters
    ----------
    formula, data, **rows
        As for `lda`.
    type
        ``"linear"`` pools the groups' covariances, and ``"quadratic"`` gives each group its own.
        ``"diaglinear"`` and ``"diagquadratic"`` keep only the variances. ``"mahalanobis"`` picks
        the nearest group by its own covariance, with no determinant, prior or posterior.
    prior
        As for `lda`, but equal by default. ``None`` gives the groups' shares of the rows.

    Returns
    -------
    LinearDiscriminant or QuadraticDiscriminant
        The result of `lda` for the two linear rules, and that of `qda` for the others.

    References
    ----------
    Krzanowski (1988), *Principles of Multivariate Analysis*.

    Examples
    --------
    >>> import mvformula as mv
    >>> iris = mv.datasets.load("iris")
    >>> mv.discriminant("Species ~ .", iris, type="diaglinear").confusion().accuracy
    0.96
    """
    choose("type", type, LINEAR + QUADRATIC)
    sample = grouped_sample(formula, data, **rows)
    fit = fit_linear if type in LINEAR else fit_quadratic
    return fit(sample, read_prior(prior, sample), "discriminant", type)
