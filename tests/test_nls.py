"""Nonlinear least squares: derivatives, starts, profiles and failures."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mvformula as mv
from mvformula.core.frame import model_frame
from mvformula.formula import roles, slopes

X = np.linspace(0.2, 10, 40)
NOISE = np.random.default_rng(0).normal(0, 0.02, 40)
DECAY = pd.DataFrame({"x": X, "y": 2 * np.exp(-0.3 * X) + NOISE})
CURVE, START = "y ~ a * exp(b * x)", {"a": 1, "b": -0.1}


@pytest.mark.parametrize(
    "right",
    [
        *(f"a * {name}(b * x)" for name in slopes.FUNCTIONS),
        "(a + x)^b / (b - x - 1) * a",
        "ifelse(x < 3, a * x, b^2) + pmax(a, b * x)",
        "a * log(x + b, 2)",
    ],
)
def test_derivatives_agree_with_differences(right):
    frame = model_frame(f"y ~ {right}", DECAY, roles.NONLINEAR)
    rows, b = frame.rows(), np.array([1.5, 0.25])
    found = slopes.derivatives(frame.recipe, slopes.row_blocks(rows)[0], b)
    expected = [(rows.curve(b + h) - rows.curve(b - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(found, [rows.curve(b), *expected], rtol=1e-6, atol=1e-8)


def test_a_straight_line_is_lm():
    weights = np.append(0, X[1:])
    ours = mv.nls("y ~ a + b * x", DECAY, start=START, weights=weights)
    line = mv.lm("y ~ x", DECAY, weights=weights)
    np.testing.assert_allclose(ours.summary().coefficients, line.summary().coefficients, rtol=1e-7)
    np.testing.assert_allclose(ours.confint(), line.confint(), rtol=1e-7)
    assert (ours.nobs, ours.bic()) == pytest.approx((39, line.bic()))
    for interval in ("confidence", "prediction"):
        expected = line.predict(
            DECAY, interval=interval, **{"weights": np.ones(40)} if interval == "prediction" else {}
        )
        np.testing.assert_allclose(ours.predict(DECAY, interval=interval), expected, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    ("model", "curve", "b"),
    [
        ("SSlogis(x, p, q, r)", lambda x, p, q, r: p / (1 + np.exp((q - x) / r)), (3, 5, -1)),
        (
            "SSfpl(x, p, q, r, s)",
            lambda x, p, q, r, s: p + (q - p) / (1 + np.exp((r - x) / s)),
            (4, 1, 5, 1),
        ),
        ("SSmicmen(x, K = q, p)", lambda x, p, q: p * x / (q + x), (2, 3)),
        (
            "SSasymp(x, p, q, r)",
            lambda x, p, q, r: p + (q - p) * np.exp(-np.exp(r) * x),
            (2, 5, -1),
        ),
        ("SSgompertz(x, p, q, r)", lambda x, p, q, r: p * np.exp(-q * r**x), (2, 8, 0.6)),
    ],
)
def test_self_starting_curves_recover_exact_data(model, curve, b, unit):
    fit = mv.nls(f"y ~ {model}", {"x": X, "y": unit * curve(X, *b)})
    np.testing.assert_allclose(fit.fitted_values, unit * curve(X, *b), rtol=1e-8)
    assert fit.coefficients["p"] == pytest.approx(unit * b[0])


def test_blocks_and_outside_functions_give_the_same_fit(monkeypatch):
    whole = mv.nls(CURVE, DECAY, start=START).tidy()
    monkeypatch.setattr(slopes, "BLOCK_ROWS", 7)
    monkeypatch.setattr("mvformula.regression.nls_search.PILOT_ROWS", 10)
    pd.testing.assert_frame_equal(mv.nls(CURVE, DECAY, start=START).tidy(), whole)
    env = {"f": lambda x, a, b: a * np.cumprod(np.exp(b * np.diff(x, prepend=0)))}
    outside = mv.nls("y ~ f(x, a, b)", DECAY, start={"a": 1, "b": 1e-14}, env=env)
    pd.testing.assert_frame_equal(outside.tidy(), whole)


def test_a_power_of_zero_has_no_slope():
    data = {"x": np.append(0, X), "y": np.append(0, 2 * np.sqrt(X))}
    fit = mv.nls("y ~ a * x^b", data, start={"a": 1, "b": 1})
    assert fit.coefficients.tolist() == pytest.approx([2, 0.5])


def test_profile_limits_are_where_the_f_test_rejects():
    fit = mv.nls(CURVE, DECAY, start=START)
    for b in fit.confint("b", 0.9).to_numpy()[0]:
        held = mv.nls(CURVE, DECAY, start={"a": 1}, env={"b": b})
        assert held.anova(fit)["F value"].iloc[1] == pytest.approx(stats.f.ppf(0.9, 1, 38), 1e-3)


def test_a_limit_that_the_profile_never_reaches_is_nan():
    data = {"x": X, "y": X / (1 + X / 40) + 30 * NOISE}
    low, high = mv.nls("y ~ SSmicmen(x, top, half)", data).confint("half").iloc[0]
    assert low > 0 and np.isnan(high)


def test_update_keeps_the_arithmetic():
    fit = mv.nls(CURVE, DECAY, start=START)
    fewer = mv.nls(CURVE, DECAY[DECAY.x > 1], start=START)
    assert fit.update(subset="x > 1").deviance == pytest.approx(fewer.deviance)
    larger = fit.update(". ~ . + c", start=START | {"c": 0})
    assert larger.formula == "y ~ (a * exp(b * x)) + c" and larger.deviance < fit.deviance


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a * b * x", {"start": START}, "singular gradient.*'b'"),
        ("y ~ a * log(b * x)", {"start": START}, "missing or infinite at a = 1, b = -0.1"),
        (CURVE, {"start": {"a": 50, "b": 1}, "maxiter": 2}, "did not converge"),
        ("exp(x) ~ SSmicmen(x, a, b) + 0", {}, "start must"),
        ("x ~ SSmicmen(x, a, b)", {}, "singular|did not converge"),
        (CURVE, {"start": [1, 2]}, "start must"),
        (CURVE, {"start": {"a": 1}}, "no column 'b'"),
        (CURVE, {"start": {"a": 1, "b": np.nan}}, "missing"),
        (CURVE, {"start": START | {"c": 1}}, "no parameter 'c'"),
        (CURVE, {"start": START, "subset": [0]}, "2 parameters need"),
        ("y ~ a * x + b * c(1, 2, 3)", {"start": START}, "each row|values|length"),
        ("y ~ SSlogis(x, a, b)", {}, "Write SSlogis"),
        ("y ~ SSlogis(x * 0, a, b, c)", {}, "distinct values"),
    ],
)
def test_failure_is_an_error(formula, options, message):
    with pytest.raises(mv.Error, match=message):
        mv.nls(formula, DECAY, **options)


def test_a_parameter_for_each_level(tmp_path):
    data = DECAY.assign(g=np.tile(["v", "u"], 20))
    fit = mv.nls("y ~ a[g] * exp(b[1] * x) + b[2]", data, start={"a": [1, 1], "b": [-0.1, 0]})
    written = "y ~ ifelse(g == 'u', a1, a2) * exp(b1 * x) + b2"
    expected = mv.nls(written, data, start={"a1": 1, "a2": 1, "b1": -0.1, "b2": 0})
    pd.testing.assert_frame_equal(fit.update().tidy(), expected.tidy())
    fit.save(tmp_path / "fit.mvf")
    assert mv.load(tmp_path / "fit.mvf").predict(data[:1])[0] == pytest.approx(
        expected.predict()[0]
    )
    assert fit.cross_validate(3, seed=1).rmse == pytest.approx(
        expected.cross_validate(3, seed=1).rmse
    )
    with pytest.raises(mv.Error, match="needs 2 values"):
        mv.nls("y ~ a[g] * x", data, start={"a": [1, 1, 1]})


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_a_limit_that_holds_gives_the_fit_with_that_value(unit):
    data, start = DECAY.assign(y=DECAY.y * unit), {"a": unit, "b": -0.1}
    fit = mv.nls(CURVE, data, start=start, lower=[0, -0.25])
    held = mv.nls("y ~ a * exp(-0.25 * x)", data, start={"a": unit})
    assert fit.coefficients["b"] == -0.25 and "b is at a limit" in str(fit.summary())
    assert fit.coefficients["a"] == pytest.approx(held.coefficients["a"])
    assert np.isnan(fit.confint().loc["b"].iloc[0])
    assert fit.update(subset="x > 1").coefficients["b"] == -0.25
    free = mv.nls(CURVE, data, start=start)
    for loose in (fit.update(lower=None), fit.update(lower={"b": -1}, upper=100 * unit + 1)):
        assert loose.coefficients.tolist() == pytest.approx(free.coefficients.tolist())
        assert not loose.notes


def test_limits_and_linear_parameters_are_saved_and_refitted(tmp_path):
    options = {"start": {"b": -0.1}, "algorithm": "plinear", "upper": {".lin": 1.8}}
    fit = mv.nls("y ~ exp(b * x)", DECAY, **options)
    written = mv.nls(CURVE, DECAY, start=START, upper={"a": 1.8})
    fit.save(tmp_path / "fit.mvf")
    loaded = mv.load(tmp_path / "fit.mvf")
    assert loaded.predict(DECAY).tolist() == pytest.approx(written.fitted_values.tolist())
    assert loaded.update(data=DECAY[1:]).coefficients[".lin"] == 1.8
    assert fit.cross_validate(4, seed=1).rmse == pytest.approx(
        written.cross_validate(4, seed=1).rmse
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lower": [1, 2, 3]}, "one for each of 'a', 'b'"),
        ({"lower": {"c": 0}}, "A name in lower"),
        ({"lower": 1, "upper": 0}, "leave it no value"),
        ({"upper": [np.nan, 1]}, "leave it no value"),
        ({"algorithm": "newton"}, "algorithm must be"),
    ],
)
def test_wrong_limits(options, message):
    with pytest.raises(mv.Error, match=message):
        mv.nls(CURVE, DECAY, start=START, **options)
