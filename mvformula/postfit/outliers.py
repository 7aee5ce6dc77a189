"""The test that no row's mean departs from the model, as car's ``outlierTest`` gives it.

A row's studentised residual has the t distribution on n - p - 1 degrees of freedom, and in a glm is
close to normal. Bonferroni's p-value is n times its own (Cook and Weisberg 1982, section 2.2).
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core.result import Result, record
from mvformula.display.blocks import Block, Table, Text
from mvformula.display.numbers import format_number, signif
from mvformula.errors import DataError, flag, not_negative, whole_number
from mvformula.saved import saved


def outlier_test(
    fit: Any, cutoff: float = 0.05, n_max: int = 10, *, order: bool = True
) -> OutlierTest:
    """The rows whose studentised residuals have a Bonferroni p-value of at most ``cutoff``.

    At most ``n_max`` are given, the largest first, or without ``order`` as in the data. If there
    is none, the largest residual is given.
    """
    cutoff = np.inf if np.array_equal(cutoff, np.inf) else not_negative("cutoff", cutoff)
    most = None if np.array_equal(n_max, np.inf) else whole_number("n_max", n_max)
    rstudent = fit.rstudent().dropna()
    if not len(rstudent):
        raise DataError("The model leaves too little error for any residual to be studentised.")
    sizes, n = np.abs(rstudent.to_numpy()), len(rstudent)
    df = np.inf if hasattr(fit, "family") else fit.df_residual - 1
    least = -special.stdtrit(df, min(cutoff / n, 1) / 2) if cutoff else np.inf
    found = np.flatnonzero(sizes >= least)
    if flag("order", order):
        found = found[np.argsort(-sizes[found], kind="stable")]
    shown = rstudent.iloc[found[:most] if len(found) else [int(sizes.argmax())]].rename(index=str)
    p = pd.Series(2 * special.stdtr(df, -np.abs(shown.to_numpy())), shown.index)
    return OutlierTest(shown, p, (n * p).where(n * p <= 1), bool(len(found)), cutoff)


@saved("outlier_test")
@record
class OutlierTest(Result):
    """What ``outlier_test`` returns."""

    rstudent: pd.Series[float]
    """The studentised residuals, by the labels of their rows."""
    p: pd.Series[float]
    """Their p-values, unadjusted."""
    bonf_p: pd.Series[float]
    """Those times the number of rows; NaN where that passes 1."""
    signif: bool
    """Whether any is within the cutoff."""
    cutoff: float
    """The largest `bonf_p` that counts."""

    @property
    def table(self) -> pd.DataFrame:
        """Under car's headings."""
        values = np.column_stack([self.rstudent, self.p, self.bonf_p])
        return pd.DataFrame(
            values, self.p.index, ["rstudent", "unadjusted p-value", "Bonferroni p"]
        )

    def tidy(self) -> pd.DataFrame:
        """A row for each row shown."""
        table = self.table.set_axis(["rstudent", "p_value", "adj_p_value"], axis=1)
        return table.reset_index(names="row")

    def _blocks(self) -> list[Block]:
        table = self.table
        table.iloc[:, 1:] = table.iloc[:, 1:].map(partial(signif, digits=5))
        if self.signif:
            return [Table(table)]
        none = f"No Studentized residuals with Bonferroni p < {format_number(self.cutoff)}"
        return [Text(none), Table(table, title="Largest |rstudent|:")]
