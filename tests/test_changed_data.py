"""What is computed from the rows after a fit is right or refused, whatever befalls the data."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import mvformula as mv
from mvformula.core.frame import model_frame
from mvformula.sources import fingerprint

NAMES = ["y", "x", "z", "w"]


def numbers(height=3000, order="F"):
    return np.asarray(np.random.default_rng(0).uniform(1, 2, (height, 4)), order=order)


def halves(array):
    return [SHARING["polars"](part) for part in np.array_split(array, 2)]


SHARING = {
    "pandas": lambda array: pd.DataFrame(array, columns=NAMES, copy=False),
    "polars": lambda array: pl.DataFrame(dict(zip(NAMES, array.T, strict=True))),
    "arrow": lambda array: pa.table(list(array.T), NAMES),
    "series": lambda array: {
        name: pd.Series(column, copy=False) for name, column in zip(NAMES, array.T, strict=True)
    },
}
USES = [
    lambda fit: fit.residuals,
    lambda fit: fit.hatvalues(),
    lambda fit: fit.vcov("HC3"),
    lambda fit: fit.update(". ~ . + z").coefficients,
    lambda fit: pickle.loads(pickle.dumps(fit)).residuals,
]
CHANGES = {
    "one cell": lambda array: array[1501:1502, 1].fill(1.5),
    "one response": lambda array: array[1501:1502, 0].fill(np.nan),
    "units": lambda array: np.multiply(array, 2, out=array),
    "order": lambda array: np.random.default_rng(1).shuffle(array),
}


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(fingerprint, "SMALL_BYTES", 0)


def assert_right_or_refused(use, fit, expected):
    try:
        found = use(fit)
    except mv.DataError as refusal:
        assert "changed since the fit" in str(refusal)
    else:
        assert_allclose(found, expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("table", [*SHARING.values(), halves], ids=[*SHARING, "list"])
def test_overwritten_memory(size, table, change):
    array = numbers()
    expected = [use(mv.lm("y ~ x", table(array))) for use in USES]
    fits = [mv.lm("y ~ x", table(array)) for _ in USES]
    CHANGES[change](array)
    for use, fit, right in zip(USES, fits, expected, strict=True):
        assert_right_or_refused(use, fit, right)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ log(x) + offset(z)"])
def test_any_cell_of_a_frame_of_rows_is_watched(size, order, formula):
    for column in range(4):
        array = numbers(order=order)
        role = mv.lm(formula, SHARING["pandas"](array))._frame.recipe.role
        frame = model_frame(formula, SHARING["pandas"](array), role, weights="w")
        before = array[:, column].copy()
        array[1501, column] = 1.5
        name = NAMES[column]
        assert_right_or_refused(
            lambda x, name=name: x.data("This").column(name).values, frame, before
        )


@pytest.mark.parametrize(
    "formula", ["y ~ x * g + offset(z)", "cbind(y, z) ~ 0 + g + time + single", "y ~ still + x"]
)
def test_unchanged_rows_are_never_refused(size, formula):
    table = SHARING["pandas"](numbers()).assign(g=pd.Categorical(list("abc") * 1000), still=1e7)
    table = table.assign(time=1.7e12 + table["x"], single=(table["w"] + 1e3).astype("float32"))
    table.loc[5, "y"] = np.nan
    for weights in (None, "floor(3 * (w - 1)) * 1e6"):
        assert len(mv.lm(formula, table, weights=weights).fitted_values) == 2999


def test_assigning_to_a_table_changes_no_result():
    table = pd.DataFrame(numbers(), columns=NAMES)
    expected, fit = mv.lm("y ~ x", table.copy()), mv.lm("y ~ x", table)
    table.loc[3, "x"] = 9.0
    table["y"] *= 2
    residuals = fit.residuals
    residuals.iloc[0] = 9.0
    assert_frame_equal(fit.augment(), expected.augment())
    assert_allclose(fit.residuals, expected.residuals)


@pytest.mark.parametrize("table", SHARING.values(), ids=SHARING)
def test_a_generator_may_use_one_buffer(table):
    array = numbers(100)
    array[:30, 1] = np.nan  # so that blocks are read ahead

    def blocks():
        buffer = np.empty((20, 4), order="F")
        for part in np.split(array, 5):
            buffer[:] = part
            yield table(buffer)

    for method in (mv.lm, mv.glm):
        fit = method("y ~ x", table(array))
        assert_allclose(method("y ~ x", blocks()).coefficients, fit.coefficients)
    assert_allclose(fit.augment(blocks()), fit.augment(table(array)))


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(x=-table["x"], y=-table["y"]),
        lambda table: table.assign(x=table["x"].to_numpy()[::-1]),
        lambda table: table.assign(g=np.roll(table["g"], 1)),
        lambda table: table[1:],
    ],
)
def test_a_rewritten_dask_source_is_refused(tmp_path, change):
    table = pd.DataFrame(numbers(60), columns=NAMES).assign(g=list("abc") * 20)
    table.to_csv(path := tmp_path / "rows.csv")
    fit = mv.lm("y ~ x + g", dd.from_map(pd.read_csv, [path]))
    expected = fit.vcov("HC3")
    table[::-1].to_csv(path)  # Dask's shuffles give the same rows in no fixed order.
    assert_allclose(fit.vcov("HC3"), expected)
    change(table).to_csv(path)
    for use in USES:
        with pytest.raises(mv.DataError, match="changed since the fit"):
            use(fit)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("column", [0, 70, 119])
def test_a_long_wide_array_is_shared_and_watched(order, column, copy_on_write):
    array = np.asarray(np.random.default_rng(0).normal(size=(6000, 120)), order=order)
    table = pd.DataFrame(array, copy=False).add_prefix("x")
    table.insert(60, "y", array.sum(axis=1) + np.arange(6000) % 3)
    fit = mv.lm("y ~ .", table)
    apart = mv.lm("y ~ .", {name: values.to_numpy() for name, values in table.items()})
    assert_allclose(fit.coefficients, apart.coefficients)
    assert all(np.shares_memory(x, array) for (x,) in fit._frame.coded.numbers.values())
    array[1501, column] = 9
    with pytest.raises(mv.DataError, match="changed since the fit"):
        fit.hatvalues()
