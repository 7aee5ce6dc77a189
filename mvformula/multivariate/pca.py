"""Principal components, as R's ``prcomp`` finds and prints them.

Let X be the rows less their centre, over their scale, and U D V' its singular value decomposition.
The axes are the columns of V, the scores are X V, and their standard deviations are
D / sqrt(n - 1) (Mardia, Kent and Bibby 1979, chapter 8). Any matrix with the cross-products of X
has the same D and V, so the triangular factor of the scatter stands in for the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.arguments import vector
from mvformula.core.frame import Data, RowOptions
from mvformula.core.names import numbered, signs_flipping
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample
from mvformula.display.blocks import BLANK, Block, Table, Vector
from mvformula.display.numbers import rounded
from mvformula.errors import Error, checked_call, whole_number
from mvformula.multivariate import component_plots, components, covariance, rotated
from mvformula.multivariate.components import Decomposition, Importance
from mvformula.multivariate.robust import as_robust_as, read_robust, robust_sample
from mvformula.numerics.arrays import Floats
from mvformula.numerics.scatter import Scatter
from mvformula.numerics.spectrum import principal_axes
from mvformula.numerics.triangular import axis_signs, column_norms
from mvformula.saved import saved


@checked_call
def pca(
    formula: Any = None,
    data: Data = None,
    *,
    scale: Any = False,
    center: Any = True,
    rank: int | None = None,
    tol: float | None = None,
    covmat: Any = None,
    n_obs: int | None = None,
    robust: float = False,
    seed: int | None = 1,
    **rows: Unpack[RowOptions],
) -> PrincipalComponents:
    """Principal component analysis, as R's ``prcomp``.

    The covariance of the centred and scaled columns is ``rotation @ diag(sdev**2) @ rotation.T``,
    and the scores are those columns times ``rotation``. Each axis's largest entry is positive.

    Parameters
    ----------
    formula
        Numeric columns, such as ``"~ a + log(b)"``, or a table alone for all its columns.
    data
        As for `lm`.
    scale, center
        Whether to divide by the standard deviations and to subtract the means; or the numbers to
        use, in the columns' order or by name in a Series or a dict.
    rank, tol
        Keep at most ``rank`` components, and only those whose standard deviation is more than
        ``tol`` times the first's.
    covmat, n_obs
        A covariance or correlation matrix to use in place of data, and the rows behind it. A dict
        may hold the matrix as ``cov``, with ``center`` and ``n_obs``.
    robust, seed
        True, or the share of rows to trust, takes the means and the covariance from `cov_mcd` with
        this seed.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    PrincipalComponents
        With ``sdev``, ``rotation``, ``center``, ``scale`` and the scores ``x``.

    References
    ----------
    Mardia, Kent and Bibby (1979), *Multivariate Analysis*, chapter 8.

    Examples
    --------
    >>> import mvformula as mv
    >>> mv.pca(mv.datasets.load("USArrests"), scale=True).sdev.round(3).tolist()
    [1.575, 0.995, 0.597, 0.416]
    """
    if tol is not None and not (isinstance(tol, Real) and tol >= 0 and tol < 1):
        raise Error(f"tol must be a number, at least 0 and under 1, not {tol!r}.")
    mcd = read_robust(robust, seed)
    if mcd and covmat is not None:
        raise Error("robust needs the rows, and covmat has none.")
    sample = robust_sample(covariance.covariance_sample(formula, data, covmat, n_obs, **rows), mcd)
    options = PcaOptions(
        _flag_or_numbers("center", center, sample),
        _flag_or_numbers("scale", scale, sample),
        None if rank is None else whole_number("rank", rank),
        None if tol is None else float(tol),
    )
    if not isinstance(options.scale, bool) and not np.all(options.scale > 0):
        raise Error("Every number in scale must be positive.")
    return fit_pca(sample, covmat is not None, options)


prcomp = pca


def _flag_or_numbers(name: str, given: Any, sample: Sample) -> bool | Floats:
    if isinstance(given, bool | np.bool_):
        return bool(given)
    if not pd.api.types.is_list_like(given):
        raise Error(f"{name} must be True, False or a number for each column, not {given!r}.")
    return vector(given, sample.design.names, name)


@saved("pca_options")
@record
class PcaOptions:
    center: bool | Floats
    scale: bool | Floats
    rank: int | None
    tol: float | None


def fit_pca(sample: Sample, from_matrix: bool, options: PcaOptions) -> PrincipalComponents:
    scatter, variables = sample.scatter, covariance.variables_of(sample)
    center = _numbers(options.center, scatter.mean, 0.0)
    about_mean = options.center is True or from_matrix
    x = scatter.factor if about_mean else deviations(scatter, center)
    root_df = np.sqrt(_divisor(sample, from_matrix))
    scale = _numbers(options.scale, column_norms(x) / root_df, 1.0)
    if options.scale is True and (about_mean or not scale.all()):
        covariance.refuse_constant(sample, "there is no variance to scale by")

    # n rows span n dimensions, or one fewer about their mean.
    rows = len(variables) + 1 if from_matrix else sample.count
    d, v = principal_axes(x if options.scale is False else x / scale, rows, rows - about_mean)
    sdev, axes = d / root_df, v * axis_signs(v)

    kept = min(len(sdev), options.rank or len(sdev))
    if options.tol is not None:
        kept = int(np.clip(np.sum(sdev > options.tol * sdev[0]), 1, kept))
    names = numbered("PC", len(sdev))
    return PrincipalComponents(
        sdev=pd.Series(sdev, names),
        rotation=pd.DataFrame(axes[:, :kept], variables, names[:kept], copy=False),
        center=options.center is not False and pd.Series(center, variables),
        scale=options.scale is not False and pd.Series(scale, variables),
        _other_axes=axes[:, kept:],
        _frame=sample,
        _from_matrix=from_matrix,
        _options=options,
    )


def deviations(scatter: Scatter, center: Floats) -> Floats:
    """A few rows with the same cross-products as the data less ``center``."""
    shift = (scatter.mean - center) + scatter.remainder
    return np.vstack([np.sqrt(scatter.count) * shift, scatter.factor])


def _numbers(option: bool | Floats, if_true: Floats, if_false: float) -> Floats:
    if isinstance(option, bool):
        return if_true if option else np.full(len(if_true), if_false)
    return option


def _divisor(sample: Sample, from_matrix: bool) -> int:
    return 1 if from_matrix else max(sample.count - 1, 1)


@saved("pca")
@record
class PrincipalComponents(Result):
    """What `pca` returns."""

    sdev: pd.Series[float]
    """The standard deviation of every component, kept or not."""
    rotation: pd.DataFrame
    """The axes: a row for each variable and a column for each component kept."""
    center: pd.Series[float] | bool
    """What was subtracted from each column, or False."""
    scale: pd.Series[float] | bool
    """What each column was divided by, or False."""
    _other_axes: Floats
    """Those that ``rank`` or ``tol`` left out."""
    _frame: Sample
    _from_matrix: bool
    _options: PcaOptions

    formula = frame.formula
    nobs = covariance.nobs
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
        """Another name for `rotation`."""
        return self.rotation

    @cached_property
    def x(self) -> pd.DataFrame:
        """The scores of the rows used."""
        scores: pd.DataFrame = self.predict()
        return scores

    def summary(self, loadings: bool = False, cutoff: float = 0.1) -> Importance:
        """R's importance of components; with ``loadings``, also those not under ``cutoff``."""
        shares = self._parts.shares
        both = rounded(np.array([shares, shares.cumsum()]), 5)
        return components.importance(self, both, 4, loadings, cutoff)

    def flip(self, axis: str, *more: str) -> Self:
        """The same result with some axes reversed, as in ``flip("PC2")``."""
        signs = signs_flipping([axis, *more], self.rotation.columns)
        return replace(self, rotation=self.rotation * signs)

    def _refit(self, sample: Sample) -> PrincipalComponents:
        return fit_pca(as_robust_as(self._frame, sample), False, self._options)

    @cached_property
    def _parts(self) -> Decomposition:
        width, center, scale = len(self._other_axes), self.center, self.scale
        return Decomposition(
            self._frame.scatter,
            origin=np.zeros(width) if isinstance(center, bool) else np.asarray(center),
            scales=np.ones(width) if isinstance(scale, bool) else np.asarray(scale),
            sdev=np.asarray(self.sdev),
            kept_axes=self.rotation.to_numpy(),
            other_axes=self._other_axes,
            names=self.rotation.columns,
            divisor=_divisor(self._frame, self._from_matrix),
            about_mean=self._options.center is True or self._from_matrix,
            standardised=self._options.scale is True,
        )

    def _blocks(self) -> Sequence[Block]:
        sdev, (width, kept) = self.sdev.to_numpy(), self.rotation.shape
        return [
            Vector(sdev, title=f"Standard deviations (1, .., p={len(sdev)}):"),
            BLANK,
            Table(self.rotation, title=f"Rotation (n x k) = ({width} x {kept}):"),
        ]
