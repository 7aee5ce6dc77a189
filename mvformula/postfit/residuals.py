"""The residuals on which the tests of a linear model's errors rest."""

from __future__ import annotations

from mvformula.errors import DataError
from mvformula.formula.coded import CodedRows
from mvformula.numerics.arrays import Floats
from mvformula.postfit.protocol import Reweighted


def residuals_to_test(fit: Reweighted, purpose: str) -> tuple[CodedRows, Floats, Floats | float]:
    """The rows, their residuals and their weights."""
    rows = fit._frame.rows(purpose)
    if fit._solution.is_perfect.any():
        raise DataError("The model fits exactly, so there are no errors to test.")
    residuals, weights = fit._errors(rows)
    return rows, residuals, 1.0 if weights is None else weights
