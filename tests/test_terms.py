"""What a fit says of its terms: aliases, full coefficients, tables, doses and added variables."""

import numpy as np
import pytest
from models import simulated
from numpy.testing import assert_allclose

import mvformula as mv

DATA = simulated()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_an_aliased_column_is_its_combination_in_any_units(unit):
    fit = mv.lm("a ~ b + c + d + total", DATA.assign(total=(DATA.b - DATA.d / 7 + 2) * unit))
    assert_allclose(fit.alias().complete.loc["total"], np.array([2, 1, 0, -1 / 7]) * unit)
    assert fit.alias().complete.loc["total", "c"] == 0


@pytest.mark.parametrize("contrast", ["contr.treatment", "contr.sum", "contr.poly"])
def test_full_coefficients_add_up_to_the_fitted_values(contrast):
    fit = mv.lm("a ~ two * g + b:g", DATA, contrasts={"g": contrast})
    full = fit.dummy_coef()
    total = full["(Intercept)"].iloc[0] + DATA.two.map(full["two"]) + DATA.g.map(full["g"])
    total += (DATA.two + ":" + DATA.g).map(full["two:g"]) + DATA.b * DATA.g.map(full["g:b"])
    assert_allclose(total, fit.fitted_values)


def test_the_means_of_the_highest_term_are_those_of_the_cells():
    tables = mv.aov("a ~ two * g", DATA).model_tables("means")
    assert_allclose(tables["two:g"], DATA.groupby(["two", "g"]).a.mean())
    assert tables.grand_mean == pytest.approx(DATA.a.mean())


def test_a_dose_predicts_its_response():
    fit = mv.glm("I(a > 11) ~ b", DATA, family="binomial(cloglog)")
    doses = fit.dose_p(p=[0.1, 0.9]).table
    found = fit.predict({"b": doses["Dose"].to_numpy()}, se_fit=True)
    assert_allclose(fit.family.link.inverse(found["fit"].to_numpy()), [0.1, 0.9])
    assert_allclose(found["se_fit"] / fit.coefficients["b"], doses["SE"])


@pytest.mark.parametrize("intercept", ["1", "0"])
def test_added_variables_are_the_residuals_on_the_other_columns(intercept):
    fit = mv.lm(f"a ~ {intercept} + g + b + c", DATA, weights="d")
    points = fit.plot("added", terms="b").axes[0].lines[0].get_xydata()
    others = mv.lm(f"cbind(b, a) ~ {intercept} + g + c", DATA, weights="d")
    assert_allclose(np.sort(points, axis=0), np.sort(others.residuals, axis=0), atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mv.aov("a ~ g + b", DATA).model_tables(), "for factors, and not 'b'"),
        (lambda: mv.aov("a ~ two", DATA[1:]).model_tables(se=True), "differ in size"),
        (lambda: mv.glm("two ~ b", DATA, family="binomial").dose_p(p=1), "between 0 and 1"),
        (lambda: mv.glm("a ~ b", DATA).dose_p(cf=[1, 1]), "two coefficients"),
        (lambda: mv.lm("a ~ 1", DATA).plot("added"), "no column to plot"),
        (lambda: mv.lm("a ~ g + b", DATA).emmeans("g", cov_reduce="b ~ g"), "with at="),
        (lambda: mv.roc_test("two ~ a + log(a)", DATA), "the same in every row"),
        (lambda: mv.dist(DATA, method="gower", weights=[1, 2]), "each of the 7 variables"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(mv.Error, match=message):
        call()


def test_gowers_weights_are_saved_and_count_as_repeated_columns(tmp_path):
    mv.dist("~ a + g", DATA, method="gower", weights={"g": 1, "a": 2}).save(tmp_path / "d.mvf")
    repeated = mv.dist("~ a + I(a) + g", DATA, method="gower")
    assert_allclose(mv.load(tmp_path / "d.mvf").condensed(), repeated.condensed())
    assert_allclose(mv.hclust(mv.load(tmp_path / "d.mvf")).height, mv.hclust(repeated).height)
