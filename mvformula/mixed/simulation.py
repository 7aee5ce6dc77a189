"""Drawing a mixed model's random effects: for new groups, or for its own given the data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.random import Generator

from mvformula.core.families import Distribution
from mvformula.errors import flag
from mvformula.mixed import prediction
from mvformula.mixed.effects import Mixed, correlations
from mvformula.mixed.random_part import RandomPart
from mvformula.mixed.system import System, between
from mvformula.numerics.arrays import Floats
from mvformula.numerics.triangular import axis_signs
from mvformula.postfit.prediction import linear_predictor
from mvformula.postfit.simulation import Sampling, simulated
from mvformula.regression.glm_response import read_response

# A step of 2.4 standard deviations is best for a random walk (Gelman, Roberts and Gilks 1996).
SWEEPS, STRIDE = 40, 2.4


class SampledMixed(Mixed, Protocol):
    def _sampling(self) -> Sampling: ...


def simulate(
    fit: SampledMixed, nsim: int = 1, seed: int | None = None, *, use_u: bool = False
) -> pd.DataFrame:
    """New responses for the fit's rows, in the columns ``sim_1``, ``sim_2`` and so on.

    As in lme4, each has new random effects, unless ``use_u`` keeps the fitted ones.
    """
    sampling = fit._sampling()
    draw = sampling.draw if flag("use_u", use_u) else with_new_effects(fit, sampling)
    return simulated(sampling, draw, nsim, seed)


def with_new_effects(fit: Mixed, sampling: Sampling) -> Callable[[Generator], Floats]:
    """What draws every group's effects, and then a response for each counted row."""
    design = fit._frame.design
    part, roots = (
        RandomPart.of(design, sampling.rows),
        list(map(covariance_root, fit._random.covariances)),
    )
    fixed = linear_predictor(design, fit._coefficients, sampling.rows)

    def draw(random: Generator) -> Floats:
        effects = part.times(roots, random.standard_normal(part.crossing.size))
        return replace(sampling, eta=fixed + effects).draw(random)

    return draw


def sampling_of(fit: Mixed, family: Distribution, dispersion: float, df: int) -> Sampling:
    rows = fit._frame.rows("A simulation")
    response, eta = read_response(rows, family), prediction.linear_predictor(fit, rows)
    at_modes = Sampling(rows, family, response.y, response.weights, eta, dispersion, df)
    return replace(at_modes, eta_given_data=partial(_eta_given_data, fit, at_modes))


@np.errstate(all="ignore")
def _eta_given_data(fit: Mixed, sampling: Sampling, random: Generator) -> Floats:
    """Given the data, u is nearly normal about its modes, with the covariance C⁻¹.

    A draw from that normal starts a Metropolis chain, which mends the skewness that it lacks.
    """
    counted, roots = sampling.counted, list(map(covariance_root, fit._random.covariances))
    part, eta = RandomPart.of(fit._frame.design, sampling.rows, counted), sampling.eta[counted]
    weights = sampling.working_weights
    system = part.factor(roots, weights)
    noise = part.sums(np.sqrt(weights) * random.standard_normal(len(eta)))
    # This has the covariance C, so its solution has C⁻¹.
    change = system.solve(part.spherical(roots, noise) + random.standard_normal(part.crossing.size))
    modes = map(_spherical, fit._random.covariances, fit._random.modes)
    u = part.crossing.split(part.crossing.joined(list(modes)) + change)
    every = sampling.eta.copy()
    every[counted] = _walk(sampling, part, system, u, eta + part.times(roots, change), random)
    return every


def _walk(
    sampling: Sampling,
    part: RandomPart,
    system: System,
    u: list[Floats],
    eta: Floats,
    random: Generator,
) -> Floats:
    """Given the other terms, one term's groups are independent, so they all step at once."""
    columns = [root.T @ own for root, own in zip(system.roots, part.columns, strict=True)]
    strides = []
    for root, at in zip(system.roots, part.crossing.own_pairs, strict=True):
        precisions = between(root, system.products[at], root) + np.eye(len(root))
        strides.append(STRIDE * np.linalg.inv(np.linalg.cholesky(len(root) * precisions)))
    logs = _log_densities(sampling, eta)
    for _, t in product(range(SWEEPS), range(len(u))):
        groups, size = part.groups[t], len(u[t])
        step = np.einsum("ga,gab->gb", random.standard_normal(u[t].shape), strides[t])
        moved = eta + np.einsum("ai,ia->i", columns[t], step[groups])
        moved_logs = _log_densities(sampling, moved)
        gains = np.bincount(groups, moved_logs - logs, size) - np.sum(
            step * (u[t] + step / 2), axis=1
        )
        taken = gains > -random.standard_exponential(size)
        u[t][taken] += step[taken]
        eta, logs = np.where(taken[groups], (moved, moved_logs), (eta, logs))
    return eta


def _log_densities(sampling: Sampling, eta: Floats) -> Floats:
    """Of the counted rows. A mean that is not valid gets the least that can be summed."""
    family, counted = sampling.family, sampling.counted
    mu, (low, high) = family.link.inverse(eta), family.bounds
    logs = family.log_density(
        sampling.y[counted], mu, sampling.weights[counted], sampling.dispersion
    )
    valid = (
        (low < mu)
        & (mu < high)
        & np.isfinite(logs)
        & ((eta > 0) | (not family.link.needs_positive))
    )
    return np.where(valid, logs, -1e290)


def _spherical(covariance: Floats, modes: Floats) -> Floats:
    """The u for which the modes are root u."""
    spreads = np.sqrt(covariance.diagonal())
    units = np.where(spreads > 0, spreads, 1)
    return np.asarray(
        (modes / units) @ np.linalg.pinv(covariance_root(covariance) / units[:, None], 1e-7).T
    )


def covariance_root(covariance: Floats) -> Floats:
    """Of a covariance that may be singular and have any units."""
    variances, axes = np.linalg.eigh(np.nan_to_num(correlations(covariance)))
    axes *= axis_signs(axes)  # Or rounding could flip an axis, and with it a seed's draws.
    return np.asarray(np.sqrt(covariance.diagonal())[:, None] * axes * np.sqrt(variances.clip(0)))
