"""Maximum-likelihood factor analysis.

The model for the correlations R is Σ = Λ Λ' + Ψ, with loadings Λ and a diagonal of uniquenesses Ψ.
The fit minimises the discrepancy log |Σ| + tr(Σ⁻¹ R) - log |R| - p. Given Ψ, let e and V be the
leading eigenvalues and vectors of Ψ^-½ R Ψ^-½. The best loadings are then Ψ^½ V (e - 1)^½, so only
Ψ is searched for (Lawley and Maxwell 1971, chapter 4).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core import frame
from mvformula.core.arguments import vector
from mvformula.core.frame import Data, RowOptions, dropped_blocks
from mvformula.core.names import numbered, signs_flipping
from mvformula.core.new_rows import augmented, for_each_row
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample
from mvformula.display.blocks import BLANK, Block, CallLine, Table, Text, Vector
from mvformula.display.numbers import format_number, round_to, rounded, signif
from mvformula.display.printable import Printout
from mvformula.errors import (
    DataError,
    Error,
    checked_call,
    choose,
    flag,
    listing,
    not_negative,
    proportion,
    whole_number,
)
from mvformula.formula.coded import CodedRows
from mvformula.multivariate import component_plots, covariance
from mvformula.multivariate.loadings import LoadingsFrame, loadings_blocks
from mvformula.multivariate.rotations import ROTATIONS, ordering, rotation_matrix
from mvformula.numerics.arrays import Floats
from mvformula.numerics.factoring import CommonSpectrum, at_minimum, near_minimum
from mvformula.numerics.triangular import independent_columns, inverse, solve
from mvformula.saved import saved


@checked_call
def factanal(
    formula: Any = None,
    data: Data = None,
    factors: int | None = None,
    *,
    rotation: str = "varimax",
    scores: str = "none",
    covmat: Any = None,
    n_obs: int | None = None,
    start: Any = None,
    nstart: int = 1,
    lower: float = 0.005,
    **rows: Unpack[RowOptions],
) -> FactorModel:
    """Fit common factors to the correlations by maximum likelihood, as R's ``factanal`` does.

    The model for the correlations is ``loadings @ loadings.T + diag(uniquenesses)``.

    Parameters
    ----------
    formula, data, covmat, n_obs, **rows
        As for `pca`.
    factors
        How many. As in R, the number may also follow the table or the formula directly.
    rotation
        ``"varimax"``, ``"none"``, or for correlated factors ``"promax"`` or ``"oblimin"``.
    scores
        ``"regression"`` or ``"Bartlett"``, for the ``scores`` attribute and ``predict``.
    start, nstart
        Uniquenesses to start from, and how many starts to try in all. The others give every
        variable the same uniqueness, evenly spaced. The likeliest fit is kept.
    lower
        The least that a uniqueness may be.

    Returns
    -------
    FactorModel
        With ``uniquenesses``, ``loadings`` and the test that so many factors suffice.

    References
    ----------
    Lawley and Maxwell (1971), *Factor Analysis as a Statistical Method*, second edition.

    Examples
    --------
    >>> import mvformula as mv
    >>> fit = mv.factanal("~ mpg + disp + hp", mv.datasets.load("mtcars"), factors=1)
    >>> fit.uniquenesses.round(3).tolist()
    [0.168, 0.136, 0.276]
    """
    if isinstance(data, Integral) and not isinstance(factors, Integral):
        data, factors = factors, int(data)
    if factors is None:
        raise Error("Say how many factors to fit, as in factors=2.")
    sample = covariance.covariance_sample(formula, data, covmat, n_obs, **rows)
    options = FactorOptions(
        whole_number("factors", factors),
        choose("rotation", rotation, ROTATIONS),
        _score_type("scores", scores, "none"),
        None if start is None else vector(start, sample.design.names, "start"),
        whole_number("nstart", nstart, 1, 1000),
        proportion("lower", lower),
    )
    return fit_factors(sample, covmat is not None, options)


def _score_type(name: str, value: object, *others: str) -> str:
    spelt = "Bartlett" if isinstance(value, str) and value == "bartlett" else value
    return choose(name, spelt, ("regression", "Bartlett", *others))


@saved("factanal_options")
@record
class FactorOptions:
    factors: int
    rotation: str
    scores: str
    start: Floats | None
    nstart: int
    lower: float


def fit_factors(sample: Sample, from_matrix: bool, options: FactorOptions) -> FactorModel:
    _refuse_unfit(sample, options.factors)
    if options.scores != "none":
        covariance.refuse_unknown_means(sample.scatter.mean)
    likelihood = Likelihood(correlation_root(sample), options.factors)
    near = likelihood.search(options)
    uniquenesses, converged = at_minimum(likelihood.discrepancy, near, options.lower)
    return factor_model(sample, from_matrix, options, likelihood, uniquenesses, converged)


def factor_model(
    sample: Sample,
    from_matrix: bool,
    options: FactorOptions,
    likelihood: Likelihood,
    uniquenesses: Floats,
    converged: bool,
) -> FactorModel:
    """The estimates that follow from the uniquenesses."""
    unrotated = likelihood.loadings(uniquenesses)
    rotmat = rotation_matrix(unrotated, options.rotation)
    variables, names = covariance.variables_of(sample), numbered("Factor", options.factors)
    return FactorModel(
        uniquenesses=pd.Series(uniquenesses, variables),
        _loadings=pd.DataFrame(unrotated @ rotmat, variables, names),
        rotmat=pd.DataFrame(rotmat, names, names),
        objective=max(likelihood.discrepancy(uniquenesses)[0], 0.0),
        converged=converged,
        _frame=sample,
        _from_matrix=from_matrix,
        _options=options,
    )


def _refuse_unfit(sample: Sample, factors: int) -> None:
    scatter, width = sample.scatter, len(sample.scatter.mean)
    if width < 3:
        raise DataError(f"Factor analysis needs at least three variables, not {width}.")
    if factors > (most := int(width + 0.5 - np.sqrt(2 * width + 0.25))):
        raise DataError(
            f"{factors} factors are too many for {width} variables: the most is {most}."
        )
    if 0 < scatter.count <= width:
        raise DataError(
            f"Factor analysis needs more rows than variables: there are {scatter.count:,} "
            f"for {width:,}."
        )
    covariance.refuse_constant(sample, "there are no correlations")
    kept, _ = independent_columns(scatter.factor, scatter.noise)
    if len(kept) < width:
        raise DataError(
            "The correlation matrix is singular: earlier columns determine "
            f"{listing(np.delete(sample.design.names, kept))}. Leave those out of the formula."
        )


def correlation_root(sample: Sample) -> Floats:
    """The triangular U with U'U = R."""
    return sample.scatter.factor / sample.scatter.spread


