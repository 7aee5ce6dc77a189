"""Tukey's honest significant differences between the means of a factor's levels.

A difference d with the standard error s is referred, as |d| / (s / sqrt(2)), to the studentised
range of as many means (Tukey 1949; Kramer 1956).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mvformula.core.arguments import one_or_several
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample
from mvformula.display.blocks import BLANK, Block, Heading, Table, Text
from mvformula.display.cells import MOST_CELLS
from mvformula.display.numbers import format_number, rounded
from mvformula.errors import DataError, LimitError, choose, flag, proportion
from mvformula.formula.contrasts import DUMMIES
from mvformula.formula.layout import Layout, leftmost_fastest
from mvformula.formula.predictors import columns_behind
from mvformula.formula.syntax import Name, deparse, plain_name
from mvformula.numerics.arrays import Floats
from mvformula.numerics.least_squares import LeastSquares, regression_factor
from mvformula.numerics.studentised_range import range_quantile, range_tail
from mvformula.postfit.means.averaging import Averaging, mean_rows
from mvformula.postfit.means.grid import Grid, variable_name
from mvformula.regression.lm_protocol import LinearFit
from mvformula.regression.sums import Regressors
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_MEANS = 3000
COLUMNS = pd.Index(["diff", "lwr", "upr", "p adj"])


@saved("tukey_hsd")
@record
class TukeyHSD(Result):
    """What ``tukey_hsd()`` returns. Index it by a term for that term's table."""

    _comparisons: dict[str, pd.DataFrame]
    df_residual: int
    conf_level: float
    ordered: bool
    call: str
    nobs: int
    adjusted_for: tuple[str, ...] = ()
    """The covariates that are held at their means."""

    def __getitem__(self, term: str) -> pd.DataFrame:
        return self._comparisons[choose("The term", term, self._comparisons)].copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._comparisons)

    def keys(self) -> list[str]:
        """The terms compared."""
        return list(self._comparisons)

    def tidy(self) -> pd.DataFrame:
        """A row for each pair, with broom's columns."""
        names = ["estimate", "conf_low", "conf_high", "adj_p_value"]
        table = pd.concat({term: self[term] for term in self}, names=["term", "contrast"])
        table = table.set_axis(names, axis=1).reset_index()
        table.insert(2, "null_value", 0.0)
        return table

    def glance(self) -> pd.DataFrame:
        """One row: the level, the residual degrees of freedom and ``nobs``."""
        return pd.DataFrame(
            [{"conf_level": self.conf_level, "df_residual": self.df_residual, "nobs": self.nobs}]
        )

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Each difference with its interval."""
        from mvformula.plots.estimates import intervals

        table = self.tidy().dropna()
        labels = (
            table.contrast if len(self._comparisons) == 1 else table.term + ": " + table.contrast
        )
        return intervals(
            table.estimate,
            table.conf_low,
            table.conf_high,
            labels.tolist(),
            xlabel="Difference in means",
            title=self._level_line.strip(),
            ax=ax,
        )

    @property
    def _level_line(self) -> str:
        return f"    {format_number(100 * self.conf_level)}% family-wise confidence level"

    def _blocks(self) -> Sequence[Block]:
        lines = self._level_line + "\n    factor levels have been ordered" * self.ordered
        if self.adjusted_for:
            lines += f"\n    means are adjusted for {', '.join(self.adjusted_for)}"
        blocks: list[Block] = [Heading("  Tukey multiple comparisons of means"), Text(lines)]
        blocks += [BLANK, Text(f"Fit: {self.call}"), BLANK]
        for term, table in self._comparisons.items():
            shown = table.head(MOST_CELLS // len(COLUMNS))
            values = shown.to_numpy(copy=True)
            values[:, -1] = rounded(values[:, -1], 7)
            omitted, title = len(table) - len(shown), f"${deparse(Name(term))}"
            blocks += [Table(values, shown.index, COLUMNS, title=title, omitted=omitted), BLANK]
        return blocks


def _cell_means(sample: Sample, term: int) -> tuple[Floats, Floats]:
    """Each cell's mean, less a constant, and its weight. An empty cell has NaN.

    As in R's ``model.tables``, the mean is that of the sequential projections of the response on
    the term and its margins. In a balanced or one-way design it is the cell's plain mean.
    """
    design, layout, terms = sample.design, sample.design.layout, sample.recipe.terms.terms
    cells = tuple(part._replace(contrast=DUMMIES) for part in layout.terms[term])
    scatter = sample.scatter_in(Layout((*layout.terms, cells)))
    # The cells' indicators are carried along as responses, which gives their projections too.
    fit = LeastSquares.of(*regression_factor(scatter, layout.width, design.intercept))
    within = np.zeros(layout.width, dtype=bool)
    for other, span in zip(terms, layout.spans, strict=True):
        within[span] = set(other) <= set(terms[term])
    effects = fit.effects[np.append([False] * design.intercept, within)[fit.kept].astype(bool)]
    shares = scatter.mean[layout.width : -1]
    weights = np.where(shares > 1e-13, shares * scatter.weight, np.nan)
    return effects[:, -1] @ effects[:, :-1] / weights, weights


def _adjusted_cells(sample: Sample, term: int) -> Floats:
    """For each of a term's cells, the row of the design that gives its marginal mean."""
    design, known, held = sample.design, sample.predictors.columns, {}
    for part in {part for parts in design.layout.terms for part in parts if not part.contrast}:
        # A file of version 1 has the mean of log(x), and not that of x.
        columns = columns_behind(design, [part.variable])
        if not all(name in known and known[name].mean for name in columns):
            held[part.variable] = sample.scatter_in(Layout(((part,),))).mean[: part.size]
    grid = Grid.of_factors(sample, held)
    kept = [variable_name(at) for at in design.recipe.terms.terms[term]]
    return mean_rows(grid, Averaging.of(grid, kept, "equal"))[0]


