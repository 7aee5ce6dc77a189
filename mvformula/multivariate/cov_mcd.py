"""The minimum covariance determinant: a centre and a covariance that outliers cannot move.

Of all subsets of h rows, with h just over half, it takes the one whose covariance has the least
determinant (Rousseeuw 1984). `numerics.mcd` searches for that subset, and `robust` corrects and
reweights its estimates, as robustbase's ``covMcd`` does.
"""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core import frame as model_frame
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_blocks
from mvformula.core.measures import prepare_ungrouped
from mvformula.core.names import labels
from mvformula.core.new_rows import augmented, for_each_row
from mvformula.core.result import Result, record
from mvformula.core.sample import sample_of
from mvformula.display.blocks import BLANK, Block, CallLine, Heading, Table, Text, Vector
from mvformula.display.cells import MOST_ITEMS
from mvformula.display.numbers import format_g, format_number, signif, zapsmall
from mvformula.display.printable import Printout
from mvformula.errors import DataError, checked_call, choose
from mvformula.formula.coded import CodedRows
from mvformula.multivariate.mahalanobis import distances, sample_distances
from mvformula.multivariate.robust import Estimate, McdOptions, cutoff, reweighted_mcd
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.quantiles import quantiles
from mvformula.saved import ROWS, saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUMMARY_NAMES = ("Min.", "1st Qu.", "Median", "Mean", "3rd Qu.", "Max.")


@checked_call
def cov_mcd(
    formula: Any,
    data: Data = None,
    *,
    alpha: float = 0.5,
    nsamp: int = 500,
    seed: int | None = 1,
    **rows: Unpack[RowOptions],
) -> RobustCovariance:
    """A robust centre and covariance, and the outliers from them, as robustbase's ``covMcd``.

    The raw estimates come from the h rows whose covariance has the least determinant. The final
    ones come from every row whose squared distance from those is under ``qchisq(0.975, columns)``.

    Parameters
    ----------
    formula
        Numeric columns, as in ``"~ a + b"``, or a table alone.
    alpha
        About the share of the rows in the subset, from 0.5 to 1. It withstands outliers in the
        rest.
    nsamp
        The number of random starts.
    seed
        Draws the starts that R does after ``set.seed(seed)``.
    data, **rows
        As for `lm`.

    Returns
    -------
    RobustCovariance
        With ``center``, ``cov``, the squared distances ``mah``, and ``outliers``.

    References
    ----------
    Rousseeuw and Van Driessen (1999), Technometrics 41, 212-223.
    Pison, Van Aelst and Willems (2002), Metrika 55, 111-123.

    Examples
    --------
    >>> fit = cov_mcd({"x": [2.1, 1.9, 2.0, 2.2, 1.8, 2.3, 1.7, 20.0]})
    >>> fit.center.round(2).tolist(), int(fit.outliers.sum())
    ([2.0], 1)
    """
    options = McdOptions.read("alpha", alpha, seed, nsamp)
    frame = ModelFrame.read(*prepare_ungrouped(formula, data, rows))
    raw, final = reweighted_mcd(frame.design.layout.columns(frame.rows()), options)
    names, mah = labels(frame.design.names), final.distances
    outliers = np.flatnonzero(_is_outlier(mah, len(names), final.plane is not None))
    measured = mah[np.isfinite(mah)]
    five = quantiles(measured.copy(), np.linspace(0, 1, 5))
    return RobustCovariance(
        center=pd.Series(final.center, names),
        cov=pd.DataFrame(final.cov, names, names),
        raw_center=pd.Series(raw.center, names),
        raw_cov=pd.DataFrame(raw.cov, names, names),
        quan=int(np.count_nonzero(raw.rows)),
        crit=raw.log_det,
        cnp2=list(final.factors),
        raw_cnp2=list(raw.factors),
        n_outliers=len(outliers),
        exact_fit=final.exact_fit(frame.design.names),
        _factor=final.factor,
        _mah_summary=np.insert(five, 3, measured.mean()),
        _first_outliers=outliers[:MOST_ITEMS],
        _options=options,
        _frame=frame,
        _estimates=(raw, final),
    )


