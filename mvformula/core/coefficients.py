"""Coefficients with their covariance, and the tables that follow from those alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core.aliasing import Aliasing
from mvformula.core.arguments import one_or_several
from mvformula.core.names import labels
from mvformula.display.blocks import Block, CoefficientTable, Table, Text
from mvformula.display.numbers import format_numbers, rounded
from mvformula.errors import Error, listing, proportion
from mvformula.formula.coding import refuse_many_columns
from mvformula.numerics.arrays import Bools, Floats, Ints
from mvformula.numerics.triangular import column_norms
from mvformula.saved import saved

Parameters: TypeAlias = str | int | Sequence[str | int] | None


def _two_places(correlations: Floats) -> list[str]:
    return format_numbers(rounded(correlations, 2), 4, nsmall=2)


@saved("coefficients")
@dataclass(frozen=True, eq=False)
class Coefficients:
    names: tuple[str, ...]
    values: Floats = field(metadata={"saved": "estimates"})
    """NaN where aliased."""
    root: Floats = field(metadata={"saved": "covariance_root"})
    """Of those that are not aliased: their covariance is ``scale² * root @ root.T``."""
    scale: float = 1.0
    df: float = np.inf
    """Infinite where the dispersion is known, and tests are on z."""
    aliasing: Aliasing | None = None
    signs: Floats | None = None
    """Of each column of `root`, if some are subtracted, as clustering in two ways may need."""
    own: Floats | None = None
    """Errors that add to each one's variance alone, as the means of a large factor's levels do."""

    @cached_property
    def _whole_root(self) -> Floats:
        if self.own is None:
            return self.root
        refuse_many_columns(int(np.count_nonzero(self.own)))
        return np.hstack([self.root, np.diag(self.own)])

    def _products(self, root: Floats) -> Floats:
        return root @ (root if self.signs is None else root * self.signs).T

    @cached_property
    def _norms(self) -> Floats:
        """Standard errors in units of `scale`. A negative variance gives NaN."""
        if self.signs is None:
            return np.hypot(column_norms(self.root.T), 0 if self.own is None else self.own)
        variances = np.square(self.root) @ self.signs
        return np.sqrt(np.where(variances >= 0, variances, np.nan))

    def root_for(self, functions: Floats) -> Floats:
        """A root of L V L', for L with the kept columns alone. It is NaN if there is none."""
        used = np.flatnonzero(functions.any(axis=0))
        root = self.scale * functions[:, used] @ self.root[used]
        if self.own is not None:
            root = np.hstack([root, self.scale * functions[:, used] * self.own[used]])
        if self.signs is None:
            return root
        try:
            return np.asarray(np.linalg.cholesky(self._products(root)))
        except np.linalg.LinAlgError:
            return np.full_like(root, np.nan)

    @cached_property
    def kept(self) -> Ints:
        """The positions of those that are not aliased."""
        return np.flatnonzero(~np.isnan(self.values))

    @cached_property
    def table(self) -> Floats:
        """Estimates, standard errors, t and p, with a row of NaN for each aliased column."""
        errors = np.full(len(self.names), np.nan)
        errors[self.kept] = self.scale * self._norms
        # A perfect fit has no error to test against.
        t = self.values / np.where(errors > 0, errors, np.nan)
        return np.column_stack([self.values, errors, t, 2 * special.stdtr(self.df, -np.abs(t))])

    @property
    def columns(self) -> pd.Index[str]:
        letter = "z" if self.df == np.inf else "t"
        return labels(["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"])

    def series(self) -> pd.Series[float]:
        """R's ``coef(fit)``."""
        return pd.Series(self.values, labels(self.names), copy=True)

    def of_functions(self, functions: Floats) -> tuple[Floats, Floats]:
        """L b, and a root of its covariance L V L'. Aliased columns count for nothing."""
        kept = functions[:, self.kept]
        return kept @ self.values[self.kept], self.root_for(kept)

    def full_root(self) -> Floats:
        """A root of the covariance, with a row of zeros for each aliased column."""
        root = np.zeros((len(self.names), self._whole_root.shape[1]))
        root[self.kept] = self.scale * self._whole_root
        return root

    def estimable(self, functions: Floats) -> Bools:
        """For each row l of ``functions``, whether the data determine l'b."""
        if self.aliasing is None:
            return np.asarray(~functions[:, np.isnan(self.values)].any(axis=1))
        return self.aliasing.estimable(functions)

    @property
    def kept_names(self) -> pd.Index[str]:
        names = labels(self.names)
        return names if len(self.kept) == len(names) else names[self.kept]

    def frame(self) -> pd.DataFrame:
        """R's ``coef(summary(fit))``, which leaves out the aliased columns."""
        return pd.DataFrame(self.table[self.kept], self.kept_names, self.columns, copy=False)

    def block(self) -> Block:
        if not self.names:
            return Text("No Coefficients")
        aliased = len(self.names) - len(self.kept)
        note = f" ({aliased} not defined because of singularities)" if aliased else ""
        return CoefficientTable(self.table, self.names, self.columns, title=f"Coefficients:{note}")

    def unscaled(self) -> pd.DataFrame:
        return pd.DataFrame(self._products(self._whole_root), self.kept_names, self.kept_names)

    def covariance(self) -> pd.DataFrame:
        """NaN where aliased."""
        root = self.scale * self._whole_root
        matrix = np.full((len(self.names),) * 2, np.nan)
        matrix[np.ix_(self.kept, self.kept)] = self._products(root)
        names = pd.Index(self.names)
        return pd.DataFrame(matrix, names, names, copy=False)

    def correlation(self) -> pd.DataFrame:
        unit = self._whole_root / self._norms[:, None]
        return pd.DataFrame(self._products(unit), self.kept_names, self.kept_names)

    def correlation_block(self, written: Callable[[Floats], list[str]] = _two_places) -> Table:
        """The lower triangle, as R's summaries print it."""
        values, names = self.correlation().to_numpy(), self.kept_names
        below, cells = np.tri(len(names), k=-1, dtype=bool), np.full(values.shape, "", object)
        cells[below] = written(values[below])
        return Table(
            values[1:, :-1],
            names[1:],
            names[:-1],
            title="Correlation of Coefficients:",
            cells=cells[1:, :-1],
            align="left",
        )

    def limits(self, level: float) -> Floats:
        """Wald intervals, one to a row."""
        margin = t_quantile(level, self.df) * self.table[:, 1]
        return np.column_stack([self.values - margin, self.values + margin])

    def tidy(self, limits: Floats | None = None) -> pd.DataFrame:
        names = ("estimate", "std_error", "statistic", "p_value")
        columns = {"term": list(self.names), **dict(zip(names, self.table.T, strict=True))}
        if limits is not None:
            columns |= {"conf_low": limits[:, 0], "conf_high": limits[:, 1]}
        return pd.DataFrame(columns)


