"""The parametric bootstrap of a mixed model: refits to responses that are drawn from it.

An interval runs between two quantiles of their estimates (Davison and Hinkley 1997, Bootstrap
Methods and Their Application, section 5.3).
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from mvformula.core.arguments import seeds
from mvformula.errors import DataError, proportion, warn, whole_number
from mvformula.mixed.effects import var_corr
from mvformula.mixed.simulation import with_new_effects
from mvformula.numerics.arrays import Floats
from mvformula.numerics.progress import progress
from mvformula.postfit.simulation import MOST_SIMULATIONS

# Past this share, the refits that succeed would be a biased sample.
MOST_FAILING = 0.1


def percentile_limits(fit: Any, level: float, nsim: int, seed: int | None) -> Floats:
    """A row for each standard deviation and correlation, and then for each fixed effect."""
    tail = (1 - proportion("level", level)) / 2
    nsim = whole_number("nsim", nsim, 2, MOST_SIMULATIONS)
    sampling, random = fit._sampling(), np.random.default_rng(seeds(seed))
    draw, estimates = with_new_effects(fit, sampling), []
    with progress("Bootstrap", nsim, "fits") as advance:
        for _ in range(nsim):
            y = sampling.y.astype(float)
            with suppress(DataError):
                y[sampling.counted] = draw(random)
                refit = fit._refit(fit._frame.with_responses(sampling.as_responses(y)))
                fixed = refit._coefficients
                estimates.append([*var_corr(refit).table["sdcor"], *fixed.values[fixed.kept]])
            advance(1)
    if (failed := nsim - len(estimates)) > MOST_FAILING * nsim:
        raise DataError(f"{failed:,} of the {nsim:,} refits failed. Use another method.")
    if failed:
        warn(f"{failed:,} of the {nsim:,} refits failed, and are left out.")
    return np.array([_ends(values, tail) for values in np.transpose(estimates)])


def _ends(values: Floats, tail: float) -> Floats:
    """Beside a variance of zero there is no correlation, so that refit is passed over."""
    known = values[~np.isnan(values)]
    return np.quantile(known, [tail, 1 - tail], method="weibull") if known.size else values[:2]