def _is_outlier(mah: Floats | pd.Series[float], width: int, exact_fit: bool) -> Any:
    return np.isinf(mah) if exact_fit else mah >= cutoff(width)


@saved("cov_mcd")
@record
class RobustCovariance(Result):
    """What `cov_mcd` returns."""

    center: pd.Series[float]
    """The reweighted centre."""
    cov: pd.DataFrame
    """The reweighted covariance."""
    raw_center: pd.Series[float]
    """The mean of the best subset."""
    raw_cov: pd.DataFrame
    """Its covariance, times `raw_cnp2`."""
    quan: int
    """h, the number of rows in the best subset."""
    crit: float
    """The log determinant of its covariance."""
    cnp2: list[float]
    """The factors in `cov`: for consistency, and for a small sample."""
    raw_cnp2: list[float]
    """The same for `raw_cov`."""
    n_outliers: int
    """How many rows are `outliers`."""
    exact_fit: str | None
    """The hyperplane that holds most rows, if one does. The estimates are then of its rows."""
    _factor: Floats
    _mah_summary: Floats
    _first_outliers: Ints
    _options: McdOptions
    _frame: ModelFrame
    _estimates: tuple[Estimate, Estimate] | None = field(default=None, metadata=ROWS)
    """The raw and the final ones, with each row's distance."""

    nobs = model_frame.nobs
    formula = model_frame.formula

    @property
    def cor(self) -> pd.DataFrame:
        """The robust correlations. NaN for a column with no robust variance."""
        spread = np.sqrt(np.diag(self.cov))
        spread[spread == 0] = np.nan
        return pd.DataFrame(self.cov / spread / spread[:, None]).clip(-1, 1)

    def _of_rows(self, name: str) -> tuple[CodedRows, Estimate, Estimate]:
        rows = self._frame.coded
        if self._estimates is None or rows is None:
            raise DataError(f"{name} is of the rows, which a saved fit lacks. Use predict(data).")
        return rows, *self._estimates

    @property
    def mah(self) -> pd.Series[float]:
        """Each row's squared robust distance; infinite if it is off an exact fit."""
        rows, _, final = self._of_rows("mah")
        return rows.series(final.distances.copy(), "mah")

    @property
    def raw_mah(self) -> pd.Series[float]:
        """The same under the raw estimates."""
        rows, raw, _ = self._of_rows("raw_mah")
        return rows.series(raw.distances.copy(), "raw_mah")

    @property
    def outliers(self) -> pd.Series[bool]:
        """Whether each row's `mah` is past ``qchisq(0.975, columns)``, or off an exact fit."""
        rows, _, final = self._of_rows("outliers")
        far = _is_outlier(final.distances, len(self._factor), self.exact_fit is not None)
        return rows.series(far, "outlier", gap=False)

    @property
    def best(self) -> pd.Index[Any]:
        """The labels of the rows in the best subset."""
        rows, raw, _ = self._of_rows("best")
        return rows.index[raw.rows]

    def _refuse_exact_fit(self) -> None:
        if self.exact_fit:
            raise DataError(f"An exact fit has no robust distances: {self.exact_fit}.")

    def _distances(self, rows: CodedRows) -> pd.Series[float]:
        with np.errstate(invalid="ignore", over="ignore"):
            found = distances(self._frame.design, rows, np.asarray(self.center), self._factor)
        return rows.series(np.where(np.isnan(found), np.inf, found), "mah")

    def _added_columns(self, rows: CodedRows) -> dict[str, pd.Series[Any]]:
        mah = self._distances(rows)
        return {"_mah": mah, "_outlier": _is_outlier(mah, len(self._factor), exact_fit=False)}

    def predict(self, newdata: Data = None) -> Any:
        """The squared robust distance of each row; NaN where an input is missing."""
        self._refuse_exact_fit()
        return for_each_row(self, newdata, RobustCovariance._distances)

    def augment(self, newdata: Data = None) -> Any:
        """The rows, with ``_mah`` and ``_outlier``."""
        self._refuse_exact_fit()
        return augmented(self, newdata, RobustCovariance._added_columns)

    def tidy(self) -> pd.DataFrame:
        """A row for each column: its robust ``center`` and ``std_dev``."""
        table = pd.DataFrame({"center": self.center, "std_dev": np.sqrt(np.diag(self.cov))})
        return table.reset_index(names="term")

    def glance(self) -> pd.DataFrame:
        """One row: the subset's size and log determinant, the outliers and the rows."""
        row = {name: getattr(self, name) for name in ("quan", "crit", "n_outliers", "nobs")}
        return pd.DataFrame([row | {"exact_fit": self.exact_fit is not None}])

    def plot(self, kind: str = "dd", *, ax: Axes | None = None) -> Figure:
        """Draw the robust distances.

        ``"dd"`` sets them against the classical ones, ``"distance"`` against the rows' order, and
        ``"qqchi2"`` sets their squares against chi-squared quantiles.
        """
        from mvformula.plots.distances import robust_distances
        from mvformula.plots.quantiles import qq_chisq

        choose("kind", kind, ("dd", "distance", "qqchi2"))
        self._refuse_exact_fit()
        (rows, _, final), width = self._of_rows("A plot"), len(self._factor)
        if kind == "qqchi2":
            return qq_chisq(final.distances, width, labels=rows.index, ax=ax)
        classical = None
        if kind == "dd":
            table = self._frame.rows("A plot").table
            classical = sample_distances(sample_of(self._frame.recipe, table))
        return robust_distances(final.distances, classical, cutoff(width), rows.index, ax=ax)

    def _blocks(self) -> Sequence[Block]:
        alpha, single = self._options.alpha, "Univariate " * (len(self._factor) == 1)
        size = f"MCD(alpha={alpha:g} ==> h={self.quan})"
        method = f"{single}Fast {size}; nsamp = {self._options.nsamp}; (n,k)mini = (300,5)"
        if alpha == 1:
            method = (
                f"{size}\nalpha = 1: The minimum covariance determinant estimates based on "
                f"{self.nobs} observations\nare equal to the classical estimates."
            )
        exact: list[Block] = []
        if self.exact_fit:
            exact = [Text(textwrap.fill(f"Exact fit: {self.exact_fit}.", 80)), BLANK]
        return [
            Heading("Minimum Covariance Determinant (MCD) estimator approximation."),
            Text(f"Method: {method}"),
            CallLine(self._frame.recipe.call("cov_mcd", alpha=None if alpha == 0.5 else alpha)),
            Text(f"Log(Det.):  {format_number(self.crit, 4)}", {"crit": self.crit}),
            BLANK,
            *exact,
            Vector.of(self.center, title="Robust Estimate of Location:", digits=4, gap=2),
            Table(self.cov, title="Robust Estimate of Covariance:", digits=4, gap=2),
        ]

    def summary(self) -> Printout:
        """The estimates, the covariance's eigenvalues, the distances and the outliers."""
        eigenvalues = np.linalg.eigvalsh(self.cov)[::-1].clip(0)
        mah = zapsmall([signif(x, 4) for x in self._mah_summary], 8)
        spread: list[Block] = []
        if len(eigenvalues) > 1 and not self.exact_fit:
            spread = [BLANK, Vector(mah, SUMMARY_NAMES, title="Robust Distances:", digits=4)]
        return Printout(
            [
                *self._blocks(),
                BLANK,
                Vector(eigenvalues, title="Eigenvalues:", digits=4),
                *spread,
                Text(f"Robustness weights:\n{self._weights_text()}"),
                *dropped_blocks(self._frame.dropped),
            ]
        )

    def _weights_text(self) -> str:
        """robustbase's words. The outliers are counted from 1 among the rows used."""
        count, others = self.n_outliers, self.nobs - self.n_outliers
        if not count:
            return f" All {others} weights are ~= 1."
        places = ",".join(str(at + 1) for at in self._first_outliers)
        places += ",..." * (count > len(self._first_outliers))
        who, verb = f" {count} observations c({places})", " are outliers"
        if count == 1:
            who, verb = f" observation {places}", " is an outlier"
        what = f"{verb} with |weight| = 0 ( < {format_g(0.1 / self.nobs, 2)});"
        gap = "\n\t" if len(who + what) > 82 else ""
        return f"{who}{gap}{what}\n {others} weights are ~= 1."
