"""Normality judged on many random projections, each of which is normal if the rows are.

A projection's statistic is W', the squared correlation between its order statistics and the normal
scores (Shapiro and Francia 1972). The test takes the least W', and allows for the number tried.
"""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core import frame
from mvformula.core.arguments import seeds
from mvformula.core.dependence import full_rank, refuse_few_rows
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest
from mvformula.core.measures import data_name, prepare_ungrouped, sample_in_memory
from mvformula.core.result import record
from mvformula.core.sample import Sample
from mvformula.display.blocks import Block, Table, Text
from mvformula.display.numbers import format_fixed, format_numbers, format_pvalues
from mvformula.errors import checked_call, choose, whole_number
from mvformula.multivariate.mahalanobis import whitened_rows
from mvformula.numerics.arrays import Floats
from mvformula.numerics.normality import projection_misfits, projection_quantiles, simulated_misfits
from mvformula.numerics.triangular import axis_signs, column_norms, inverse
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WORST = 5
MOST_DIRECTIONS = 100_000
ROYSTON_ROWS = 5000


@checked_call
def projection_normality(
    formula: Any,
    data: Data = None,
    *,
    directions: int = 1000,
    seed: int | None = None,
    simulations: int = 0,
    **rows: Unpack[RowOptions],
) -> ProjectionTest:
    """Look for a direction in which the rows are not normal.

    The statistic is the least W', the squared correlation of a projection's normal Q-Q plot.

    Parameters
    ----------
    formula
        ``"~ a + b"``, or a table alone.
    directions
        How many to draw, evenly among the whitened variables so that units do not matter.
    seed
        Fixes the directions and the simulations.
    simulations
        With 0, the p-value is Bonferroni's bound, which is cautious. With 999, say, it is the exact
        Monte Carlo p-value among so many normal samples, each costing as much as the data.
    data, **rows
        As for `lm`.

    Returns
    -------
    ProjectionTest
        An `HTest` with the ``directions``, the worst first.

    References
    ----------
    Shapiro and Francia (1972), An approximate analysis of variance test for normality.

    Examples
    --------
    >>> mv.projection_normality(mv.datasets.load("swiss"), seed=1).worst.shape
    (5, 8)
    """
    tried = whole_number("directions", directions, 1, MOST_DIRECTIONS)
    simulations, root = whole_number("simulations", simulations, 0, 10**6), seeds(seed)
    sample = sample_in_memory(*prepare_ungrouped(formula, data, rows))
    n, p = sample.count, len(sample.design.names)
    refuse_few_rows(n, max(5, p + 2), p)
    z, scores = whitened_rows(sample)(slice(0, n)), _normal_scores(n)
    units = np.random.default_rng(root).standard_normal((tried if p > 1 else 1, p))
    units /= column_norms(units.T)[:, None]
    # Single precision sorts twice as quickly. The directions that are printed are done in double.
    misfits = projection_misfits(units, z.astype(np.float32), scores)
    order = np.argsort(-misfits, kind="stable")
    units, misfits = units[order], misfits[order]
    misfits[:WORST] = projection_misfits(units[:WORST], z, scores)
    if simulations:
        null = simulated_misfits(units, scores, root.spawn(simulations))
        p_value = (1 + int(np.count_nonzero(null >= misfits[0]))) / (1 + simulations)
    else:
        p_value = min(1.0, len(units) * float(_p_values(misfits[:1], n)[0]))
    units *= axis_signs(_weights(sample, units))[:, None]
    return projections_of(sample, units, misfits, simulations, p_value)


def _normal_scores(n: int) -> Floats:
    """Blom's approximation to the expected normal order statistics."""
    return np.asarray(special.ndtri((np.arange(n) + 0.625) / (n + 0.25)))


def _p_values(misfits: Floats, n: int) -> Floats:
    """Royston's (1993) log-normal approximation to 1 - W', which holds to 5,000 rows.

    Beyond that, n (1 - W') - log log n is near its limit in law, so it is carried back there.
    """
    rows = min(n, ROYSTON_ROWS)
    u, v = np.log(rows), np.log(np.log(rows))
    carried = (n * misfits - (np.log(np.log(n)) - v)) / rows
    mean, sd = -1.2725 + 1.0521 * (v - u), 1.0308 - 0.26758 * (v + 2 / u)
    return np.asarray(special.ndtr((mean - np.log(np.maximum(carried, 1e-300))) / sd))


