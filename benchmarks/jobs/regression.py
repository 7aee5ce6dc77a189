"""What is done with a linear model, each timed from the table, with the fit. Simulated data."""

import contextlib
import io

import numpy as np
import pandas as pd

import mvformula as mv
from benchmarks.job import Job, Peer, R, close

CAR = "library(car)"
FACTORIAL = "y ~ a * b + x0 + x1"
SEVERAL = "cbind(y, y2, y3) ~ a + b + x0"


def regression(rows, width):
    """Every other column has an effect, and the errors' variance grows with the first."""

    def build():
        rng = np.random.default_rng(rows + width)
        x = rng.normal(size=(rows, width)) + 0.4 * rng.normal(size=(rows, 1))
        slopes = rng.uniform(0.2, 1, width) * (np.arange(width) % 2 == 0)
        errors = rng.normal(size=rows) * np.exp(0.2 * x[:, 0])
        table = pd.DataFrame(x, columns=[f"x{at}" for at in range(width)])
        return table.assign(y=np.exp(0.1 * (x @ slopes + errors)))

    return build


def factorial(rows, levels=4):
    def build():
        rng = np.random.default_rng(rows)
        a, b, values = rng.integers(levels, size=rows), rng.integers(3, size=rows), {}
        for name in ("x0", "x1", "y", "y2", "y3"):
            values[name] = rng.normal(size=rows) + 0.1 * (a % 3) + 0.05 * b
        codes = {"a": (a, levels), "b": (b, 3)}
        factors = {
            name: pd.Categorical.from_codes(own, [f"{name}{at:03}" for at in range(count)])
            for name, (own, count) in codes.items()
        }
        return pd.DataFrame(factors | values)

    return build


def ols(table, formula=None):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    if formula:
        return smf.ols(formula, table).fit()
    return sm.OLS(table.y, sm.add_constant(table.drop(columns="y"))).fit()


def statsmodels_anova(table, kind):
    from statsmodels.stats.anova import anova_lm

    return anova_lm(ols(table, FACTORIAL), typ=kind)


def statsmodels_manova(table):
    from statsmodels.multivariate.manova import MANOVA

    return MANOVA.from_formula("y + y2 + y3 ~ a + b + x0", table).mv_test()


def scipy_tukey(table):
    from scipy.stats import tukey_hsd

    result = tukey_hsd(*(values.to_numpy() for _, values in table.groupby("a").y))
    return result.confidence_interval().low.T[np.triu_indices(len(result.pvalue), 1)]


def our_influence(table):
    fit = mv.lm("y ~ .", table)
    return np.r_[fit.hatvalues(), fit.rstandard(), fit.cooks_distance()]


def statsmodels_influence(table):
    found = ols(table).get_influence()
    return np.r_[found.hat_matrix_diag, found.resid_studentized_internal, found.cooks_distance[0]]


def pyfixest_errors(table):
    import pyfixest

    formula, plain = "y ~ " + " + ".join(table.columns[:-1]), pyfixest.ssc(k_adj=False, G_adj=False)
    return pyfixest.feols(formula, table, vcov="HC3", ssc=plain).se()


def polars_ds_errors(table):
    from polars_ds import lin_reg_report

    report = lin_reg_report(*table.columns[:-1], target="y", add_bias=True, std_err="hc3")
    return np.roll(table.select(report.alias("fit")).unnest("fit")["hc3_se"].to_numpy(), 1)


def to_polars(table):
    import polars

    return polars.from_pandas(table)


def statsmodels_intervals(table):
    found = ols(table).get_prediction()
    return np.c_[found.predicted_mean, found.conf_int(obs=True)].T


def traced(table):
    with contextlib.redirect_stdout(io.StringIO()):
        return mv.lm("y ~ .", table).step().coefficients


def anova_jobs(rows):
    data, size = factorial(rows), f"{rows:,} rows"
    return [
        Job(
            f"anova, {size}",
            data,
            lambda d: mv.lm(FACTORIAL, d).anova()["Sum Sq"],
            {
                "statsmodels": Peer(lambda d: statsmodels_anova(d, 1), compare=False),
                "R": R(f"anova(lm({FACTORIAL}, d))", answer="value$`Sum Sq`"),
            },
            close(),
        ),
        Job(
            f"anova, Type II, {size}",
            data,
            lambda d: mv.lm(FACTORIAL, d).anova(type=2)["Sum Sq"],
            {
                "statsmodels": Peer(lambda d: statsmodels_anova(d, 2), compare=False),
                "R": R(f"Anova(lm({FACTORIAL}, d))", CAR, "value$`Sum Sq`"),
            },
            close(),
        ),
        Job(
            f"manova, {size}",
            data,
            lambda d: mv.manova(SEVERAL, d).summary()["approx F"][:-1],
            {
                "statsmodels": Peer(statsmodels_manova, compare=False, slow=rows > 10_000),
                "R": R(f"summary(manova({SEVERAL}, d))", answer="value$stats[1:3, 3]"),
            },
            close(),
        ),
        Job(
            f"tukey_hsd, 4 groups, {size}",
            data,
            lambda d: mv.aov("y ~ a", d).tukey_hsd()["a"]["lwr"],
            {"SciPy": scipy_tukey, "R": R("TukeyHSD(aov(y ~ a, d))", answer="value$a[, 2]")},
            close(1e-4, 1e-6),
        ),
    ]


