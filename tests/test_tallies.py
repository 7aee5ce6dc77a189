"""Sums by level give the scatter that writing out the design gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvformula as mv
from mvformula.core.reducer import Reducer
from mvformula.core.tallies import Tallies
from mvformula.numerics.reduction import scatter_of


def simulated(rows=70_000):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "z", "y"])
    levels = {name: pd.Categorical(rng.integers(k, size=rows)) for name, k in (("a", 30), ("b", 4))}
    return data.assign(**levels, x=data.x + 1e6, w=rng.integers(3, size=rows))


@pytest.mark.parametrize(
    "terms", ["x + a + b", "a * b", "z * a + poly(x, 2) * ordered(b)", "z:b + C(a, contr.sum)"]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_equal_to_the_whole_design(terms, weighted, monkeypatch):
    monkeypatch.setattr("mvformula.numerics.group_sums.MANY_CELLS", 20)
    fit = mv.lm(f"y ~ {terms}", simulated(), subset="z > -2")
    layout, frame = fit._frame.design.layout, fit._frame.coded
    weights = frame.take(simulated().w.to_numpy(float)) if weighted else None
    rows = np.flatnonzero(weights) if weighted else np.arange(frame.count)
    columns = np.vstack([layout.columns(frame), *frame.responses])[:, rows]
    expected = scatter_of(columns, weights[rows] if weighted else None)
    found = Tallies(layout, frame).scatter(
        rows if weighted else frame.count, frame.responses, weights
    )
    sizes = np.outer(expected.spread, expected.spread)
    assert found.count == expected.count
    assert_allclose(found.mean_minus(expected) / expected.spread, 0, atol=1e-13)
    assert_allclose(found.cross_products / sizes, expected.cross_products / sizes, atol=1e-11)


def test_gaps_and_aliasing_change_no_other_coefficient():
    data = simulated().assign(c=lambda x: x.b)
    data.loc[7, "z"] = np.nan
    plain, aliased = mv.lm("y ~ z + a + b", data), mv.lm("y ~ z + a + b + c", data)
    assert Reducer(plain._frame.design.basis, plain._frame.coded).tallies is not None
    assert plain.nobs == len(data) - 1
    assert_allclose(aliased.coefficients.dropna(), plain.coefficients, rtol=1e-8)


@pytest.mark.parametrize(("terms", "rank"), [("c + x + a", 31), ("z + a * b", 119)])
@pytest.mark.parametrize("weighted", [False, True])
def test_nested_factors_and_empty_cells_keep_to_sums(terms, rank, weighted):
    data = simulated().assign(c=lambda x: x.a.cat.codes.floordiv(7).astype(str))
    data = data[(data.b != 0) | ~data.a.isin([0, 5])]
    data = data.assign(w=np.exp(data.z) if weighted else 1.0)
    fit = mv.lm(f"y ~ {terms}", data, weights="w")
    layout, frame = fit._frame.design.layout, fit._frame.coded
    expected = scatter_of([*layout.columns(frame), *frame.responses], frame.weights)
    found = Tallies(layout, frame).scatter(frame.count, frame.responses, frame.weights)
    sizes = np.outer(expected.spread, expected.spread) + 1e-9
    assert_allclose(found.cross_products / sizes, expected.cross_products / sizes, atol=1e-11)
    assert_allclose(found.mean_minus(expected), 0, atol=1e-12)
    assert fit.rank == rank
