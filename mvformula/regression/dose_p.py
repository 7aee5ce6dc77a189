"""The dose at which a generalised linear model predicts a given response, such as the LD50.

With g(p) = a + b x, the dose is x = (g(p) - a) / b. Its derivatives in a and b are -(1, x) / b,
which give its standard error (Venables and Ripley 2002, section 7.2).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mvformula.core.arguments import numbers
from mvformula.core.coefficients import Parameters, positions_of
from mvformula.core.result import record
from mvformula.display.blocks import Block, Table
from mvformula.display.numbers import format_numbers
from mvformula.display.printable import Printable
from mvformula.errors import DataError, Error, listing
from mvformula.regression.glm_rows import GeneralisedFit


def dose_p(fit: GeneralisedFit, cf: Parameters = (0, 1), p: Any = 0.5) -> Doses:
    """The dose for each mean response ``p``, with its standard error, as MASS's ``dose.p``.

    ``cf`` gives the intercept and the slope on the dose, by name or by position from 0.
    """
    coefficients, means = fit._coefficients, numbers(p, "p").ravel()
    chosen, (low, high) = positions_of(cf, coefficients.names), fit.family.bounds
    if len(set(chosen)) != 2 or len(chosen) != 2:
        raise Error("cf must give two coefficients: an intercept, and the slope on the dose.")
    if not means.size or np.any((means <= low) | (means >= high)):
        raise Error(f"p must hold means between {low} and {high}.")
    a, b = coefficients.values[chosen]
    if np.isnan(a + b) or b == 0:
        names = listing(coefficients.names[at] for at in chosen)
        raise DataError(f"A dose needs estimates of {names}, and a slope that is not 0.")
    doses = (fit.family.link.link(means) - a) / b
    slopes = np.zeros((len(doses), len(coefficients.names)))
    slopes[:, chosen] = -np.column_stack([np.ones_like(doses), doses]) / b
    errors = np.linalg.norm(coefficients.of_functions(slopes)[1], axis=1)
    return Doses(pd.DataFrame({"Dose": doses, "SE": errors}, pd.Index(means, name="p")))


@record
class Doses(Printable):
    """What a `glm`'s ``dose_p()`` returns."""

    table: pd.DataFrame
    """``Dose`` and ``SE``, for each ``p``."""

    def _blocks(self) -> Sequence[Block]:
        return [Table(self.table, [f"p = {p}:" for p in format_numbers(self.table.index.tolist())])]