class Likelihood:
    """As a function of the uniquenesses. ``excess`` is e - 1."""

    def __init__(self, root: Floats, factors: int) -> None:
        self.root, self.spectrum = root, CommonSpectrum(root.T @ root, factors)
        self.log_det = 2 * np.log(np.abs(root.diagonal())).sum()

    def discrepancy(self, uniquenesses: Floats) -> tuple[float, Floats]:
        """Its value, and its slopes with respect to the logs of the uniquenesses."""
        excess, vectors = self.spectrum.leading(uniquenesses)
        log_det = np.log(uniquenesses).sum() + np.log1p(excess).sum()
        trace = (1 / uniquenesses).sum() - excess.sum()
        slopes = np.square(vectors) @ np.maximum(excess, 0) + 1 - 1 / uniquenesses
        return float(log_det + trace - self.log_det - len(slopes)), slopes

    def loadings(self, uniquenesses: Floats) -> Floats:
        excess, vectors = self.spectrum.leading(uniquenesses)
        loadings = vectors * np.sqrt(np.outer(uniquenesses, np.maximum(excess, 0)))
        return np.asarray(loadings @ ordering(loadings))

    def search(self, options: FactorOptions) -> Floats:
        """Uniquenesses near the best of the minima that the starts lead to."""
        width, first = len(self.root), options.start
        if first is None:  # Jöreskog's: a little under the share that the other variables leave.
            first = (1 - options.factors / (2 * width)) / np.square(inverse(self.root)).sum(axis=1)
        starts = [first, *(np.full(width, at / options.nstart) for at in range(1, options.nstart))]
        ends = [near_minimum(self.discrepancy, start, options.lower) for start in starts]
        return min(ends, key=lambda end: self.discrepancy(end)[0])


def score_weights(root: Floats, loadings: Floats, uniquenesses: Floats, type: str) -> Floats:
    """For standardised rows: R⁻¹ Λ by regression, or Bartlett's Ψ⁻¹ Λ (Λ' Ψ⁻¹ Λ)⁻¹."""
    if type == "regression":
        return solve(root, solve(root, loadings, transposed=True))
    scale = uniquenesses[:, None] ** -0.5
    return np.asarray(scale * np.linalg.pinv(scale * loadings).T)