def _differences(fit: LinearFit, term: int, adjusted: bool) -> tuple[Floats, Floats]:
    """The cells' means, less a constant, and the variance of the difference of each two."""
    if not adjusted:
        means, weights = _cell_means(fit._frame, term)
        variances = fit._solution.sigma[0] ** 2 / weights
        return means, variances[:, None] + variances
    coefficients, rows = fit._solution.estimates(), _adjusted_cells(fit._frame, term)
    known = coefficients.estimable(rows)
    rows -= rows[known.argmax()]
    means, root = coefficients.of_functions(rows)
    means[~known] = np.nan
    covariance = root @ root.T
    return means, covariance.diagonal()[:, None] + covariance.diagonal() - 2 * covariance


def _comparisons(
    fit: LinearFit, term: int, adjusted: bool, ordered: bool, level: float
) -> pd.DataFrame:
    design = fit._frame.design
    levels = [design.variable(at).levels.labels for at in design.recipe.terms.terms[term]]
    labels = list(map(":".join, leftmost_fastest(levels)))
    if len(labels) > MOST_MEANS:
        raise LimitError(
            f"'{design.recipe.terms.labels[term]}' has {len(labels):,} means, and at most "
            f"{MOST_MEANS:,} can be compared in pairs. Name other terms with which=."
        )
    means, variances = _differences(fit, term, adjusted)
    order = np.argsort(means, kind="stable") if ordered else np.arange(len(means))
    labels = [labels[at] for at in order]
    return pair_table(
        labels, means[order], variances[np.ix_(order, order)], fit._solution.df_residual, level
    )


def pair_table(
    labels: Sequence[str], means: Floats, variances: Floats, df: int, level: float
) -> pd.DataFrame:
    """Every pair's difference, interval and p-value. ``variances`` are of the differences."""
    count = len(labels)
    first, second = np.triu_indices(count, 1)
    difference = means[second] - means[first]
    error = np.sqrt(variances[first, second] / 2)
    margin = range_quantile(level, count, df) * error
    with np.errstate(all="ignore"):
        p_value = range_tail(np.abs(difference) / error, count, df)
    names = [f"{b}-{a}" for at, a in enumerate(labels, 1) for b in labels[at:]]
    values = np.array([difference, difference - margin, difference + margin, p_value])
    return pd.DataFrame(values.T, pd.Index(names), COLUMNS, copy=False)


def tukey_hsd(
    fit: LinearFit,
    which: str | Sequence[str] | None = None,
    *,
    ordered: bool = False,
    conf_level: float = 0.95,
) -> TukeyHSD:
    """Compare the means of every pair of levels, allowing for how many pairs there are.

    Beside a covariate, the means compared are those of ``emmeans``.

    Parameters
    ----------
    which
        The terms to compare. The default is all that are made of factors.
    ordered
        Whether to sort the levels by their means, so that every difference is positive.
    conf_level
        The chance that all of a term's intervals hold together.

    Returns
    -------
    A result that prints as in R. Indexed by a term, it gives a DataFrame with the columns
    ``diff``, ``lwr``, ``upr`` and ``p adj``.
    """
    level, ordered = proportion("conf_level", conf_level), flag("ordered", ordered)
    sample, df_residual = fit._frame, fit._solution.df_residual
    variables, terms = sample.recipe.terms.variables, sample.design.layout.terms
    regressors = Regressors(sample)
    factors = {
        ":".join(plain_name(variables[part.variable]) for part in term): at
        for at, term in enumerate(terms)
        if all(part.contrast for part in term) and len(regressors.in_order(regressors.terms[at]))
    }
    if not factors:
        raise DataError("There are no factors to compare. Write a numeric grouping as factor(x).")
    if not df_residual:
        raise DataError("Comparing means needs residual degrees of freedom, and there are none.")
    if fit._solution.is_perfect[0]:
        raise DataError("This is a perfect fit, so there is no error to compare the means against.")
    numeric = {part.variable for term in terms for part in term if not part.contrast}
    covariates = tuple(sample.recipe.labels[at] for at in sorted(numeric))
    wanted = list(factors) if which is None else one_or_several(which)
    names = [choose("which", name, factors) for name in (wanted if len(wanted) else [None])]
    tables = {x: _comparisons(fit, factors[x], bool(covariates), ordered, level) for x in names}
    call = sample.recipe.call("aov")
    return TukeyHSD(tables, df_residual, level, ordered, call, sample.count, covariates)
