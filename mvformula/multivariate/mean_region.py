"""The confidence ellipsoid of a mean vector, and intervals for its parts.

Let m estimate p means with the covariance V = S / n; or the differences of two groups' means, with
V = S (1/n1 + 1/n2). S is the covariance within groups, on v degrees of freedom. The region holds
every mu with (m - mu)' V^-1 (m - mu) <= p v / (v - p + 1) F, where F is the quantile at the given
level on p and v - p + 1 degrees of freedom (Hotelling 1931).
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import lapack

from mvformula.core import frame
from mvformula.core.arguments import positions, vector
from mvformula.core.dependence import full_rank
from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import opening
from mvformula.core.measures import data_name, group_labels
from mvformula.core.names import numbered
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample, fit_sample
from mvformula.display.blocks import BLANK, Block, Table, Text, Vector
from mvformula.display.numbers import format_number
from mvformula.errors import DataError, Error, checked_call, choose, listing, proportion
from mvformula.formula import roles
from mvformula.multivariate.given_points import GivenPoints
from mvformula.numerics.arrays import Floats
from mvformula.numerics.multinormal import point_distances
from mvformula.numerics.scatter import Scatter
from mvformula.numerics.triangular import axis_signs, column_norms
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INTERVALS = {"t2": "T2", "bonferroni": "Bonferroni", "marginal": "marginal"}


@checked_call
def mean_region(
    formula: Any, data: Data = None, *, level: float = 0.95, **rows: Unpack[RowOptions]
) -> MeanRegion:
    """The confidence ellipsoid of a mean vector, or of the difference of two.

    It holds each mu that Hotelling's test accepts: (m - mu)' V^-1 (m - mu) <= ``critical``, for
    the estimate m with covariance V.

    Parameters
    ----------
    formula
        ``"~ a + b"`` or a table alone for a mean; ``"cbind(a, b) ~ group"`` for the first group's
        mean less the second's.
    level
        The probability that the region covers the truth, if the rows are normal.
    data, **rows
        As for `lm`.

    Returns
    -------
    MeanRegion

    References
    ----------
    Hotelling (1931), The generalization of Student's ratio.

    Examples
    --------
    >>> mv.mean_region(mv.datasets.load("trees")).contains([13, 75, 28])
    True
    """
    return region_of(fit_sample(formula, data, roles.MEASURES, **rows), level)


def estimated_mean(sample: Sample) -> tuple[Floats, Floats, int]:
    """The estimate m, the triangular R with V = R'R, and the degrees of freedom v."""
    labels, groups, grouping = group_labels(sample), sample.groups, sample.design.group
    if grouping is None:
        estimate, scatter, where = groups[0].mean, groups[0], ""
    elif len(labels) == 2:
        estimate, scatter = groups[0].mean_minus(groups[1]), Scatter.within(groups)
        where = f" within the groups of '{grouping.name}'"
    else:
        advice = " Choose two with subset=, or use manova." if len(labels) > 2 else ""
        raise DataError(
            f"Two groups are needed, and '{grouping.name}' has {len(labels):,} in the rows used: "
            f"{listing(labels)}.{advice}"
        )
    v = sample.count - len(groups)
    factor = full_rank(scatter, sample.design.names, where, len(groups))
    return estimate, factor * np.sqrt(sum(1 / group.count for group in groups) / v), v


def region_of(sample: Sample, level: float) -> MeanRegion:
    level = proportion("level", level)
    estimate, factor, v = estimated_mean(sample)
    p = len(estimate)
    critical = p * v / (v - p + 1) * float(special.fdtri(p, v - p + 1, level))
    center = pd.Series(estimate, sample.design.names)
    return MeanRegion(center, level, critical, (p, v - p + 1), factor, sample)


