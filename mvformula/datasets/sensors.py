"""Simulated heart rates of mussels that serve as pollution sensors."""

import numpy as np
import pandas as pd

from mvformula.errors import checked_call, whole_number
from mvformula.numerics.arrays import Floats

CONCENTRATIONS = np.array([0, 0.0125, 0.06, 0.125, 0.25, 0.5, 0])
# The study states the lengths of phases 1, 2, 4 and 5. The others are taken to be as long.
ROWS = np.array([20_880, 25_920, 25_920, 25_920, 25_920, 25_920, 25_920])

# The rest is invented, to look like the study's box plots.
RESTING_MEDIANS = np.array([7.0, 8.2, 6.3, 8.9, 7.6, 6.8, 8.5])
SENSITIVITY = np.array([0.85, 0.12, 0.75, -0.08, 0.2, 0.25, 0.05])
STRESS = np.array([0, 0.1, 0.35, 0.6, 0.9, 1.1, 0.2])
OUTLIER_SHARE = 0.01
DRIFT_ROWS = 200


@checked_call
def mussels(seed: int = 1) -> pd.DataFrame:
    """Simulated heart rates of seven mussels through seven phases of oil exposure.

    No value is a measurement. The table imitates the size and the look of the data in J. Li,
    *Multivariate Statistical Analysis with Experimental Data* (University of Stavanger, 2011),
    which are not public: skewed rates with outliers, and mussels 1 and 3 responding most.

    Parameters
    ----------
    seed
        The same seed gives the same table.

    Returns
    -------
    DataFrame
        176,400 simulated readings in time order: ``phase`` (1 to 7), ``concentration`` (mg/l)
        and the rates ``m1`` to ``m7``. Phases 1 and 5 together have 46,800.
    """
    random = np.random.default_rng(whole_number("seed", seed, least=0))
    phase = np.repeat(np.arange(len(ROWS)), ROWS)
    shape = (len(phase), len(RESTING_MEDIANS))
    log_rates = (
        np.log(RESTING_MEDIANS)
        + STRESS[phase, None] * SENSITIVITY
        + 0.06 * _drift(random.standard_normal((len(phase), 1)))  # the tank's, shared by all
        + 0.08 * _drift(random.standard_normal(shape))
        + 0.11 * random.standard_normal(shape)
        + (random.random(shape) < OUTLIER_SHARE) * random.normal(0.3, 0.35, shape)
    )
    rates = {f"m{at + 1}": column for at, column in enumerate(np.exp(log_rates).T)}
    table = pd.DataFrame({"phase": phase + 1, "concentration": CONCENTRATIONS[phase]} | rates)
    table.attrs["source"] = "simulated"
    return table


def _drift(noise: Floats) -> Floats:
    """Slow wandering with unit variance, as a moving average of noise."""
    sums = np.cumsum(np.concatenate([noise[-DRIFT_ROWS:], noise]), axis=0)
    return np.asarray((sums[DRIFT_ROWS:] - sums[:-DRIFT_ROWS]) / np.sqrt(DRIFT_ROWS))
