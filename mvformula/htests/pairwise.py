"""A t test or a Wilcoxon test of each pair of groups, with the p-values adjusted for their number.

With one standard deviation s from all k groups, t = (m_i - m_j) / (s sqrt(1 / n_i + 1 / n_j)), on
N - k degrees of freedom. Otherwise each pair is tested by itself (Holm 1979).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, Unpack

import numpy as np
import pandas as pd

from mvformula.core.frame import Data, RowOptions
from mvformula.core.htest import HTest, data_line
from mvformula.core.multiplicity import METHODS
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, Heading, Table, Text
from mvformula.display.numbers import format_pvalues
from mvformula.errors import DataError, Error, LimitError, checked_call, flag, match_arg
from mvformula.htests.p_adjust import p_adjust
from mvformula.htests.samples import Groups, Samples, read_groups
from mvformula.htests.t_test import t_test_of
from mvformula.htests.tails import p_of_t, side
from mvformula.htests.wilcox_test import wilcox_test_of
from mvformula.numerics.arrays import Floats
from mvformula.saved import saved

MOST_GROUPS = 300


@checked_call
def pairwise_t_test(
    x: Any,
    g: Any = None,
    p_adjust_method: str = "holm",
    *,
    data: Data = None,
    pool_sd: bool | None = None,
    paired: bool = False,
    alternative: str = "two.sided",
    var_equal: bool = False,
    **rows: Unpack[RowOptions],
) -> PairwiseTest:
    """Compare the means of each pair of groups, allowing for the number of comparisons.

    By default t = (m_i - m_j) / (s sqrt(1 / n_i + 1 / n_j)), with s from all the groups.

    Parameters
    ----------
    x, g
        A formula ``"y ~ g"`` and its table; values and their groups; or a list of samples.
    p_adjust_method
        As for `p_adjust`.
    pool_sd
        Use one standard deviation for all the groups. It is the default unless they are paired.
    paired
        Whether the groups have the same subjects, in the same order of rows.
    alternative
        ``"two.sided"``; or ``"less"`` or ``"greater"``, of the later group against the earlier.
    var_equal
        Without ``pool_sd``, pool the two variances of each pair.
    data, **rows
        As for `lm`.

    Returns
    -------
    PairwiseTest

    References
    ----------
    Holm (1979), A simple sequentially rejective multiple test procedure.

    Examples
    --------
    >>> tests = mv.pairwise_t_test("mpg ~ cyl", mv.datasets.load("mtcars"))
    >>> round(float(tests.p_value.loc["6", "4"]), 5)
    0.00024
    """
    paired, alternative = flag("paired", paired), side(alternative)
    pooled = not paired if pool_sd is None else flag("pool_sd", pool_sd)
    if pooled and paired:
        raise Error("Paired tests cannot pool the groups' standard deviations. Leave out pool_sd.")
    groups = _limited(read_groups(x, g, data, rows, keep_gaps=paired))
    if pooled:
        p = _pooled(groups, alternative)
        return _result("t tests with pooled SD", groups, p, p_adjust_method, [])
    test = partial(
        t_test_of, alternative=alternative, mu=0, pooled=flag("var_equal", var_equal), level=0.95
    )
    p, _, warnings = _each_pair(groups, paired, test)
    method = "paired t tests" if paired else "t tests with non-pooled SD"
    return _result(method, groups, p, p_adjust_method, warnings)


@checked_call
def pairwise_wilcox_test(
    x: Any,
    g: Any = None,
    p_adjust_method: str = "holm",
    *,
    data: Data = None,
    paired: bool = False,
    alternative: str = "two.sided",
    exact: bool | None = None,
    correct: bool = True,
    **rows: Unpack[RowOptions],
) -> PairwiseTest:
    """Compare each pair of groups by ranks, allowing for the number of comparisons.

    Each pair gets the p-value of `wilcox_test`, and `p_adjust` takes them together.

    Parameters
    ----------
    x, g, p_adjust_method, paired, alternative
        As for `pairwise_t_test`.
    exact, correct
        As for `wilcox_test`.
    data, **rows
        As for `lm`.

    Returns
    -------
    PairwiseTest

    References
    ----------
    Hollander and Wolfe (1973), Nonparametric Statistical Methods, chapters 3 and 4.

    Examples
    --------
    >>> mv.pairwise_wilcox_test("mpg ~ cyl", mv.datasets.load("mtcars")).p_value.shape
    (2, 2)
    """
    paired, exact = flag("paired", paired), None if exact is None else flag("exact", exact)
    groups = _limited(read_groups(x, g, data, rows, ranked=not paired, keep_gaps=paired))
    test = partial(
        wilcox_test_of,
        alternative=side(alternative),
        mu=0,
        exact=exact,
        correct=flag("correct", correct),
    )
    p, method, warnings = _each_pair(groups, paired, test)
    return _result(method, groups, p, p_adjust_method, warnings)


def _limited(groups: Groups) -> Groups:
    if len(groups.labels) > MOST_GROUPS:
        raise LimitError(
            f"Pairwise tests are for up to {MOST_GROUPS} groups, and '{groups.factor}' "
            f"has {len(groups.labels):,}."
        )
    return groups


def _pooled(groups: Groups, alternative: str) -> Floats:
    n, (means, squares) = groups.sizes, groups.moments()
    if not squares.any():
        raise DataError(f"'{groups.response}' is constant within each group, so there is no error.")
    (j, i), df = np.triu_indices(len(n), 1), n.sum() - len(n)
    t = (means[i] - means[j]) / np.sqrt(squares.sum() / df * (1 / n[i] + 1 / n[j]))
    return np.asarray(p_of_t(t, df, alternative))


def _each_pair(
    groups: Groups, paired: bool, test: Callable[[Samples], HTest]
) -> tuple[Floats, str, list[str]]:
    """The p-values, the first test's name, and the warnings. A pair with no test gets NaN."""
    if paired and np.ptp(groups.sizes):
        raise DataError(
            f"Paired groups must be of one size, and those of '{groups.factor}' are not."
        )
    parts, p, tests, failures = groups.split(), [], [], []
    for j, i in combinations(range(len(parts)), 2):
        samples = Samples(parts[i], parts[j], f"{groups.labels[i]} and {groups.labels[j]}", 0)
        try:
            tests.append(test(_differences(samples) if paired else samples))
            p.append(tests[-1].p_value)
        except DataError as failure:
            failures.append(failure)
            p.append(np.nan)
    if not tests:
        raise failures[0]
    warnings = list(dict.fromkeys(warning for done in tests for warning in done.warnings))
    warnings += ["some pairs are constant or too small to test"] * bool(failures)
    return np.array(p), tests[0].method, warnings


