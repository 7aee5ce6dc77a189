"""Several regressions side by side, as a paper shows them.

A model's Akaike weight is exp(-d / 2) over the sum of the same for all, where d is its AIC less
the least (Burnham and Anderson 2002, Model Selection and Multimodel Inference, section 2.9).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mvformula.core.result import Result, record
from mvformula.display.blocks import Block, Table, Text
from mvformula.errors import Error, LimitError, checked_call, flag, proportion, refuse_unknown
from mvformula.postfit import wald
from mvformula.postfit.comparison import refuse_incomparable
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_MODELS = 100
STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))
COLUMNS = ["term", "estimate", "std_error", "p_value", "conf_low", "conf_high"]
MEASURES = {
    "nobs": "n",
    "r_squared": "R-squared",
    "adj_r_squared": "Adj. R-squared",
    "AIC": "AIC",
    "AIC_weight": "AIC weight",
}


@checked_call
def compare(
    *fits: Any,
    conf_int: bool = False,
    conf_level: float = 0.95,
    exponentiate: bool = False,
    stars: bool = True,
    **covariance: Any,
) -> Comparison:
    """Set regressions side by side: estimates, errors or intervals, n, R², AIC and its weights.

    The weights, exp(-AIC / 2) scaled to sum to 1, are given only where the likelihoods are of the
    same response on the same rows.

    Parameters
    ----------
    *fits
        The models, or one list of them, or one dict of them by name.
    conf_int, conf_level
        Whether to show each model's own intervals in place of standard errors, and their level.
    exponentiate
        Whether to show odds or rate ratios. They come with intervals.
    stars
        Whether to mark p-values under 0.05, 0.01 and 0.001.
    **covariance
        ``type="HC3"`` or ``cluster=``, as in ``vcov``.

    Returns
    -------
    A `Comparison`.

    References
    ----------
    Burnham and Anderson (2002), Model Selection and Multimodel Inference, section 2.9.

    Examples
    --------
    >>> cars = mv.datasets.load("mtcars")
    >>> both = mv.compare(mv.lm("mpg ~ wt", cars), mv.lm("mpg ~ wt + hp", cars))
    >>> both.glance()["AIC_weight"].round(3).tolist()
    [0.009, 0.991]
    """
    models, exponentiate = _named(fits), flag("exponentiate", exponentiate)
    conf_int = flag("conf_int", conf_int) or exponentiate
    level = proportion("conf_level", conf_level)
    refuse_unknown(
        covariance, ["type", "cluster", "conf_int", "conf_level", "exponentiate", "stars"]
    )
    tables = {name: _estimates(fit, conf_int, level, covariance) for name, fit in models.items()}
    estimates = pd.concat(tables, names=["model", None]).reset_index(0).reset_index(drop=True)
    if exponentiate:
        raised = ["estimate", "conf_low", "conf_high"]
        with np.errstate(over="ignore"):
            estimates[raised] = np.exp(estimates[raised])

    measures = pd.DataFrame([_measures(fit) for fit in models.values()], pd.Index(list(models)))
    notes = [
        f"{100 * level:g}% intervals in brackets."
        if conf_int
        else "Standard errors in parentheses."
    ]
    notes += ["Estimates are exponentiated."] * exponentiate
    notes += [
        f"Covariance: {', '.join(f'{k} = {_short(v)}' for k, v in covariance.items())}."
    ] * bool(covariance)
    if len(models) > 1 and np.isfinite(measures["AIC"]).all():
        if obstacle := _why_not_comparable(list(models.values())):
            notes.append(f"The AICs cannot be compared: {obstacle}.")
        else:
            support = np.exp((measures["AIC"].min() - measures["AIC"]) / 2)
            measures["AIC_weight"] = support / support.sum()
    measures = measures.dropna(axis=1, how="all").rename_axis("model").reset_index()
    return Comparison(
        estimates, measures, conf_int, flag("stars", stars), exponentiate, tuple(notes)
    )


def _short(option: object) -> str:
    return option if isinstance(option, str) else "given"


def _named(fits: Sequence[Any]) -> dict[str, Any]:
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    if not isinstance(given, Mapping):
        given = {f"({at})": fit for at, fit in enumerate(given, 1)}
    if not given:
        raise Error("compare needs at least one fitted model.")
    if len(given) > MOST_MODELS:
        raise LimitError(f"compare takes up to {MOST_MODELS} models, not {len(given):,}.")
    for name, fit in given.items():
        if not (hasattr(fit, "_frame") and hasattr(fit, "_coefficients")):
            raise Error(
                f"compare takes regressions of one response, and {name} is a {type(fit).__name__}."
            )
    return {str(name): fit for name, fit in given.items()}


def _estimates(fit: Any, conf_int: bool, level: float, covariance: dict[str, Any]) -> pd.DataFrame:
    """A row for each coefficient, with the model's own tests and intervals."""
    if covariance and not hasattr(type(fit), "_errors"):
        raise Error(f"type= and cluster= are for lm and glm, not a {type(fit).__name__}.")
    if covariance or hasattr(fit, "summary_lm"):
        table = wald.tidy(fit, conf_int, level, **covariance)
    else:
        table = fit.tidy(conf_int=conf_int, conf_level=level)
    if "effect" in table:
        table = table[table["effect"] == "fixed"]
    if "y_level" in table:
        table["term"] = table["y_level"].astype(str) + ": " + table["term"]
    return pd.DataFrame(table.reindex(columns=COLUMNS if conf_int else COLUMNS[:-2]))


