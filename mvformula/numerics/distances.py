"""Distances among rows: computed from the points when they are needed, or stored."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mvformula.errors import DataError, LimitError
from mvformula.numerics import distance_kernels as loops
from mvformula.numerics.abundance_kernels import index_kernel
from mvformula.numerics.arrays import Floats, Ints
from mvformula.numerics.gower_kernel import fill_gower
from mvformula.numerics.memory import allocate
from mvformula.numerics.progress import progress
from mvformula.numerics.scatter import SMALLEST
from mvformula.numerics.threads import map_threads, split

COEFFICIENTS = {
    "jaccard": loops.JACCARD,
    "tanimoto": loops.TANIMOTO,
    "matching": loops.MATCHING,
    "russell_rao": loops.RUSSELL_RAO,
    "dice": loops.DICE,
    "kulczynski": loops.KULCZYNSKI,
}
METRICS = {
    "euclidean": loops.EUCLIDEAN,
    "maximum": loops.MAXIMUM,
    "manhattan": loops.MANHATTAN,
    "canberra": loops.CANBERRA,
    "binary": loops.JACCARD,
    "minkowski": loops.MINKOWSKI,
    "sqeuclidean": loops.SQUARES,
    "cityblock": loops.MANHATTAN,
    "cosine": loops.HALF_SQUARES,
    "correlation": loops.HALF_SQUARES,
    "mahalanobis": loops.EUCLIDEAN,
} | COEFFICIENTS
NEED_WHOLE_ROWS = ("cosine", "correlation", "mahalanobis")
OF_ABUNDANCES = "abundance "
"""Begins the metric that is an index of ``abundance_kernels``, some of whose names `dist` uses."""
ABUNDANCE_RULE, GOWER_RULE = 100, 101
TERMS_PER_TASK = 2**23
"""About a millisecond of work, which repays starting a thread."""


def _vanishes(columns: Floats) -> bool:
    """Whether every square underflows, which would make all the distances zero."""
    return not np.any(np.abs(columns[:, :100]) >= SMALLEST) and bool(
        0 < np.fmax.reduce(np.abs(columns), None, initial=0) < SMALLEST
    )


def unit_rows(columns: Floats, metric: str) -> Floats:
    """Points of length 1, centred first for ``correlation``; NaN where there is no direction.

    One minus the cosine of two points is then half their squared distance.
    """
    if metric == "correlation":
        columns = columns - columns[0]  # Exactly zero for a constant row.
        columns -= columns.mean(axis=0)
    with np.errstate(invalid="ignore"):
        units: Floats = columns / np.maximum(columns.max(axis=0), -columns.min(axis=0))
        units /= np.sqrt(np.einsum("ij,ij->j", units, units))
    return units


def with_directions(columns: Floats, metric: str) -> Floats:
    """``unit_rows``, refusing the rows that have none."""
    units = unit_rows(columns, metric)
    if lost := int(np.isnan(units[0]).sum()):
        kind = "zero" if metric == "cosine" else "the same"
        raise DataError(
            f"The {metric} distance is undefined for a row that is {kind} in every column, as "
            f"{lost:,} of the rows are. Leave them out, or use another metric."
        )
    return units


def _whitened(columns: Floats) -> Floats:
    """Points whose sample covariance is the identity."""
    width, count = columns.shape
    centred = columns - columns[:, :1]
    centred -= centred.mean(axis=1, keepdims=True)
    spread = np.abs(centred).max(axis=1, keepdims=True)
    if count > width and spread.all():
        centred /= spread
        _, values, axes = np.linalg.svd(np.linalg.qr(centred.T, mode="r"))
        if values[-1] > 1e-10 * values[0]:
            return np.asarray(axes * (math.sqrt(count - 1) / values[:, None]) @ centred)
    raise DataError(
        "The mahalanobis distance needs a covariance matrix that is not singular: more rows than "
        "columns, and no column that is constant or a combination of others."
    )


def _packed(bits: np.typing.NDArray[np.bool_]) -> loops.Words:
    padded = np.zeros((bits.shape[1], -(-len(bits) // 64) * 64), dtype=bool)
    padded[:, : len(bits)] = bits.T
    return np.ascontiguousarray(np.packbits(padded, axis=1).view(np.uint64).T)


def cross(a: Floats, rows: slice, b: Floats, rule: int, out: Floats | None = None) -> Floats:
    """From some points of ``a`` to all of ``b``. Both are complete, and a column to a row."""
    out = np.empty((rows.stop - rows.start, b.shape[1])) if out is None else out
    fill = loops.distance_kernel(rule, False)
    fill(a, rows.start, rows.stop, b, False, 2.0, out.reshape(-1), _scratch(b))
    return out


def _scratch(columns: Floats) -> Floats:
    """Scratch space, as long as a run of points that fits in the processor's cache."""
    return np.empty(256 if len(columns) > 8 else 512)


