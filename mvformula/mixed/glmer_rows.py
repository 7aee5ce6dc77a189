"""What a generalised mixed model says of each row: predictions, residuals and plots."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from mvformula.core import new_rows
from mvformula.core.families import Beta, Distribution
from mvformula.core.frame import Data
from mvformula.core.links import IDENTITY
from mvformula.core.result import attribute
from mvformula.errors import Error, choose, flag, match_arg
from mvformula.formula.coded import CodedRows
from mvformula.mixed import plotting, prediction
from mvformula.mixed.conditional import KINDS
from mvformula.mixed.prediction_errors import predicted
from mvformula.mixed.simulation import SampledMixed
from mvformula.numerics.arrays import Floats
from mvformula.postfit import classification
from mvformula.postfit.effects import plot_effects
from mvformula.regression.glm_response import Response, read_response
from mvformula.regression.glm_rows import RESIDUALS, SCALES, Residuals

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class GeneralisedMixed(SampledMixed, Protocol):
    @property
    def family(self) -> Distribution: ...
    @property
    def dispersion(self) -> float: ...


def predict(
    fit: GeneralisedMixed,
    newdata: Data = None,
    *,
    type: str = "link",
    re_form: Any = None,
    allow_new_levels: bool = False,
    se_fit: bool = False,
) -> Any:
    """Predict each row, given the modes of its groups' random effects.

    Parameters
    ----------
    newdata
        A table with the predictors and the groups. The default is the fit's own rows.
    type
        ``"link"`` for the linear predictor, as in R, or ``"response"`` for the mean.
    re_form
        ``None`` for all the random effects, ``"NA"`` for none, or some, as in ``"~ (1 | g)"``.
    allow_new_levels
        Whether a group that the fit did not see gets effects of zero, rather than an error.
    se_fit
        Whether to add standard errors, which take the variances of the random effects as known.
    """
    link = IDENTITY if match_arg("type", type, SCALES) == "link" else fit.family.link
    predictor = prediction.Predictor.of(fit, re_form, allow_new_levels)
    return predicted(fit, newdata, predictor, se_fit, link)


def augment(
    fit: GeneralisedMixed,
    newdata: Data = None,
    *,
    type: str = "link",
    allow_new_levels: bool = False,
) -> Any:
    """The rows beside their predictions and, for the fit's own, their `residuals`."""
    type, allowed = match_arg("type", type, SCALES), flag("allow_new_levels", allow_new_levels)
    return new_rows.augmented(fit, newdata, partial(_added, type=type, allowed=allowed))


@np.errstate(all="ignore")
def _added(fit: GeneralisedMixed, rows: CodedRows, type: str, allowed: bool) -> new_rows.Columns:
    eta = prediction.linear_predictor(fit, rows, allowed)
    added = {"_fitted": rows.series(eta if type == "link" else fit.family.link.inverse(eta))}
    if rows.evaluated.is_fit:
        added["_resid"] = rows.series(_own_residuals(fit, rows, None))
    return added


@np.errstate(all="ignore")
def means(fit: GeneralisedMixed, rows: CodedRows) -> Floats:
    """A new group has no effects."""
    return fit.family.link.inverse(prediction.linear_predictor(fit, rows, allow_new_levels=True))


@attribute
def fitted_values(fit: GeneralisedMixed) -> pd.Series[float]:
    """The fitted means of the rows used, with the random effects."""
    rows = fit._frame.rows("A fitted value")
    return rows.series(means(fit, rows))


@np.errstate(all="ignore")
def residuals_of(
    kind: str, family: Distribution, dispersion: float, response: Response, eta: Floats
) -> Floats:
    """As in R, Pearson's residuals are scaled by the dispersion only for the beta family."""
    mu, slope = family.link.inverse_and_derivative(eta)
    raw = response.y - mu
    if kind == "deviance":
        squares = np.maximum(response.weights * family.deviance(response.y, mu), 0)
        return np.asarray(np.copysign(np.sqrt(squares), raw))
    if kind == "pearson":
        variances = family.variance(mu) * (dispersion if isinstance(family, Beta) else 1)
        return np.asarray(raw * np.sqrt(response.weights / variances))
    return raw / slope if kind == "working" else raw


def _own_residuals(fit: GeneralisedMixed, rows: CodedRows, kind: str | None) -> Floats:
    family, usual = fit.family, "response" if fit.family.name in KINDS else "deviance"
    kind = match_arg("type", usual if kind is None else kind, RESIDUALS)
    if kind == "deviance" and isinstance(family, Beta):
        raise Error("The beta family has no deviance residuals. Use type='pearson'.")
    response, eta = read_response(rows, family), prediction.linear_predictor(fit, rows)
    return residuals_of(kind, family, fit.dispersion, response, eta)


def _residual_series(fit: GeneralisedMixed, kind: str | None) -> pd.Series[float]:
    rows = fit._frame.rows("A residual")
    return rows.series(_own_residuals(fit, rows, kind))


class MixedResiduals(Residuals):
    """R's ``residuals(fit)``. Call it for ``residuals(fit, type)``."""

    def __call__(self, type: Any = None) -> pd.Series[float]:
        """``"deviance"``, ``"pearson"``, ``"working"`` or ``"response"`` residuals."""
        return self._of_type(type)


@attribute
def residuals(fit: GeneralisedMixed) -> MixedResiduals:
    """As in R: by deviance for binomial and Poisson models, and otherwise y - mu.

    ``residuals(type)`` gives any kind.
    """
    usual = MixedResiduals(_residual_series(fit, None))
    usual._of_type = partial(_residual_series, fit)
    return usual


def plot(
    fit: GeneralisedMixed,
    kind: str = "residuals",
    *,
    group: str | None = None,
    term: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """A plot of the residuals or of the random effects.

    Residuals of counts are not normal, so ``simulate_residuals().plot()`` is the better check.
    A binomial fit also has the kinds ``"roc"`` and ``"confusion"``.

    Parameters
    ----------
    kind
        Of Pearson's residuals: ``"residuals"`` against the fitted means, or ``"qq"``. Of the
        random effects: ``"caterpillar"``, or ``"ranef_qq"`` for their normal quantiles.
        ``"effects"`` draws each fixed term's fitted effect, or that of one ``term``.
    group, term, level
        Choose the random effects to show, and the coverage of the caterpillar's intervals.
    """
    if kind in classification.PLOTS:
        return classification.plot(fit, kind, ax=ax)
    from mvformula.plots.diagnostics import diagnostics

    kind = choose("kind", kind, ("residuals", "qq", "effects", *plotting.RANDOM_KINDS))
    if kind == "effects":
        return plot_effects(fit, term, lambda rows: _own_residuals(fit, rows, "working"), ax)
    if kind in plotting.RANDOM_KINDS:
        return plotting.plot_random(fit, kind, group, term, level, ax)
    rows = fit._frame.rows("A plot of the residuals")
    pearson = _own_residuals(fit, rows, "pearson")
    scaled = pearson if isinstance(fit.family, Beta) else pearson / np.sqrt(fit.dispersion)
    return diagnostics(
        means(fit, rows), pearson, scaled, 0 * pearson, 1, labels=rows.index, which=kind, ax=ax
    )