def _weights(sample: Sample, units: Floats) -> Floats:
    """Directions among the whitened variables, as columns of weights on the standardised ones."""
    return inverse(full_rank(sample.scatter, sample.design.names) / sample.scatter.spread) @ units.T


def projections_of(
    sample: Sample, units: Floats, misfits: Floats, simulations: int, p_value: float
) -> ProjectionTest:
    """``units`` are the directions among the whitened variables, and ``misfits`` their 1 - W'."""
    weights, ranks = _weights(sample, units), pd.RangeIndex(1, len(units) + 1)
    alone = _p_values(misfits, sample.count)
    adjusted = np.minimum(1, len(units) * alone)
    return ProjectionTest(
        "Shapiro-Francia normality test on random projections",
        data_name(sample),
        {"least W": float(1 - misfits[0])},
        {"directions": len(units)},
        p_value,
        alternative="the rows are not multivariate normal",
        nobs=sample.count,
        dropped=sample.dropped,
        directions=pd.DataFrame(
            (weights / column_norms(weights)).T, ranks, pd.Index(sample.design.names)
        ),
        simulations=simulations,
        _tests=pd.DataFrame(
            {"statistic": 1 - misfits, "p_value": alone, "adj_p_value": adjusted}, ranks
        ),
        _whitened_directions=units,
        _frame=sample,
    )


@saved("projection_normality")
@record
class ProjectionTest(HTest):
    """The `HTest` that `projection_normality` returns."""

    _: KW_ONLY
    directions: pd.DataFrame
    """A unit vector in each row, to be applied to the variables standardised; worst first."""
    simulations: int
    """The number of normal samples behind the p-value, or 0 for Bonferroni's bound."""
    _tests: pd.DataFrame
    _whitened_directions: Floats
    _frame: Sample

    formula = frame.formula

    @property
    def worst(self) -> pd.DataFrame:
        """The five least normal directions, each after its W' and Bonferroni's p-value."""
        return pd.concat([self._tests.drop(columns="p_value"), self.directions], axis=1).head(WORST)

    def tidy(self) -> pd.DataFrame:
        """Each direction's W', its p-value alone, and that times the number of directions."""
        return self._tests.reset_index(names="direction")

    def glance(self) -> pd.DataFrame:
        """The test of the worst direction, in one row."""
        return super().glance().rename(columns={"parameter": "directions"})

    def plot(self, kind: str = "all", *, ax: Axes | None = None) -> Figure:
        """The Q-Q curves of ``"all"`` the directions, or the Q-Q plot of the ``"worst"``."""
        from mvformula.plots import quantiles

        rows, units = self._frame.rows("The Q-Q plot"), self._whitened_directions
        z, scores = whitened_rows(self._frame)(slice(0, rows.count)), _normal_scores(rows.count)
        if choose("kind", kind, ("all", "worst")) == "worst":
            label = "Worst projection, standardised"
            return quantiles.qq_normal(units[0] @ z, labels=rows.index, ylabel=label, ax=ax)
        ranks = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], 120)))
        curves, marked = projection_quantiles(units, z, ranks), np.arange(min(3, len(units)))
        return quantiles.qq_projections(scores[ranks], curves, worst=marked, ax=ax)

    def _statistic_blocks(self) -> list[Block]:
        how = f"{self.simulations:,} simulations" if self.simulations else "Bonferroni's bound"
        note = Text(f"(the p-value allows for the number of directions, by {how})")
        return [*super()._statistic_blocks(), note]

    def _estimate_blocks(self) -> list[Block]:
        w, p, *weights = self.worst.to_numpy().T
        cells = [format_numbers(w, 5), format_pvalues(p, 3), *(format_fixed(x, 3) for x in weights)]
        table = Table(
            self.worst,
            columns=["W", "Bonferroni p", *self.directions.columns],
            cells=list(zip(*cells, strict=True)),
            title="worst directions, as weights on the standardised variables:",
        )
        return [table]
