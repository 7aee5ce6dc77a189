"""Tables of coefficients as MASS and nnet print them, with no p-values or stars."""

from __future__ import annotations

import numpy as np
import pandas as pd

from mvformula.core.coefficients import Coefficients
from mvformula.display.blocks import Table
from mvformula.display.numbers import format_numbers, rounded

DIGITS = 4


def values_and_errors(coefficients: Coefficients) -> pd.DataFrame:
    """R's ``coef(summary(fit))``, which leaves out the aliased columns."""
    table = coefficients.frame().iloc[:, :3]
    return table.set_axis(["Value", "Std. Error", "t value"], axis=1)


def in_one_format(table: pd.DataFrame, title: str, first: int = 0) -> Table:
    """The rows from ``first`` on, to four places and in the format of the whole table."""
    cells = np.reshape(format_numbers(rounded(table, DIGITS).ravel()), table.shape)
    return Table(table[first:], title=title, cells=cells[first:], align="left")


def correlations(coefficients: Coefficients, digits: int | None = None) -> Table:
    """The lower triangle, to four places or to so many ``digits``."""
    return coefficients.correlation_block(lambda x: format_numbers(rounded(x, digits or DIGITS)))