def t_quantile(level: float, df: float) -> float:
    """How many standard errors an interval extends on each side."""
    return -float(special.stdtrit(df, (1 - proportion("level", level)) / 2))


def interval_frame(limits: Floats, names: Sequence[str], level: float) -> pd.DataFrame:
    """Intervals under R's headings, such as ``2.5 %``."""
    tail = 50 * (1 - level)
    decimals = max(
        len(np.format_float_positional(float(f"{x:.3g}"), trim="-").partition(".")[2])
        for x in (tail, 100 - tail)
    )
    headings = [f"{x:.{decimals}f} %" for x in (tail, 100 - tail)]
    return pd.DataFrame(limits, pd.Index(names), pd.Index(headings))


def positions_of(parm: Parameters, names: Sequence[str]) -> list[int]:
    """Where the coefficients stand that are given by name, or by position from 0."""
    if parm is None:
        return list(range(len(names)))
    places: dict[object, int] = {name: at for at, name in enumerate(names)}
    places |= {at: at for at in range(len(names))}
    wanted = one_or_several(parm)
    if unknown := [x for x in wanted if not isinstance(x, str | Integral) or x not in places]:
        raise Error(f"There is no coefficient {listing(unknown)}, only {listing(names)}.")
    return [places[x] for x in wanted]
