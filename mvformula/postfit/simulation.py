"""New responses from a fitted model, and residuals that are uniform where the model is right.

A row's quantile residual is F(y), where F is its fitted distribution; for a count it is drawn
between P(Y < y) and P(Y <= y) (Dunn and Smyth 1996). A mixed model's F is taken at one draw of the
random effects given the data, which keeps the residuals independent (Waagepetersen 2006).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
from numpy.random import Generator, default_rng

from mvformula.core.arguments import seeds
from mvformula.core.families import Distribution
from mvformula.core.htest import SIDES, HTest
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, Heading, Table, Text
from mvformula.errors import DataError, LimitError, match_arg, whole_number
from mvformula.formula.coded import CodedRows
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.memory import allocate
from mvformula.postfit import prediction
from mvformula.postfit.protocol import Regression
from mvformula.saved import saved
from mvformula.sources.values import Factor, Matrix, Strings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SIMULATIONS, LARGEST_COUNT = 1_000_000, 1e15


@dataclass(frozen=True, eq=False)
class Sampling:
    """The fitted distribution of each of a fit's rows."""

    rows: CodedRows
    family: Distribution
    y: Floats
    weights: Floats
    eta: Floats
    """The linear predictor, with the modes of any random effects."""
    dispersion: float
    df: int
    """What Pearson's statistic is expected to be, in units of the dispersion."""
    eta_given_data: Callable[[Generator], Floats] | None = None
    """Draws the random effects given the data, and gives the linear predictor with them."""

    @cached_property
    def counted(self) -> Ints:
        """The rows that have weight."""
        return np.flatnonzero(self.weights)

    @cached_property
    @np.errstate(all="ignore")
    def means(self) -> Floats:
        """Of the counted rows."""
        eta = self.eta[self.counted]
        mu = self.family.link.inverse(eta)
        if not self.family.allows(eta, mu):
            raise DataError(
                f"With the {self.family.link} link, some random effects give means that the "
                f"{self.family.name} family cannot have. Use another link."
            )
        if self.family.reaches_bounds and mu.max() > LARGEST_COUNT:
            raise LimitError(f"A mean of {mu.max():.3g} is too large for a count to be drawn.")
        return mu

    @cached_property
    def working_weights(self) -> Floats:
        """Of the counted rows: one over the variance of each, on the scale of the link."""
        mu, slope = self.family.link.inverse_and_derivative(self.eta[self.counted])
        return self.weights[self.counted] * slope**2 / (self.dispersion * self.family.variance(mu))

    def draw(self, random: Generator) -> Floats:
        """A response for each counted row."""
        if not self.dispersion:
            return self.means
        return self.family.draw(random, self.means, self.weights[self.counted], self.dispersion)

    def as_responses(self, y: Floats) -> list[Floats]:
        """A value for each row in the response's own columns: two, if those count outcomes."""
        written = self.rows.evaluated.parts["response"]
        if not (isinstance(written, Matrix) and len(written.columns) == 2):
            return [y]
        trials = np.add(*self.rows.responses, dtype=float)
        successes = np.where(trials > 0, np.rint(y * trials), 0)
        return [successes, trials - successes]

    def spread(self, values: Floats) -> Floats:
        """Values of the counted rows, with NaN for the others."""
        every = np.full((len(self.y), *values.shape[1:]), np.nan)
        every[self.counted] = values
        return every


class Sampled(Regression, Protocol):
    def _sampling(self) -> Sampling: ...


def simulate(fit: Sampled, nsim: int = 1, seed: int | None = None) -> pd.DataFrame:
    """New responses for the fit's rows, in the columns ``sim_1``, ``sim_2`` and so on.

    They have the response's own form: a factor, or two columns of counts under each heading.
    A row of weight zero gets NaN.
    """
    sampling = fit._sampling()
    return simulated(sampling, sampling.draw, nsim, seed)


def simulated(
    sampling: Sampling, draw: Callable[[Generator], Floats], nsim: int, seed: int | None
) -> pd.DataFrame:
    """A table of ``nsim`` draws."""
    nsim, random = whole_number("nsim", nsim, 1, MOST_SIMULATIONS), default_rng(seeds(seed))
    if np.isnan(sampling.dispersion):
        raise DataError("With no residual degrees of freedom, there is no error to simulate.")
    draws = allocate((nsim, len(sampling.counted)), "The simulation", "Lower nsim.", copies=4)
    for column in draws:
        column[:] = draw(random)
    return _as_table(sampling, sampling.spread(draws.T))


def _as_table(sampling: Sampling, draws: Floats) -> pd.DataFrame:
    rows = sampling.rows
    names = [f"sim_{at + 1}" for at in range(draws.shape[1])]
    if isinstance(rows.evaluated.parts["response"], Strings | Factor):
        levels = rows.response_classes()[0]
        if len(levels) == 2 and np.all(np.nan_to_num(draws) % 1 == 0):
            codes = np.nan_to_num(draws.T, nan=-1).astype(np.intp)
            pairs = zip(names, codes, strict=True)
            return pd.DataFrame({name: rows.categories(own, levels) for name, own in pairs})
    elif len(rows.responses) == 2:
        both = np.column_stack([column for y in draws.T for column in sampling.as_responses(y)])
        headings = pd.MultiIndex.from_product([names, ["successes", "failures"]])
        return rows.matrix(both, headings).set_axis(headings, axis=1)
    return rows.matrix(draws, names)


