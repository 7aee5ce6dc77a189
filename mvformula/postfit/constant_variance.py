"""Tests that a linear model's errors have one variance, as lmtest and car give them.

Both regress the weighted squared residuals, over their mean, on what the variance may depend on.
For normal errors, half the sum of squares explained is close to chi-squared (Breusch and Pagan
1979; Cook and Weisberg 1983). Koenker (1981) divides by the squares' own variance in place of 2.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from mvformula.core.absorption import AbsorbedSquares
from mvformula.core.htest import HTest
from mvformula.core.result import record
from mvformula.core.sample import fit_sample
from mvformula.core.solution import Solution
from mvformula.display.blocks import Block, Heading, Text
from mvformula.display.numbers import format_number, format_pvalue
from mvformula.errors import DataError, flag
from mvformula.formula import roles
from mvformula.formula.formula import Formula
from mvformula.formula.syntax import Name, deparse
from mvformula.numerics.arrays import Floats
from mvformula.postfit.protocol import Reweighted
from mvformula.postfit.residuals import residuals_to_test
from mvformula.saved import saved

PURPOSE = "A test of the variance"
SQUARES, FITTED = "(squared residuals)", "fitted.values"


def bptest(fit: Reweighted, varformula: str | None = None, *, studentize: bool = True) -> HTest:
    """The Breusch-Pagan test that the error variance does not depend on the predictors.

    ``varformula``, such as ``"~ x + I(x^2)"``, names other terms. Without ``studentize``, the
    errors must be normal.
    """
    own = " + ".join(fit._frame.recipe.terms.labels) or "1"
    variance = Formula.read(f"~ {own}" if varformula is None else varformula)
    (explained, total, df), n = _regressed(fit, variance), fit._frame.count
    spread = total / n
    if (studentize := flag("studentize", studentize)) and spread < 1e-20:
        raise DataError("The residuals are all of one size, so they have no spread to test.")
    statistic = explained / (spread if studentize else 2)
    return HTest(
        "studentized " * studentize + "Breusch-Pagan test",
        str(fit._frame.recipe.formula),
        {"BP": statistic},
        {"df": df},
        float(special.chdtrc(df, statistic)),
        nobs=n,
    )


def ncv_test(fit: Reweighted, var_formula: str | None = None) -> ScoreTest:
    """The score test that the error variance does not depend on the fitted values.

    ``var_formula``, such as ``"~ x + z"``, names other terms.
    """
    variance = Formula.read(f"~ {FITTED}" if var_formula is None else var_formula)
    explained, _, df = _regressed(fit, variance)
    return ScoreTest(
        "Non-constant Variance Score Test",
        f"~ {deparse(variance.right)}",
        {"Chisquare": explained / 2},
        {"Df": df},
        float(special.chdtrc(df, explained / 2)),
        nobs=fit._frame.count,
    )


def _regressed(fit: Reweighted, variance: Formula) -> tuple[float, float, int]:
    """Of the scaled squares on some terms: the sums of squares explained and in all, and the df."""
    frame, recipe = fit._frame, fit._frame.recipe
    rows, residuals, weights = residuals_to_test(fit, PURPOSE)
    values = weights * np.square(residuals)
    values = values / (values.sum() / frame.count) - 1

    def in_table(own: Floats) -> Floats:
        column = np.full(rows.table.height, np.nan)
        column[rows.in_table(slice(None))] = own
        return column

    env = {**recipe.functions, **recipe.outside, SQUARES: in_table(values)}
    if FITTED in variance.names:
        env[FITTED] = in_table(fit._solution.predictions(rows)[:, 0])
    source = frame.data(PURPOSE)
    wanted = [
        name
        for name in source.names
        if variance.has_dots or name in {*variance.names, *recipe.inputs}
    ]
    sample = fit_sample(
        Formula(Name(SQUARES), variance.right),
        source.collect(wanted),
        roles.RESPONSE,
        weights=None if rows.weights is None else in_table(np.sign(rows.weights)),
        subset=None if rows.kept is None else rows.kept,
        env=env,
    )
    if sample.used != frame.used:
        raise DataError(f"'{variance}' is missing in some of the rows fitted. Fit without them.")
    design = sample.design
    if sample.levels is None:
        squares = Solution.of(design, sample.scatter).squares
    else:
        place = design.layout.large_span.start
        squares = AbsorbedSquares(sample.level_means, place, design.intercept)
    if squares.rank < 2:
        raise DataError(f"'{variance}' has no term on which the variance could depend.")
    explained = float(squares.explained(design.intercept).sum())
    return explained, explained + float(squares.rss[0]), squares.rank - 1


@saved("ncv_test")
@record
class ScoreTest(HTest):
    """The `HTest` that ``ncv_test`` returns. Its ``data_name`` is the variance's formula."""

    def _blocks(self) -> list[Block]:
        line = (
            f"Chisquare = {format_number(self.statistic)}, Df = {self.parameter}, "
            f"p = {format_pvalue(self.p_value, 5)}"
        )
        values = self.statistics | self.parameters | {"p_value": self.p_value}
        return [
            Heading(self.method),
            Text(f"Variance formula: {self.data_name}"),
            Text(line, values),
        ]
