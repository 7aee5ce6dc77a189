"""The receiver operating characteristic: how well a score tells cases from controls.

At each threshold, the sensitivity is the share of the m cases that score above it, and the
specificity the share of the n controls that score below. A row's placement is the share of the
other class that it is ranked correctly against, ties counting a half. Then

    area = the mean placement of the cases, and also of the controls
    var(area) = var(cases' placements) / m + var(controls' placements) / n

(DeLong, DeLong and Clarke-Pearson 1988, Biometrics 44, 837-845).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core.class_labels import class_index
from mvformula.core.coefficients import interval_frame, t_quantile
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_blocks, model_frame
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, CallLine, Table, Text
from mvformula.display.numbers import format_number
from mvformula.display.printable import Printable
from mvformula.errors import DataError, FormulaError, checked_call, listing
from mvformula.formula.roles import Role
from mvformula.numerics.arrays import Bools, Floats
from mvformula.postfit.outcomes import Outcomes
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SCORES = Role("classes", numeric_only=True)


@checked_call
def roc(formula: str, data: Data = None, **rows: Unpack[RowOptions]) -> Roc:
    """Trace the ROC curve of a score, as pROC's ``roc`` does with ``direction = "<"``.

    The area under it is P(a case scores above a control) + P(they tie) / 2.

    Parameters
    ----------
    formula
        ``"outcome ~ score"``, where the outcome has two levels. A high score always stands for
        the second, so a score that points the other way has an area under 0.5. With several
        scores, each gets a curve, on the rows that are complete for all.
    data, subset, na_action, env
        As for `lm`, but all the rows are read into memory.

    Returns
    -------
    A `Roc`, with ``auc``, ``confint()`` and ``plot()``.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44, 837-845.

    Examples
    --------
    >>> round(mv.roc("am ~ mpg", mv.datasets.load("mtcars")).auc, 4)
    0.83
    """
    frame, cases, scores = read_scores(formula, data, rows)
    assert frame.design.group is not None
    name, levels = frame.design.group.name, frame.design.group.levels.labels
    curves = {label: Curve.of(score, cases, ~cases) for label, score in scores.items()}
    return Roc(curves, name, levels, frame.recipe.call("roc"), frame.dropped)


def read_scores(
    formula: str, data: Data, rows: RowOptions
) -> tuple[ModelFrame, Bools, dict[str, Floats]]:
    """The frame, which of its rows are cases, and each score."""
    frame = model_frame(formula, data, SCORES, **rows)
    design, coded = frame.design, frame.rows()
    assert design.group is not None and coded.groups is not None
    name, levels = design.group.name, design.group.levels.labels
    if len(levels) != 2:
        raise DataError(
            f"A ROC curve needs an outcome of two levels, and '{name}' has {listing(levels)}. "
            f"Write the cases as a condition, such as {name} == '{levels[-1]}', or use subset=."
        )
    if any(len(term) > 1 for term in design.layout.terms):
        raise FormulaError("A score is one variable. Write a product as I(a * b).")
    scores = dict(zip(design.names, design.layout.columns(coded), strict=True))
    return frame, coded.groups == 1, scores


@saved("roc_curve")
@dataclass(frozen=True, eq=False)
class Curve:
    scores: Floats
    """The distinct ones, from the lowest."""
    cases: Floats
    """The number that have each score."""
    controls: Floats

    @classmethod
    def of(cls, scores: Floats, cases: Any, controls: Any) -> Curve:
        """From each row's score, and its numbers of cases and of controls."""
        order = np.argsort(scores)
        rising = scores.take(order)
        first = np.append(True, rising[1:] != rising[:-1])
        counts = [x.take(order).astype(float, copy=False) for x in (cases, controls)]
        if first.all():
            return cls(rising, *counts)
        starts = np.flatnonzero(first)
        return cls(rising[starts], *(np.add.reduceat(x, starts) for x in counts))

    @cached_property
    @np.errstate(invalid="ignore")
    def area(self) -> float:
        """NaN if there are no cases, or no controls."""
        return float(self.cases @ _below(self.controls) / (self.cases.sum() * self.controls.sum()))

    @cached_property
    def std_error(self) -> float:
        """DeLong's. It needs two cases and two controls, and counts that are whole."""
        m, n = self.cases.sum(), self.controls.sum()
        if min(m, n) < 2 or not all(
            np.allclose(x, np.rint(x)) for x in (self.cases, self.controls)
        ):
            return np.nan
        of_cases = self.cases @ np.square(_below(self.controls) / n - self.area) / (m - 1)
        of_controls = self.controls @ np.square(1 - _below(self.cases) / m - self.area) / (n - 1)
        return float(np.sqrt(of_cases / m + of_controls / n))

    @np.errstate(invalid="ignore")
    def points(self) -> dict[str, Floats]:
        """As in pROC, thresholds lie halfway between the scores."""
        cases, controls = (np.append(0, np.cumsum(x)) for x in (self.cases, self.controls))
        halfway = self.scores[:-1] / 2 + self.scores[1:] / 2
        return {
            "threshold": np.concatenate([[-np.inf], halfway, [np.inf]]),
            "specificity": controls / controls[-1],
            "sensitivity": 1 - cases / cases[-1],
        }


def _below(counts: Floats) -> Floats:
    """The number with a lower score than each, and half of those with the same."""
    return np.cumsum(counts) - counts / 2


