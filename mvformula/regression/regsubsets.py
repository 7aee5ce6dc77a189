"""The best subset of each size, among the columns of a linear model.

With n rows, k coefficients, the total sum of squares TSS and the full model's variance s²:

    R² = 1 - RSS / TSS                    adjusted R² = 1 - (1 - R²) (n - 1) / (n - k)
    Cp = RSS / s² + 2 k - n               BIC = n log(RSS / TSS) + k log n

The search needs only the triangular factor of [X y], so its cost does not grow with the rows
(Miller 2002, Subset Selection in Regression, chapter 3).
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
import pandas as pd

from mvformula.core import frame
from mvformula.core.anova import wrapped
from mvformula.core.arguments import positions
from mvformula.core.frame import Data, RowOptions, dropped_blocks
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample, fit_sample
from mvformula.core.solution import Solution
from mvformula.display.blocks import Block, Heading, Table, Text
from mvformula.display.printable import Printable
from mvformula.errors import (
    DataError,
    Error,
    LimitError,
    checked_call,
    choose,
    flag,
    listing,
    match_arg,
    whole_number,
)
from mvformula.formula import roles
from mvformula.numerics.arrays import Bools, Floats
from mvformula.numerics.least_squares import regression_factor
from mvformula.numerics.memory import allocate
from mvformula.numerics.triangular import column_norms, independent_columns, inverse, triangle
from mvformula.postfit.columns import with_columns
from mvformula.regression.lm import LinearModel, linear_model
from mvformula.saved import saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

METHODS = ("exhaustive", "forward", "backward")
# Whether each criterion is better when it is larger.
CRITERIA = {"bic": False, "cp": False, "adjr2": True}
# Past 50 columns, a search is refused unless it could try every subset.
MOST_COLUMNS, MOST_SUBSETS, MOST_WORK, WIDEST = 50, 10**8, 3e10, 1000
# Less than this share of a column, left by the others, is taken for rounding.
DEPENDENT = 1e-10
ADVICE = "Lower nvmax, use method='forward', or give really_big=True and wait."


@checked_call
def regsubsets(
    formula: str,
    data: Data = None,
    *,
    nvmax: int | None = 8,
    nbest: int = 1,
    method: str = "exhaustive",
    force_in: Any = None,
    force_out: Any = None,
    really_big: bool = False,
    weights: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    **rows: Unpack[RowOptions],
) -> SubsetSelection:
    """Find the columns that fit best for each size of model, as leaps' ``regsubsets`` does.

    Among subsets of one size, the best has the least residual sum of squares.

    Parameters
    ----------
    formula
        The full model. As in leaps, each column of a factor is chosen by itself.
    data, weights, contrasts, subset, na_action, env
        As for `lm`. The rows need not fit in memory.
    nvmax
        The largest size, not counting the intercept. ``None`` gives every size.
    nbest
        How many subsets of each size to keep.
    method
        ``"exhaustive"`` is exact. ``"forward"`` and ``"backward"`` add or drop one column at a
        time, which is quick for any number of columns.
    force_in, force_out
        Columns that every subset has, or that none has: names, or positions from 0.
    really_big
        Lifts the limits of the exhaustive search: 50 columns, and about half a minute.

    Returns
    -------
    A `SubsetSelection`, with a ``table`` of criteria. ``best("bic")`` is that subset's `lm`.

    References
    ----------
    Miller (2002), Subset Selection in Regression, chapter 3.

    Examples
    --------
    >>> mv.regsubsets("mpg ~ .", mv.datasets.load("mtcars")).best("bic").formula
    'mpg ~ wt + qsec + am'
    """
    largest = None if nvmax is None else whole_number("nvmax", nvmax)
    method, each = match_arg("method", method, METHODS), whole_number("nbest", nbest, 1, 1000)
    if each > 1 and method != "exhaustive":
        raise Error(f"A {method} search has one subset of each size. nbest is for the exhaustive.")
    sample = fit_sample(formula, data, roles.RESPONSE, weights=weights, contrasts=contrasts, **rows)
    names = sample.design.names
    inside, outside = (
        () if given is None else tuple(names[at] for at in positions(given, names, what))
        for what, given in (("force_in", force_in), ("force_out", force_out))
    )
    if both := set(inside) & set(outside):
        raise Error(f"{listing(sorted(both))} cannot be forced both in and out.")
    search = Search(method, largest, each, inside, outside, flag("really_big", really_big))
    return selected(sample, search)


@saved("subset_search")
@dataclass(frozen=True)
class Search:
    method: str
    nvmax: int | None
    nbest: int
    force_in: tuple[str, ...]
    force_out: tuple[str, ...]
    really_big: bool


def selected(sample: Sample, search: Search) -> SubsetSelection:
    design, start = sample.design, int(sample.design.intercept)
    names, width = design.names, design.layout.width
    if len(design.responses) > 1:
        raise DataError(f"regsubsets takes one response, not {listing(design.response_names)}.")
    if width > WIDEST:
        raise LimitError(f"regsubsets takes up to {WIDEST:,} columns, and there are {width:,}.")
    forced = [names.index(name) for name in search.force_in]
    free = [at for at, x in enumerate(names) if x not in search.force_in + search.force_out]
    most = min(search.nvmax or width, sample.count - start) - len(forced)
    if not free or most < 1:
        raise DataError(
            "There is nothing to choose: no column is free, or those that are forced in already "
            "number nvmax, or as many as the rows allow."
        )
    whole, noise = regression_factor(sample.scatter, width, design.intercept)
    factor = _square(whole)[start:, start:]  # About the means, if there is an intercept.
    noise = np.maximum(noise[start:], DEPENDENT * column_norms(factor[:, :-1]))
    if (sample.scatter.constant[-1] and design.intercept) or not factor[:, -1].any():
        raise DataError(
            f"'{design.response_names[0]}' is constant, so there is nothing to explain."
        )
    kept, rest = independent_columns(factor[:, [*forced, *free, -1]], noise[forced])
    if len(kept) < len(forced):
        raise DataError(f"The columns {listing(search.force_in)} in force_in are dependent.")
    rest = _square(rest)[len(forced) :, len(forced) :]
    found = _search(rest, noise[free], min(most, len(free)), search)
    if not found:
        raise DataError(
            f"Nothing can be chosen from {listing(names)}: each is constant or dependent."
        )
    which = np.zeros((len(found), width), dtype=bool)
    for row, subset in zip(which, found, strict=True):
        row[[*forced, *(free[at] for at in subset)]] = True
    rss = np.array([_square(rest[:, [*subset, -1]])[-1, -1] ** 2 for subset in found])
    full = Solution.of(design, sample.scatter)
    rss[rss <= full.rounding_rss[0]] = 0
    total = float(np.square(factor[:, -1]).sum())
    table = criteria(rss, which.sum(axis=1), total, full.sigma[0] ** 2, sample.count, start)
    return SubsetSelection(table, which, search, sample)


def _square(columns: Floats) -> Floats:
    """Their triangular factor, with rows of zeros if they have too few."""
    factor = triangle(columns)
    return np.pad(factor, [(0, factor.shape[1] - len(factor)), (0, 0)])


def _search(factor: Floats, noise: Floats, largest: int, search: Search) -> list[list[int]]:
    if search.method != "exhaustive":
        return (forward if search.method == "forward" else backward)(factor, noise)[:largest]
    width = len(noise)
    subsets = sum(math.comb(width, size) for size in range(largest + 1))
    if width > MOST_COLUMNS and subsets > MOST_SUBSETS and not search.really_big:
        raise LimitError(
            f"An exhaustive search takes up to {MOST_COLUMNS} columns, or more if they have up to "
            f"{MOST_SUBSETS:,} subsets. These {width:,} have more. {ADVICE}"
        )
    allocate((largest, (width + 1) ** 2 + search.nbest * largest), "The search", "Lower nvmax.")
    from mvformula.numerics.subsets import best_subsets

    lengths = np.where((lengths := column_norms(factor)) > 0, lengths, 1)
    work = np.inf if search.really_big else MOST_WORK
    found = best_subsets(factor / lengths, noise / lengths[:-1], largest, search.nbest, work)
    if found is None:
        raise LimitError(f"Too many subsets fit about equally well to find the best. {ADVICE}")
    return found


def forward(factor: Floats, noise: Floats) -> list[list[int]]:
    """Add the column that lowers RSS most, and project it out of the others."""
    rest, chosen = factor.copy(), []
    while (is_free := (lengths := column_norms(rest[:, :-1])) > noise).any():
        gains = np.abs(rest[:, -1] @ rest[:, :-1]) / np.where(is_free, lengths, np.nan)
        chosen.append(best := int(np.nanargmax(gains)))
        unit = rest[:, best] / lengths[best]
        rest -= np.outer(unit, unit @ rest)
        rest[:, best] = 0
    return [sorted(chosen[: size + 1]) for size in range(len(chosen))]


def backward(factor: Floats, noise: Floats) -> list[list[int]]:
    """From the independent columns, drop the one whose loss raises RSS least: that of least t."""
    kept, factor = independent_columns(factor, noise)
    subsets = []
    while len(kept):
        subsets.append(kept.tolist())
        root = inverse(factor[: len(kept), : len(kept)])
        worst = np.argmin(np.abs(root @ factor[: len(kept), -1]) / column_norms(root.T))
        kept, factor = np.delete(kept, worst), triangle(np.delete(factor, worst, axis=1))
    return subsets[::-1]


@np.errstate(all="ignore")
def criteria(
    rss: Floats, sizes: Any, total: float, variance: float, n: int, intercept: int
) -> pd.DataFrame:
    """Cp is NaN if the full model leaves no variance."""
    k, unexplained = sizes + intercept, rss / total
    columns = {
        "rss": rss,
        "rsq": 1 - unexplained,
        "adjr2": 1 - unexplained * (n - intercept) / (n - k),
        "cp": rss / (variance or np.nan) + 2 * k - n,
        "bic": np.where(k < n, n * np.log(unexplained) + k * np.log(n), np.nan),
    }
    return pd.DataFrame(columns, pd.Index(sizes, name="size"))


@saved("regsubsets")
@record
class SubsetSelection(Result):
    """What `regsubsets` returns."""

    table: pd.DataFrame
    """A row for each subset, under its size: ``rss``, ``rsq``, ``adjr2``, ``cp`` and ``bic``."""
    _which: Bools
    _search: Search
    _frame: Sample

    formula = frame.formula
    nobs = frame.nobs

    @property
    def which(self) -> pd.DataFrame:
        """For each subset, whether it has each column."""
        design = self._frame.design
        chosen = np.pad(self._which, [(0, 0), (int(design.intercept), 0)], constant_values=True)
        return pd.DataFrame(chosen, self.table.index, pd.Index(design.columns))

    def best(self, by: str | int = "bic") -> LinearModel:
        """The `lm` of the subset that ``"bic"``, ``"cp"`` or ``"adjr2"`` prefers, or of a size.

        Its tests and intervals do not allow for the search, and so are too hopeful.
        """
        columns = np.flatnonzero(self._which[self._best(by)]).tolist()
        return cast(LinearModel, linear_model(with_columns(self._frame, columns)))

    def add_rows(self, data: Data, weights: Any = None) -> SubsetSelection:
        """The search on the old rows and these together. It holds no rows."""
        return selected(self._frame.adding(data, weights), self._search)

    def summary(self) -> SubsetSummary:
        """With a star for each column of each subset."""
        columns = {name: values.to_numpy() for name, values in self.table.items()}
        return SubsetSummary(self, self.which, **cast("dict[str, Floats]", columns))

    def tidy(self) -> pd.DataFrame:
        """A row for each subset: its columns, and its criteria under broom's names."""
        names = {"rsq": "r_squared", "adjr2": "adj_r_squared", "bic": "BIC", "cp": "mallows_cp"}
        parts = self.which, self.table[list(names)].rename(columns=names)
        return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)

    def glance(self) -> pd.DataFrame:
        """One row: the size that each criterion prefers."""
        table, row = self.table, {}
        for name in CRITERIA:
            row[f"size_{name}"] = table.index[self._best(name)] if table[name].count() else np.nan
        return pd.DataFrame([row | {"nobs": self.nobs}])

    def plot(self, scale: str = "bic", *, ax: Axes | None = None) -> Figure:
        """Each subset's columns, ranked by ``"bic"``, ``"cp"``, ``"adjr2"`` or ``"r2"``."""
        from mvformula.plots.judging import subsets

        scale = choose("scale", scale.lower() if scale == "Cp" else scale, (*CRITERIA, "r2"))
        values = self.table["rsq" if scale == "r2" else scale].to_numpy()
        order = np.argsort(-values if CRITERIA.get(scale, True) else values, kind="stable")
        return subsets(self._which[order], values[order], self._frame.design.names, scale, ax)

    def _best(self, by: str | int) -> int:
        """The position of a subset."""
        sizes = self.table.index.tolist()
        if not isinstance(by, str):
            return int(sizes.index(whole_number("A size", by, sizes[0], sizes[-1])))
        name = choose("by", by.lower(), CRITERIA)
        values = self.table[name].to_numpy()
        if np.isnan(values).all():
            raise DataError(f"There is no {name}, as the fit leaves no variance to judge by.")
        return int(np.nanargmin(-values if CRITERIA[name] else values))

    def _blocks(self) -> Sequence[Block]:
        design, search = self._frame.design, self._search
        forced = [(x in search.force_in, x in search.force_out) for x in design.names]
        return [
            Heading("Subset selection object"),
            Text("Call: " + wrapped(design.recipe.call("regsubsets"))),
            Text(f"{len(design.names)} Variables " + " (and intercept)" * design.intercept),
            Table(np.array(forced), design.names, ("Forced in", "Forced out")),
            Text(f"{search.nbest} subsets of each size up to {self.table.index[-1]}"),
            Text(f"Selection Algorithm: {search.method}"),
        ]


@record
class SubsetSummary(Printable):
    """leaps' ``summary``. Each of its criteria is an array, with a value for each subset."""

    _fit: SubsetSelection
    which: pd.DataFrame
    rss: Floats
    rsq: Floats
    adjr2: Floats
    cp: Floats
    bic: Floats

    @property
    def table(self) -> pd.DataFrame:
        """The criteria together."""
        return self._fit.table

    def _blocks(self) -> Sequence[Block]:
        fit, ranks = self._fit, self.table.groupby("size").cumcount() + 1
        rows = [f"{size}  ( {rank} )" for size, rank in ranks.items()]
        marks, names = np.where(fit._which, "*", ""), fit._frame.design.names
        quoted = np.where(fit._which, '"*"', '" "')
        stars = Table(marks, rows, names, cells=quoted, align="left")
        return [*fit._blocks(), stars, *dropped_blocks(fit._frame.dropped)]
