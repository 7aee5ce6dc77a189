"""Cronbach's alpha, the reliability of a sum of k items.

With C their covariance matrix, alpha = k / (k - 1) (1 - trace(C) / sum(C)). The standardised alpha
is the same of their correlations (Cronbach 1951). Under normality, (1 - true alpha) / (1 - alpha)
has an F distribution on n - 1 and (n - 1) (k - 1) degrees of freedom (Feldt 1965).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core import frame
from mvformula.core.arguments import positions
from mvformula.core.coefficients import interval_frame
from mvformula.core.frame import Data, RowOptions, dropped_blocks
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample, fit_sample
from mvformula.display.blocks import BLANK, Block, Heading, Table, Text
from mvformula.errors import DataError, checked_call, listing, proportion
from mvformula.formula import roles
from mvformula.multivariate import covariance
from mvformula.numerics.arrays import Floats
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@checked_call
def cronbach_alpha(
    formula: Any, data: Data = None, *, reverse: Any = None, **rows: Unpack[RowOptions]
) -> Reliability:
    """The reliability of a scale, as psych's ``alpha`` gives it for complete rows.

    For k items, alpha = k / (k - 1) (1 - the sum of their variances / the variance of their sum).

    Parameters
    ----------
    formula
        The items, as in ``"~ q1 + ... + q9"``, or a table of them alone.
    data, subset, na_action, env
        As for `lm`.
    reverse
        The items that are worded in the opposite direction: psych's ``keys``.

    Returns
    -------
    A `Reliability`.

    References
    ----------
    Cronbach (1951), Psychometrika 16, 297-334.

    Examples
    --------
    >>> scale = mv.cronbach_alpha("~ Murder + Assault + Rape", mv.datasets.load("USArrests"))
    >>> round(scale.std_alpha, 3)
    0.863
    """
    sample = fit_sample(formula, data, roles.POINTS, **rows)
    names = list(covariance.variables_of(sample))
    signs = np.ones(len(names))
    signs[[] if reverse is None else positions(reverse, names, "reverse")] = -1
    return reliability(sample, signs)


def alpha_of(trace: Any, total: Any, k: int) -> Any:
    """From the items' summed variances, and the variance of their sum."""
    return k / ((k - 1) or np.nan) * (1 - trace / np.where(total > 0, total, np.nan))


def reliability(sample: Sample, signs: Floats) -> Reliability:
    scatter, k = sample.scatter, len(signs)
    if k < 2 or sample.count < 2:
        raise DataError("Cronbach's alpha needs at least two items and two complete rows.")
    covariance.refuse_constant(sample, "it says nothing of reliability")
    x = scatter.factor * signs / np.sqrt(sample.count - 1)  # x'x is C.
    sd = np.linalg.norm(x, axis=0)

    def of_all_and_without_each(items: Floats) -> tuple[float, Floats, Floats]:
        variances, total = np.square(items).sum(axis=0), items.sum(axis=1)
        rest = total[:, None] - items
        of_rest = np.square(rest).sum(axis=0)
        spreads = np.sqrt(variances) * np.sqrt(np.where(of_rest, of_rest, np.nan))
        with_rest = (items * rest).sum(axis=0) / spreads
        without_each = alpha_of(variances.sum() - variances, of_rest, k - 1)
        return float(alpha_of(variances.sum(), total @ total, k)), without_each, with_rest

    alpha, if_dropped, with_rest = of_all_and_without_each(x)
    std_alpha, std_if_dropped, _ = of_all_and_without_each(x / sd)
    items = {"mean": scatter.mean, "sd": sd, "r_drop": with_rest}
    items |= {"alpha_if_dropped": if_dropped, "std_alpha_if_dropped": std_if_dropped}
    table = pd.DataFrame(items, covariance.variables_of(sample))
    return Reliability(alpha, std_alpha, table, signs, sample)


@saved("reliability")
@record
class Reliability(Result):
    """What `cronbach_alpha` returns."""

    alpha: float
    std_alpha: float
    """That of the items scaled to variance 1."""
    items: pd.DataFrame
    """Each item's mean and SD, its correlation with the others' sum, and alpha without it."""
    _signs: Floats
    _frame: Sample

    formula = frame.formula
    nobs = frame.nobs

    @property
    def average_r(self) -> float:
        """The mean correlation between two items."""
        k = len(self.items)
        return self.std_alpha / (k - (k - 1) * self.std_alpha)

    @property
    def table(self) -> pd.DataFrame:
        """The same as `items`."""
        return self.items

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Feldt's interval for alpha."""
        tail, df = (1 - proportion("level", level)) / 2, self.nobs - 1
        f = special.fdtri(df, df * (len(self.items) - 1), [1 - tail, tail])
        return interval_frame(np.array([1 - (1 - self.alpha) * f]), ["alpha"], level)

    def add_rows(self, data: Data) -> Reliability:
        """That of the old rows and these together."""
        return reliability(self._frame.adding(data), self._signs)

    def tidy(self) -> pd.DataFrame:
        """A row for each item."""
        return self.items.rename_axis("item").reset_index()

    def glance(self) -> pd.DataFrame:
        """One row: both alphas, the mean correlation, and the numbers of items and rows."""
        row = {"alpha": self.alpha, "std_alpha": self.std_alpha, "average_r": self.average_r}
        return pd.DataFrame([row | {"n_items": len(self.items), "nobs": self.nobs}])

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Each item's correlation with the sum of the others."""
        from mvformula.plots.estimates import bars

        label = "Correlation with the other items' sum"
        return bars(self.items["r_drop"], self.items.index, ylabel=label, ax=ax)

    def _blocks(self) -> Sequence[Block]:
        whole = self.glance().iloc[:, :3].set_axis(["alpha"]).join(self.confint()).set_axis([""])
        names = [
            name + "-" * bool(sign < 0)
            for name, sign in zip(self.items.index, self._signs, strict=True)
        ]
        blocks: list[Block] = [
            Heading("Reliability analysis"),
            BLANK,
            Table(whole, decimals=2),
            BLANK,
        ]
        blocks.append(Table(self.items, names, title="Items:", decimals=2))
        if opposed := list(self.items.index[self.items["r_drop"] < 0]):
            advice = "If they are worded the other way, give reverse=."
            blocks += [
                BLANK,
                Text(f"Items that fall as the rest rise: {listing(opposed, 3)}.\n{advice}"),
            ]
        return [*blocks, *dropped_blocks(self._frame.dropped)]
