"""lmer against the definitions, computed with the whole covariance matrix of simulated rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvformula as mv
from mvformula.display.abbreviation import abbreviate
from mvformula.mixed import newton, system


def simulated(rows=240, groups=20, seed=0):
    rng = np.random.default_rng(seed)
    g, h, x = rng.integers(groups, size=rows), rng.integers(7, size=rows), rng.normal(size=rows)
    u, w = rng.normal(size=(3, groups)), rng.uniform(0.3, 3, rows)
    y = x + u[0, g] + u[1, g] * x + u[2, g // 3] + np.sin(3 * h) + rng.normal(size=rows) / w**0.5
    f = rng.choice(["a", "b", "c"], rows)
    return pd.DataFrame({"y": y, "x": x, "f": f, "g": g, "h": h, "top": g // 3, "w": w})


TABLE = simulated()


def components(table, terms):
    """The matrix that each variance and covariance multiplies, in the order of `var_corr`."""
    for group, names in terms:
        same = table[group].to_numpy()[:, None] == table[group].to_numpy()
        z = [np.ones(len(table)) if name == "1" else table[name].to_numpy() for name in names]
        yield from (same * np.outer(column, column) for column in z)
        if len(z) == 2:
            yield same * (np.outer(*z) + np.outer(*z[::-1]))
    yield np.diag(1 / table.w)


def deviance(x, y, covariance, reml):
    lower = np.linalg.cholesky(covariance)
    *fixed, residual = np.linalg.qr(np.linalg.solve(lower, np.c_[x, y]), mode="r").diagonal()
    logs = np.log(lower.diagonal()).sum() + reml * np.log(np.abs(fixed)).sum()
    return 2 * logs + residual**2 + (len(y) - reml * len(fixed)) * np.log(2 * np.pi)


STRUCTURES = {
    "(x | g)": [("g", ["1", "x"])],
    "(x || g) + (1 | h)": [("g", ["1"]), ("g", ["x"]), ("h", ["1"])],
    "(x | g) + (1 | top) + (1 | h)": [("g", ["1", "x"]), ("top", ["1"]), ("h", ["1"])],
}


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("random", STRUCTURES)
def test_the_estimates_minimise_the_deviance(random, reml):
    table = simulated(400, 90)
    fit = mv.lmer(f"y ~ x + f + {random}", table, weights="w", reml=reml)
    parts, x = np.array([*components(table, STRUCTURES[random])]), fit.model_matrix().to_numpy()
    values = fit.var_corr().table["vcov"].to_numpy()
    covariance = np.tensordot(values, parts, 1)
    assert_allclose(deviance(x, table.y, covariance, reml), -2 * fit.log_lik(), rtol=1e-11)
    inverse = np.linalg.inv(covariance)
    assert_allclose(fit.vcov(), np.linalg.inv(x.T @ inverse @ x), rtol=1e-8)
    projection = inverse - inverse @ x @ fit.vcov().to_numpy() @ x.T @ inverse
    scores = projection @ table.y.to_numpy()
    slopes = np.tensordot(parts, (projection if reml else inverse) - np.outer(scores, scores))
    assert fit.converged
    assert_allclose(slopes * values / len(table), 0, atol=1e-6)
    assert_allclose(fit.residuals, fit.sigma**2 * scores / table.w, atol=1e-8)
    assert_allclose(fit.hatvalues(), 1 - fit.sigma**2 * projection.diagonal() / table.w, atol=1e-8)


@pytest.mark.parametrize("groups", [20, 90])
def test_kenward_and_rogers_adjustment_allows_for_weights(groups):
    data = simulated(300, groups)
    fit = mv.lmer("y ~ x + f + (x | g)", data, weights="w")
    parts, x = np.array([*components(data, STRUCTURES["(x | g)"])]), fit.model_matrix().to_numpy()
    inverse = np.linalg.inv(np.tensordot(fit.var_corr().table["vcov"].to_numpy(), parts, 1))
    phi, a = fit.vcov().to_numpy(), inverse @ x
    projection = inverse - a @ phi @ a.T
    spread = 2 * np.linalg.inv(np.einsum("iab,jba->ij", *[projection @ parts] * 2))
    bias = np.einsum("ij,iap,jaq->pq", spread, parts @ a, projection @ parts @ a)
    slopes = np.einsum("pa,iab,pb->ip", phi @ a.T, parts, phi @ a.T, optimize=True)
    table = fit.summary(ddf="Kenward-Roger").coefficients
    assert_allclose(table["Std. Error"] ** 2, (phi + 2 * phi @ bias @ phi).diagonal(), rtol=1e-6)
    variances = np.einsum("ip,ij,jp->p", slopes, spread, slopes)
    assert_allclose(table["df"], 2 * phi.diagonal() ** 2 / variances, rtol=1e-5)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e12, 0), (1, 1e8)])
@pytest.mark.parametrize("random", ["(x | g) + (1 | h)", "(x + f | g)"])
def test_units_and_origins_do_not_matter(random, unit, origin):
    fit = mv.lmer(f"y ~ x + f + {random}", TABLE, weights="w")
    moved = {name: TABLE[name] * unit + origin for name in "xy"}
    other = fit.update(data=TABLE.assign(**moved, w=TABLE.w * unit))
    assert other.converged
    assert other.is_singular == fit.is_singular
    assert_allclose(other.residuals / unit, fit.residuals, atol=1e-4)
    assert_allclose(other.anova().table.iloc[:, 2:5], fit.anova().table.iloc[:, 2:5], rtol=1e-4)


def test_groups_far_apart_beside_the_residual():
    table = pd.DataFrame({"g": np.arange(60) // 5, "y": np.sin(np.arange(60) ** 2)})
    table["y"] += 1e4 * np.cos(table.g**2)
    within, between = mv.aov("y ~ factor(g)", table).anova()["Mean Sq"][::-1]
    fit = mv.lmer("y ~ (1 | g)", table)
    assert fit.converged
    assert_allclose(fit.var_corr().table["vcov"], [(between - within) / 5, within], rtol=1e-5)
    assert_allclose(fit.summary().coefficients["df"], 11, rtol=1e-4)


@pytest.mark.parametrize("source", ["dask", "file", "blocks"])
def test_blocks_give_the_fit_of_the_whole(source, tmp_path):
    table = simulated(600).sort_values(["f", "g"], ignore_index=True)
    table.loc[:99, "y"] = table.loc[[200, 400], "x"] = np.nan
    table.loc[100:199, "w"] = 0
    if source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=6)
    elif source == "file":
        table.to_csv(data := tmp_path / "rows.csv", index=False)
    else:
        data = (table[at : at + 100] for at in range(0, 600, 100))
    formula = "y ~ f + (x | g) + (0 + I(f == 'c') | g)"
    whole, fit = mv.lmer(formula, table, weights="w"), mv.lmer(formula, data, weights="w")
    assert fit.nobs == whole.nobs == 398
    assert_allclose(fit.log_lik(), whole.log_lik(), rtol=1e-10)
    assert_allclose(fit.anova().table, whole.anova().table, rtol=1e-4)
    assert_allclose(fit.r2(), whole.r2(), rtol=1e-5)
    assert_allclose(fit.hatvalues(), whole.hatvalues(), atol=1e-5)
    assert_allclose(fit.ranova().table, whole.ranova().table, atol=1e-5)


def test_a_saved_fit_keeps_its_tests(tmp_path):
    fit = mv.lmer("y ~ x * f + (x | g) + (1 | h)", TABLE, weights="w")
    fit.save(tmp_path / "fit")
    loaded, smaller = mv.load(tmp_path / "fit"), fit.update(". ~ . - x:f")
    for ask in (
        lambda x: x.summary(),
        lambda x: x.anova(type=2, ddf="Kenward-Roger"),
        lambda x: x.anova(smaller),
        lambda x: x.predict(TABLE),
        lambda x: x.tidy(effects="ran_vals"),
    ):
        assert str(ask(loaded)) == str(ask(fit))
    with pytest.raises(mv.Error, match="needs the rows"):
        loaded.confint()


def test_a_large_fixed_factor():
    table = simulated(6000, 30).assign(many=np.arange(6000) % 400)
    fit = mv.lmer("y ~ x + factor(many) + (1 | g)", table)
    dummies = pd.get_dummies(table.many, "m", drop_first=True, dtype=float)
    plain = mv.lmer("y ~ . - g + (1 | g)", table[["y", "g", "x"]].join(dummies))
    assert_allclose(fit.log_lik(), plain.log_lik())
    assert_allclose(fit.summary().coefficients, plain.summary().coefficients, rtol=1e-5, atol=1e-9)


def test_nested_and_repeated_measures_models_have_no_dense_part():
    table = simulated(6000, 1500)
    for random in ("(1 | g) + (1 | top)", "(1 | top) + (1 | top:f) + (1 | top:h)"):
        fit = mv.lmer(f"y ~ x + {random}", table)
        assert fit._fit.point.criterion.crossing.pattern.side == 0


def test_crossed_factors_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(system, "MAX_SIDE", 5)
    with pytest.raises(mv.LimitError, match="7 random effects beside those of the largest"):
        mv.lmer("y ~ (1 | g) + (1 | h)", simulated(3000, 200))


def test_a_fit_that_stops_short_says_so(monkeypatch):
    monkeypatch.setattr(newton, "MOST_STEPS", 1)
    fit = mv.lmer("y ~ x + (x | g)", TABLE)
    assert not fit.converged
    for result in (fit, fit.summary(), fit.anova(), fit.ranova(), fit.anova(fit.update("~ . - x"))):
        assert "did not converge" in str(result)


def test_a_variance_that_starts_at_zero_can_grow():
    best = mv.lmer("y ~ x + (x | g)", TABLE)._fit.point
    found = newton.minimise(replace(best.criterion), [np.zeros((2, 2))])
    assert_allclose(found.point.value, best.value)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x", "no random term"),
        ("y ~ (1 | one)", "'one' has only one level"),
        ("y ~ (1 | row)", "'row' has a level for each of the 240 rows"),
        ("y ~ (x | pair)", "240 random effects and there are only 240 rows"),
        ("y ~ (factor(pair) | h)", "120 correlated effects"),
        ("y ~ (far | g)", "infinite"),
        ("one ~ (1 | g)", "The fixed effects explain 'one' exactly"),
        ("top ~ (1 | g)", "The fixed and random effects explain 'top' exactly"),
        ("cbind(x, y) ~ (1 | g)", "one response"),
    ],
)
def test_refusals(formula, message):
    table = TABLE.assign(
        one=1, row=range(240), pair=np.arange(240) // 2, far=TABLE.x.shift(1, fill_value=np.inf)
    )
    with pytest.raises(mv.Error, match=message):
        mv.lmer(formula, table)


@pytest.mark.parametrize("random", ["(0 + zero | h)", "(1 | g)", "(0 + I(2 * x) + x | top)"])
def test_terms_that_add_nothing(random):
    base = "y ~ x + (1 | g) + (0 + x | top)"
    fit = mv.lmer(
        f"{base} + {random.replace('| g', '| same')}", TABLE.assign(zero=0.0, same=TABLE.g)
    )
    plain = mv.lmer(base, TABLE)
    assert fit.converged
    assert_allclose(fit.log_lik(), plain.log_lik())
    assert_allclose(fit.summary().coefficients, plain.summary().coefficients, rtol=1e-4)


def test_a_variance_that_the_fixed_effects_absorb_is_zero():
    fit, plain = mv.lmer("y ~ x + f + (1 | f)", TABLE), mv.lm("y ~ x + f", TABLE)
    assert fit.is_singular
    assert_allclose(fit.summary().coefficients.drop(columns="df"), plain.summary().coefficients)


def test_new_groups():
    fit = mv.lmer("y ~ x + (x | g) + (1 | h:f)", TABLE)
    new = pd.DataFrame({"x": [1.0, 1.0, np.nan], "g": [3, 99, 3], "h": [50, 50, 0], "f": "a"})
    with pytest.raises(mv.Error, match="'h:f' has levels that the fit did not see: '50:a'"):
        fit.predict(new)
    own = fit.coefficients["g"].loc["3"].sum()
    assert_allclose(fit.predict(new, allow_new_levels=True), [own, fit.fixef.sum(), np.nan])
    assert_allclose(fit.predict(new[["x", "g"]][:1], re_form="~ (x | g)"), own)
    with pytest.raises(mv.Error, match="only the effects of the fit"):
        fit.predict(new, re_form="~ (1 | top)")


def test_a_profile_limit_raises_the_deviance_by_the_quantile():
    fit = mv.lmer("y ~ x + f + (x | g)", TABLE, reml=False)
    for limit in fit.confint("x").iloc[0]:
        held = mv.lmer(f"y ~ f + offset({limit} * x) + (x | g)", TABLE, reml=False)
        assert_allclose(2 * (fit.log_lik() - held.log_lik()), 3.841459, rtol=1e-5)


def test_uncorrelated_slopes_count_in_the_variance_explained():
    fit = mv.lmer("y ~ x + (x || g)", TABLE)
    intercept, slope, residual = fit.var_corr().table["vcov"]
    random = intercept + slope * np.mean(TABLE.x**2)
    assert_allclose(fit.icc()["adjusted"], random / (random + residual))


def test_the_caterpillar_shows_the_modes_in_order():
    fit = mv.lmer("y ~ x + (x | g) + (1 | h)", TABLE)
    assert len(fit.plot("caterpillar").axes) == len(fit.plot("ranef_qq").axes) == 3
    drawn = fit.plot("caterpillar", group="g", term="x").axes[0].lines[-1].get_xdata()
    assert_allclose(drawn, np.sort(fit.ranef["g"]["x"]))


def test_names_are_abbreviated_as_in_r():
    names = ["(Intercept)", "averyveryverylongname", "Days:fb", "poly(x, 2)1", "poly(x, 2)2"]
    assert abbreviate(names, 6) == ["(Intr)", "avryvr", "Dys:fb", "p(,2)1", "p(,2)2"]


@pytest.mark.parametrize("re_form", [None, "~ (1 | h)", "~ (0 + x | g)", "NA"])
def test_errors_of_predictions_solve_hendersons_equations(re_form):
    table = TABLE[(TABLE.g != 3) | (TABLE.h != 2)].assign(w=lambda x: x.w * (x.index != 5))
    fit = mv.lmer("y ~ x + (1 | g) + (0 + x | g) + (1 | h)", table, weights="w")
    new = pd.DataFrame({"x": [0.5, -2, 1, np.nan], "g": [3, 7, 20, 1], "h": [2, 0, 6, 1]})

    def columns(rows):
        g, h, x = np.eye(21)[rows.g], np.eye(7)[rows.h], rows[["x"]].to_numpy()
        return np.hstack([x**0, x, g, g * x, h])

    sizes, variances = [2, 21, 21, 7], fit.var_corr().table["vcov"].to_numpy()
    penalty = np.diag(np.repeat([0, *(1 / variances[:3])], sizes))
    precision = columns(table).T * table.w.to_numpy() @ columns(table) / variances[3] + penalty
    kept = {None: [1, 1, 1, 1], "~ (1 | h)": [1, 0, 0, 1], "~ (0 + x | g)": [1, 0, 1, 0]}
    wanted = columns(new) * np.repeat(kept.get(re_form, [1, 0, 0, 0]), sizes)
    expected = np.sqrt(np.diag(wanted @ np.linalg.inv(precision) @ wanted.T))
    found = fit.predict(new, re_form=re_form, allow_new_levels=True, se_fit=True)
    assert_allclose(found["se_fit"], expected, rtol=1e-7)


def test_the_error_of_a_fitted_value_follows_from_its_leverage():
    fit = mv.lmer("y ~ x + f + (x | g) + (1 | h)", TABLE)
    assert_allclose(fit.predict(se_fit=True)["se_fit"], fit.sigma * fit.hatvalues() ** 0.5)


@pytest.mark.parametrize(
    ("method", "formula", "options"),
    [
        (mv.lmer, "y ~ x + (1 | g)", {"weights": "w"}),
        (mv.glmer, "cbind(k, 3 - k) ~ x + (1 | g)", {"family": "binomial"}),
        (mv.glmer, "side ~ x + (1 | g)", {"family": "binomial"}),
    ],
)
def test_a_bootstrap_is_the_refits_to_simulated_responses(method, formula, options):
    table = TABLE.assign(k=TABLE.y.round().clip(0, 3), side=np.where(TABLE.y > 0, "up", "down"))
    table.loc[4, "x"] = np.nan
    fit, estimates = method(formula, table, **options), []
    simulated = fit.simulate(3, seed=2)
    for name in ("sim_1", "sim_2", "sim_3"):
        drawn = simulated[name]["successes"] if "cbind" in formula else simulated[name]
        refit = method(formula, table.assign(y=drawn, k=drawn, side=drawn), **options)
        estimates.append([*refit.var_corr().table["sdcor"], *refit.fixef])
    found = fit.confint(level=0.5, method="boot", nsim=3, seed=2)
    assert_allclose(found.T, np.quantile(estimates, [0, 1], axis=0), rtol=1e-6)


@pytest.mark.parametrize("blocks", [2, 3, 5])
def test_a_seed_draws_the_same_responses_however_the_rows_were_read(blocks):
    size = len(TABLE) // blocks
    parts = [TABLE[start : start + size] for start in range(0, len(TABLE), size)]
    whole, in_blocks = (mv.lmer("y ~ x + (x | g)", x).simulate(2, seed=1) for x in (TABLE, parts))
    assert_allclose(in_blocks, whole, atol=1e-6)
