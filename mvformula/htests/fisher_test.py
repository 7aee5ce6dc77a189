"""Fisher's exact test that two factors are independent, given the margins of their table.

The p-value is the chance of a table no likelier than that seen. In a 2 x 2 table of odds ratio r,
the first cell has the hypergeometric probabilities times r^count. The estimate of r is the one
under which that cell's mean is its count, and the limits are those that the test would just
reject (Cornfield 1956).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from scipy import special

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.errors import LimitError, checked_call, flag, proportion
from mvformula.formula.formula import is_formula
from mvformula.htests.counts import read_counts
from mvformula.htests.simulation import simulation
from mvformula.htests.tails import finite, interval, side
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.fixed_margins import TIE, no_likelier
from mvformula.numerics.zeroin import zeroin

# The tolerance to which R finds an odds ratio, or its reciprocal if that is smaller.
TOLERANCE = np.finfo(float).eps ** 0.25
MOST_CASES = 10**10


@checked_call
def fisher_test(
    x: Any,
    y: Any = None,
    *,
    data: Data = None,
    or_: float = 1,
    alternative: str = "two.sided",
    conf_int: bool = True,
    conf_level: float = 0.95,
    simulate_p_value: bool = False,
    b: int = 2000,
    seed: int | None = None,
    workspace: float | None = None,
    **rows: Unpack[RowOptions],
) -> HTest:
    """Test exactly whether two factors are independent, in a table of any shape.

    The p-value sums the chances of all the tables with these margins that are no likelier.

    Parameters
    ----------
    x, y
        A formula ``"~ a + b"`` or ``"Freq ~ a + b"`` and its table; two vectors; a `table`; or a
        matrix of counts.
    or_, alternative, conf_int, conf_level
        For a 2 x 2 table: the odds ratio under the hypothesis; ``"two.sided"``, ``"less"`` or
        ``"greater"``; and whether to give an interval, at what level.
    simulate_p_value, b, seed
        For a larger table, take the p-value from ``b`` random tables with the same margins. One
        whose exact test would take more than a few seconds is otherwise refused.
    workspace
        R's limit on memory. It is not needed, and is passed over.
    data, **rows
        As for `lm`.

    Returns
    -------
    HTest
        For a 2 x 2 table, ``estimate`` is the conditional maximum likelihood odds ratio.

    References
    ----------
    Fisher (1935), The logic of inductive inference. Mehta and Patel (1983), A network algorithm
    for performing Fisher's exact test in r x c contingency tables.

    Examples
    --------
    >>> round(mv.fisher_test([[3, 1], [1, 3]], alternative="greater").p_value, 4)
    0.2429
    """
    counts, replicates = read_counts(x, y, data, rows), simulation(simulate_p_value, b, seed)
    alternative, level = side(alternative), proportion("conf_level", conf_level)
    ratio, conf_int = finite("or_", or_, positive=True), flag("conf_int", conf_int)
    # Levels that vectors lack are no part of their table, but a table's own empty rows are.
    is_tabulated = y is not None or is_formula(x)
    is_square = counts.table.cells.shape == (2, 2)
    if is_tabulated or not is_square:
        counts = counts.two_way()
    cells = counts.table.cells
    test = HTest(
        "Fisher's Exact Test for Count Data",
        counts.name,
        {},
        {},
        np.nan,
        alternative=alternative,
        nobs=int(cells.sum()),
        dropped=counts.dropped,
    )
    if cells.shape == (2, 2) and (is_tabulated or is_square):
        # A p-value may need the tail beyond a distant mode. An estimate has the mode nearby.
        wide, cell = FirstCell.of(cells, 100), FirstCell.of(cells, 15)
        return replace(
            test,
            p_value=wide.p_value(ratio, alternative),
            null_values={"odds ratio": ratio},
            estimates={"odds ratio": cell.estimate()},
            conf_int=interval(cell.lower, cell.upper, level, alternative, (0.0, np.inf))
            if conf_int
            else None,
            conf_level=level,
        )
    if alternative != "two.sided" or ratio != 1:
        unused = ("alternative and or_ are only for a 2 x 2 table",)
        test = replace(test, alternative="two.sided", warnings=unused)
    if not replicates:
        return replace(test, p_value=no_likelier(cells))
    p = replicates.p_of_tables(lambda x: special.gammaln(x + 1.0).sum(axis=(-2, -1)), cells)
    return replace(test, method=f"{test.method} {replicates.words}", p_value=p)


@dataclass(frozen=True, eq=False)
class FirstCell:
    """The distribution of the first count of a 2 x 2 table, given the margins."""

    excess: Ints
    """The possible counts less that seen, without those too far from it to matter."""
    log_p: Floats
    """Their log probabilities under independence, less a constant."""

    @classmethod
    def of(cls, table: Ints, deviations: int) -> FirstCell:
        """With the counts within so many standard deviations of that seen."""
        if table.sum() > MOST_CASES:
            raise LimitError(f"Fisher's test is for up to {MOST_CASES:,} cases. Use chisq_test.")
        a, b, c, d = table.ravel().tolist()
        reach = 2000 + int(deviations / np.sqrt(np.sum(1 / (table + 1))))
        excess = np.arange(-min(a, d, reach), min(b, c, reach) + 1)
        k = excess[:-1].astype(float)
        ratios = (b - k) * (c - k) / ((a + k + 1) * (d + k + 1))
        return cls(excess, np.append(0, np.cumsum(np.log(ratios))))

    def chances(self, log_ratio: float) -> Floats:
        return np.asarray(special.softmax(self.log_p + self.excess * log_ratio))

    def p_value(self, ratio: float, alternative: str) -> float:
        chances = self.chances(np.log(ratio))
        if alternative == "two.sided":
            counted = chances <= chances[self.excess == 0] * (1 + TIE)
        else:
            counted = self.excess <= 0 if alternative == "less" else self.excess >= 0
        return min(float(chances[counted].sum()), 1.0)

    def estimate(self) -> float:
        if len(self.excess) == 1:
            return np.nan  # An empty margin says nothing of the odds ratio.
        if not (self.excess[0] and self.excess[-1]):
            return np.inf if self.excess[0] else 0.0
        return self._ratio_at(self.excess, 0)

    def lower(self, area: float) -> float:
        return self._ratio_at(self.excess >= 0, area) if self.excess[0] else 0.0

    def upper(self, area: float) -> float:
        return self._ratio_at(self.excess <= 0, area) if self.excess[-1] else np.inf

    def _ratio_at(self, values: Any, mean: float) -> float:
        """The odds ratio under which ``values``, a function of the count, has this mean."""

        def gap(log_ratio: float) -> float:
            return float(np.sum(self.chances(log_ratio) * values) - mean)

        root = zeroin(gap, -200, 200, 1e-12)
        # R's digits come from a coarser search. Keep them, unless they are 1% from the root.
        if abs(root) > 1e-9:
            sign = -np.sign(root)
            coarse = zeroin(lambda t: gap(sign * np.log(t)), 1e-100, 1, TOLERANCE)
            if abs(sign * np.log(coarse) - root) < 0.01:
                return float(coarse**sign)
        return float(np.exp(root))
