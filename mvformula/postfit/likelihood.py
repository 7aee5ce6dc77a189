"""Information criteria: -2 log L, plus a penalty for each parameter."""

import math

import numpy as np

from mvformula.errors import Error, not_negative
from mvformula.postfit.protocol import Likelihood


def aic(fit: Likelihood, k: float = 2) -> float:
    """Akaike's criterion, -2 log L + k p, where p counts the coefficients and any variances."""
    if hasattr(k, "log_lik"):
        raise Error("aic() is of one model. To set several side by side, use mv.compare(m1, m2).")
    return not_negative("k", k) * fit._parameter_count - 2 * fit.log_lik()


def bic(fit: Likelihood) -> float:
    """Schwarz's criterion: `aic` with the penalty ``log(nobs)``."""
    return aic(fit, math.log(fit._frame.count))


def bic_of_every_row(fit: Likelihood) -> float:
    """`aic` with the log of the number of rows as the penalty. As in R, every row counts."""
    return aic(fit, float(np.log(fit._frame.used)))


def of_squares(rss: float, n: int, log_weights: float) -> float:
    """The normal log-likelihood of a fit by least squares, where the variance is RSS / n."""
    return float(log_weights - n * (math.log(2 * math.pi * rss / n) + 1)) / 2 if rss else math.inf
