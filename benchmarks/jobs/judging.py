"""Curves, best subsets, ROC curves and cross-validation, on simulated data."""

from functools import partial

import numpy as np
import pandas as pd

import mvformula as mv
from benchmarks.job import Job, R, close
from benchmarks.jobs.glm import simulated

GROWTH, START = "y ~ a / (1 + exp((m - x) / s))", {"a": 2.0, "m": 4.0, "s": 2.0}
UPPER = [2.9, 10, 10]


def growth(rows):
    rng = np.random.default_rng(rows)
    x = rng.uniform(0, 10, rows)
    return pd.DataFrame({"x": x, "y": 3 / (1 + np.exp((5 - x) / 1.2)) + rng.normal(0, 0.2, rows)})


def curve_fit(table, **options):
    from scipy.optimize import curve_fit

    def curve(x, a, m, s):
        return a / (1 + np.exp((m - x) / s))

    x, y = table.x.to_numpy(), table.y.to_numpy()
    return curve_fit(curve, x, y, list(START.values()), **options)[0]


def curve_job(rows):
    peers = {"scipy": curve_fit}
    peers["R"] = R(f"nls({GROWTH}, d, list(a = 2, m = 4, s = 2))", answer="coef(value)")
    return Job(
        f"nls, logistic curve, {rows:,} rows",
        partial(growth, rows),
        lambda table: mv.nls(GROWTH, table, start=START).coefficients,
        peers,
        close(1e-5),
    )


def subsets_job(rows, width, **limits):
    return Job(
        f"regsubsets, {rows:,} x {width}",
        partial(simulated, "Gamma", rows, width),
        lambda table: mv.regsubsets("y ~ .", table).table.rss,
        {"leaps": R("summary(regsubsets(y ~ ., d))", "library(leaps)", "value$rss")},
        close(),
        **limits,
    )


def scikit_area(table):
    from sklearn.metrics import roc_auc_score

    return roc_auc_score(table.y, table.x0)


def with_folds(family, rows, width):
    return simulated(family, rows, width).assign(fold=np.arange(rows) % 10)


def scikit_folds(method, table):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    x, folds = table.drop(columns=["y", "fold"]), PredefinedSplit(table.fold)
    if method == "lm":
        return cross_val_predict(LinearRegression(), x, table.y, cv=folds)
    model = LinearDiscriminantAnalysis(solver="lsqr")
    if method == "glm":
        model = LogisticRegression(C=np.inf, tol=1e-7)
    return cross_val_predict(model, x, table.y, cv=folds, method="predict_proba")[:, 1]


def our_folds(method, table):
    options = {"family": "binomial"} if method == "glm" else {}
    validated = getattr(mv, method)("y ~ . - fold", table, **options).cross_validate("fold")
    return validated.posterior[1] if method == "lda" else validated.predictions


def folds_job(method, family):
    return Job(
        f"cross_validate, {method}, 10 folds of 100,000 x 20",
        partial(with_folds, family, 100_000, 20),
        partial(our_folds, method),
        {"scikit-learn": partial(scikit_folds, method)},
        close(0, 1e-4),
    )


JOBS = [
    curve_job(100_000),
    curve_job(1_000_000),
    Job(
        "nls with a limit that holds, 100,000 rows",
        partial(growth, 100_000),
        lambda table: mv.nls(GROWTH, table, start=START, lower=0, upper=UPPER).coefficients,
        {"scipy": partial(curve_fit, bounds=(0, UPPER))},
        close(1e-5),
    ),
    subsets_job(1_000_000, 30, seconds=2),
    subsets_job(1000, 40),
    Job(
        "roc, 1,000,000 rows",
        partial(simulated, "binomial", 1_000_000, 1),
        lambda table: mv.roc("y ~ x0", table).auc,
        {
            "scikit-learn": scikit_area,
            "pROC": R(
                "roc(y ~ x0, d, direction = '<', quiet = TRUE)", "library(pROC)", "value$auc"
            ),
        },
        close(),
    ),
    Job(
        "roc_test, 200,000 rows",
        partial(simulated, "binomial", 200_000, 2),
        lambda table: mv.roc_test("y ~ x0 + x1", table).statistic,
        {
            "pROC": R(
                "roc.test(y ~ x0 + x1, d, direction = '<', quiet = TRUE)",
                "library(pROC)",
                "value$statistic",
            )
        },
        close(),
    ),
    folds_job("lm", "Gamma"),
    folds_job("glm", "binomial"),
    folds_job("lda", "binomial"),
]