@saved("mean_region")
@record
class MeanRegion(Result):
    """A confidence ellipsoid. `mean_region` returns it."""

    center: pd.Series[float]
    """The mean, or the first group's mean less the second's."""
    level: float
    """The probability that such a region covers the truth."""
    critical: float
    """T-squared on the boundary."""
    df: tuple[int, int]
    """The degrees of freedom of the F distribution."""
    _factor: Floats
    _frame: Sample

    nobs = frame.nobs
    formula = frame.formula

    @property
    def cov(self) -> pd.DataFrame:
        """The estimated covariance of `center`."""
        return pd.DataFrame(self._factor.T @ self._factor, self.center.index, self.center.index)

    @cached_property
    def axes(self) -> pd.DataFrame:
        """The semi-axes as columns, longest first: ``center`` plus one is on the boundary."""
        # Jacobi's method keeps the short axes accurate when the columns' units differ greatly.
        lengths, _, directions, scale, *_ = lapack.dgejsv(self._factor, joba=0, jobu=3)
        lengths = lengths * (scale[0] / scale[1] * np.sqrt(self.critical))
        semi_axes = directions * axis_signs(directions) * lengths
        return pd.DataFrame(semi_axes, self.center.index, numbered("Axis", len(lengths)))

    @property
    def half_lengths(self) -> pd.Series[float]:
        """The lengths of the `axes`."""
        return pd.Series(column_norms(self.axes.to_numpy()), self.axes.columns)

    def contains(self, point: Any) -> Any:
        """Whether a point lies in the ellipsoid; for a table or a matrix, whether each row does."""
        points = GivenPoints(point, self._frame.design.names)
        if any(np.isnan(column).any() for column in points.columns):
            raise Error("A point has missing values, so it is neither inside nor outside.")
        distances = point_distances(points.columns, np.asarray(self.center), self._factor)
        return points.shaped(distances <= self.critical)

    def intervals(self, type: str = "t2") -> pd.DataFrame:
        """An interval for each variable.

        Parameters
        ----------
        type
            ``"t2"`` are the ellipsoid's shadows, and hold together with those of every linear
            combination. ``"bonferroni"`` hold together, and are shorter. ``"marginal"`` are t
            intervals, each of which holds alone.
        """
        p, v = self.df[0], sum(self.df) - 1
        if choose("type", type, INTERVALS) == "t2":
            quantile = np.sqrt(self.critical)
        else:
            tests = p if type == "bonferroni" else 1
            quantile = -special.stdtrit(v, (1 - self.level) / (2 * tests))
        margin = quantile * column_norms(self._factor)
        return pd.DataFrame({"lower": self.center - margin, "upper": self.center + margin})

    def add_rows(self, data: Data) -> MeanRegion:
        """The region from the old rows and these together."""
        return region_of(self._frame.adding(data), self.level)

    def tidy(self, type: str = "t2") -> pd.DataFrame:
        """Each variable's estimate, standard error and interval."""
        low, high = self.intervals(type).to_numpy().T
        columns = {"term": self.center.index, "estimate": self.center.to_numpy()}
        errors = column_norms(self._factor)
        return pd.DataFrame(columns | {"std_error": errors, "conf_low": low, "conf_high": high})

    def glance(self) -> pd.DataFrame:
        """One row: the level, `critical` and the degrees of freedom."""
        row = {"level": self.level, "critical": self.critical, "num_df": self.df[0]}
        return pd.DataFrame([row | {"den_df": self.df[1], "nobs": self.nobs}])

    def plot(self, variables: Any = None, *, mu: Any = None, ax: Axes | None = None) -> Figure:
        """The ellipsoid's shadow on two variables, with the boxes of the shorter intervals.

        Parameters
        ----------
        variables
            Two names or positions, by default the first two. One gives its three intervals.
        mu
            A point to mark, with a number for every variable.
        """
        from mvformula.plots import estimates

        names, title = (
            list(self.center.index),
            f"{100 * self.level:g}% region for the {self._subject}",
        )
        shown = positions(names[:2] if variables is None else variables, names, "variables")
        if len(shown) > 2:
            raise Error("An ellipse shows two variables. Name two.")
        null = None if mu is None else vector(mu, names, "mu")[shown]
        bounds = {
            label: self.intervals(type).to_numpy()[shown] for type, label in INTERVALS.items()
        }
        center, factor = self.center.to_numpy()[shown], self._factor[:, shown]
        if len(shown) == 1:
            low, high = np.vstack(list(bounds.values())).T
            return estimates.intervals(
                center.repeat(3), low, high, list(bounds), xlabel=names[shown[0]],
                ylabel="Interval", reference=None if null is None else null[0], title=title, ax=ax,
            )  # fmt: skip
        del bounds["T2"]
        return estimates.ellipses(
            center, factor.T @ factor, {"T2": np.sqrt(self.critical)}, [names[at] for at in shown],
            boxes=bounds, spots=None if null is None else {"mu": null}, title=title, ax=ax,
        )  # fmt: skip

    @property
    def _subject(self) -> str:
        labels = group_labels(self._frame)
        return f"difference in means, {' - '.join(labels)}" if labels else "mean"

    def _blocks(self) -> list[Block]:
        title = f"{100 * self.level:g} percent confidence region for the {self._subject}"
        table = np.column_stack([self.center, *map(self.intervals, INTERVALS)])
        ends = [f"{label} {end}" for label in ("T2", "Bonf", "t") for end in ("lower", "upper")]
        df1, df2 = self.df
        bound = f"T2 <= {format_number(self.critical, 5)}, df1 = {df1}, df2 = {df2}"
        return [
            *opening(title, data_name(self._frame), self.nobs, self._frame.dropped),
            Text(bound, {"critical": self.critical, "df1": df1, "df2": df2}),
            BLANK,
            Table(table, self.center.index, ["center", *ends], digits=5, title="Intervals:"),
            BLANK,
            Vector.of(self.half_lengths, digits=5, title="Half-lengths of the axes:"),
            BLANK,
        ]