@dataclass(frozen=True, eq=False)
class Distances:
    """The distances among ``size`` rows. Build one with ``between`` or ``from_condensed``."""

    size: int
    columns: Floats | None = None
    """The points, a column to a row: unit vectors for cosine and correlation, whitened for
    mahalanobis, as ``gower_kernel`` needs for gower, and otherwise as given. NaN is missing."""
    metric: str = "euclidean"
    p: float = 2.0
    """Minkowski's exponent."""
    stored: Floats | None = None
    """In place of points: the lower triangle by columns, as R keeps it."""
    power: float = 1.0
    """Every distance is raised to this."""
    weights: Floats | None = None
    """Of the columns, for gower."""

    @classmethod
    def between(cls, columns: Floats, metric: str = "euclidean", p: float = 2.0) -> Distances:
        """Take over ``columns``, a variable to a row. Some metrics ``NEED_WHOLE_ROWS``."""
        if metric in NEED_WHOLE_ROWS:
            whiten = metric == "mahalanobis"
            columns = _whitened(columns) if whiten else with_directions(columns, metric)
        elif metric in ("euclidean", "sqeuclidean", "minkowski") and _vanishes(columns):
            raise LimitError("The values are too small to square, under 1e-140. Rescale them.")
        return cls(columns.shape[1], np.require(columns, np.float64, ["C", "W"]), metric, float(p))

    @classmethod
    def from_condensed(cls, stored: Floats) -> Distances:
        size = (1 + math.isqrt(1 + 8 * len(stored))) // 2
        if size * (size - 1) != 2 * len(stored):
            raise DataError(f"{len(stored):,} distances are not n(n - 1)/2 for any number of rows.")
        return cls(size, stored=np.require(stored, np.float64, ["C", "W"]))

    @property
    def rule(self) -> int:
        """Which of the loops in ``distance_kernels`` measures ``columns``."""
        if self.metric.startswith(OF_ABUNDANCES):
            return ABUNDANCE_RULE
        if self.metric == "gower":
            return GOWER_RULE
        plain = {1.0: loops.MANHATTAN, 2.0: loops.EUCLIDEAN, math.inf: loops.MAXIMUM}
        rule = METRICS[self.metric]
        return plain.get(self.p, rule) if rule == loops.MINKOWSKI else rule

    @cached_property
    def complete(self) -> bool:
        """Whether these are points with no missing or infinite value."""
        return self.columns is not None and bool(np.isfinite(self.columns).all())

    @cached_property
    def _bits(self) -> tuple[loops.Words, loops.Words]:
        assert self.columns is not None
        known = np.isfinite(self.columns)
        return _packed(known & (self.columns != 0)), _packed(known)

    @cached_property
    def _sites(self) -> Floats:
        assert self.columns is not None
        return np.ascontiguousarray(self.columns.T)

    def taking(self, order: Ints) -> Distances:
        """The distances among some of the rows, in a new order. None may repeat."""
        if self.columns is not None:
            return replace(self, size=len(order), columns=self.columns.take(order, axis=1))
        plain = replace(self, power=1.0)
        later = [plain.rows(slice(i, i + 1))[0, order[at + 1 :]] for at, i in enumerate(order)]
        return replace(self, size=len(order), stored=np.concatenate([np.empty(0), *later]))

    def _fill(self, rows: slice, later: bool, out: Floats, alike: bool = False) -> None:
        first, last, x, rule = rows.start, rows.stop, self.columns, self.rule
        if x is None:
            assert self.stored is not None
            loops.fill_from_stored(self.stored, first, out.reshape(last - first, self.size))
        elif rule == ABUNDANCE_RULE:
            fill = index_kernel(self.metric.removeprefix(OF_ABUNDANCES), not self.complete)
            fill(self._sites, first, last, later, out, np.empty((2, len(x))))
        elif rule == GOWER_RULE:
            weights = np.ones(len(x)) if self.weights is None else self.weights
            fill_gower(x, weights, first, last, later, out, _scratch(x))
        elif rule >= loops.JACCARD:
            counts = np.empty((3, self.size), dtype=np.int64)
            loops.fill_from_bits(*self._bits, first, last, later, rule, alike, out, counts)
        else:
            fill = loops.distance_kernel(rule, rule == loops.CANBERRA or not self.complete)
            fill(x, first, last, x, later, self.p, out, _scratch(x))
        if self.power != 1:
            with np.errstate(all="ignore"):
                out **= self.power

    def rows(self, rows: slice, out: Floats | None = None) -> Floats:
        """Whole rows of the square matrix, on the calling thread."""
        out = np.empty((rows.stop - rows.start, self.size)) if out is None else out
        self._fill(rows, False, out.reshape(-1))
        np.fill_diagonal(out[:, rows], 0.0)
        return out

    def each_block(self, work: Callable[[slice], object], task: str = "Distances") -> None:
        """Call ``work`` on every core, with runs of rows that each take a moment to measure."""
        terms = 4 + (4 if self.columns is None else len(self.columns))
        slow = 64 if self.rule == loops.MINKOWSKI else 1
        height = max(8, TERMS_PER_TASK // max(1, self.size * terms * slow))
        with progress(task, self.size) as advance:

            def step(rows: slice) -> None:
                work(rows)
                advance(rows.stop - rows.start)

            map_threads(step, split(self.size, height))

    def condensed(self, advice: str = "", copies: int = 1) -> Floats:
        """A new copy of the lower triangle by columns, refused with ``advice`` if too large."""
        size = self.size
        what = f"The distances among {size:,} rows"
        out = allocate((size * (size - 1) // 2,), what, advice, copies)
        if self.stored is not None:
            with np.errstate(all="ignore"):
                out[:] = self.stored
                if self.power != 1:
                    out **= self.power
            return out

        def fill(rows: slice) -> None:
            start, stop = self._pairs_before(rows.start), self._pairs_before(rows.stop)
            self._fill(rows, True, out[start:stop])

        self.each_block(fill)
        return out

    def total(self) -> float:
        """The sum over all the pairs, with no matrix."""
        if self.stored is not None:
            return float(self.condensed().sum())
        sums: list[float] = []

        def add(rows: slice) -> None:
            out = np.empty(self._pairs_before(rows.stop) - self._pairs_before(rows.start))
            self._fill(rows, True, out)
            sums.append(out.sum())

        self.each_block(add)
        return math.fsum(sums)

    def _pairs_before(self, row: int) -> int:
        return row * (2 * self.size - row - 1) // 2

    def _square(self, advice: str, copies: int = 1) -> Floats:
        what = f"A square matrix for {self.size:,} rows"
        return allocate((self.size, self.size), what, advice, copies)

    def square(self, advice: str = "", copies: int = 1) -> Floats:
        """A new square matrix, refused with ``advice`` unless ``copies`` of it would fit."""
        out = self._square(advice, copies)
        self.each_block(lambda rows: self.rows(rows, out[rows]))
        return out

    def similarities(self) -> Floats:
        """The square matrix of one of the binary ``COEFFICIENTS``."""
        out = self._square("")
        self.each_block(lambda rows: self._fill(rows, False, out[rows].reshape(-1), alike=True))
        return out