def roc_of(
    probabilities: Floats, classes: Sequence[str], actual: Outcomes, name: str, rows_judged: str
) -> Roc:
    """Each class against the rest, by its own probability. Of two classes, the second alone."""
    everyone = np.sum(list(actual.values()), axis=0)
    judged = (everyone > 0) & ~np.isnan(probabilities[:, 0])
    if not judged.any():
        raise DataError("There is no complete row to judge.")
    rows, curves = slice(None) if judged.all() else judged, {}
    two = len({*classes, *actual}) == len(classes) == 2
    for at in range(int(two), len(classes)):
        cases = actual.get(classes[at], 0 * everyone)[rows]
        curves[classes[at]] = Curve.of(probabilities[rows, at], cases, everyone[rows] - cases)
    if all(np.isnan(curve.area) for curve in curves.values()):
        raise DataError(f"A ROC curve needs rows of two classes of '{name}', and these have one.")
    return Roc(curves, name, tuple(classes) if two else (), rows_judged=rows_judged)


@saved("roc")
@record
class Roc(Result):
    """What `roc` returns, and a classifier's ``roc()``. Its saved file holds the scores."""

    _curves: dict[str, Curve]
    """By the name of the score, or of the class that is set against the rest."""
    _outcome: str
    levels: tuple[str, ...]
    """The labels of the controls and the cases. Empty where each class has its turn as cases."""
    _call: str = ""
    _dropped: int = 0
    rows_judged: str = ""
    """For a classifier, which rows it scored, such as ``"training rows"``."""

    @property
    def auc(self) -> Any:
        """The area under the curve; for several curves, a Series."""
        areas = self._areas["auc"]
        return areas if len(areas) > 1 else float(areas.iloc[0])

    @property
    def nobs(self) -> int:
        """The cases and the controls."""
        return round(sum(self._sizes))

    @property
    def table(self) -> pd.DataFrame:
        """``threshold``, ``specificity`` and ``sensitivity``; for several curves, also which."""
        tables = {name: pd.DataFrame(curve.points()) for name, curve in self._curves.items()}
        if len(tables) == 1:
            return tables.popitem()[1]
        return pd.concat(tables, names=[self._kind]).reset_index(0).reset_index(drop=True)

    def confint(self, level: float = 0.95) -> Any:
        """DeLong's interval for the area: its two ends, or a DataFrame for several curves."""
        limits = self._limits(level)
        if len(limits) == 1:
            return tuple(limits[0].tolist())
        return interval_frame(limits, list(self._curves), level).set_axis(self._areas.index)

    def summary(self) -> RocSummary:
        """With DeLong's 95% intervals."""
        return RocSummary(self)

    def tidy(self) -> pd.DataFrame:
        """A row for each threshold: the `table`."""
        return self.table

    def glance(self) -> pd.DataFrame:
        """A row for each curve: its area, with a standard error and 95% interval, and its rows."""
        low, high = self._limits(0.95).T
        errors = [curve.std_error for curve in self._curves.values()]
        table = self._areas.assign(std_error=errors, conf_low=low, conf_high=high, nobs=self.nobs)
        return table.rename_axis(self._kind).reset_index()

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Sensitivity against 1 - specificity, with each curve's area."""
        from mvformula.plots.judging import roc_curves

        points = {name: curve.points() for name, curve in self._curves.items()}
        lines = {name: (1 - x["specificity"], x["sensitivity"]) for name, x in points.items()}
        legend = "" if self._call else self._outcome
        return roc_curves(lines, self._areas["auc"], legend, self.rows_judged.capitalize(), ax)

    @property
    def _kind(self) -> str:
        return "score" if self._call else "class"

    @property
    def _sizes(self) -> tuple[float, float]:
        """The controls and the cases of the first curve."""
        curve = next(iter(self._curves.values()))
        return float(curve.controls.sum()), float(curve.cases.sum())

    @cached_property
    def _areas(self) -> pd.DataFrame:
        rows = [(x.cases.sum(), x.controls.sum(), x.area) for x in self._curves.values()]
        return pd.DataFrame(rows, class_index(list(self._curves)), ["cases", "controls", "auc"])

    def _limits(self, level: float) -> Floats:
        margins = t_quantile(level, np.inf) * np.array([-1, 1])
        return np.array([x.area + margins * x.std_error for x in self._curves.values()]).clip(0, 1)

    def _blocks(self, intervals: bool = False) -> Sequence[Block]:
        blocks: list[Block] = [Text(f"ROC of {self._outcome} ({self.rows_judged}):")]
        if self._call:
            blocks = [BLANK, CallLine(self._call), BLANK]
        if len(self._curves) > 1:
            title = "Each class against the rest:"
            if self.levels:
                title = f"Controls ({self.levels[0]}) < cases ({self.levels[1]}):"
            table = self._areas.rename(columns={"auc": "AUC"})
            if intervals:
                table[["2.5 %", "97.5 %"]] = self._limits(0.95)
            return [*blocks, Table(table, title=title, digits=4), *dropped_blocks(self._dropped)]
        [score], (controls, cases) = self._curves, np.round(self._sizes, 2)
        blocks += [
            Text(
                f"Data: {score if self._call else 'probability'} in {controls:.10g} controls "
                f"({self._outcome} {self.levels[0]}) < {cases:.10g} cases "
                f"({self._outcome} {self.levels[1]})."
            ),
            Text(f"Area under the curve: {format_number(self.auc, 4)}", {"auc": self.auc}),
        ]
        if intervals:
            low, high = self.confint()
            text = f"95% CI: {format_number(low, 4)}-{format_number(high, 4)} (DeLong)"
            blocks.append(Text(text, {"conf_low": low, "conf_high": high}))
        return [*blocks, *dropped_blocks(self._dropped)]


@record
class RocSummary(Printable):
    """It prints as pROC's ``roc(ci = TRUE)`` does."""

    _roc: Roc

    def _blocks(self) -> Sequence[Block]:
        return self._roc._blocks(intervals=True)
