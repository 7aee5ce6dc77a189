"""What a linear mixed model says of each row: predictions, residuals, leverage and plots."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
import pandas as pd

from mvformula.core import new_rows
from mvformula.core.frame import Data
from mvformula.core.result import attribute
from mvformula.errors import choose, flag, match_arg
from mvformula.formula.coded import CodedRows
from mvformula.mixed import plotting, prediction
from mvformula.mixed.prediction_errors import predicted
from mvformula.mixed.simulation import SampledMixed
from mvformula.mixed.solving import Fit
from mvformula.numerics.arrays import Floats
from mvformula.postfit.effects import plot_effects
from mvformula.postfit.prediction import linear_predictor, observed_responses
from mvformula.regression.glm_rows import RESIDUALS, Residuals

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class LinearMixed(SampledMixed, Protocol):
    @property
    def sigma(self) -> float: ...

    def _needed(self, purpose: str) -> Fit:
        """The optimum, which a saved fit lacks."""


def predict(
    fit: LinearMixed,
    newdata: Data = None,
    *,
    re_form: Any = None,
    allow_new_levels: bool = False,
    se_fit: bool = False,
) -> Any:
    """Predict each row, with the modes of its groups. It is NaN where an input is missing.

    Parameters
    ----------
    newdata
        A table with the predictors and the grouping factors. The default is the fit's own rows.
    re_form
        ``"NA"`` or ``"~ 0"`` leaves out the random effects, and so needs no grouping factor.
        A formula such as ``"~ (1 | g)"`` keeps only those that it names.
    allow_new_levels
        Whether a group that the fit did not see gets random effects of zero, or an error.
    se_fit
        Whether to add standard errors, which take the variances of the random effects as known.
    """
    return predicted(fit, newdata, prediction.Predictor.of(fit, re_form, allow_new_levels), se_fit)


@attribute
def fitted_values(fit: LinearMixed) -> pd.Series[float]:
    """The predictions for the rows used, with the random effects and any offset."""
    rows = fit._frame.rows("A fitted value")
    return rows.series(prediction.linear_predictor(fit, rows))


class LinearResiduals(Residuals):
    """The response less the fitted values. Called, as ``residuals("pearson")``, any kind."""

    def __call__(self, type: str = "response", *, scaled: bool = False) -> pd.Series[float]:
        """Pearson's and the deviance residuals are weighted. ``scaled`` divides by sigma."""
        of_type: Any = self._of_type
        return cast("pd.Series[float]", of_type(type, flag("scaled", scaled)))


@attribute
def residuals(fit: LinearMixed) -> LinearResiduals:
    """The response less the fitted values. ``residuals(type, scaled=)`` gives R's other kinds."""
    usual = LinearResiduals(_residual_series(fit, "response"))
    usual._of_type = partial(_residual_series, fit)
    return usual


def _residual_series(fit: LinearMixed, kind: str, scaled: bool = False) -> pd.Series[float]:
    rows = fit._frame.rows("A residual")
    values, weights = errors(fit, rows)
    if match_arg("type", kind, RESIDUALS) in ("pearson", "deviance") and weights is not None:
        values *= np.sqrt(weights)
    return rows.series(values / fit.sigma if scaled else values)


def errors(fit: LinearMixed, rows: CodedRows) -> tuple[Floats, Floats | None]:
    return rows.responses[0] - prediction.linear_predictor(fit, rows), rows.weights


def scaled_residuals(fit: LinearMixed, rows: CodedRows) -> Floats:
    """Times the root of the weights, over sigma."""
    values, weights = errors(fit, rows)
    return np.asarray((values if weights is None else values * np.sqrt(weights)) / fit.sigma)


def hatvalues(fit: LinearMixed) -> pd.Series[float]:
    """The leverage of each row, with the covariances held at their estimates."""
    rows = fit._frame.rows("A leverage")
    return rows.series(fit._needed("A leverage").leverages(rows))


def _cooks(fit: LinearMixed, rows: CodedRows, leverages: Floats) -> Floats:
    squares = np.square(scaled_residuals(fit, rows) / (1 - leverages))
    return np.asarray(squares * leverages / (len(fit._coefficients.kept) or np.nan))


def cooks_distance(fit: LinearMixed) -> pd.Series[float]:
    """lme4's approximation, from the residuals and `hatvalues`."""
    rows = fit._frame.rows("Cook's distance")
    return rows.series(_cooks(fit, rows, fit._needed("Cook's distance").leverages(rows)))


def augment(fit: LinearMixed, newdata: Data = None, *, allow_new_levels: bool = False) -> Any:
    """The rows beside ``_fitted``, ``_resid`` and ``_fixed``, which is without the random effects.

    The fit's own rows also get ``_hat`` and ``_cooksd``.
    """
    return new_rows.augmented(
        fit, newdata, partial(_added, flag("allow_new_levels", allow_new_levels))
    )


def _added(allow_new_levels: bool, fit: LinearMixed, rows: CodedRows) -> dict[str, Any]:
    design = fit._frame.design
    columns = {"_fitted": prediction.linear_predictor(fit, rows, allow_new_levels)}
    if (observed := observed_responses(design, rows)) is not None:
        columns["_resid"] = observed[:, 0] - columns["_fitted"]
    if rows.evaluated.is_fit:
        columns["_hat"] = fit._needed("augment()").leverages(rows)
        columns["_cooksd"] = _cooks(fit, rows, columns["_hat"])
    columns["_fixed"] = linear_predictor(design, fit._coefficients, rows)
    return {name: rows.series(values) for name, values in columns.items()}


def plot(
    fit: LinearMixed,
    kind: str = "residuals",
    *,
    group: str | None = None,
    term: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """A plot of the residuals or of the random effects.

    Parameters
    ----------
    kind
        Of the residuals: ``"residuals"`` against the fitted values, ``"qq"``, ``"scale"``, or
        ``"diagnostics"`` for R's four panels. Of the random effects: ``"caterpillar"``, or
        ``"ranef_qq"`` for their normal quantiles.
        ``"effects"`` draws each fixed term's fitted effect, or that of one ``term``.
    group, term
        The one grouping factor, or the one column, whose random effects to show.
    level
        The coverage of the caterpillar's intervals.
    """
    from mvformula.plots.diagnostics import diagnostics

    kinds = ("residuals", "qq", "scale", "diagnostics", "effects", *plotting.RANDOM_KINDS)
    if (kind := choose("kind", kind, kinds)) == "effects":
        return plot_effects(fit, term, lambda rows: errors(fit, rows)[0], ax)
    if kind in plotting.RANDOM_KINDS:
        return plotting.plot_random(fit, kind, group, term, level, ax)
    rows = fit._frame.rows("A plot of the residuals")
    scaled, leverages = scaled_residuals(fit, rows), fit._needed("A plot").leverages(rows)
    return diagnostics(
        prediction.linear_predictor(fit, rows),
        scaled * fit.sigma,
        scaled / np.sqrt(1 - leverages),
        leverages,
        len(fit._coefficients.kept),
        labels=rows.index,
        which=None if kind == "diagnostics" else kind,
        ax=ax,
    )
