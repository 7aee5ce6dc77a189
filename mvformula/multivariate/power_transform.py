"""Powers that bring several columns jointly nearest to normal, as car's ``powerTransform``.

Column j becomes (y^l_j - 1) / l_j. With S(l) the residual covariance of the transformed columns,
the powers maximise -n/2 log|S(l)| + sum_j (l_j - 1) sum_i log y_ij (Box and Cox 1964). Yeo and
Johnson (2000) transform 1 + y with the power l where y >= 0, and 1 - y with 2 - l elsewhere.
`numerics.power_likelihood` has the derivatives and Newton's method.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd
from scipy import special

from mvformula.core import frame
from mvformula.core.arguments import one_or_each
from mvformula.core.dependence import explained, full_rank, refuse_few_rows, relations
from mvformula.core.frame import Data, RowOptions, dropped_blocks, refuse_unknown_options
from mvformula.core.htest import HTest
from mvformula.core.measures import plain_variables, sample_in_memory
from mvformula.core.new_rows import open_new_rows
from mvformula.core.result import Result, record
from mvformula.core.sample import Sample
from mvformula.core.storage import without_rows
from mvformula.display.blocks import BLANK, Block, Table, Text, Vector
from mvformula.display.numbers import format_number, format_pvalue, round_to, rounded
from mvformula.display.printable import Printout
from mvformula.errors import DataError, Error, FormulaError, checked_call, choose, proportion
from mvformula.formula import roles
from mvformula.formula.evaluate import evaluate
from mvformula.formula.evaluated import numeric_columns
from mvformula.formula.formula import Formula, is_formula
from mvformula.formula.recipe import prepare
from mvformula.formula.syntax import Node, names_in
from mvformula.numerics.arrays import Floats
from mvformula.numerics.power_likelihood import Likelihood, box_cox
from mvformula.numerics.triangular import independent_columns, inverse
from mvformula.saved import saved
from mvformula.sources.table import DataTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FAMILIES = ("bcPower", "yjPower")
# The first of these within the 95% interval is the rounded power.
CONVENIENT = np.array([1, 0, -1, 0.5, 0.33, -0.5, -0.33, 2, -2])
WALD = 1.96


@checked_call
def power_transform(
    formula: Any, data: Data = None, *, family: str = "bcPower", **rows: Unpack[RowOptions]
) -> PowerTransform:
    """Estimate the powers that make columns jointly normal, by maximum likelihood.

    Each column y becomes (y^lambda - 1) / lambda, or log y where lambda is 0.

    Parameters
    ----------
    formula
        ``"~ a + b"`` or a table alone; or ``"cbind(a, b) ~ group + x"`` to make the residuals of
        that regression normal.
    family
        ``"bcPower"`` is Box and Cox's, for positive values; ``"yjPower"`` is Yeo and Johnson's.
    data, **rows
        As for `lm`.

    Returns
    -------
    PowerTransform

    References
    ----------
    Box and Cox (1964), An analysis of transformations. Yeo and Johnson (2000), A new family of
    power transformations to improve normality or symmetry.

    Examples
    --------
    >>> mv.power_transform(mv.datasets.load("trees")).roundlam.tolist()
    [0.0, 1.0, 0.0]
    """
    refuse_unknown_options(rows)
    choose("family", family, FAMILIES)
    role = roles.RESPONSE if is_formula(formula) and Formula.read(formula).left else roles.POINTS
    sample = sample_in_memory(*prepare(formula, data, role, **rows))
    likelihood = _likelihood_of(sample, family)
    best = likelihood.maximum()
    if best is None:
        raise DataError(
            "The likelihood has no maximum. The rows may be too few, a column may have only two "
            "values, or some power of a column may depend exactly on those of others."
        )
    ratios = []
    for power in (0.0, 1.0):
        null = likelihood.at(np.full(len(best.powers), power))
        if null is None:
            raise DataError(
                "The columns or their logarithms depend on one another, as when one is the product "
                "of others, so the likelihood has no maximum. Leave that one out of the formula."
            )
        ratios.append(2 * float(null.value - best.value))
    return powers_of(sample, family, best.powers, best.hessian, float(best.value), tuple(ratios))


def powers_of(
    sample: Sample,
    family: str,
    powers: Floats,
    information: Floats,
    minimum: float,
    ratios: tuple[float, ...],
) -> PowerTransform:
    names, covariance = _names_of(sample), np.asarray(np.linalg.inv(information), np.float64)
    errors = np.sqrt(covariance.diagonal())
    within = np.abs(powers[:, None] - CONVENIENT) <= WALD * errors[:, None]
    convenient = np.where(within.any(axis=1), CONVENIENT[within.argmax(axis=1)], powers)
    estimates = pd.Series(powers, names), pd.Series(errors, names), pd.Series(convenient, names)
    return PowerTransform(*estimates, family, covariance, minimum, ratios, sample)


def _ratio_test(sample: Sample, powers: Floats, ratio: float) -> PowerTest:
    ratio, names = max(0.0, ratio), _names_of(sample)
    return PowerTest(
        "Likelihood ratio test of transformation parameters",
        ", ".join(names),
        {"LRT": ratio},
        {"df": len(powers)},
        float(special.chdtrc(len(powers), ratio)),
        nobs=sample.count,
        dropped=sample.dropped,
        extras={"powers": tuple(powers.tolist()), "df": len(powers)},
    )


def _names_of(sample: Sample) -> tuple[str, ...]:
    design = sample.design
    return (design.responses if all(design.responses) else design.response_names) or design.names


def _expressions(sample: Sample) -> list[Node]:
    """The expressions that are transformed."""
    recipe = sample.recipe
    if recipe.response is not None:
        return [recipe.response]
    return [recipe.variables[at] for at in plain_variables(recipe)]


def _own_values(sample: Sample) -> Floats:
    rows = sample.rows("Transforming the fit's own data")
    if rows.responses:
        return np.array(rows.responses, dtype=float)
    return sample.design.layout.columns(rows)


def _refuse_not_positive(values: Floats, names: tuple[str, ...]) -> None:
    for name, row in zip(names, values, strict=True):
        if count := np.count_nonzero(row <= 0):
            raise DataError(
                f"Box-Cox powers need positive values, and '{name}' is zero or negative in "
                f"{count:,} of the rows. Add a constant, or use family='yjPower'."
            )


def _predictors(sample: Sample) -> Floats:
    """Ones, then the independent predictors whitened. Responses that they explain are refused."""
    design, scatter, names = sample.design, sample.scatter, _names_of(sample)
    ones = np.ones((1, sample.count))
    if not design.responses:
        plain_variables(design.recipe)
        refuse_few_rows(sample.count, 2 * len(names) + 1, len(names))
        full_rank(scatter, names)
        return ones
    if not design.intercept or design.recipe.terms.offsets:
        raise FormulaError("A power transformation needs a model with an intercept and no offset.")
    width = len(design.names)
    kept, factor = independent_columns(scatter.factor, scatter.noise[:width])
    refuse_few_rows(sample.count, 2 * len(names) + 1 + len(kept), len(names))
    found = relations(scatter.factor, scatter.noise, scatter.mean)
    if found := [relation for relation in found if relation.column >= width]:
        raise DataError(f"The covariance is singular: {explained(found, design.names + names)}.")
    whitening = np.zeros((width, len(kept)))
    whitening[kept] = inverse(factor[: len(kept), : len(kept)]) * np.sqrt(sample.count)
    rows = design.layout.times(sample.rows(), whitening, scatter.mean[:width])
    return np.vstack([ones, rows.T])


def _likelihood_of(sample: Sample, family: str) -> Likelihood:
    values = _own_values(sample)
    if family == "bcPower":
        _refuse_not_positive(values, _names_of(sample))
    return Likelihood.of(values, _predictors(sample), family == "yjPower")


def _transformed(values: Floats, names: tuple[str, ...], family: str, powers: Floats) -> Floats:
    with np.errstate(over="ignore"):
        if family == "bcPower":
            _refuse_not_positive(values, names)
            return box_cox(np.log(values), powers)
        logs = np.log1p(np.abs(values))
        return np.where(values < 0, -box_cox(logs, 2 - powers), box_cox(logs, powers))


def _transformed_block(
    sample: Sample, family: str, powers: Floats, block: DataTable
) -> pd.DataFrame:
    names = _names_of(sample)
    values = (
        evaluate(x, block.column, sample.recipe.functions).value for x in _expressions(sample)
    )
    columns = [
        column
        for name, value in zip(names, values, strict=False)
        for column in numeric_columns(value, name, "As in the fit, each column")
    ]
    changed = _transformed(np.array(columns, dtype=float), names, family, powers)
    return pd.DataFrame(changed.T, block.index, pd.Index(names), copy=False)


@saved("power_test")
@record
class PowerTest(HTest):
    """The likelihood ratio test of given ``powers``, printed as car prints it."""

    def _blocks(self) -> list[Block]:
        powers = " ".join(format_number(round_to(power, 2), 15) for power in self.powers)
        shown = 1 - (1 - self.p_value)  # car prints the complement of the lower tail
        cells = [format_number(self.statistic), str(self.df), format_pvalue(shown, 5)]
        values, label = [self.statistic, self.df, self.p_value], f"LR test, lambda = ({powers})"
        return [Table([values], [label], ["LRT", "df", "pval"], cells=[cells])]


@saved("power_transform")
@record
class PowerTransform(Result):
    """Estimated powers. `power_transform` returns it."""

    lambda_: pd.Series[float]
    """The maximum likelihood estimates."""
    std_error: pd.Series[float]
    """Of the powers, from the curvature of the likelihood."""
    roundlam: pd.Series[float]
    """The most convenient power within each 95% interval, or else the estimate."""
    family: str
    """``"bcPower"`` or ``"yjPower"``."""
    _covariance: Floats
    _minimum: float
    """Of the negative log likelihood, less a constant."""
    _likelihood_ratios: tuple[float, ...]
    """The test statistics for all powers 0, and for all 1."""
    _frame: Sample

    nobs = frame.nobs
    formula = frame.formula

    @property
    def _variables(self) -> list[str]:
        return list(self.lambda_.index)

    @property
    def _powers(self) -> Floats:
        return np.asarray(self.lambda_, np.float64)

    def vcov(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return pd.DataFrame(self._covariance, self.lambda_.index, self.lambda_.index, copy=True)

    def test_transform(self, lambda_: Any = 1) -> PowerTest:
        """The likelihood ratio test of one power for all the variables, or of one for each."""
        powers = one_or_each(lambda_, self._variables, "lambda_")
        for power, ratio in enumerate(self._likelihood_ratios):
            if np.all(powers == power):
                return _ratio_test(self._frame, powers, ratio)
        self._frame.rows("A test of other powers")
        point = _likelihood_of(self._frame, self.family).at(powers)
        if point is None:
            raise DataError("At these powers the columns overflow, or depend on one another.")
        return _ratio_test(self._frame, powers, 2 * (point.value - self._minimum))

    def transform(self, newdata: Data = None, lambda_: Any = None) -> Any:
        """The transformed columns, of new data or of the rows used.

        Parameters
        ----------
        newdata
            Data with the columns that were transformed. A gap stays a gap.
        lambda_
            Other powers than the estimates, such as ``fit.roundlam``.
        """
        powers = (
            self._powers if lambda_ is None else one_or_each(lambda_, self._variables, "lambda_")
        )
        sample = self._frame
        if newdata is None:
            values = _transformed(_own_values(sample), _names_of(sample), self.family, powers)
            return sample.rows().matrix(values.T, _names_of(sample))
        inputs = list(
            dict.fromkeys(name for node in _expressions(sample) for name in names_in(node))
        )
        work = partial(_transformed_block, without_rows(sample), self.family, powers)
        return open_new_rows(sample.design, newdata).map(inputs, work)

    def predict(self, newdata: Data = None) -> Any:
        """`transform` at the estimates."""
        return self.transform(newdata)

    def augment(self, newdata: Data = None) -> Any:
        """The rows used, or new ones, with each transformed column as ``_name``."""
        if newdata is None:
            rows = self._frame.rows("augment() without new data")
            return rows.augmented({f"_{name}": x for name, x in self.transform().items()})
        source = open_new_rows(self._frame.design, newdata)
        return source.map(source.names, without_rows(self)._beside)

    def _beside(self, block: DataTable) -> pd.DataFrame:
        added = _transformed_block(self._frame, self.family, self._powers, block).add_prefix("_")
        return block.to_pandas().assign(**{str(name): x.array for name, x in added.items()})

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Each power with its standard error, Wald interval and rounded value."""
        errors = self.std_error.to_numpy()
        margin = special.ndtri((1 + proportion("level", level)) / 2) * errors
        return pd.DataFrame(
            {"term": self._variables, "estimate": self._powers, "std_error": errors}
            | {"conf_low": self._powers - margin, "conf_high": self._powers + margin}
            | {"rounded": self.roundlam.to_numpy()}
        )

    def glance(self) -> pd.DataFrame:
        """The test that no transformation is needed."""
        test = self.test_transform(1)
        row = {"statistic": test.statistic, "p_value": test.p_value, "df": test.df}
        return pd.DataFrame([row | {"nobs": self.nobs}])

    def plot(self, kind: str = "powers", *, ax: Axes | None = None) -> Figure:
        """The ``"powers"`` with their intervals, or ``"pairs"`` of the transformed columns."""
        from mvformula.plots import estimates, scores

        names, table = self._variables, self.tidy()
        if choose("kind", kind, ("powers", "pairs")) == "powers":
            bounds = table["conf_low"], table["conf_high"]
            return estimates.intervals(
                self._powers, *bounds, names, reference=1, xlabel="Power", ylabel="Variable", ax=ax
            )
        if ax is not None:
            raise Error("A plot of pairs has several panels, so it cannot be drawn on one ax.")
        return scores.pairs(self.transform().dropna(), names)

    def summary(self) -> Printout:
        """car's table of the powers, and its likelihood ratio tests."""
        many, margin = len(self._powers) > 1, WALD * self.std_error.to_numpy()
        columns = [
            self._powers,
            self.roundlam.round(2),
            self._powers - margin,
            self._powers + margin,
        ]
        headings = ["Est Power", "Rounded Pwr", "Wald Lwr Bnd", "Wald Upr Bnd"]
        title = "Transformations to Multinormality" if many else "Transformation to Normality"
        table = rounded(np.array(columns).T, 4)
        blocks: list[Block] = [
            Table(table, self._variables, headings, title=f"{self.family} {title} ")
        ]
        are, test = "parameters are" if many else "parameter is", "Likelihood ratio test that"
        if self.family == "bcPower":
            logs = "all log transformations" if many else "log transformation"
            lines = [
                f"{test} transformation {are} equal to 0\n ({logs})",
                f"{test} no {'transformations are' if many else 'transformation is'} needed",
            ]
        else:
            lines = [f" {test} {'all ' * many}transformation {are} equal to 0"]
        for power, line in enumerate(lines):
            blocks += [BLANK, Text(line), *self.test_transform(power)._blocks()]
        if self._frame.dropped:
            blocks += [BLANK, *dropped_blocks(self._frame.dropped)]
        return Printout(blocks)

    def _blocks(self) -> list[Block]:
        title = f"Estimated transformation parameter{'s' * (len(self._powers) > 1)} "
        return [Vector.of(self.lambda_, title=title)]
