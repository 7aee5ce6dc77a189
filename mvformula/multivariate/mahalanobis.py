"""Squared Mahalanobis distances: D^2 = (x - m)' S^-1 (x - m) (Mahalanobis 1936).

With S = R'R, the whitened row is z = R'^-1 (x - m), and D^2 = z'z.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core.arguments import square, vector
from mvformula.core.covariance import factor_of
from mvformula.core.dependence import full_rank, refuse_singular
from mvformula.core.frame import Data, ModelFrame, RowOptions, coded_rows
from mvformula.core.measures import prepare_ungrouped, sample_in_memory
from mvformula.core.sample import Sample
from mvformula.errors import Error, checked_call
from mvformula.formula.coded import CodedRows
from mvformula.formula.design import Design
from mvformula.formula.formula import is_formula
from mvformula.multivariate.robust import full_rank_mcd, read_robust
from mvformula.numerics.arrays import Floats
from mvformula.numerics.reduction import length
from mvformula.numerics.triangular import inverse
from mvformula.numerics.whitening import squared_lengths


@checked_call
def mahalanobis(
    formula: Any,
    data: Data = None,
    cov: Any = None,
    *,
    center: Any = None,
    robust: float = False,
    seed: int | None = 1,
    **rows: Unpack[RowOptions],
) -> pd.Series[float]:
    """The squared Mahalanobis distance of each row, (x - center)' cov^-1 (x - center).

    Parameters
    ----------
    formula
        ``"~ a + b"``, or a table alone.
    center, cov
        By default the mean and covariance of the rows used. A dict, Series or DataFrame is matched
        to the variables by name. As in R, both may follow a table: ``mahalanobis(x, m, s)``.
    robust, seed
        True, or the share of rows to trust, takes both from `cov_mcd` with this seed.
    data, **rows
        As for `lm`. With ``na_action="exclude"`` an incomplete row gets NaN.

    Returns
    -------
    pandas.Series
        With the data's index.

    References
    ----------
    Mahalanobis (1936), On the generalised distance in statistics.

    Examples
    --------
    >>> mv.mahalanobis(mv.datasets.load("swiss")).idxmax()
    'V. De Geneve'
    """
    if center is None and not is_formula(formula):
        data, center = None, data
    recipe, source = prepare_ungrouped(formula, data, rows)
    if options := read_robust(robust, seed):
        if center is not None or cov is not None:
            raise Error("robust estimates the center and the cov. Give it or them, not both.")
        frame = ModelFrame.read(recipe, source)
        robustly = full_rank_mcd(frame.matrix(intercept=False).T, options, frame.design.names)
        return frame.rows().series(robustly.distances)
    if cov is None:
        sample = sample_in_memory(recipe, source)
        origin = None if center is None else vector(center, sample.design.names, "center")
        return sample.rows().series(sample_distances(sample, origin))
    design, used = coded_rows(recipe, source)
    names = design.names
    if center is None:
        used.evaluated.refuse_infinite(used.kept)
        origin = design.layout.columns(used).mean(axis=1)
    else:
        origin = vector(center, names, "center")
    factor = factor_of(square(cov, names, "cov"), names)
    refuse_singular(factor, origin, names, "Mahalanobis distance")
    with np.errstate(invalid="ignore"):
        found = distances(design, used, origin, factor)
    if not np.isfinite(found).all():
        used.evaluated.refuse_infinite(used.kept)
    return used.series(found)


def distances(design: Design, rows: CodedRows, center: Floats, factor: Floats) -> Floats:
    """D^2 of each row, under the covariance ``factor.T @ factor``."""
    whitening = inverse(factor).T

    def of_block(centred: Floats, _: slice) -> Floats:
        return squared_lengths(whitening @ centred)

    return design.layout.map_blocks(rows, center, of_block, 1)[:, 0]


def sample_distances(sample: Sample, center: Floats | None = None) -> Floats:
    """D^2 of each row, under the sample's own covariance."""
    scatter = sample.scatter
    factor = full_rank(scatter, sample.design.names) / np.sqrt(scatter.count - 1)
    origin = scatter.mean if center is None else center
    return distances(sample.design, sample.rows(), origin, factor)


def whitened_rows(sample: Sample) -> Callable[[slice], Floats]:
    """A reader of z, a variable to a row. Here the covariance has the divisor n."""
    scatter, rows, layout = sample.scatter, sample.rows(), sample.design.layout
    whitening = inverse(full_rank(scatter, sample.design.names)).T * np.sqrt(scatter.count)
    shift = (whitening @ scatter.remainder)[:, None]

    def read(some: slice) -> Floats:
        centred = np.empty((layout.width, length(some)))
        layout.fill(rows, some, scatter.mean, centred)
        z: Floats = whitening @ centred
        z -= shift
        return z

    return read
