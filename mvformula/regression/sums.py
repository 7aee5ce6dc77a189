"""What each term explains, given some others. All of it comes from the scatter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from mvformula.core.absorption import within_levels
from mvformula.core.anova import chi_squared_tail, f_tail, undefined
from mvformula.core.sample import Sample
from mvformula.core.solution import Solution
from mvformula.errors import match_arg
from mvformula.numerics.arrays import Floats
from mvformula.numerics.least_squares import LeastSquares, regression_factor
from mvformula.numerics.triangular import column_norms, solve, triangle
from mvformula.postfit.selection import Criterion
from mvformula.regression.lm_protocol import LinearFit


class Regressors:
    """A design's columns, ready to be fitted in any selection and order.

    An *effect* has a row for each degree of freedom and a column for each response. Its
    cross-products are the sums of squares and products that its columns explain.
    """

    def __init__(self, sample: Sample) -> None:
        layout, start = sample.design.layout, int(sample.design.intercept)
        self.factor, self.noise = regression_factor(sample.scatter, layout.width, bool(start))
        self.constant = list(range(start))
        self.terms = [list(range(x.start + start, x.stop + start)) for x in layout.spans]
        self.responses = list(range(len(self.noise), self.factor.shape[1]))

    def columns(self, terms: Iterable[int]) -> list[int]:
        return self.constant + [column for at in terms for column in self.terms[at]]

    @cached_property
    def whole(self) -> LeastSquares:
        return LeastSquares.of(self.factor, self.noise)

    def fit(self, columns: list[int], carried: Sequence[int] = ()) -> LeastSquares:
        chosen = self.factor[:, [*columns, *carried, *self.responses]]
        return LeastSquares.of(triangle(chosen), self.noise[columns])

    def in_order(self, columns: list[int]) -> Floats:
        """The effect of adjacent columns, given those before them."""
        ends = (columns[0], columns[-1] + 1) if columns else (0, 0)
        return self.whole.effects[slice(*np.searchsorted(self.whole.kept, ends))]

    def given(self, columns: list[int], others: list[int]) -> Floats:
        """The effect of some columns, given others."""
        fit = self.fit(others + columns)
        return fit.effects[np.searchsorted(fit.kept, len(others)) :]

    def last(self, columns: list[int]) -> Floats:
        """The effect of some columns, given all the others."""
        whole = self.whole
        if whole.rank < whole.width:
            return self.given(columns, sorted(set(range(whole.width)).difference(columns)))
        # With nothing aliased this is Wald's statistic, which needs no second fit.
        rows = whole.inverse[columns]
        if len(rows) == 1:
            return np.asarray(rows @ whole.effects / np.sqrt(rows[0] @ rows[0]))
        return solve(triangle(rows.T), rows @ whole.effects, transposed=True)

    def additions(
        self, base: Sequence[int], terms: Sequence[int]
    ) -> tuple[LeastSquares, list[LeastSquares]]:
        """The fit of ``base``, and that of each term to what ``base`` leaves of both."""
        columns = self.columns(base)
        candidates = [column for at in terms for column in self.terms[at]]
        fit = self.fit(columns, candidates)
        left = fit.residual_factor
        # What is left of a column also carries the noise of the columns taken from it.
        taken = np.abs(fit.coefficients[fit.kept, : len(candidates)])
        noise = self.noise[candidates] + self.noise[columns][fit.kept] @ taken
        fits, start = [], 0
        for at in terms:
            own = slice(start, start := start + len(self.terms[at]))
            both = np.hstack([left[:, own], left[:, len(candidates) :]])
            fits.append(LeastSquares.of(triangle(both), noise[own]))
        return fit, fits


def absorbed_fit(sample: Sample, terms: Iterable[int]) -> tuple[int, float]:
    """The rank and the RSS of some terms of a design that has an absorbed factor."""
    layout, levels, terms = sample.design.layout, sample.level_means, list(terms)
    large, spans = layout.large_factor, layout.beside_large_factor.spans
    assert large is not None
    own = [spans[at - (at > large)] for at in terms if at != large]
    columns = [column for span in own for column in range(span.start, span.stop)]
    if large in terms:
        fit = within_levels(levels, columns)
        return fit.rank + int(np.count_nonzero(levels.weights)), float(fit.rss[0])
    scatter = levels.total.select([*columns, len(levels.origin) - 1])
    fit = LeastSquares.of(*regression_factor(scatter, len(columns), sample.design.intercept))
    return fit.rank, float(fit.rss[0])


def effect_between(smaller: tuple[int, float], larger: tuple[int, float]) -> Floats:
    """An effect with the degrees of freedom and the sum of squares by which two fits differ."""
    effect = np.zeros((larger[0] - smaller[0], 1))
    effect[:1] = np.sqrt(max(smaller[1] - larger[1], 0))
    return effect


def information(rss: Floats, rank: Floats | int, n: int, criterion: Criterion) -> Floats:
    """The AIC less a constant or, for a known error variance, Mallows' Cp."""
    scale, k = criterion.scale, criterion.k
    with np.errstate(divide="ignore"):
        return np.asarray((rss / scale - n if scale else n * np.log(rss / n)) + k * rank)