def _measures(fit: Any) -> dict[str, float]:
    row = (fit.summary_lm() if hasattr(fit, "summary_lm") else fit).glance().iloc[0]
    measures = {name: row.get(name, np.nan) for name in ("r_squared", "adj_r_squared")}
    return {"nobs": fit.nobs, **measures, "AIC": fit.aic() if hasattr(fit, "aic") else np.nan}


def _why_not_comparable(fits: Sequence[Any]) -> str:
    try:
        refuse_incomparable([fit._frame for fit in fits])
    except Error:
        return "the models differ in their response, rows or weights"
    if any(getattr(fit, "_function", "") == "rlm" for fit in fits):
        return "a robust fit maximises no likelihood"
    if len({_is_discrete(fit) for fit in fits}) > 1:
        return "some likelihoods are probabilities, and others are densities"
    restricted = [bool(getattr(fit, "reml", False)) for fit in fits]
    columns = {fit._frame.design.columns for fit in fits}
    if any(restricted) and not (all(restricted) and len(columns) == 1):
        return "REML fits need the same fixed effects. Use reml=False"
    return ""


def _is_discrete(fit: Any) -> bool:
    family = getattr(fit, "family", None)
    return not hasattr(fit, "sigma") or bool(getattr(family, "fixed_dispersion", False))


def _number(value: float) -> str:
    """Three places, or three digits where that would show too few or too many."""
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e6 else f"{value:#.3g}"


def _aligned(text: str) -> str:
    """With room for three stars, so that the last digits stand one above another."""
    return text + " " * (3 - len(text) + len(text.rstrip("*)]")))


@saved("comparison")
@record
class Comparison(Result):
    """What `compare` returns."""

    _estimates: pd.DataFrame
    _measures: pd.DataFrame
    _conf_int: bool
    _stars: bool
    _exponentiated: bool
    _notes: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """The estimates, with a row for each term and a column for each model."""
        wide = self._estimates.pivot(index="term", columns="model", values="estimate")
        wide = wide.reindex(index=self._estimates["term"].unique(), columns=self._measures["model"])
        return wide.rename_axis(index=None, columns=None)

    def tidy(self) -> pd.DataFrame:
        """A row for each coefficient of each model."""
        return self._estimates.copy()

    def glance(self) -> pd.DataFrame:
        """A row for each model."""
        return self._measures.copy()

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Each slope with its interval, or with two standard errors on each side."""
        from mvformula.plots.estimates import intervals

        rows = self._estimates.dropna(subset="estimate")
        slopes = rows[rows["term"] != "(Intercept)"]
        rows = pd.concat(dict(list((slopes if len(slopes) else rows).groupby("term", sort=False))))
        low = rows["conf_low"] if self._conf_int else rows["estimate"] - 2 * rows["std_error"]
        high = rows["conf_high"] if self._conf_int else rows["estimate"] + 2 * rows["std_error"]
        labels = (rows["term"] + ": " + rows["model"]).tolist()
        reference, xlabel = (1, "Ratio") if self._exponentiated else (0, "Estimate")
        return intervals(
            rows["estimate"], low, high, labels, reference=reference, xlabel=xlabel, ax=ax
        )

    def _cells(self, row: Any) -> list[tuple[Any, str]]:
        """An estimate above its error or interval, each as a value and its text."""
        if row is None or np.isnan(row.estimate):
            return [(np.nan, "" if row is None else "NA"), (np.nan, "")]
        mark = next((x for most, x in STARS if row.p_value < most), "") if self._stars else ""
        estimate = row.estimate, _number(row.estimate) + mark
        if self._conf_int:
            limits = row.conf_low, row.conf_high
            return [estimate, (limits, f"[{', '.join(map(_number, limits))}]")]
        return [estimate, (row.std_error, f"({_number(row.std_error)})")]

    def _blocks(self) -> Sequence[Block]:
        terms, models = self._estimates["term"].unique(), self._measures["model"]
        found = {(row.model, row.term): row for row in self._estimates.itertuples()}
        measures = [name for name in MEASURES if name in self._measures]
        labels = [label for term in terms for label in (term, "")] + [MEASURES[x] for x in measures]
        values = np.empty((len(labels), len(models)), dtype=object)
        texts = np.empty_like(values)
        for column, model in enumerate(models):
            cells = [cell for term in terms for cell in self._cells(found.get((model, term)))]
            for name in measures:
                value = self._measures[name][column]
                spec = {"nobs": "d", "AIC": ".1f"}.get(name, ".3f")
                cells.append((value, "" if np.isnan(value) else format(value, spec)))
            for row, (value, text) in enumerate(cells):
                values[row, column], texts[row, column] = value, _aligned(text)
        legend = ["* p < 0.05, ** p < 0.01, *** p < 0.001"] * self._stars
        table = Table(values, labels, models.tolist(), cells=texts, gap=2, separately=True)
        return [table, Text("\n".join([*self._notes, *legend]))]
