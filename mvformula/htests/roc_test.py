"""DeLong's test that two scores for the same rows have equal areas under their ROC curves.

A row's placement is the share of the other class that a score ranks it correctly against, ties
counting a half. With d the difference between its two placements, for m cases and n controls,

    the difference of the areas = the mean of d among the cases
    its variance = var(d of the cases) / m + var(d of the controls) / n

(DeLong, DeLong and Clarke-Pearson 1988, Biometrics 44, 837-845).
"""

from __future__ import annotations

from typing import Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import DataError, FormulaError, checked_call, listing, proportion
from mvformula.htests.tails import interval, p_of_z, side
from mvformula.numerics.arrays import Bools, Floats
from mvformula.numerics.ranks import midranks
from mvformula.postfit.roc import read_scores


@checked_call
def roc_test(
    formula: str,
    data: Data = None,
    *,
    alternative: str = "two.sided",
    conf_level: float = 0.95,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Compare the areas under two ROC curves of the same rows, as pROC's ``roc.test`` does.

    The statistic is Z = (area 1 - area 2) / its standard error.

    Parameters
    ----------
    formula
        ``"outcome ~ score1 + score2"``. As in `roc`, a high score stands for the second level.
    alternative
        ``"two.sided"``, ``"less"`` or ``"greater"``.
    conf_level
        The level of the interval for the difference.
    data, **rows
        As for `roc`.

    Returns
    -------
    HTest

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44, 837-845.

    Examples
    --------
    >>> round(mv.roc_test("am ~ mpg + drat", mv.datasets.load("mtcars")).p_value, 4)
    0.3181
    """
    alternative, level = side(alternative), proportion("conf_level", conf_level)
    frame, cases, scores = read_scores(formula, data, rows)
    if len(scores) != 2:
        raise FormulaError(f"roc_test compares two scores, not {listing(scores)}.")
    if min(cases.sum(), (~cases).sum()) < 2:
        raise DataError("roc_test needs at least two cases and two controls.")
    first, second = (placements(score, cases) for score in scores.values())
    d = first - second
    error = float(np.sqrt(sum(np.var(d[own], ddof=1) / own.sum() for own in (cases, ~cases))))
    if error < 1e-14:
        raise DataError(f"The difference between {listing(scores)} is the same in every row.")
    difference = float(d[cases].mean())
    assert frame.design.group is not None
    return HTest(
        "DeLong's test for two correlated ROC curves",
        f"{' and '.join(scores)} by {frame.design.group.name}",
        {"Z": difference / error},
        {},
        p_of_z(difference / error, alternative),
        alternative=alternative,
        null_values={"difference in AUC": 0},
        estimates={"AUC of roc1": first[cases].mean(), "AUC of roc2": second[cases].mean()},
        conf_int=interval(
            lambda area: difference + error * special.ndtri(area),
            lambda area: difference - error * special.ndtri(area),
            level,
            alternative,
            (-1.0, 1.0),
        ),
        conf_level=level,
        nobs=frame.count,
        dropped=frame.dropped,
    )


def placements(score: Floats, cases: Bools) -> Floats:
    """A rank among all the rows, less that in its own class, counts the other class below it."""
    below = midranks(score)[0]
    for own in (cases, ~cases):
        below[own] = (below[own] - midranks(score[own])[0]) / (~own).sum()
    return np.where(cases, below, 1 - below)
