"""The search for a curve's least squares, by Levenberg and Marquardt's method (Moré 1978).

With r the residuals and J their derivatives, it has converged if the part of r that J could still
explain is a tiny share of the rest: the relative offset of Bates and Watts (1988), section 2.2.3.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mvformula.errors import DataError, listing
from mvformula.formula.coded import CodedRows
from mvformula.formula.slopes import CurveRows, derivatives, row_blocks, some_rows
from mvformula.numerics.arrays import Bools, Floats, Ints
from mvformula.numerics.block_sums import factor_of_blocks
from mvformula.numerics.triangular import column_norms, independent_columns, solve, triangle

# The relative offset at which the search stops, and R's, past which it has failed.
WANTED, ACCEPTED = 1e-8, 1e-5
# Of a column of J, or of the response, this share may be only rounding.
ROUNDING = 1e-8
# Bounds on the first step, relative to the start. A bold one may leap to where f is flat.
FIRST_STEPS = (100, 0.1, 1, 0.01)
# Of many rows, about so many are fitted first, in at most so many steps.
PILOT_ROWS, PILOT_ITERATIONS = 4000, 100


@dataclass(frozen=True, eq=False)
class Tangent:
    """The problem made linear about some parameters."""

    b: Floats
    factor: Floats
    """The triangular factor of [r J], which has their cross-products."""
    size: float
    """The length of the weighted response."""
    iterations: int = 0

    @property
    def rss(self) -> float:
        return float(self.factor[0, 0] ** 2)

    @cached_property
    def regression(self) -> tuple[Ints, Floats]:
        """Of r on J: the columns of J that are independent, and the factor of those and r."""
        columns = triangle(np.roll(self.factor, -1, axis=1))
        return independent_columns(columns, ROUNDING * column_norms(columns[:, :-1]))

    @property
    def offset(self) -> float:
        """Infinite if J is singular. Residuals that are only rounding count as none."""
        kept, factor = self.regression
        if len(kept) < self.factor.shape[1] - 1:
            return np.inf
        explained = float(np.linalg.norm(factor[: len(kept), -1]))
        return explained and explained / max(abs(float(factor[-1, -1])), ROUNDING * self.size)


class Problem:
    """The rows of a fit, whose curve is computed a block at a time.

    ``limits`` has each parameter's lower limit, above its upper one.
    """

    def __init__(self, rows: CodedRows, limits: Floats | None = None) -> None:
        self.recipe, self.blocks = rows.evaluated.recipe, row_blocks(rows)
        self.y = np.asarray(rows.responses[0], dtype=float)
        self.roots = None if rows.weights is None else np.sqrt(rows.weights)
        self.size = float(np.linalg.norm(self.y if self.roots is None else self.y * self.roots))
        self.rounding = (ROUNDING * self.size) ** 2
        unlimited = np.outer([-np.inf, np.inf], np.ones(len(self.recipe.parameters)))
        self.limits = unlimited if limits is None else limits

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    def allows(self, b: Floats) -> bool:
        return bool(np.all((self.limits[0] <= b) & (b <= self.limits[1])))

    def at(self, b: Floats, free: Bools) -> Tangent | None:
        """With J for the ``free`` parameters. None where the curve or its slope is not finite."""

        def weighted(block: CurveRows) -> Floats:
            out = derivatives(self.recipe, block, b)
            np.subtract(self.y[block.rows], out[0], out=out[0])
            if self.roots is not None:
                out *= self.roots[block.rows]
                out[:, self.roots[block.rows] == 0] = 0
            return out if free.all() else out[np.append(True, free)]

        factor = factor_of_blocks(weighted, self.blocks)
        return None if factor is None else Tangent(b, factor, self.size)


class Path:
    """The points that a search of SciPy's asks for. It is given the factor in place of the rows."""

    def __init__(self, problem: Problem, first: Tangent, free: Bools) -> None:
        self.problem, self.first, self.free = problem, first, free
        self.best = self.last = first

    def tangent(self, values: Floats) -> Tangent | None:
        b = self.first.b.copy()
        b[self.free] = values
        if np.array_equal(b, self.last.b):
            return self.last
        if (found := self.problem.at(b, self.free)) is not None:
            self.last = found
            if found.rss <= self.best.rss * (1 + 1e-14):
                self.best = replace(found, iterations=self.best.iterations + 1)
                if self.best.offset < WANTED:
                    raise StopIteration
        return found

    def residuals(self, values: Floats) -> Floats:
        found = self.tangent(values)
        return 1e3 * self.first.factor[:, 0] if found is None else found.factor[:, 0]

    def slopes(self, values: Floats) -> Floats:
        return -(self.tangent(values) or self.last).factor[:, 1:]


