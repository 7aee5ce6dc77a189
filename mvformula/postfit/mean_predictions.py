"""The fitted mean of a measurement for each row, with residuals, errors and intervals."""

from __future__ import annotations

from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from mvformula.core import new_rows
from mvformula.core.coefficients import t_quantile
from mvformula.core.frame import Data
from mvformula.core.result import attribute
from mvformula.errors import flag, match_arg
from mvformula.formula.coded import CodedRows
from mvformula.numerics.arrays import Floats
from mvformula.postfit.prediction import BROOM, observed_responses
from mvformula.postfit.protocol import Regression


class HasMeans(Regression, Protocol):
    """It may have ``_own_columns()``: what `augment` adds for the fit's own rows, by name."""

    @property
    def sigma(self) -> float: ...
    def _predictions(self, rows: CodedRows) -> Floats: ...
    def _standard_errors(self, rows: CodedRows) -> Floats: ...


@attribute
def fitted_values(fit: HasMeans) -> pd.Series[float]:
    """The predictions for the rows used."""
    rows = fit._frame.rows("A fitted value")
    return rows.series(fit._predictions(rows))


@attribute
def residuals(fit: HasMeans) -> pd.Series[float]:
    """The response less the fitted values, without any weights."""
    rows = fit._frame.rows("A residual")
    return rows.series(rows.responses[0] - fit._predictions(rows))


def predict(
    fit: HasMeans,
    newdata: Data = None,
    *,
    interval: str = "none",
    level: float = 0.95,
    se_fit: bool = False,
) -> Any:
    """Predict each row. The arguments and the result are as for `lm`, for new rows of weight 1."""
    options = _checked(fit, interval, level, se_fit)
    return new_rows.for_each_row(fit, newdata, partial(_predicted, **options))


def augment(
    fit: HasMeans,
    newdata: Data = None,
    *,
    interval: str = "none",
    level: float = 0.95,
    se_fit: bool = False,
) -> Any:
    """The rows beside their predictions and residuals. The arguments are those of `predict`."""
    options = _checked(fit, interval, level, se_fit)
    return new_rows.augmented(fit, newdata, partial(_added, **options))


def _checked(fit: HasMeans, interval: str, level: float, se_fit: bool) -> dict[str, Any]:
    return {
        "interval": match_arg("interval", interval, ("none", "confidence", "prediction")),
        "t": t_quantile(level, fit._coefficients.df),
        "se_fit": flag("se_fit", se_fit),
    }


def _columns(
    fit: HasMeans, rows: CodedRows, interval: str, t: float, se_fit: bool
) -> dict[str, Floats]:
    columns = {"fit": fit._predictions(rows)}
    if interval == "none" and not se_fit:
        return columns
    errors = fit._standard_errors(rows)
    if interval != "none":
        margin = t * (np.hypot(errors, fit.sigma) if interval == "prediction" else errors)
        columns |= {"lwr": columns["fit"] - margin, "upr": columns["fit"] + margin}
    return columns | {"se_fit": errors} if se_fit else columns


def _predicted(fit: HasMeans, rows: CodedRows, **options: Any) -> Any:
    columns = _columns(fit, rows, **options)
    if len(columns) == 1:
        return rows.series(columns["fit"], "fit")
    return rows.matrix(np.array(list(columns.values())).T, list(columns))


def _added(fit: HasMeans, rows: CodedRows, **options: Any) -> new_rows.Columns:
    added = {BROOM[name]: values for name, values in _columns(fit, rows, **options).items()}
    if (observed := observed_responses(fit._frame.design, rows)) is not None:
        added["_resid"] = observed[:, 0] - added["_fitted"]
    if rows.evaluated.is_fit and hasattr(fit, "_own_columns"):
        added |= fit._own_columns()
    return {name: rows.series(values) for name, values in added.items()}
