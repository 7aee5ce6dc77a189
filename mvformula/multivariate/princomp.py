"""Principal components, as R's ``princomp`` finds and prints them.

The axes are the eigenvectors of the covariance with divisor n, or of the correlations, and the
variances are its eigenvalues. Both come from the singular values of the scatter's triangular
factor, which keeps the digits that squaring would lose (Mardia, Kent and Bibby 1979, chapter 8).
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
from mvformula.core.names import numbered, signs_flipping
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample
from mvformula.display.blocks import BLANK, Block, CallLine, Text, Vector
from mvformula.errors import DataError, checked_call, flag
from mvformula.multivariate import component_plots, components, covariance, rotated
from mvformula.multivariate.components import Decomposition, Importance
from mvformula.multivariate.loadings import LoadingsFrame
from mvformula.numerics.arrays import Floats
from mvformula.numerics.spectrum import principal_axes
from mvformula.saved import saved


@checked_call
def princomp(
    formula: Any = None,
    data: Data = None,
    *,
    cor: bool = False,
    covmat: Any = None,
    n_obs: int | None = None,
    **rows: Unpack[RowOptions],
) -> Princomp:
    """Principal components as R's ``princomp``: divisor n, and each first loading positive.

    The covariance, or the correlation matrix, is ``loadings @ diag(sdev**2) @ loadings.T``.

    Parameters
    ----------
    formula, data, covmat, n_obs, **rows
        As for `pca`.
    cor
        Whether to analyse the correlations, and not the covariances.

    Returns
    -------
    Princomp
        With ``sdev``, ``loadings``, ``center``, ``scale`` and ``scores``.

    References
    ----------
    Mardia, Kent and Bibby (1979), *Multivariate Analysis*, chapter 8.

    Examples
    --------
    >>> import mvformula as mv
    >>> mv.princomp(mv.datasets.load("trees")).sdev.round(3).tolist()
    [16.904, 4.901, 0.736]
    """
    sample = covariance.covariance_sample(formula, data, covmat, n_obs, **rows)
    return fit_princomp(sample, covmat is not None, flag("cor", cor))


def fit_princomp(sample: Sample, from_matrix: bool, cor: bool) -> Princomp:
    scatter, variables = sample.scatter, covariance.variables_of(sample)
    width = len(variables)
    rows = width + 1 if from_matrix else sample.count
    if rows < width:
        raise DataError(
            f"princomp needs as many rows as columns, and has {rows:,} for {width:,}. Use pca."
        )
    if cor:
        covariance.refuse_constant(sample, "there is no variance to scale by")
    root_n = np.sqrt(1 if from_matrix else rows)
    scale = scatter.spread / root_n if cor else np.ones(width)
    d, v = principal_axes(scatter.factor / scale, rows, rows - 1)
    names = numbered("Comp.", width)
    return Princomp(
        sdev=pd.Series(d / root_n, names),
        _loadings=pd.DataFrame(v * first_signs(v, scatter.spread / scale), variables, names),
        center=pd.Series(scatter.mean, variables),
        scale=pd.Series(scale, variables),
        _cor=cor,
        _frame=sample,
        _from_matrix=from_matrix,
    )


def first_signs(axes: Floats, spread: Floats) -> Floats:
    """The sign of each axis's first entry. Where that is zero but for rounding, the next's."""
    # A loading on a large column may be tiny, and yet real.
    sizes = np.maximum(spread / spread.min(where=spread > 0, initial=np.inf), 1)
    first = np.argmax(np.abs(axes) * sizes[:, None] > 1e-14, axis=0)
    return np.where(axes[first, np.arange(axes.shape[1])] < 0, -1.0, 1.0)


@saved("princomp")
@record
class Princomp(Result):
    """What `princomp` returns."""

    sdev: pd.Series[float]
    """The standard deviation of each component."""
    _loadings: pd.DataFrame
    center: pd.Series[float]
    """The columns' means."""
    scale: pd.Series[float]
    """What each column was divided by: 1, unless ``cor=True``."""
    _cor: bool
    _frame: Sample
    _from_matrix: bool

    formula = frame.formula
    nobs = n_obs = covariance.nobs
    variables = covariance.variables
    add_rows = covariance.add_rows
    correlations = components.correlations
    predict = components.predict
    n_components = components.n_components
    monitor = components.monitor
    rotate = rotated.rotate
    tidy = components.tidy
    glance = components.glance
    augment = components.augment
    plot = component_plots.plot
    _variances = components.variances
    _titles = components.titles
    _usual_plot = "scree"

    @property
    def loadings(self) -> pd.DataFrame:
        """The axes: a row for each variable. They print as in R, with small ones blank."""
        return LoadingsFrame(self._loadings.copy())

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The scores of the rows used."""
        scores: pd.DataFrame = self.predict()
        return scores

    def summary(self, loadings: bool = False, cutoff: float = 0.1) -> Importance:
        """R's importance of components; with ``loadings``, also those not under ``cutoff``."""
        shares = self._parts.shares
        return components.importance(self, np.array([shares, shares.cumsum()]), 7, loadings, cutoff)

    def flip(self, axis: str, *more: str) -> Self:
        """The same result with some axes reversed, as in ``flip("Comp.2")``."""
        signs = signs_flipping([axis, *more], self._loadings.columns)
        return replace(self, _loadings=self._loadings * signs)

    def _refit(self, sample: Sample) -> Princomp:
        return fit_princomp(sample, False, self._cor)

    @cached_property
    def _parts(self) -> Decomposition:
        axes = self._loadings.to_numpy()
        return Decomposition(
            self._frame.scatter,
            origin=np.asarray(self.center),
            scales=np.asarray(self.scale),
            sdev=np.asarray(self.sdev),
            kept_axes=axes,
            other_axes=axes[:, :0],
            names=self._loadings.columns,
            divisor=1 if self._from_matrix else self._frame.count,
            about_mean=True,
            standardised=self._cor,
        )

    def _blocks(self) -> Sequence[Block]:
        width = len(self._loadings)
        sizes = f" {width}  variables and  {self.nobs or 'NA'} observations."
        return [
            CallLine(covariance.call_of(self, "princomp", cor="TRUE" if self._cor else None)),
            BLANK,
            Vector.of(self.sdev, title="Standard deviations:"),
            BLANK,
            Text(sizes, {"variables": width, "nobs": self.nobs}),
        ]
