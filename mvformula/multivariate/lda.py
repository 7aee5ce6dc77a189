"""Linear discriminant analysis: normal groups that share one covariance.

With means m_k, priors p_k and the pooled covariance W, the posterior of group k for a row x is
proportional to p_k exp(-(x - m_k)' W⁻¹ (x - m_k) / 2). Fisher's discriminants are the solutions a
of B a = d² W a with a' W a = 1, where B = n sum p_k (m_k - m)(m_k - m)' / (groups - 1) and
m = sum p_k m_k. Distances between their scores give the same posteriors (Ripley 1996, chapter 3).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.frame import Data, RowOptions
from mvformula.core.names import labels, numbered, signs_flipping
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample
from mvformula.display.blocks import BLANK, Block, CallLine, Table, Vector
from mvformula.display.numbers import rounded
from mvformula.errors import DataError, checked_call
from mvformula.formula.design import INTERCEPT
from mvformula.multivariate import classifier, groups, stepwise
from mvformula.multivariate.classifier_summary import (
    ClassifierSummary,
    call_of,
    group_blocks,
    summary_of,
    wilks_table,
)
from mvformula.multivariate.prediction import share_left
from mvformula.multivariate.robust import RobustSample, as_robust_as, read_robust, robust_sample
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.spectrum import thin_svd
from mvformula.numerics.triangular import axis_signs
from mvformula.numerics.whitening import squared_lengths, whiten, whitening_of
from mvformula.postfit import cross_validation, outcomes
from mvformula.postfit.confusion import Confusion
from mvformula.saved import saved

# Past this squared distance between groups, expanding a square would lose needed digits.
FAR = 1e6


@checked_call
def lda(
    formula: str,
    data: Data = None,
    *,
    prior: Any = None,
    robust: float = False,
    seed: int | None = 1,
    **rows: Unpack[RowOptions],
) -> LinearDiscriminant:
    """Classify rows by groups that share one covariance, as MASS's ``lda`` does.

    A row x goes to the group with the largest ``log(p_k) - (x - m_k)' W⁻¹ (x - m_k) / 2``, where
    p_k is the group's prior, m_k its mean and W the covariance within the groups.

    Parameters
    ----------
    formula
        The groups, then the predictors, as in ``"Species ~ ."``.
    data
        A table, a file's path, a Dask DataFrame or an iterable of tables.
    prior
        The groups' probabilities: a list in the order of the levels, a dict by group, or
        ``"equal"``. The default is their shares of the rows.
    robust, seed
        True, or the share of rows to trust, estimates the means and W by `cov_mcd` with this seed.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`. A result of `kmeans` or `pam` in
        ``env`` stands for its cluster labels.

    Returns
    -------
    LinearDiscriminant
        With ``prior``, ``means``, ``scaling`` and ``svd``; ``predict``, ``cv`` and ``confusion``.

    References
    ----------
    Ripley (1996), *Pattern Recognition and Neural Networks*, chapter 3.

    Examples
    --------
    >>> import mvformula as mv
    >>> mv.lda("Species ~ .", mv.datasets.load("iris")).confusion().accuracy
    0.98
    """
    options = read_robust(robust, seed)
    sample = robust_sample(groups.grouped_sample(formula, data, **rows), options, pooled=True)
    return fit_linear(sample, groups.read_prior(prior, sample), "lda", "linear")


def fit_linear(sample: Sample, given: groups.Prior, function: str, type: str) -> LinearDiscriminant:
    groups.refuse_one_group(sample)
    if function != "lda":
        groups.refuse_empty(sample)
    within, df = groups.pooled(sample)
    whitening = whitening_of(within, df, diagonal=type == "diaglinear")
    if len(whitening) < len(within.mean) <= df:
        groups.refuse_exact_separation(sample, within)
    fit = linear_rule(sample, whitening, given, function, type)
    if fit.svd.empty:
        raise DataError(
            f"The groups of '{groups.group_of(sample).name}' have identical means, so no linear "
            "function separates them."
        )
    return fit


def linear_rule(
    sample: Sample,
    whitening: Floats,
    given: groups.Prior,
    function: str = "lda",
    type: str = "linear",
) -> LinearDiscriminant:
    """The estimates. Groups with identical means have no discriminants."""
    prior = groups.prior_values(given, sample)
    _, means = groups.centred_means(sample, prior)
    scaling, svd = discriminants(means, whitening, sample.count * prior / (len(prior) - 1))
    names = numbered("LD", len(svd))
    return LinearDiscriminant(
        *groups.estimates(sample, prior),
        scaling=pd.DataFrame(scaling, labels(sample.design.names), names),
        svd=pd.Series(svd, names),
        type=type,
        _frame=sample,
        _function=function,
        _given_prior=given,
    )


def discriminants(means: Floats, whitening: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Fisher's a and d. Whitening makes W the identity, so they are the principal axes of B."""
    axes, svd = principal_separation(whiten(whitening, means), weights)
    # An axis goes if it is slight beside the first, as in MASS, unless it beats chance.
    kept = svd > np.clip(1e-4 * svd[0], 1e-11, max(1, 1e-11 * svd[0]))
    scaling = whiten(whitening.T, axes[:, kept])
    return scaling * axis_signs(scaling), svd[kept]


def principal_separation(means: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The axes and singular values of weighted means, which stand one to a column."""
    centre = means @ weights / weights.sum()
    axes, values, _ = thin_svd((means - centre[:, None]) * np.sqrt(weights))
    return axes[:, : len(weights) - 1], values[: len(weights) - 1]


def log_densities(scores: Floats, centres: Floats) -> Floats:
    """-|score - centre|² / 2 for each group's centre, but for a term that the groups share."""
    lengths = squared_lengths(centres.T)
    if lengths.max() > FAR:
        return -0.5 * np.array([squared_lengths(scores - centre[:, None]) for centre in centres])
    logs = centres @ scores
    logs -= 0.5 * lengths[:, None]
    return logs


def left_out_log_densities(white: Floats, centres: Floats, codes: Ints, counts: Floats) -> Floats:
    """Of whitened training rows, each under the fit to the others. ``centres`` are the means.

    Leaving out a row at u from the mean of its n rows takes c u u' from the scatter, where
    c = n / (n - 1), and puts the row at c u from the new mean. Sherman and Morrison's formula
    gives the new inverse.
    """
    df, c = counts.sum() - len(counts), (counts / (counts - 1))[codes]
    own_group = codes, np.arange(len(codes))
    u = white - centres.take(codes, axis=1)
    length = squared_lengths(u)
    along = centres.T @ u
    along = length + (along[own_group] - along)  # u'(row - each mean)
    present, places = np.unique(codes, return_inverse=True)
    apart = np.array([squared_lengths(centres - centres[:, [at]]) for at in present]).T
    squares = apart.take(places, axis=1) + 2 * along - length  # |row - each mean|²
    squares += np.square(along) * (c / (df * share_left(c * length, df)))
    squares[own_group] *= c**2
    return np.asarray(squares * (-0.5 * (df - 1) / df))


def left_out_diagonal(white: Floats, centres: Floats, codes: Ints, counts: Floats) -> Floats:
    """The same where only the variances are kept, so that each loses its own c u²."""
    df, c = counts.sum() - len(counts), (counts / (counts - 1))[codes]
    left = share_left(c * np.square(white - centres.take(codes, axis=1)), df)
    squares = np.array([(np.square(white - x[:, None]) / left).sum(axis=0) for x in centres.T])
    squares[codes, np.arange(len(codes))] *= c**2
    return np.asarray(squares * (-0.5 * (df - 1) / df))


@saved("lda")
@record
class LinearDiscriminant(Result):
    """What `lda` returns, and `discriminant` for its linear rules."""

    prior: pd.Series[float]
    """The prior probability of each group."""
    counts: pd.Series[int]
    """The rows used in each group."""
    means: pd.DataFrame
    """A row for each group."""
    scaling: pd.DataFrame
    """The coefficients of each discriminant. Its scores have variance one within the groups."""
    svd: pd.Series[float]
    """Each discriminant's ratio of standard deviations, between and within the groups."""
    type: str
    """``"linear"``, or ``"diaglinear"`` if the correlations are ignored."""
    _frame: Sample
    _function: str
    _given_prior: groups.Prior
    _confusion: Confusion | None = None
    """That of the training rows, once the fit has been saved without them."""
    steps: pd.DataFrame | None = None
    """The columns that `step` chose, in their order of entry, with their tests."""

    formula = frame.formula
    nobs = frame.nobs
    lev = classifier.lev
    predict = classifier.predict
    cv = classifier.cv
    confusion = classifier.confusion
    roc = classifier.roc
    cross_validate = cross_validation.cross_validate
    step = stepwise.step
    add_rows = classifier.add_rows
    tidy = classifier.tidy
    glance = classifier.glance
    augment = classifier.augment
    plot = classifier.plot
    _classes = classifier.classes
    _has_probabilities = classifier.has_probabilities
    _outcomes = outcomes.of_labels
    _predictions = classifier.posteriors
    _left_out_predictions = classifier.left_out_posteriors
    _for_saving = classifier.with_confusion
    _training_confusion = cached_property(classifier.training_confusion)
    _least_rows = 1

    def __post_init__(self) -> None:
        classifier.label_groups(self)

    @property
    def constant(self) -> pd.Series[float]:
        """The scores of a row are ``constant + row @ scaling``."""
        return pd.Series(-self._centred[0] @ self._scaling, self.scaling.columns, name=INTERCEPT)

    def summary(self) -> ClassifierSummary:
        """The fit, each discriminant with its constant, Wilks' tests and the confusion matrix."""
        functions = pd.concat([self.constant.to_frame().T, self.scaling])
        blocks = [Table(functions, title="Discriminant functions:"), *self._trace_blocks()]
        lost_rank = len(self._scaling) - len(self._whitening)
        return summary_of(self, blocks, coefficients=functions, lost_rank=lost_rank)

    def flip(self, axis: str, *more: str) -> Self:
        """The same result with some axes reversed, as in ``flip("LD2")``."""
        signs = signs_flipping([axis, *more], self.scaling.columns)
        return replace(self, scaling=self.scaling * signs)

    def _refit(self, sample: Sample) -> LinearDiscriminant:
        sample = as_robust_as(self._frame, sample)
        return fit_linear(sample, self._given_prior, self._function, self.type)

    @cached_property
    def _prior(self) -> Floats:
        return np.asarray(self.prior)

    @cached_property
    def _scaling(self) -> Floats:
        return np.ascontiguousarray(self.scaling)

    @cached_property
    def _centred(self) -> tuple[Floats, Floats]:
        return groups.centred_means(self._frame, self._prior)

    @cached_property
    def _whitening(self) -> Floats:
        return whitening_of(*groups.pooled(self._frame), diagonal=self.type == "diaglinear")

    @property
    def _axes(self) -> int:
        return int(self._scaling.shape[1])

    @property
    def _linear(self) -> LinearDiscriminant:
        return self

    def _log_densities(self, block: Floats) -> tuple[Floats, Floats]:
        scores = np.dot(self._scaling.T, block)
        return log_densities(scores, self._centred[1].T @ self._scaling), scores

    def _left_out(self, block: Floats, codes: Ints) -> Floats:
        white, centres = whiten(self._whitening, block), whiten(self._whitening, self._centred[1])
        leave_out = left_out_log_densities if self.type == "linear" else left_out_diagonal
        return leave_out(white, centres, codes, groups.sizes(self._frame))

    @cached_property
    def _wilks(self) -> pd.DataFrame | None:
        """MANOVA's tests use the whole covariance, and weigh the groups by their rows."""
        if isinstance(self._frame, RobustSample):
            return None
        sizes = groups.sizes(self._frame)
        df = self.nobs - len(sizes)
        whitening = self._whitening
        if self.type != "linear":
            whitening = whitening_of(*groups.pooled(self._frame))
        rank, width = whitening.shape
        if df <= rank < width:  # More columns than the rows can span.
            return None
        _, values = principal_separation(whitening @ self._centred[1], sizes)
        return wilks_table(values**2 / df, rank, len(sizes) - 1, df)

    def _trace_blocks(self) -> list[Block]:
        if self._axes < 2:
            return []
        squares = self.svd.to_numpy() ** 2
        shares = rounded(squares / squares.sum(), 4)
        return [BLANK, Vector(shares, self.svd.index, title="Proportion of trace:")]

    def _blocks(self) -> Sequence[Block]:
        return [
            *(CallLine(call_of(self)), BLANK, *group_blocks(self), BLANK),
            Table(self.scaling, title="Coefficients of linear discriminants:"),
            *self._trace_blocks(),
            *stepwise.blocks(self.steps),
        ]