@saved("factanal")
@record
class FactorModel(Result):
    """What `factanal` returns."""

    uniquenesses: pd.Series[float]
    """The share of each variable's variance that the factors leave."""
    _loadings: pd.DataFrame
    rotmat: pd.DataFrame
    """The matrix that multiplies the unrotated loadings."""
    objective: float
    """The discrepancy between the fitted and the observed correlations."""
    converged: bool
    """Whether the search reached a maximum of the likelihood."""
    _frame: Sample
    _from_matrix: bool
    _options: FactorOptions

    formula = frame.formula
    nobs = covariance.nobs
    variables = covariance.variables
    add_rows = covariance.add_rows
    plot = component_plots.plot
    _usual_plot = "loadings"

    @property
    def factors(self) -> int:
        """The number of factors."""
        return self._options.factors

    @property
    def rotation(self) -> str:
        """The name of the rotation."""
        return self._options.rotation

    @property
    def loadings(self) -> pd.DataFrame:
        """A row for each variable. They print as in R, with small ones blank."""
        loadings = LoadingsFrame(self._loadings.copy())
        loadings._correlations = self._oblimin_correlations
        return loadings

    @property
    def _oblimin_correlations(self) -> Floats | None:
        """R's sums of squares allow for the factors' correlations after oblimin, not promax."""
        is_oblimin = self.rotation == "oblimin" and self.factors > 1
        return self.factor_correlations.to_numpy() if is_oblimin else None

    @property
    def factor_correlations(self) -> pd.DataFrame:
        """The identity, unless the rotation is promax or oblimin."""
        back = (
            np.linalg.inv(self.rotmat)
            if self.rotation in ("promax", "oblimin")
            else np.eye(self.factors)
        )
        return pd.DataFrame(back @ back.T, self.rotmat.index, self.rotmat.columns)

    @cached_property
    def correlation(self) -> pd.DataFrame:
        """The correlations of the variables."""
        root = correlation_root(self._frame)
        return pd.DataFrame(root.T @ root, self.variables, self.variables)

    @property
    def heywood(self) -> list[str]:
        """The variables whose uniqueness is at its lower bound."""
        return list(self.variables[self.uniquenesses <= self._options.lower * (1 + 1e-9)])

    @property
    def dof(self) -> int:
        """The degrees of freedom of `statistic`."""
        width = len(self._loadings)
        return ((width - self.factors) ** 2 - width - self.factors) // 2

    @property
    def statistic(self) -> float:
        """Bartlett's test that so many factors suffice.

        It is NaN without a number of rows, without degrees of freedom, or without convergence.
        """
        if not (self.nobs and self.dof and self.converged):
            return np.nan
        rows = self.nobs - 1 - (2 * len(self._loadings) + 5) / 6 - 2 * self.factors / 3
        return rows * self.objective

    @property
    def p_value(self) -> float:
        """That of `statistic`, from the chi-squared distribution."""
        return float(special.chdtrc(self.dof, self.statistic))

    @cached_property
    def scores(self) -> pd.DataFrame | None:
        """Those of the rows used, if the fit asked for them."""
        return None if self._options.scores == "none" else self.predict()

    def predict(self, newdata: Data = None, type: str | None = None) -> Any:
        """The scores of new rows, or of the fit's own; NaN where an input is missing.

        ``type`` is ``"regression"`` or ``"Bartlett"``: by default the fit's, or else the first.
        """
        covariance.refuse_scores(self, newdata, self._frame.scatter.mean)
        scores = partial(FactorModel._scores, weights=self._weights(type), prefix="Factor")
        return for_each_row(self, newdata, scores)

    def augment(self, newdata: Data = None) -> Any:
        """The rows with their scores, as ``_fs1`` and so on."""
        covariance.refuse_scores(self, newdata, self._frame.scatter.mean)
        scores = partial(FactorModel._scores, weights=self._weights(None), prefix="_fs")
        return augmented(self, newdata, scores)

    def _weights(self, type: str | None) -> Floats:
        """What multiplies the centred columns."""
        usual = "regression" if self._options.scores == "none" else self._options.scores
        type = usual if type is None else _score_type("type", type)
        root, loadings = correlation_root(self._frame), np.ascontiguousarray(self._loadings)
        df = 1 if self._from_matrix else self._frame.count - 1
        deviations = self._frame.scatter.spread[:, None] / np.sqrt(df)
        weights = score_weights(root, loadings, np.asarray(self.uniquenesses), type)
        return np.asarray(weights / deviations)

    def _scores(self, rows: CodedRows, weights: Floats, prefix: str) -> pd.DataFrame:
        scores = self._frame.design.layout.times(rows, weights, self._frame.scatter.mean)
        return rows.matrix(scores, numbered(prefix, self.factors))

    def flip(self, axis: str, *more: str) -> Self:
        """The same result with some axes reversed, as in ``flip("Factor2")``."""
        signs = signs_flipping([axis, *more], self._loadings.columns)
        return replace(self, _loadings=self._loadings * signs, rotmat=self.rotmat * signs)

    def _refit(self, sample: Sample) -> FactorModel:
        return fit_factors(sample, False, self._options)

    @property
    def _variances(self) -> Floats:
        return np.asarray(np.linalg.svd(correlation_root(self._frame), compute_uv=False) ** 2)

    def _titles(self) -> list[str]:
        return list(self._loadings.columns)

    def tidy(self) -> pd.DataFrame:
        """A row for each variable: its uniqueness, and its loadings as ``fl1`` and so on."""
        columns = {"variable": self.variables, "uniqueness": self.uniquenesses.to_numpy()}
        loadings = zip(numbered("fl", self.factors), self._loadings.to_numpy().T, strict=True)
        return pd.DataFrame(columns | dict(loadings))

    def glance(self) -> pd.DataFrame:
        """One row, with broom's columns: the variance explained and the test."""
        row = {
            "n_factors": self.factors,
            "total_variance": np.square(self._loadings.to_numpy()).sum() / len(self._loadings),
            "statistic": self.statistic,
            "p_value": self.p_value,
            "df": self.dof,
            "n": self.nobs,
            "method": "mle",
            "converged": self.converged,
            "nobs": self.nobs,
        }
        return pd.DataFrame([row])

    def update(self, *, factors: int | None = None, rotation: str | None = None) -> FactorModel:
        """Fit the same correlations with another number of factors, or another rotation."""
        options = self._options
        if factors is not None:
            options = replace(options, factors=whole_number("factors", factors))
        if rotation is not None:
            options = replace(options, rotation=choose("rotation", rotation, ROTATIONS))
        return fit_factors(self._frame, self._from_matrix, options)

    def summary(self, digits: int = 3, cutoff: float = 0.1, sort: bool = False) -> Printout:
        """What the fit prints, with R's options, and notes on Heywood cases and dropped rows."""
        digits = whole_number("digits", digits, 1, 15)
        blocks = self._blocks(digits, not_negative("cutoff", cutoff), flag("sort", sort))
        notes = dropped_blocks(self._frame.dropped)
        if self.heywood:
            names = listing(self.heywood)
            notes.append(Text(f"Heywood case: the uniqueness is at its lower bound for {names}."))
        return Printout([*blocks, BLANK, *notes] if notes else blocks)

    def _blocks(self, digits: int = 3, cutoff: float = 0.1, sort: bool = False) -> Sequence[Block]:
        rotation = None if self.rotation == "varimax" else f'"{self.rotation}"'
        call = covariance.call_of(self, "factanal", factors=self.factors, rotation=rotation)
        uniquenesses = rounded(self.uniquenesses.to_numpy(), digits)
        blocks: list[Block] = [BLANK, CallLine(call), BLANK]
        blocks.append(Vector(uniquenesses, self.variables, title="Uniquenesses:"))
        blocks += loadings_blocks(self._loadings, digits, cutoff, sort, self._oblimin_correlations)
        if not np.allclose(between := self.factor_correlations, np.eye(self.factors)):
            blocks += [BLANK, Table(between, title="Factor Correlations:", digits=digits)]
        return [*blocks, BLANK, self._test()]

    def _test(self) -> Text:
        if not self.converged:
            return Text("The search did not converge, so there is no test. Try nstart=10.")
        if np.isnan(self.statistic):
            fit = format_number(round_to(self.objective, 4))
            text = f"The degrees of freedom for the model is {self.dof} and the fit was {fit}"
            return Text(text, {"dof": self.dof, "objective": self.objective})
        factors = "1 factor is" if self.factors == 1 else f"{self.factors} factors are"
        return Text(
            f"Test of the hypothesis that {factors} sufficient.\n"
            f"The chi square statistic is {format_number(round_to(self.statistic, 2))} on "
            f"{self.dof} degree{'s' * (self.dof != 1)} of freedom.\n"
            f"The p-value is {format_number(signif(self.p_value, 3))}",
            {"statistic": self.statistic, "dof": self.dof, "p_value": self.p_value},
        )