def _differences(samples: Samples) -> Samples:
    assert samples.y is not None
    differences = samples.x - samples.y
    if not len(differences := differences[~np.isnan(differences)]):
        raise DataError(f"No pair of {samples.name} is complete.")
    return replace(samples, x=differences, y=None, paired=True)


def _result(
    method: str, groups: Groups, p: Floats, adjustment: str, warnings: list[str]
) -> PairwiseTest:
    adjustment, size = match_arg("p_adjust_method", adjustment, METHODS), len(groups.labels) - 1
    table = np.full((size, size), np.nan)
    table.T[np.triu_indices(size)] = p_adjust(p, adjustment)
    return PairwiseTest(
        method,
        f"{groups.response} and {groups.factor}",
        pd.DataFrame(table, pd.Index(groups.labels[1:]), pd.Index(groups.labels[:-1])),
        adjustment,
        int(np.count_nonzero(~np.isnan(groups.values))),
        groups.dropped,
        tuple(warnings),
    )


@saved("pairwise_test")
@record
class PairwiseTest(Result):
    """What `pairwise_t_test` and `pairwise_wilcox_test` return."""

    method: str
    """The test of each pair."""
    data_name: str
    """The response and its groups."""
    p_value: pd.DataFrame
    """Adjusted, with a row for the later group and a column for the earlier."""
    p_adjust_method: str
    """The adjustment."""
    nobs: int
    """The number of observations used."""
    dropped: int
    """The number left out for missing values."""
    warnings: tuple[str, ...]
    """What R would warn of, such as ties."""

    @property
    def table(self) -> pd.DataFrame:
        """The same as `p_value`."""
        return self.p_value

    def tidy(self) -> pd.DataFrame:
        """A row for each pair, with broom's columns."""
        table = self.p_value
        i, j = np.tril_indices(len(table))
        return pd.DataFrame(
            {
                "group1": table.index[i],
                "group2": table.columns[j],
                "p_value": table.to_numpy()[i, j],
            }
        )

    def glance(self) -> pd.DataFrame:
        """The test and the adjustment in one row."""
        row = {"method": self.method, "p_adjust_method": self.p_adjust_method, "nobs": self.nobs}
        return pd.DataFrame([row])

    def _blocks(self) -> list[Block]:
        table = self.p_value
        cells = np.reshape(format_pvalues(table.to_numpy().ravel(), 2, na="-"), table.shape)
        return [
            BLANK,
            Heading(f"\tPairwise comparisons using {self.method}"),
            BLANK,
            data_line(self.data_name, self.nobs, self.dropped, self.warnings),
            BLANK,
            Table(table, cells=cells, align="left", na="-"),
            BLANK,
            Text(f"P value adjustment method: {self.p_adjust_method}"),
        ]