def regression_jobs(rows, width):
    data, size, large = regression(rows, width), f"{rows:,} x {width}", rows > 100_000
    powers = "f <- lm(y ~ ., d, y = TRUE); powerTransform(f); boxcox(f, plotit = FALSE)"
    measures = "f <- lm(y ~ ., d); c(hatvalues(f), rstandard(f), cooks.distance(f))"
    return [
        Job(
            f"influence measures, {size}",
            data,
            our_influence,
            {"statsmodels": statsmodels_influence, "R": R(f"{{{measures}}}", slow=large)},
            close(1e-6, 1e-9),
        ),
        Job(
            f"dfbetas, {size}",
            data,
            lambda d: mv.lm("y ~ .", d).dfbetas().iloc[:5, 1],
            {"R": R("dfbetas(lm(y ~ ., d))", answer="value[1:5, 2]")},
            close(),
        ),
        Job(
            f"HC3 standard errors, {size}",
            data,
            lambda d: np.sqrt(np.diag(mv.lm("y ~ .", d).vcov("HC3"))),
            {
                "statsmodels": Peer(lambda d: ols(d).HC3_se, slow=large),
                "pyfixest": Peer(pyfixest_errors, slow=large),
                "polars-ds": Peer(polars_ds_errors, to_polars),
                "R": R("hccm(lm(y ~ ., d))", CAR, "sqrt(diag(value))", slow=large),
            },
            close(),
        ),
        Job(
            f"vif, {size}",
            data,
            lambda d: mv.lm("y ~ .", d).vif(),
            {"R": R("vif(lm(y ~ ., d))", CAR, "value")},
            close(),
        ),
        Job(
            f"boxcox: profile, estimate and interval, {size}",
            data,
            lambda d: mv.lm("y ~ .", d).boxcox().y,
            {"R": R(f"{{{powers}}}", f"library(MASS); {CAR}", "value$y", slow=large)},
            close(),
        ),
        Job(
            f"prediction intervals, {size}",
            data,
            lambda d: mv.lm("y ~ .", d).predict(d, interval="prediction").to_numpy().T,
            {
                "statsmodels": statsmodels_intervals,
                "R": R('predict(lm(y ~ ., d), d, interval = "prediction")', slow=large),
            },
            close(1e-6, 1e-9),
        ),
    ]


def step_jobs(rows, width, target):
    data, size = regression(rows, width), f"{rows:,} x {width}"
    scope = "~ " + " + ".join(f"x{at}" for at in range(width))
    forward = f'step(lm(y ~ 1, d), {scope}, direction = "forward", trace = 0)'
    return [
        Job(
            f"step, backward with its trace, {size}",
            data,
            traced,
            {
                "R": R(
                    "{capture.output(f <- step(lm(y ~ ., d))); f}", "", "coef(value)", rows > 5000
                )
            },
            close(),
            target,
        ),
        Job(
            f"step, forward, {size}",
            data,
            lambda d: mv.lm("y ~ 1", d).step(scope, direction="forward", trace=False).coefficients,
            {"R": R(forward, answer="coef(value)", slow=rows > 5000)},
            close(),
            target,
        ),
    ]


def fitted_with_one_row():
    table = factorial(1000)()
    return table, mv.lm(FACTORIAL, table), table.head(1)


JOBS = [
    Job(
        "aov and model_tables, 200,000 rows",
        factorial(200_000),
        lambda table: mv.aov("y ~ a * b", table).model_tables("means")["a"],
        {"R": R('model.tables(aov(y ~ a * b, d), "means")', answer="c(value$tables$a)")},
        close(),
    ),
    *anova_jobs(1_000_000),
    Job(
        "tukey_hsd, 100 groups, 5,000 rows",
        factorial(5000, 100),
        lambda d: mv.aov("y ~ a", d).tukey_hsd()["a"]["p adj"],
        {"R": R("TukeyHSD(aov(y ~ a, d))", answer="value$a[, 4]")},
        close(1e-4, 1e-6),
    ),
    *regression_jobs(1_000_000, 20),
    *step_jobs(100_000, 40, 50),
    Job(
        "predict one row with its interval",
        fitted_with_one_row,
        lambda d: d[1].predict(d[2], interval="prediction"),
        {
            "statsmodels": Peer(
                lambda d: d[0].get_prediction(d[1]).conf_int(obs=True),
                lambda d: (ols(d[0], FACTORIAL), d[2]),
            )
        },
        seconds=0.001,
    ),
    Job(
        "print an lm summary, 150 rows",
        factorial(150),
        lambda d: str(mv.lm(FACTORIAL, d).summary()),
        {
            "statsmodels": lambda d: str(ols(d, FACTORIAL).summary()),
            "R": R(f"capture.output(summary(lm({FACTORIAL}, d)))"),
        },
    ),
]
