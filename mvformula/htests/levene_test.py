"""Levene's test that several groups have one spread, printed as car's ``leveneTest`` prints it.

It is the one-way F test of each value's distance from the centre of its group (Levene 1960). With
the median for a centre, it keeps its level on skewed data (Brown and Forsythe 1974).
"""

from __future__ import annotations

from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core.anova import AnovaTable
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest, data_line
from mvformula.core.result import Result, record
from mvformula.core.variables import Variables
from mvformula.display.blocks import Block, Heading
from mvformula.display.numbers import format_number
from mvformula.errors import DataError, Error, abridged, checked_call, choose, not_negative
from mvformula.htests.oneway_test import pooled_f
from mvformula.htests.samples import Groups, groups_of, read_groups
from mvformula.numerics.arrays import Floats
from mvformula.numerics.moments import mean_and_squares
from mvformula.numerics.quantiles import map_columns
from mvformula.saved import saved


@checked_call
def levene_test(
    x: Any,
    g: Any = None,
    *,
    data: Data = None,
    center: str = "median",
    trim: float = 0,
    **rows: Unpack[RowOptions],
) -> LeveneTest:
    """Test whether several groups have one spread, without assuming that they are normal.

    The statistic is the one-way F of |y - the centre of its group|.

    Parameters
    ----------
    x, g
        A formula ``"y ~ g"`` and its table; values and their groups; or a list of samples.
        ``"y ~ a * b"`` has a group for each combination. A fitted `lm` or `aov` of factors will do.
    center
        ``"median"`` or ``"mean"``.
    trim
        The share of each group that its mean leaves out at each end.
    data, **rows
        As for `lm`.

    Returns
    -------
    LeveneTest
        An `HTest` with car's ``table``.

    References
    ----------
    Brown and Forsythe (1974), Robust tests for the equality of variances.

    Examples
    --------
    >>> round(mv.levene_test("mpg ~ cyl", mv.datasets.load("mtcars")).statistic, 4)
    5.5071
    """
    center, trim = choose("center", center, ("median", "mean")), not_negative("trim", trim)
    groups = (
        _groups_of_fit(x) if isinstance(x, Result) else read_groups(x, g, data, rows, crossed=True)
    )
    if groups.sizes.max() < 3:
        raise DataError(
            "Levene's test needs a group of 3 rows: 2 are equally far from their centre."
        )
    summarise = partial(_distance_moments, 0.5 if center == "median" else trim)
    means, squares = np.transpose(map_columns(summarise, groups.split(), len(groups.values)))
    f, df1, df2 = pooled_f(groups.sizes, means, squares, f"|{groups.response} - {center}|")
    written = f"mean: {format_number(trim)}" if trim and center == "mean" else center
    return LeveneTest(
        f"Levene's Test for Homogeneity of Variance (center = {written})",
        f"{groups.response} by {groups.factor}",
        {"F": f},
        {"num df": df1, "denom df": df2},
        float(special.fdtrc(df1, df2, f)),
        nobs=len(groups.values),
        dropped=groups.dropped,
    )


def _distance_moments(trim: float, values: Floats) -> tuple[float, float]:
    """The mean and squares of the distances from a trimmed mean. A half leaves the median."""
    middle = values
    if cut := min(int(len(values) * min(trim, 0.5)), (len(values) - 1) // 2):
        middle = np.partition(middle, cut)[cut:]
        middle = np.partition(middle, -cut)[:-cut]
    return mean_and_squares(np.abs(values - mean_and_squares(middle)[0]))


def _groups_of_fit(fit: Any) -> Groups:
    if getattr(fit, "_function", "") not in ("lm", "aov"):
        raise Error(f"levene_test takes a fit of lm or aov, not {abridged(fit)}.")
    rows, recipe = fit._frame.rows("Levene's test"), fit._frame.recipe
    if not rows.codes or rows.numbers or rows.weights is not None:
        raise DataError("Levene's test of a model needs factors alone, and no weights.")
    names = [recipe.written["response"], *(recipe.labels[at] for at in rows.codes)]
    values = [rows.evaluated.parts["response"], *(rows.evaluated.values[at] for at in rows.codes)]
    return groups_of(Variables(names, values, rows.kept, fit._frame.dropped))


@saved("levene_test")
@record
class LeveneTest(HTest):
    """The `HTest` that `levene_test` returns."""

    @property
    def _anova(self) -> AnovaTable:
        columns = {
            "Df": np.array(list(self.parameters.values())),
            "F value": np.array([self.statistic, np.nan]),
            "Pr(>F)": np.array([self.p_value, np.nan]),
        }
        return AnovaTable(("group", " "), columns)

    @property
    def table(self) -> pd.DataFrame:
        """The degrees of freedom, F and its p-value, under car's headings."""
        return self._anova.table

    def __getitem__(self, column: str) -> pd.Series[float]:
        return self._anova[column]

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [Heading(self.method), *self._anova._blocks()]
        if self.dropped:
            blocks.append(data_line(self.data_name, self.nobs, self.dropped))
        return blocks
