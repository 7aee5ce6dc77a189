"""Fitting lm, and building designs. All data are simulated."""

import numpy as np
import pandas as pd

import mvformula as mv
from benchmarks.job import Job, Peer, R, close


def numeric(rows, width, change=lambda table: table):
    def build():
        rng = np.random.default_rng(rows + width)
        shared = rng.normal(size=(rows, 1))
        x = rng.normal(size=(rows, width)) + 0.5 * shared + rng.uniform(-5, 5, width)
        table = pd.DataFrame(x, columns=[f"x{at}" for at in range(width)])
        return change(table.assign(y=x @ rng.normal(size=width) + 3 * rng.normal(size=rows)))

    return build


def with_factors(rows, **levels):
    def add(table):
        rng = np.random.default_rng(1)
        for name, count in levels.items():
            labels = np.array([f"{name}{at:03}" for at in range(count)])
            table[name] = labels[rng.integers(count, size=rows)]
        return table

    return numeric(rows, 3, add)


def with_gaps(table):
    return table.mask(np.random.default_rng(2).random(table.shape) < 0.002)


def with_gaps_by_columns(table):
    """As a file is read. ``mask`` gives an array that is stored by rows."""
    return pd.DataFrame({name: np.array(column) for name, column in with_gaps(table).items()})


def to_polars(table):
    import polars

    return polars.from_pandas(table)


def slopes(data, formula="y ~ .", **options):
    return mv.lm(formula, data, **options).summary().coefficients.to_numpy()[1:, 0]


def scikit_learn(table, weights=None):
    from sklearn.linear_model import LinearRegression

    return LinearRegression().fit(table.drop(columns="y"), table.y, weights).coef_


def intelex(table, weights=None):
    from sklearnex.linear_model import LinearRegression

    return LinearRegression().fit(table.drop(columns="y"), table.y, weights).coef_


def polars_ds(table):
    from polars_ds import lin_reg_report

    report = lin_reg_report(*table.columns[:-1], target="y", add_bias=True, null_policy="skip")
    return table.select(report.struct.unnest())["beta"][:-1]


def statsmodels(formula):
    def run(table):
        from statsmodels.formula.api import ols

        return ols(formula, table).fit().pvalues

    return Peer(run, compare=False)


def formulaic(formula):
    def run(table):
        from formulaic import model_matrix

        return model_matrix(formula, table)

    return run


def r_lm(formula, slow=False):
    return R(f"summary(lm({formula}, d))", answer="coef(value)[-1, 1]", slow=slow)


def fixest(formula, slow=False):
    code = f"coeftable(feols({formula}, d, notes = FALSE))"
    return R(code, "library(fixest); setFixest_nthreads(0)", "value[-1, 1]", slow)


PYTHON = {"scikit-learn": scikit_learn, "scikit-learn-intelex": intelex}
FAST = {"scikit-learn-intelex": intelex, "polars-ds": Peer(polars_ds, to_polars)}
CROSSED, ADDITIVE = "y ~ x0 * g + x1 + x2 + f", "y ~ x0 + a + b + c + e"
SPLINES = "~ x0 * g + bs(x1, df = 5) + I(x2**2)"
SMALL, LARGE = numeric(150, 4), numeric(1_000_000, 20)

JOBS = [
    Job("lm, 150 x 4", SMALL, slopes, PYTHON, close()),
    Job("lm, 5,000 x 20", numeric(5000, 20), slopes, PYTHON | {"R": r_lm("y ~ .")}, close()),
    Job("lm, 1,000,000 x 20", LARGE, slopes, FAST, close(), megabytes=800),
    Job(
        "lm with its printed summary, 1,000,000 x 20",
        LARGE,
        lambda table: str(mv.lm("y ~ .", table).summary()),
        FAST,
        target=1.5,
    ),
    Job(
        "lm, 1,000,000 x 20, float32",
        numeric(1_000_000, 20, lambda table: table.astype("float32")),
        slopes,
        FAST,
        close(1e-2, 1e-3),
        target=1.5,
    ),
    Job(
        "lm, 1,000,000 x 20, weights",
        LARGE,
        lambda table: slopes(table, weights="abs(x0)"),
        {"scikit-learn": lambda table: scikit_learn(table, table.x0.abs())},
        close(),
    ),
    *(
        Job(
            f"lm, 1,000,000 x 20, missing values, stored by {order}",
            numeric(1_000_000, 20, change),
            slopes,
            FAST | {"scikit-learn-intelex": lambda table: intelex(table.dropna())},
            close(),
        )
        for order, change in (("rows", with_gaps), ("columns", with_gaps_by_columns))
    ),
    Job(
        "lm, 1,000,000 x 20, polars",
        numeric(1_000_000, 20, to_polars),
        slopes,
        {"polars-ds": polars_ds},
        close(),
    ),
    Job(
        "lm, 1,000,000 x 20, nearly collinear",
        numeric(1_000_000, 20, lambda table: table.assign(x1=table.x0 + 1e-3 * table.x1)),
        slopes,
        FAST,
        close(1e-4),
    ),
    Job("lm, 20,000 x 500", numeric(20_000, 500), slopes, PYTHON, close(1e-6)),
    Job(
        f"lm, {CROSSED}, 5 and 100 text levels, 1,000,000 rows",
        with_factors(1_000_000, g=5, f=100),
        lambda table: slopes(table, CROSSED),
        {"fixest": fixest(CROSSED), "R": r_lm(CROSSED, slow=True)},
        close(1e-6),
        target=10,
    ),
    Job(
        "lm, four text factors of 30 levels, 200,000 rows",
        with_factors(200_000, a=30, b=30, c=30, e=30),
        lambda table: slopes(table, ADDITIVE),
        {"fixest": fixest(ADDITIVE)},
        close(1e-6),
    ),
    Job(
        f"lm, {CROSSED}, 5,000 rows",
        with_factors(5000, g=5, f=20),
        lambda table: slopes(table, CROSSED),
        {"statsmodels": statsmodels(CROSSED), "R": r_lm(CROSSED), "fixest": fixest(CROSSED)},
        close(1e-6),
    ),
    *(
        Job(
            f"model_matrix with a spline and text, {rows:,} rows",
            with_factors(rows, g=5),
            lambda table: mv.model_matrix(SPLINES, table),
            {
                "formulaic": formulaic(SPLINES),
                "R": R(f"model.matrix({SPLINES}, d)", "library(splines)"),
            },
        )
        for rows in (1_000_000,)
    ),
]
