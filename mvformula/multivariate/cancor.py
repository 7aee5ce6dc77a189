"""Canonical correlations between two sets of columns.

With the centred sides factored as X = Qx Rx and Y = Qy Ry, let Qx' Qy = U D V'. The correlations
are the singular values D, and the coefficients are Rx⁻¹ U and Ry⁻¹ V (Björck and Golub 1973). The
triangular factor of the scatter of X and Y together stands in for the rows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.frame import Data, RowOptions, dropped_blocks, refuse_unknown_options
from mvformula.core.marks import marks
from mvformula.core.names import labels, numbered, signs_flipping
from mvformula.core.new_rows import augmented, for_each_row
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample, sample_of
from mvformula.display.blocks import BLANK, Anova, Block, CallLine, Table, Text, Vector
from mvformula.display.printable import Printable
from mvformula.errors import (
    DataError,
    FormulaError,
    checked_call,
    choose,
    flag,
    listing,
    whole_number,
)
from mvformula.formula import roles
from mvformula.formula.coded import CodedRows
from mvformula.formula.recipe import prepare
from mvformula.multivariate.covariance import correlations_with
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.spectrum import thin_svd
from mvformula.numerics.triangular import (
    axis_signs,
    column_norms,
    independent_columns,
    solve,
    triangle,
)
from mvformula.numerics.wilks import sequential_wilks
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TEST_COLUMNS = ["Cor", "Wilks", "approx F", "num Df", "den Df", "Pr(>F)"]


@checked_call
def cancor(
    formula: str,
    data: Data = None,
    *,
    xcenter: bool = True,
    ycenter: bool = True,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> CanonicalCorrelations:
    """The most correlated combinations of two sets of columns, scaled as by R's ``cancor``.

    The first pair a, b makes ``cor(X a, Y b)`` as large as it can be. Each later pair does the
    same among combinations that are uncorrelated with the earlier ones.

    Parameters
    ----------
    formula
        ``"cbind(y1, y2) ~ x1 + x2"``. The right side is R's ``x``, and may hold factors.
    xcenter, ycenter
        Whether to subtract each side's means.
    data, contrasts, **rows
        As for `lm`.

    Returns
    -------
    CanonicalCorrelations
        With ``cor``, ``xcoef``, ``ycoef`` and ``scores``. Its summary has Wilks' tests.

    References
    ----------
    Hotelling (1936), Relations between two sets of variates, *Biometrika* 28.

    Examples
    --------
    >>> import mvformula as mv
    >>> savings = mv.datasets.load("LifeCycleSavings")
    >>> mv.cancor("cbind(sr, dpi, ddpi) ~ pop15 + pop75", savings).cor.round(3).tolist()
    [0.825, 0.365]
    """
    refuse_unknown_options(rows)
    centred = flag("xcenter", xcenter), flag("ycenter", ycenter)
    recipe, source = prepare(formula, data, roles.RESPONSE, contrasts=contrasts, **rows)
    if recipe.terms.offsets:
        raise FormulaError("offset() has a meaning only in a regression.")
    if not recipe.terms.terms:
        raise FormulaError(f"'{recipe.formula}' names no columns on the right of the ~.")
    return fit_cancor(sample_of(recipe, source), centred)


def fit_cancor(sample: Sample, centred: tuple[bool, bool]) -> CanonicalCorrelations:
    scatter, design = sample.scatter, sample.design
    x_names, y_names, split = labels(design.names), labels(design.response_names), len(design.names)
    center = scatter.mean * np.repeat(centred, [split, len(y_names)])
    factor = scatter.factor
    if (shift := scatter.mean - center).any():
        factor = triangle(np.vstack([np.sqrt(scatter.count) * shift, factor]))
    pairs = canonical_pairs(factor, scatter.noise, split)

    if sample.count - any(centred) < max(len(pairs.x_kept), 1) + max(len(pairs.y_kept), 1):
        raise DataError(
            f"{sample.count:,} rows are too few for {split:,} columns on the right and "
            f"{len(y_names):,} on the left: some correlation would be 1 whatever the data. "
            "Use more rows or fewer columns."
        )
    for kept, side in ((pairs.x_kept, x_names), (pairs.y_kept, y_names)):
        if not kept.size:
            raise DataError(f"One side is constant in the rows used: {listing(side)}.")
    names = numbered("CV", len(pairs.cor))
    return CanonicalCorrelations(
        cor=pd.Series(pairs.cor, names),
        xcoef=pd.DataFrame(pairs.xcoef, x_names[pairs.x_kept], names),
        ycoef=pd.DataFrame(pairs.ycoef, y_names[pairs.y_kept], names),
        xcenter=pd.Series(center[:split], x_names),
        ycenter=pd.Series(center[split:], y_names),
        _eigenvalues=pairs.eigenvalues,
        _kept=np.append(pairs.x_kept, pairs.y_kept + split),
        _centred=centred,
        _frame=sample,
    )


class Pairs(NamedTuple):
    cor: Floats
    eigenvalues: Floats
    xcoef: Floats
    ycoef: Floats
    x_kept: Ints
    y_kept: Ints


def canonical_pairs(factor: Floats, noise: Floats, split: int) -> Pairs:
    """Between the first ``split`` columns of a triangular factor and the others."""
    x_kept, joint = independent_columns(factor, noise[:split])
    rank = len(x_kept)
    y_kept, ry = independent_columns(triangle(joint[:, rank:]), noise[split:])
    rx, ry = joint[:rank, :rank], ry[: len(y_kept)]
    # Qy, in coordinates of which the first span X.
    qy = solve(ry, joint[:, rank + y_kept].T, transposed=True).T
    u, cosines, vt = thin_svd(qy[:rank])
    xcoef, ycoef = solve(rx, u), solve(ry, vt.T)
    signs = axis_signs(xcoef) if cosines.size else 1
    # r² / (1 - r²) by way of the sines, which are accurate also where r is all but 1.
    with np.errstate(divide="ignore", over="ignore"):
        eigenvalues = np.square(cosines / column_norms(qy[rank:] @ vt.T))
    return Pairs(np.minimum(cosines, 1), eigenvalues, xcoef * signs, ycoef * signs, x_kept, y_kept)


@saved("cancor")
@record
class CanonicalCorrelations(Result):
    """What `cancor` returns. A column that earlier ones on its side explain is left out."""

    cor: pd.Series[float]
    """The canonical correlations, largest first."""
    xcoef: pd.DataFrame
    """Each variate has a sum of squares of 1, and its largest coefficient is positive."""
    ycoef: pd.DataFrame
    """The same for the left side, signed so that each correlation is positive."""
    xcenter: pd.Series[float]
    """What was subtracted from each x column."""
    ycenter: pd.Series[float]
    """What was subtracted from each y column."""
    _eigenvalues: Floats
    """r² / (1 - r²), for the tests."""
    _kept: Ints
    """The places in `variables` of the columns that have coefficients."""
    _centred: tuple[bool, bool]
    _frame: Sample

    formula = frame.formula
    nobs = frame.nobs

    @property
    def variables(self) -> pd.Index[str]:
        """The names of the x columns, and then of the y columns."""
        return labels(self._frame.design.names + self._frame.design.response_names)

    @cached_property
    def _weights(self) -> list[Floats]:
        """The coefficients of each side, with zeros for the columns left out."""
        weights = np.zeros((len(self.variables), len(self.cor)))
        weights[self._kept] = np.vstack([self.xcoef, self.ycoef])
        return np.split(weights, [len(self.xcenter)])

    @cached_property
    def loadings(self) -> pd.DataFrame:
        """The correlation of each column, x then y, with the variates of its own side."""
        (x, y), scatter = self._weights, self._frame.scatter
        of_x = correlations_with(scatter, x, slice(len(x)))
        of_y = correlations_with(scatter, y, slice(len(x), None))
        return pd.DataFrame(np.vstack([of_x, of_y]), self.variables, self.cor.index)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The variates of the rows used: ``xCV1``, ``xCV2``, ..., then ``yCV1``, ``yCV2``, ..."""
        return self._scores(self._frame.rows("A score"))

    def predict(self, newdata: Data = None) -> Any:
        """The x variates of new rows, or of the fit's own; NaN where an input is missing."""
        return for_each_row(self, newdata, CanonicalCorrelations._x_scores)

    def augment(self, newdata: Data = None) -> Any:
        """The rows with their variates, as ``_xCV1`` and so on. New rows get only those of x."""
        return augmented(self, newdata, CanonicalCorrelations._added_columns)

    def add_rows(self, data: Data) -> CanonicalCorrelations:
        """The fit to the old rows and these together. It holds no rows."""
        return fit_cancor(self._frame.adding(data), self._centred)

    def _x_scores(self, rows: CodedRows) -> pd.DataFrame:
        x = self._frame.design.layout.times(rows, self._weights[0], np.asarray(self.xcenter))
        return rows.matrix(x, numbered("xCV", x.shape[1]))

    def _scores(self, rows: CodedRows) -> pd.DataFrame:
        centred = np.array(rows.responses, dtype=float).T - self.ycenter.to_numpy()
        y = rows.matrix(centred @ self._weights[1], numbered("yCV", len(self.cor)))
        return pd.concat([self._x_scores(rows), y], axis=1)

    def _added_columns(self, rows: CodedRows) -> pd.DataFrame:
        return (self._scores(rows) if rows.responses else self._x_scores(rows)).add_prefix("_")

    def tidy(self) -> pd.DataFrame:
        """A row for each correlation, with Wilks' test that it and all after it are zero."""
        x, y = len(self.xcoef), len(self.ycoef)
        tests = sequential_wilks(self._eigenvalues, y, x, self.nobs - any(self._centred) - x)
        names = ("CV", "cor", "wilks", "statistic", "num_df", "den_df", "p_value")
        values = (np.arange(len(self.cor)) + 1, self.cor.to_numpy(), *tests)
        return pd.DataFrame(dict(zip(names, values, strict=True)))

    def glance(self) -> pd.DataFrame:
        """The first correlation, and the test that the two sides are uncorrelated."""
        return self.tidy().head(1).drop(columns="CV").assign(nobs=self.nobs)

    def summary(self) -> CanonicalSummary:
        """The fit, the loadings and Wilks' tests."""
        tests = self.tidy().drop(columns="CV").set_axis(self.cor.index)
        return CanonicalSummary(tests.set_axis(TEST_COLUMNS, axis=1), self)

    def plot(
        self,
        kind: str | None = None,
        *,
        pair: int = 1,
        by: Any = None,
        labels: Any = None,
        ellipse: float = False,
        alpha: float | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw one ``pair`` of variates against each other (``"scores"``), or the ``"loadings"``.

        The default is the scores, if the model holds its rows. The other arguments are those of
        `pca`'s plot.
        """
        from mvformula.plots.components import loadings
        from mvformula.plots.scores import scores

        if kind is None:
            kind = "loadings" if self._frame.source is None and by is None else "scores"
        if choose("kind", kind, ("scores", "loadings")) == "loadings":
            names = self.cor.index
            return loadings(self.loadings, self.variables, names, scale="Correlation", ax=ax)
        at = whole_number("pair", pair, 1, len(self.cor)) - 1
        points = self.scores.iloc[:, [at, len(self.cor) + at]]
        style = marks(points.index, by, labels, self._frame.source, self._frame.rows("A plot"))
        style |= {"ellipse": ellipse, "alpha": alpha, "ax": ax}
        title = f"Canonical correlation {self.cor.iloc[at]:.3f}"
        return scores(points, points.columns, title=title, **style)

    def flip(self, axis: str, *more: str) -> Self:
        """The same result with some axes reversed, as in ``flip("CV2")``."""
        signs = signs_flipping([axis, *more], self.cor.index)
        return replace(self, xcoef=self.xcoef * signs, ycoef=self.ycoef * signs)

    def _blocks(self) -> Sequence[Block]:
        return [
            *(BLANK, CallLine(self._frame.recipe.call("cancor")), BLANK),
            *(Vector.of(self.cor, title="Canonical correlations:"), BLANK),
            *(Table(self.xcoef, title="X coefficients:"), BLANK),
            Table(self.ycoef, title="Y coefficients:"),
        ]


@record
class CanonicalSummary(Printable):
    tests: pd.DataFrame
    """A row for each correlation."""
    _fit: CanonicalCorrelations

    def _blocks(self) -> Sequence[Block]:
        fit, split = self._fit, len(self._fit.xcenter)
        notes = dropped_blocks(fit._frame.dropped)
        if left_out := list(fit.variables.delete(fit._kept)):
            notes.append(Text(f"Constant, or determined by earlier columns: {listing(left_out)}"))
        return [
            *fit._blocks(),
            *(BLANK, Table(fit.loadings.iloc[:split], title="X loadings:", decimals=4)),
            *(BLANK, Table(fit.loadings.iloc[split:], title="Y loadings:", decimals=4)),
            *(
                BLANK,
                Anova(self.tests, title="Tests that a correlation and all after it are zero:"),
            ),
            *notes,
        ]