def minimise(problem: Problem, first: Tangent, free: Bools, bound: float, maxiter: int) -> Tangent:
    """The best point that MINPACK reaches, with no regard to the limits of the parameters."""
    from scipy.optimize import leastsq

    path = Path(problem, first, free)
    if free.any() and first.offset >= WANTED:
        with suppress(StopIteration), np.errstate(all="ignore"):
            tolerances: dict[str, Any] = {"ftol": 1e-15, "xtol": 1e-15, "maxfev": maxiter + 1}
            leastsq(
                path.residuals, first.b[free], (), path.slopes, True, factor=bound, **tolerances
            )
    return path.best


@np.errstate(all="ignore")
def within_limits(problem: Problem, first: Tangent, free: Bools, maxiter: int) -> Tangent:
    """The best point inside the limits, with each parameter that presses on one put exactly there.

    SciPy's search stays strictly inside. Which limits hold is seen from the linear problem there.
    """
    from scipy.optimize import least_squares, lsq_linear

    path, limits = Path(problem, first, free), problem.limits[:, free]
    tolerances: dict[str, Any] = {"ftol": 1e-15, "xtol": 1e-15, "gtol": None, "x_scale": "jac"}
    with suppress(StopIteration):
        least_squares(
            path.residuals,
            first.b[free],
            path.slopes,
            tuple(limits),
            max_nfev=maxiter,
            **tolerances,
        )
    end = path.best
    lengths = column_norms(end.factor)  # Columns of length 1 suit its tolerances in any units.
    lengths[lengths == 0] = 1
    scaled, room = end.factor / lengths, (limits - end.b[free]) * lengths[1:] / lengths[0]
    sides = lsq_linear(scaled[:, 1:], scaled[:, 0], tuple(room), "bvls").active_mask
    b = end.b.copy()
    b[free] = np.select([sides < 0, sides > 0], list(limits), b[free])
    return replace(end, b=b)


def solved(problem: Problem, start: Floats, free: Bools, maxiter: int) -> Tangent:
    """The least squares nearest to the start, or an error that says why there is none."""
    if not problem.has_limits:
        return _unlimited(problem, start, free, maxiter)
    free = free & (problem.limits[0] < problem.limits[1])
    end = first_tangent(problem, start, free)
    if free.any():
        end = within_limits(problem, end, free, maxiter)
    inside = free & ~(end.b == problem.limits).any(axis=0)
    refined = _unlimited(problem, end.b, inside, maxiter)
    if not problem.allows(refined.b) or refined.rss > 1.001 * end.rss + problem.rounding:
        raise DataError(
            "The fit did not converge within the limits. It stood at "
            f"{_place(problem.recipe.parameters, end.b)}. Give another start."
        )
    return replace(refined, iterations=end.iterations + refined.iterations)


def first_tangent(problem: Problem, b: Floats, free: Bools) -> Tangent:
    if (found := problem.at(b, free)) is None:
        raise DataError(
            "The curve or its slope is missing or infinite at "
            f"{_place(problem.recipe.parameters, b)}. Give another start."
        )
    return found


def with_linear_parameters(problem: Problem, start: Floats) -> Floats:
    """The first values, followed by the least squares of the last parameters, which are linear."""
    is_linear = np.arange(len(problem.recipe.parameters)) >= len(start)
    b = np.append(start, np.zeros(np.count_nonzero(is_linear)))
    kept, factor = first_tangent(problem, b, is_linear).regression
    rank = len(kept)
    b[len(start) + kept] = solve(factor[:rank, :rank], factor[:rank, -1])
    return b


def _unlimited(problem: Problem, start: Floats, free: Bools, maxiter: int) -> Tangent:
    names, first = problem.recipe.parameters, first_tangent(problem, start, free)
    tried = []
    for bound in FIRST_STEPS:
        tried.append(minimise(problem, first, free, bound, maxiter))
        if tried[-1].offset <= ACCEPTED:
            return tried[-1]
    end = min(tried, key=lambda point: point.rss)
    if lost := np.delete(np.array(names)[free], end.regression[0]).tolist():
        raise DataError(
            f"The fit failed with a singular gradient: at {_place(names, end.b)}, the data do not "
            f"determine {listing(lost)}. Give another start, or use fewer parameters."
        )
    raise DataError(
        f"The fit did not converge. After {end.iterations:,} iterations it stood at "
        f"{_place(names, end.b)}, with a relative offset of {end.offset:.2g}. Give another start "
        "or a larger maxiter. If a parameter is running away, the data do not suit this curve."
    )


def piloted(problem: Problem, rows: CodedRows, start: Floats, free: Bools) -> Floats:
    """Where the rows are many, the fit to an even sample of them is a start that saves steps."""
    if len(problem.blocks) == 1 or problem.has_limits:
        return start
    pilot = copy(problem)
    pilot.blocks = [some_rows(rows, slice(0, rows.count, rows.count // PILOT_ROWS + 1))]
    if (first := pilot.at(start, free)) is None:
        return start
    end = minimise(pilot, first, free, FIRST_STEPS[0], PILOT_ITERATIONS)
    return end.b if end.offset <= ACCEPTED else start


def _place(names: Sequence[str], b: Floats) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in zip(names, b, strict=True))