def _changes(
    sample: Sample, base: Sequence[int], changes: Sequence[int], adding: bool
) -> tuple[Floats, Floats, Floats, float]:
    """Each model's rank, RSS and change in RSS, the base first; and the RSS of a perfect fit."""
    regressors = Regressors(sample)
    whole = regressors.whole
    if adding:
        base_fit, fits = regressors.additions(base, changes)
        effects = [each.effects for each in fits]
    else:
        base_fit, effects = whole, [regressors.last(regressors.terms[at]) for at in changes]
    df = np.array([0, *map(len, effects)], dtype=float)
    sums = np.array([0.0, *(np.vdot(effect, effect) for effect in effects)])
    own = column_norms(base_fit.residual_factor)[-1] ** 2
    rss = np.array([own, *(each.rss[0] for each in fits)]) if adding else own + sums
    widest = Solution(sample.design, sample.scatter, whole, whole.coefficients)
    return base_fit.rank + (df if adding else -df), rss, sums, widest.rounding_rss[0]


def _absorbed_changes(
    sample: Sample, base: Sequence[int], changes: Sequence[int], adding: bool
) -> tuple[Floats, Floats, Floats, float]:
    models = [base, *(sorted(set(base) ^ {at}) for at in changes)]
    rank, rss = np.array([absorbed_fit(sample, terms) for terms in models], dtype=float).T
    rounding = sample.level_means.margins.arithmetic_noise[-1] ** 2
    return rank, rss, np.abs(rss - rss[0]), rounding


@np.errstate(all="ignore")
def single_terms(
    _: LinearFit, sample: Sample, base: Sequence[int], changes: Sequence[int], criterion: Criterion
) -> dict[str, Floats]:
    """The columns of a linear model's ``drop1`` or ``add1``."""
    test = match_arg("test", criterion.test, ("none", "F", "Chisq"))
    adding = bool(changes) and changes[0] not in base
    scores = _absorbed_changes if sample.levels is not None else _changes
    rank, rss, sums, rounding = scores(sample, base, changes, adding)
    rss[(rank == sample.count) | (rss <= rounding)] = 0
    df = np.abs(rank - rank[0])
    score = information(rss, rank, sample.used, criterion)
    df[0] = sums[0] = np.nan
    values = {"Df": df, "Sum of Sq": sums, "RSS": rss, "Cp" if criterion.scale else "AIC": score}
    if test == "F":
        larger = slice(None) if adding else 0
        df_error = sample.count - rank[larger]
        f = sums / df / (np.where(rss > 0, rss, np.nan)[larger] / df_error)
        values["F value"] = np.where(df > 0, undefined(f), np.nan)
        values["Pr(>F)"] = np.where(df > 0, undefined(f_tail(f, df, df_error)), np.nan)
    elif test == "Chisq":
        ratio = sums / criterion.scale if criterion.scale else sample.used * np.log(rss / rss[0])
        values["Pr(>Chi)"] = chi_squared_tail(np.abs(ratio), df)
    return values
