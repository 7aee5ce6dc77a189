"""P-values from random tables or permutations, for ``simulate_p_value=True``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvformula.core.arguments import seeds
from mvformula.display.numbers import format_number
from mvformula.errors import LimitError, flag, whole_number
from mvformula.numerics.arrays import Ints
from mvformula.numerics.threads import split

MOST_REPLICATES = 100_000_000
# The numbers that one batch of replicates may hold.
BATCH = 1_000_000


@dataclass(frozen=True)
class Simulation:
    count: int
    seed: np.random.SeedSequence

    @property
    def words(self) -> str:
        return f"with simulated p-value (based on {format_number(self.count)} replicates)"

    def p_value(
        self, draw: Callable[[np.random.Generator, int], Any], seen: float, size: int
    ) -> float:
        """The share of statistics at least as large as that ``seen``, which is counted among them.

        ``draw`` gives so many statistics, each from about ``size`` numbers.
        """
        rng, least = np.random.default_rng(self.seed), seen - 1e-13 * abs(seen)
        batches = split(self.count, max(1, BATCH // size))
        beyond = sum(np.count_nonzero(draw(rng, x.stop - x.start) >= least) for x in batches)
        return float((1 + beyond) / (1 + self.count))

    def p_of_tables(self, statistic: Callable[[Any], Any], table: Ints) -> float:
        """Among random tables with these margins. ``statistic`` works on the last two axes."""
        from scipy.stats import random_table

        if table.sum() > MOST_REPLICATES:
            raise LimitError(f"A simulated table may hold {MOST_REPLICATES:,} cases.")
        tables = random_table(table.sum(axis=1), table.sum(axis=0))
        return self.p_value(
            lambda rng, count: statistic(tables.rvs(size=count, random_state=rng)),
            float(statistic(table)),
            table.size,
        )


def simulation(wanted: object, b: object, seed: int | None) -> Simulation | None:
    """From the arguments ``simulate_p_value``, ``b`` and ``seed``."""
    asked = Simulation(whole_number("b", b, 1, MOST_REPLICATES), seeds(seed))
    return asked if flag("simulate_p_value", wanted) else None
