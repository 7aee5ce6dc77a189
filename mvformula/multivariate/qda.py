"""Quadratic discriminant analysis: normal groups that each have their own covariance.

With means m_k, covariances S_k and priors p_k, the posterior of group k for a row x is
proportional to p_k exp(-(D_k + log |S_k|) / 2), where D_k = (x - m_k)' S_k⁻¹ (x - m_k) is the
squared Mahalanobis distance (Ripley 1996, chapter 2).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.dependence import full_rank
from mvformula.core.frame import Data, RowOptions
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample
from mvformula.display.blocks import BLANK, Block, CallLine, Vector
from mvformula.errors import checked_call
from mvformula.multivariate import classifier, groups
from mvformula.multivariate.classifier_summary import (
    ClassifierSummary,
    call_of,
    group_blocks,
    summary_of,
)
from mvformula.multivariate.lda import LinearDiscriminant, linear_rule
from mvformula.multivariate.prediction import share_left
from mvformula.multivariate.robust import as_robust_as, read_robust, robust_sample
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.scatter import Scatter
from mvformula.numerics.whitening import squared_distances, whitening_of
from mvformula.postfit import cross_validation, outcomes
from mvformula.postfit.confusion import Confusion
from mvformula.saved import saved


@checked_call
def qda(
    formula: str,
    data: Data = None,
    *,
    prior: Any = None,
    robust: float = False,
    seed: int | None = 1,
    **rows: Unpack[RowOptions],
) -> QuadraticDiscriminant:
    """Classify rows by groups that each have their own covariance, as MASS's ``qda`` does.

    A row x goes to the group with the largest
    ``log(p_k) - (log det(S_k) + (x - m_k)' S_k⁻¹ (x - m_k)) / 2``, where p_k is the group's prior,
    m_k its mean and S_k its covariance.

    Parameters
    ----------
    formula, data, prior, robust, seed, **rows
        As for `lda`.

    Returns
    -------
    QuadraticDiscriminant
        With ``prior``, ``means``, ``scaling`` and ``ldet``; ``predict``, ``cv`` and ``confusion``.

    References
    ----------
    Ripley (1996), *Pattern Recognition and Neural Networks*, chapter 2.

    Examples
    --------
    >>> import mvformula as mv
    >>> mv.qda("Species ~ .", mv.datasets.load("iris")).cv().class_.iloc[0]
    'setosa'
    """
    options = read_robust(robust, seed)
    sample = robust_sample(groups.grouped_sample(formula, data, **rows), options)
    return fit_quadratic(sample, groups.read_prior(prior, sample), "qda", "quadratic")


def fit_quadratic(
    sample: Sample, given: groups.Prior, function: str, type: str
) -> QuadraticDiscriminant:
    group, diagonal = groups.group_of(sample), type == "diagquadratic"
    groups.refuse_one_group(sample)
    groups.refuse_empty(sample)
    rule = "qda" if function == "qda" else f"The {type} rule"
    groups.refuse_small(sample, _least_rows(sample, type), f"{rule} on these columns")
    for label, scatter in zip(group.levels.labels, sample.groups, strict=True):
        where = f"the group '{label}' of '{group.name}'"
        groups.refuse_constant(sample, scatter, where)
        if not diagonal:
            full_rank(scatter, sample.design.names, f" within {where}")

    whitenings, ldet = zip(*(group_whitening(x, diagonal) for x in sample.groups), strict=True)
    prior, counts, means = groups.estimates(sample, groups.prior_values(given, sample))
    return QuadraticDiscriminant(
        prior,
        counts,
        means,
        ldet=pd.Series(ldet, prior.index),
        type=type,
        _whitenings=np.array(whitenings),
        _frame=sample,
        _function=function,
        _given_prior=given,
    )


def _least_rows(sample: Sample, type: str) -> int:
    return 2 if type == "diagquadratic" else len(sample.design.names) + 1


def group_whitening(scatter: Scatter, diagonal: bool) -> tuple[Floats, float]:
    """The triangular A with A S A' = I, so that D = |A (x - m)|²; and log |S| = -2 log |A|."""
    whitening = whitening_of(scatter, scatter.count - 1, diagonal)
    return whitening, -2 * np.log(np.abs(whitening if diagonal else whitening.diagonal())).sum()


def left_out(squares: Floats, sizes: Floats, width: int) -> tuple[Floats, Floats]:
    """A row's D from its own group once it is left out, and the change in that group's log |S|.

    ``squares`` has one row, of D, or for a diagonal S a row for each column's part of D. Leaving
    out a row at u from the mean of n rows takes c u u' from the scatter, where c = n / (n - 1),
    and puts the row at c u from the new mean.
    """
    df, c = sizes - 1, sizes / (sizes - 1)
    left = share_left(c * squares, df)
    distances = (df - 1) / df * c**2 * (squares / left).sum(axis=0)
    return distances, np.log(left).sum(axis=0) + width * np.log(df / (df - 1))


@saved("qda")
@record
class QuadraticDiscriminant(Result):
    """What `qda` returns, and `discriminant` where each group has its own covariance."""

    prior: pd.Series[float]
    """The prior probability of each group."""
    counts: pd.Series[int]
    """The rows used in each group."""
    means: pd.DataFrame
    """A row for each group."""
    ldet: pd.Series[float]
    """The log determinant of each group's covariance."""
    type: str
    """``"quadratic"``, ``"diagquadratic"`` or ``"mahalanobis"``."""
    _whitenings: Floats
    """For each group the matrix A, or for ``"diagquadratic"`` its diagonal."""
    _frame: Sample
    _function: str
    _given_prior: groups.Prior
    _confusion: Confusion | None = None
    """That of the training rows, once the fit has been saved without them."""

    formula = frame.formula
    nobs = frame.nobs
    lev = classifier.lev
    predict = classifier.predict
    cv = classifier.cv
    confusion = classifier.confusion
    roc = classifier.roc
    cross_validate = cross_validation.cross_validate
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
    _axes = 0

    def __post_init__(self) -> None:
        classifier.label_groups(self)

    @property
    def scaling(self) -> pd.DataFrame:
        """``scaling.loc[group]`` is the matrix that gives that group the identity covariance."""
        each = [
            np.diag(x) if x.ndim == 1 else x.T * np.sign(x.diagonal()) for x in self._whitenings
        ]
        count, width = self.means.shape
        codes: Any = list(np.divmod(np.arange(count * width), width))
        levels: Any = [self.means.index, self.means.columns]
        scaling = np.vstack(each) + 0.0  # Adding 0 turns -0 into 0.
        return pd.DataFrame(scaling, pd.MultiIndex(levels, codes), range(1, width + 1))

    def summary(self) -> ClassifierSummary:
        """The fit, the log determinants, Wilks' tests and the confusion matrix."""
        blocks = [Vector.of(self.ldet, title="Log determinants of the covariances:")]
        return summary_of(self, blocks, ldet=self.ldet)

    def _refit(self, sample: Sample) -> QuadraticDiscriminant:
        sample = as_robust_as(self._frame, sample)
        return fit_quadratic(sample, self._given_prior, self._function, self.type)

    @property
    def _least_rows(self) -> int:
        return _least_rows(self._frame, self.type)

    @cached_property
    def _prior(self) -> Floats:
        if self.type == "mahalanobis":
            return groups.prior_values("equal", self._frame)
        return np.asarray(self.prior)

    @cached_property
    def _ldet(self) -> Floats:
        return np.asarray(self.ldet)

    @cached_property
    def _centred(self) -> tuple[Floats, Floats]:
        return groups.centred_means(self._frame, groups.sizes(self._frame))

    @cached_property
    def _linear(self) -> LinearDiscriminant:
        given = "equal" if self.type == "mahalanobis" else self._given_prior
        return linear_rule(self._frame, whitening_of(*groups.pooled(self._frame)), given)

    def _log_densities(self, block: Floats) -> tuple[Floats, Floats]:
        distances = squared_distances(block, self._centred[1], self._whitenings)
        return self._from_distances(distances), block[:0]

    def _from_distances(self, distances: Floats) -> Floats:
        if self.type != "mahalanobis":
            distances += self._ldet[:, None]
        distances *= -0.5
        return distances

    def _left_out(self, block: Floats, codes: Ints) -> Floats:
        means, own_group = self._centred[1], (codes, np.arange(len(codes)))
        distances = squared_distances(block, means, self._whitenings)
        if self.type == "diagquadratic":
            squares = np.square((block - means[:, codes]) * self._whitenings.T[:, codes])
        else:
            squares = distances[own_group][None]
        own, ldet_change = left_out(squares, groups.sizes(self._frame)[codes], len(block))
        distances[own_group] = own if self.type == "mahalanobis" else own + ldet_change
        return self._from_distances(distances)

    def _blocks(self) -> Sequence[Block]:
        return [CallLine(call_of(self)), BLANK, *group_blocks(self)]