def simulate_residuals(fit: Sampled, n: int = 250, seed: int | None = None) -> QuantileResiduals:
    """Residuals that are uniform from 0 to 1 where the model is right, as DHARMa's are.

    They come from the fitted distribution itself. The tests of dispersion and of zeros compare
    the response with ``n`` that are simulated.
    """
    n = whole_number("n", n, 2, MOST_SIMULATIONS)
    # A stream of its own, in case the same seed made the data.
    random = default_rng(seeds(seed).spawn(1)[0])
    sampling = fit._sampling()
    if not (sampling.dispersion > 0 and sampling.df > 0):
        raise DataError("The model fits every row exactly, so it has no quantile residuals.")
    if sampling.eta_given_data:
        sampling = replace(sampling, eta=sampling.eta_given_data(random))
    family, mu, counted = sampling.family, sampling.means, sampling.counted
    y, weights = sampling.y[counted], sampling.weights[counted]
    below = family.cdf_below(y, mu, weights, sampling.dispersion)
    above = family.cdf(y, mu, weights, sampling.dispersion)
    if np.isnan(above).any():
        raise DataError(f"Quantile residuals of the {family.name} family need whole counts.")
    residuals = below + random.random(len(y)) * (above - below)

    precision = weights / family.variance(mu)

    def measures(response: Floats, df: int) -> tuple[float, int]:
        return float(precision @ np.square(response - mu)) / df, int(np.sum(response == 0))

    draws = (measures(sampling.draw(random), len(y)) for _ in range(n))
    pearson, zeros = np.transpose([measures(y, sampling.df), *draws])
    return QuantileResiduals(
        str(fit._frame.recipe.formula),
        sampling.rows.series(sampling.spread(residuals), "residual"),
        sampling.rows.series(sampling.spread(_population_means(fit, sampling)), "fitted"),
        pearson,
        zeros,
    )


def _population_means(fit: Sampled, sampling: Sampling) -> Floats:
    """Without random effects, whose shrinkage would give the residuals a false trend."""
    eta = prediction.linear_predictor(fit._frame.design, fit._coefficients, sampling.rows)
    return sampling.family.link.inverse(eta[sampling.counted])


@saved("quantile_residuals")
@record
class QuantileResiduals(Result):
    """What ``simulate_residuals()`` returns. It prints its tests."""

    formula: str
    """Of the model."""
    scaled_residuals: pd.Series[float]
    """From 0, for a response below all that the model allows, to 1."""
    fitted_values: pd.Series[float]
    """The fitted means, without any random effects."""
    _pearson: Floats
    """Pearson's statistic for each degree of freedom: of the data, then of each simulation."""
    _zeros: Floats
    """The number of zeros, in the same order."""

    @property
    def nobs(self) -> int:
        """The number of residuals."""
        return int(self.scaled_residuals.count())

    def test_uniformity(self, alternative: str = "two.sided") -> HTest:
        """Kolmogorov and Smirnov's test. Fitting the model to the data makes it conservative."""
        from scipy import stats

        side = match_arg("alternative", alternative, SIDES)
        method: Any = "exact" if self.nobs < 100 or side != "two.sided" else "asymp"
        words: Any = side.replace(".", "-")
        test = stats.kstest(
            self.scaled_residuals.dropna(), "uniform", alternative=words, method=method
        )
        return HTest(
            "One-sample Kolmogorov-Smirnov test of uniform quantile residuals",
            self.formula,
            {"D": float(test.statistic)},
            {},
            float(test.pvalue),
            alternative=side,
            nobs=self.nobs,
        )

    def test_dispersion(self, alternative: str = "two.sided") -> HTest:
        """Pearson's statistic over its simulated mean. Above 1, the data are overdispersed."""
        return self._against_simulations("dispersion", "dispersion", self._pearson, alternative)

    def test_zero_inflation(self, alternative: str = "two.sided") -> HTest:
        """The number of zeros over its simulated mean."""
        return self._against_simulations("zero inflation", "ratioObsSim", self._zeros, alternative)

    def _against_simulations(self, what: str, name: str, values: Floats, alternative: str) -> HTest:
        """The data count as one more simulation, so that no p-value is zero."""
        side, observed = match_arg("alternative", alternative, SIDES), values[0]
        tails = {"less": np.mean(values <= observed), "greater": np.mean(values >= observed)}
        p = min(1, 2 * min(tails.values())) if side == "two.sided" else tails[side]
        with np.errstate(all="ignore"):
            ratio = float(observed / values[1:].mean())
        method = f"Test of {what}, by {len(values) - 1:,} simulations from the fitted model"
        return HTest(
            method, self.formula, {name: ratio}, {}, float(p), alternative=side, nobs=self.nobs
        )

    def tidy(self) -> pd.DataFrame:
        """The tests, one to a row. That of zeros is left out where there are none."""
        tests = {"uniformity": self.test_uniformity(), "dispersion": self.test_dispersion()}
        if self._zeros.any():
            tests["zero inflation"] = self.test_zero_inflation()
        rows = [(name, test.statistic, test.p_value) for name, test in tests.items()]
        return pd.DataFrame(rows, columns=["test", "statistic", "p_value"])

    def plot(self, kind: str | None = None, *, ax: Axes | None = None) -> Figure:
        """``"qq"`` against the uniform, or ``"residuals"`` by fitted value. By default, both."""
        from mvformula.plots import uniform

        kinds = list(uniform.KINDS) if kind is None else [match_arg("kind", kind, uniform.KINDS)]
        residuals, fitted = self.scaled_residuals.dropna(), self.fitted_values.dropna()
        return uniform.residual_panels(residuals, fitted, kinds if ax is None else kinds[:1], ax)

    def _blocks(self) -> Sequence[Block]:
        table = self.tidy().set_index("test").set_axis(["statistic", "p-value"], axis=1)
        heading = Heading(f"Quantile residuals of {self.nobs:,} rows")
        return [heading, Text(f"Model: {self.formula}"), BLANK, Table(table, digits=4)]
