"""Clustering by a mixture of normal distributions, as R's mclust does it.

A row's density is sum_k p_k N(x; m_k, S_k). Each model constrains the covariances S_k (see
`numerics.mixture.models`), and is fitted by EM for each number of components. The fit with the
highest BIC = 2 log L - parameters log(n) is chosen (Fraley and Raftery 2002).
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import field
from functools import cached_property
from itertools import islice, product
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from mvformula.cluster import stability
from mvformula.cluster.dist import Dist
from mvformula.cluster.partition import cluster_column, cluster_factor, cluster_numbers
from mvformula.cluster.points import open_points, read_points, second_argument
from mvformula.core import frame as model_frame
from mvformula.core.frame import Data, ModelFrame, RowOptions, dropped_blocks
from mvformula.core.matrix import finite_columns
from mvformula.core.names import labels
from mvformula.core.new_rows import augmented, for_each_row
from mvformula.core.result import Result, record
from mvformula.display.blocks import BLANK, Block, Heading, Table, Text, Vector
from mvformula.display.printable import Printout
from mvformula.errors import (
    DataError,
    Error,
    LimitError,
    checked_call,
    choose,
    flag,
    listing,
    proportion,
    whole_number,
)
from mvformula.formula.coded import CodedRows
from mvformula.numerics.arrays import Floats, Ints, largest_size
from mvformula.numerics.mixture.em import EPSILON, CollapsedError, Components, Fit, Moments, Rows
from mvformula.numerics.mixture.models import CovarianceModel, parameter_count
from mvformula.numerics.mixture.starts import partitions
from mvformula.numerics.progress import progress
from mvformula.numerics.r_random import RRandom
from mvformula.numerics.scatter import DOUBLE_ROUNDING, out_of_range
from mvformula.numerics.standard_units import FARTHEST, Standardised
from mvformula.numerics.threads import map_threads, single_threaded_blas
from mvformula.postfit import likelihood
from mvformula.saved import ROWS, saved

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MODELS = {
    "EII": "spherical, equal volume",
    "VII": "spherical, varying volume",
    "EEI": "diagonal, equal volume and shape",
    "VEI": "diagonal, equal shape",
    "EVI": "diagonal, equal volume, varying shape",
    "VVI": "diagonal, varying volume and shape",
    "EEE": "ellipsoidal, equal volume, shape and orientation",
    "VEE": "ellipsoidal, equal shape and orientation",
    "EVE": "ellipsoidal, equal volume and orientation",
    "VVE": "ellipsoidal, equal orientation",
    "EEV": "ellipsoidal, equal volume and shape",
    "VEV": "ellipsoidal, equal shape",
    "EVV": "ellipsoidal, equal volume",
    "VVV": "ellipsoidal, varying volume, shape, and orientation",
}
ONE_COLUMN = {"E": "univariate, equal variance", "V": "univariate, unequal variance"}
ONE_COMPONENT = {
    "X": "univariate normal",
    "XII": "spherical multivariate normal",
    "XXI": "diagonal multivariate normal",
    "XXX": "ellipsoidal multivariate normal",
}
START_ROWS = 2000
MOST_COMPONENTS, MOST_COLUMNS = 200, 500
# With fewer numbers in the table, threads would only wait for each other.
THREADS_FROM = 20_000
PARTS = "model_name g bic_table df icl proportions means covariances z cluster uncertainty"


@checked_call
def mclust(
    formula: Any = None,
    data: Data = None,
    g: int | Iterable[int] | None = None,
    *,
    model_names: str | Iterable[str] | None = None,
    scale: bool = False,
    tol: float = 1e-5,
    seed: int | None = 1,
    **rows: Unpack[RowOptions],
) -> Mixture:
    """Fit mixtures of normal distributions, and choose among them by BIC, as ``Mclust`` does.

    A row's density is ``sum(p_k * N(x; m_k, S_k))``, and its cluster is its likeliest component.

    Parameters
    ----------
    formula, data
        ``"~ a + b"`` and a table, or a table alone.
    g
        The numbers of components to try. The default is 1 to 9.
    model_names
        The models to try, such as ``"VVV"``. The default is all 14; ``"E"`` and ``"V"`` for one
        column; and the six diagonal ones if there are no more rows than columns.
    scale
        Whether to standardise the columns first. The estimates are then in those units.
    tol
        EM stops when the log likelihood changes by less than this share of itself.
    seed
        With over 2,000 rows the start comes from a sample: R's after ``set.seed(seed)``.
    **rows
        ``subset``, ``na_action`` and ``env``, as for `lm`.

    Returns
    -------
    Mixture
        With ``model_name``, ``g``, ``bic_table``, ``means``, ``cluster`` and ``z``.

    References
    ----------
    Fraley and Raftery (2002), Journal of the American Statistical Association 97, 611-631.
    Celeux and Govaert (1995), Pattern Recognition 28, 781-793.

    Examples
    --------
    >>> fit = mclust("~ . - Species", mv.datasets.load("iris"), g=[2, 3], model_names="VEV")
    >>> fit.g, fit.size.tolist()
    (2, [50, 100])
    """
    data, g = second_argument(formula, data, g)
    if isinstance(formula, Dist):
        raise Error("A mixture needs the points themselves. For distances, use pam or hclust.")
    tol, random = max(proportion("tol", tol), 1e-14), RRandom(seed)
    frame, points = read_points(*open_points(formula, data, **rows), "euclidean")
    _refuse_unfit_columns(points, frame.design.names)
    (width, count), origin, spread = points.shape, np.zeros(len(points)), np.ones(len(points))
    if flag("scale", scale):
        origin, spread = points.mean(axis=1), points.std(axis=1, ddof=1)
        points = (points - origin[:, None]) / spread[:, None]
    sizes, models = _read_sizes(g, count), _read_models(model_names, count, width)

    standard = Standardised.of(points)
    if largest_size(standard.points) > FARTHEST:
        raise LimitError("A value is too far from the rest of its column to square. Leave it out.")
    with single_threaded_blas():
        held = Rows(standard)
        table, size, model, fit = search(held, starts(held.points, sizes, random), models, tol)
        z = fit.components.posterior(held.points)
    final = finished(held, fit, letters(model, size))
    numbers, names = cluster_numbers(size), labels(frame.design.names)
    covariances = (final.roots @ final.roots.swapaxes(1, 2) * held.units).reshape(-1, width)
    return Mixture(
        model_name=model if size > 1 else model.replace("E", "X").replace("V", "X"),
        bic_table=table,
        icl=float(table[model][size] + 2 * np.log(z.max(axis=0)).sum()),
        proportions=pd.Series(final.shares, numbers, name="proportion"),
        means=pd.DataFrame(standard.origin + final.means * standard.scale, numbers, names),
        covariances=pd.DataFrame(covariances, pd.MultiIndex.from_product([numbers, names]), names),
        size=pd.Series(np.bincount(z.argmax(axis=0), minlength=size), numbers, name="size"),
        df=parameter_count(letters(model, size), size, width),
        _log_lik=fit.log_lik,
        _origin=origin,
        _spread=spread,
        _frame=frame,
        _z=z.T,
    )


def _refuse_unfit_columns(points: Floats, names: Sequence[str]) -> None:
    if len(points) > MOST_COLUMNS:
        raise LimitError(
            f"A mixture takes at most {MOST_COLUMNS} columns. Use pca to cut them down."
        )
    if points.shape[1] < 2:
        raise DataError("A mixture needs at least 2 complete rows, and there is 1.")
    low, high, columns = points.min(axis=1), points.max(axis=1), np.array(names)
    if (constant := high - low <= DOUBLE_ROUNDING * np.abs(high)).any():
        raise DataError(
            f"{listing(columns[constant])} is constant in the rows used, so no normal distribution "
            "describes it. Leave it out of the formula."
        )
    if (extreme := out_of_range(high - low)).any():
        raise LimitError(
            f"{listing(columns[extreme])} is too large or small to square. Rescale it."
        )


def _each(given: Any) -> list[Any]:
    if not pd.api.types.is_list_like(given):
        return [given]
    return list(islice(given, 10 * MOST_COMPONENTS))


def _read_sizes(given: Any, count: int) -> list[int]:
    """Those past the number of rows are left out, as in mclust."""
    asked = range(1, 10) if given is None else _each(given)
    sizes = sorted({whole_number("g", size, 1, MOST_COMPONENTS) for size in asked})
    if not sizes or sizes[0] > count:
        raise Error(f"g must hold a number of components that is at most the {count:,} rows.")
    return [size for size in sizes if size <= count]


def _read_models(given: Any, count: int, width: int) -> list[str]:
    known = ONE_COLUMN if width == 1 else MODELS
    if given is None:
        return [model for model in known if count > width or model.endswith("I")]
    name = "model_names, for one column," if width == 1 else "model_names"
    return list(dict.fromkeys(choose(name, model, known) for model in _each(given) or [None]))


def letters(model: str, g: int) -> str:
    """The model that is fitted. One column is spherical, and in one component nothing varies."""
    return (model if g > 1 else model.replace("V", "E")).ljust(3, "I")


def starts(points: Floats, sizes: list[int], random: RRandom) -> dict[int, Moments]:
    """For each number of components, the moments of a partition of the rows or of a sample."""
    some = points
    if points.shape[1] > START_ROWS:
        some = points[:, random.sample(points.shape[1], START_ROWS)]
    several = [size for size in sizes if size > 1]
    groups = partitions(some, several) if several else {}
    groups[1] = np.zeros(points.shape[1], dtype=np.intp)
    return {g: Moments.of_groups(some if g > 1 else points, groups[g], g) for g in sizes}


def search(
    rows: Rows, first: dict[int, Moments], models: list[str], tol: float
) -> tuple[pd.DataFrame, int, str, Fit]:
    """The BIC of every cell, NaN if a component collapses; and the best cell, with its fit."""
    width, count = rows.points.shape

    def fit_of(cell: tuple[int, str]) -> Fit | None:
        g, model = cell
        moments = first[g]
        try:
            if g > 1 and count > START_ROWS:  # The sample's estimates give every row its first z.
                guess = rows.m_step(CovarianceModel(model, g, width), moments)
                _, moments = rows.e_step(guess, model)
            return rows.fit(model, moments, tol)
        except CollapsedError:
            return None
        finally:
            advance(1)

    # The longest fits go first, so that the threads finish together.
    cells = list(dict.fromkeys((g, letters(x, g)) for g, x in product(first, models)))[::-1]
    with progress("Fitting mixtures", len(cells), "models") as advance:
        found = map_threads(fit_of, cells) if count * width > THREADS_FROM else map(fit_of, cells)
        fits = {cell: fit for cell, fit in zip(cells, found, strict=True) if fit is not None}
    if not fits:
        raise DataError(
            "In every model a component collapsed onto too few distinct rows, or onto a line or "
            "plane. Try fewer components, a simpler model such as 'EEI', or fewer columns."
        )
    bic = {
        (g, model): 2 * fit.log_lik - parameter_count(model, g, width) * np.log(count)
        for (g, model), fit in fits.items()
    }
    values = [[bic.get((g, letters(model, g)), np.nan) for model in models] for g in first]
    row, column = divmod(int(np.nanargmax(values)), len(models))
    g, model = list(first)[row], models[column]
    return pd.DataFrame(values, list(first), models), g, model, fits[g, letters(model, g)]


def finished(rows: Rows, fit: Fit, model: str) -> Components:
    """In most models mclust reports one M-step more, if the proportions were still moving."""
    moments = fit.moments
    moved = moments.sizes / moments.sizes.sum() - fit.components.shares
    if moved @ moved > EPSILON**0.5 and model not in ("VEE", "EVE", "VVE", "VEV"):
        with suppress(CollapsedError):
            return rows.m_step(CovarianceModel(model, *moments.means.shape), moments)
    return fit.components


@saved("mclust")
@record
class Mixture(Result):
    """What `mclust` returns: the mixture with the highest BIC."""

    model_name: str
    """Such as ``VEV``. A single component has X for E or V."""
    bic_table: pd.DataFrame
    """mclust's BIC, where higher is better, by number of components and model."""
    icl: float
    """That BIC, plus twice the log probability of the rows' clusters."""
    proportions: pd.Series[float]
    """Each component's share of the mixture."""
    means: pd.DataFrame
    """A row for each component."""
    covariances: pd.DataFrame
    """``covariances.loc[k]`` is the matrix of component k."""
    size: pd.Series[int]
    """The number of rows in each cluster."""
    df: int
    """The number of free parameters."""
    _log_lik: float
    _origin: Floats
    _spread: Floats
    """With ``scale``, the columns' means and standard deviations; else 0 and 1."""
    _frame: ModelFrame
    _z: Floats | None = field(default=None, metadata=ROWS)

    nobs = model_frame.nobs
    formula = model_frame.formula
    aic = likelihood.aic
    bic = likelihood.bic
    stability = stability.of_mixture

    @property
    def g(self) -> int:
        """The number of components."""
        return len(self.size)

    @property
    def _parameter_count(self) -> int:
        return self.df

    def log_lik(self) -> float:
        """The log likelihood."""
        return self._log_lik

    def _own_z(self, name: str) -> tuple[CodedRows, Floats]:
        if self._z is None or self._frame.coded is None:
            raise DataError(f"{name} needs the rows, which a saved fit lacks. Use predict(data).")
        return self._frame.coded, self._z

    @property
    def z(self) -> pd.DataFrame:
        """Each row's probability of belonging to each component."""
        rows, z = self._own_z("z")
        return rows.matrix(z.copy(), self.size.index)

    @property
    def cluster(self) -> pd.Series[Any]:
        """Each row's likeliest component, from 1."""
        rows, z = self._own_z("cluster")
        return cluster_column(rows, likeliest(z))

    @property
    def uncertainty(self) -> pd.Series[float]:
        """The probability that a row is not from its cluster's component."""
        rows, z = self._own_z("uncertainty")
        return rows.series(1 - z.max(axis=1), "uncertainty")

    @cached_property
    def _components(self) -> Components:
        means = self.means.to_numpy()
        roots = np.linalg.cholesky(self.covariances.to_numpy().reshape(*means.shape, -1))
        shares = np.asarray(self.proportions)
        return Components.of(shares, means - means[0], roots, np.linalg.inv(roots))

    def _posterior(self, rows: CodedRows) -> Floats:
        # Rows are measured from the first component, so that a large mean costs no digits.
        origin = self._origin + self.means.to_numpy()[0] * self._spread

        def of_block(centred: Floats, _: slice) -> Floats:
            with np.errstate(all="ignore"):
                return self._components.posterior(centred / self._spread[:, None])

        return self._frame.design.layout.map_blocks(rows, origin, of_block, self.g)

    def _predicted_z(self, rows: CodedRows) -> pd.DataFrame:
        return rows.matrix(self._posterior(rows), self.size.index)

    def _predicted_cluster(self, rows: CodedRows) -> pd.Series[Any]:
        return cluster_column(rows, likeliest(self._posterior(rows)))

    def _added_columns(self, rows: CodedRows) -> dict[str, pd.Series[Any]]:
        z = self._own_z("augment")[1] if rows is self._frame.coded else self._posterior(rows)
        doubt = rows.series(1 - z.max(axis=1))
        return cluster_factor(rows, likeliest(z), self.g) | {"_uncertainty": doubt}

    def predict(self, newdata: Data = None, *, type: str = "cluster") -> Any:
        """Each row's ``"cluster"``, or its probabilities ``"z"``; NaN for an incomplete row."""
        if choose("type", type, ("cluster", "z")) == "z":
            return for_each_row(self, newdata, Mixture._predicted_z)
        return for_each_row(self, newdata, Mixture._predicted_cluster)

    def augment(self, newdata: Data = None) -> Any:
        """The data, or new data, with ``_cluster`` and ``_uncertainty``."""
        return augmented(self, newdata, Mixture._added_columns)

    def tidy(self) -> pd.DataFrame:
        """A row for each component: its ``size``, its ``proportion`` and its means."""
        parts = [self.size.to_frame(), self.proportions.to_frame(), self.means.add_prefix("mean_")]
        return pd.concat(parts, axis=1).reset_index(names="component")

    @property
    def _best_bic(self) -> float:
        return float(np.nanmax(self.bic_table))

    def glance(self) -> pd.DataFrame:
        """One row. Its ``bic`` is mclust's, as in `bic_table`."""
        row = {"model": self.model_name, "g": self.g, "bic": self._best_bic, "icl": self.icl}
        return pd.DataFrame([row | {"log_lik": self._log_lik, "df": self.df, "nobs": self.nobs}])

    def plot(
        self,
        kind: str = "classification",
        *,
        ellipse: float = False,
        alpha: float | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the search, or the rows: on their first two principal components if need be.

        Parameters
        ----------
        kind
            ``"classification"``, ``"uncertainty"`` or ``"bic"``.
        ellipse
            True, or a level such as 0.9: the normal ellipse that holds that share of each group.
        alpha
            The opacity of the points.
        ax
            The axes to draw on.
        """
        from mvformula.plots.mixtures import bic_curves, uncertainty
        from mvformula.plots.scores import clusters

        if choose("kind", kind, ("classification", "uncertainty", "bic")) == "bic":
            return bic_curves(self.bic_table, ax=ax)
        z, names = self._own_z("A plot of the rows")[1], self.means.columns
        columns = finite_columns(self._frame.design, self._frame.rows("A plot of the rows"))
        points = (columns.T - self._origin) / self._spread
        if kind == "uncertainty":
            return uncertainty(points, 1 - z.max(axis=1), names, alpha=alpha, ax=ax)
        return clusters(
            points, likeliest(z) + 1, names, centers=self.means, ellipse=ellipse, alpha=alpha, ax=ax
        )

    def _blocks(self) -> list[Block]:
        return [
            Text(f"'Mclust' model object: ({self.model_name},{self.g})"),
            BLANK,
            Vector(PARTS.split(), title="Available components:", quote=True),
        ]

    def summary(self, parameters: bool = False, classification: bool = True) -> Printout:
        """The model and its criteria, the clusters' sizes, and on request the estimates."""
        title = "Gaussian finite mixture model fitted by EM algorithm"
        kind = (MODELS | ONE_COLUMN | ONE_COMPONENT)[self.model_name]
        model = f"Mclust {self.model_name} ({kind}) model with {self.g} component"
        criteria = [[self._log_lik, self.nobs, self.df, self._best_bic, self.icl]]
        blocks: list[Block] = [
            Text("-" * len(title)),
            Heading(title),
            Text("-" * len(title)),
            BLANK,
            Text(textwrap.fill(f"{model}{'s' * (self.g > 1)}:", 79)),
            BLANK,
            Table(pd.DataFrame(criteria, [""], ["log-likelihood", "n", "df", "BIC", "ICL"])),
        ]
        if flag("classification", classification):
            blocks += [BLANK, Vector.of(self.size, title="Clustering table:")]
        if flag("parameters", parameters):
            blocks += [BLANK, Vector.of(self.proportions, title="Mixing probabilities:"), BLANK]
            blocks += self._parameter_blocks()
        return Printout([*blocks, *dropped_blocks(self._frame.dropped)])

    def _parameter_blocks(self) -> list[Block]:
        means, covariances = self.means, self.covariances
        if means.shape[1] == 1:
            names = means.index if self.g > 1 else None
            return [
                Vector(means.to_numpy().ravel(), names, title="Means:"),
                BLANK,
                Vector(covariances.to_numpy().ravel(), names, title="Variances:"),
            ]
        return [
            Table(means.to_numpy().T, means.columns, title="Means:"),
            BLANK,
            Text("Variances:"),
            *(Table(covariances.loc[k], title=f"[,,{k}]") for k in means.index),
        ]


def likeliest(z: Floats) -> Ints:
    """Each row's component, from 0; -1 for a row too far out to have one."""
    return np.where(np.isnan(z[:, 0]), -1, z.argmax(axis=1))
