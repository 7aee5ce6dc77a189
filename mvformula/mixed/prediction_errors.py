"""The standard error of a mixed model's prediction x'b + z'Λu, with its covariances taken as known.

Given b, the effects u have the covariance C⁻¹, where C = Λ'Z'WZΛ + I. An error in b moves their
modes by -S times itself, where S = C⁻¹Λ'Z'WX. So with V the covariance of b, the variance is

    z'ΛC⁻¹Λ'z + (x - S'Λ'z)' V (x - S'Λ'z)

(Henderson 1975, Biometrics 31, 423-447).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mvformula.core import new_rows
from mvformula.core.frame import Data
from mvformula.core.links import IDENTITY, Link
from mvformula.errors import flag
from mvformula.formula.coded import CodedRows
from mvformula.mixed.prediction import Predictor
from mvformula.mixed.random_part import RandomPart
from mvformula.mixed.simulation import SampledMixed, covariance_root
from mvformula.mixed.structure import groups_of, term_columns
from mvformula.mixed.system import Crossing
from mvformula.numerics.arrays import Floats
from mvformula.postfit import prediction


def predicted(
    fit: SampledMixed, newdata: Data, predictor: Predictor, se_fit: bool, link: Link = IDENTITY
) -> Any:
    """For each row of new data, or of the fit's own: the inverse link of the linear predictor."""
    compute = partial(_labelled, fit if flag("se_fit", se_fit) else None, link)
    return new_rows.for_each_row(predictor, newdata, compute)


@np.errstate(all="ignore")
def _labelled(fit: SampledMixed | None, link: Link, predictor: Predictor, rows: CodedRows) -> Any:
    values, slopes = link.inverse_and_derivative(predictor(rows))
    if fit is None:
        return rows.series(values, "fit")
    errors = np.where(np.isnan(values), np.nan, standard_errors(fit, predictor, rows))
    return rows.matrix(np.column_stack([values, np.abs(slopes) * errors]), ["fit", "se_fit"])


def standard_errors(fit: SampledMixed, predictor: Predictor, rows: CodedRows) -> Floats:
    """Of the linear predictor. A group that the fit did not see adds its effects' variance."""
    design, fixed = predictor._frame.design, fit._coefficients
    if not predictor.shares:
        return prediction.standard_errors(design, fixed, rows)
    fit._frame.rows("A standard error, unlike one with re_form='NA',")
    sampling = fit._sampling()
    own = RandomPart.of(fit._frame.design, sampling.rows, sampling.counted)
    # The new rows join the fit's with no weight, so that C⁻¹ is found on their cells too.
    both, count = _with_new_rows(own, predictor, rows), len(sampling.counted)
    roots = list(map(covariance_root, fit._random.covariances))
    system = both.factor(roots, np.append(sampling.working_weights, np.zeros(rows.count)))

    root = fixed.full_root()
    x = design.layout.columns(sampling.rows, design.intercept).T[sampling.counted] @ root
    sums = both.transposed[:, :count] @ (sampling.working_weights[:, None] * x)
    moves = system.solve(both.crossing.times([each.T for each in roots], sums))
    new_x = design.layout.columns(rows, design.intercept).T @ root
    new_x -= both.matrix[count:] @ both.crossing.times(roots, moves)
    variances = system.row_variances(both.columns)[count:] + np.square(new_x).sum(axis=1)
    return np.asarray(np.sqrt(variances))


def _with_new_rows(own: RandomPart, predictor: Predictor, rows: CodedRows) -> RandomPart:
    """Each term gains one group, which stands for any that is new."""
    sizes: Sequence[int] = own.crossing.sizes
    columns = [np.zeros((len(x), rows.count)) for x in own.columns]
    groups = [np.full(rows.count, size) for size in sizes]
    chosen = term_columns(predictor._frame.design, rows), groups_of(rows)
    for (at, share), values, codes in zip(predictor.shares.items(), *chosen, strict=True):
        columns[at], groups[at] = values * share[:, None], np.where(codes < 0, sizes[at], codes)
    columns = [np.hstack(pair) for pair in zip(own.columns, columns, strict=True)]
    groups = [np.concatenate(pair) for pair in zip(own.groups, groups, strict=True)]
    crossing = Crossing.of(groups, [size + 1 for size in sizes], list(map(len, columns)))
    return RandomPart(columns, groups, crossing)
