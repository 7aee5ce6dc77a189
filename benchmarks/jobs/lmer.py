"""Linear mixed models. Every peer must reach the same restricted likelihood."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import mvformula as mv
from benchmarks.job import Job, Peer, R, close

RATINGS = Path(os.environ.get("MVFORMULA_REFERENCE", "")) / "InstEval.csv.gz"
RATED = "y ~ service + (1 | s) + (1 | d) + (1 | dept:service)"
SLOPES = "y ~ x + (x | g)"
WIDE = f"y ~ {' + '.join(f'x{at}' for at in range(50))}"


def ratings():
    table = pd.read_csv(RATINGS)[["y", "s", "d", "dept", "service"]]
    table["both"] = table.dept * 2 + table.service
    return table.astype(dict.fromkeys(table.columns[1:], "category"))


def slopes(rows, groups, width=0):
    rng = np.random.default_rng(rows)
    g, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    u = rng.normal(size=(2, groups))
    y = 1 + u[0, g] + x * (1 + u[1, g] / 2) + rng.normal(size=rows)
    others = {f"x{at}": rng.normal(size=rows) for at in range(width)}
    return pd.DataFrame({"y": y, "x": x, "g": g} | others)


def two_factors(rows, first, second, nested):
    rng = np.random.default_rng(rows)
    a, x = rng.integers(first, size=rows), rng.normal(size=rows)
    b = a % second if nested else rng.integers(second, size=rows)
    y = x + rng.normal(size=first)[a] + rng.normal(size=second)[b] / 2 + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "x": x, "a": a, "b": b})


def ours(formula, table):
    return mv.lmer(formula, table).log_lik()


def tested(formula, table):
    fit = mv.lmer(formula, table)
    return fit.log_lik(), fit.summary().coefficients


def mixedlm(formula, table):
    import mixedlm

    return -mixedlm.lmer(formula.replace("dept:service", "both"), table).deviance / 2


def mixedlm_rs(fixed, random, table):
    import mixedlm_rs

    return mixedlm_rs.mixedlm(fixed, table, groups="g", re_formula=random).fit().llf


def lme4(formula, slow=False):
    code = f"lmer({formula}, d, control = lmerControl(calc.derivs = FALSE))"
    return R(code, "library(lme4)", "c(logLik(value))", slow)


def same_likelihood(our, their):
    """To within a peer's looser stopping rule, and never lower."""
    return (
        -1e-6 < np.ravel(our[0] if isinstance(our, tuple) else our)[0] - np.ravel(their)[0] < 1e-2
    )


def job(name, data, formula, peers, run=ours, **more):
    return Job(f"lmer, {name}", data, partial(run, formula), peers, same_likelihood, **more)


def with_tests(name, data, formula, peers, target):
    """The tests may cost as much as the fit again, and the peers are timed without theirs."""
    return [
        job(name, data, formula, peers, target=target),
        job(f"{name}, with Satterthwaite's tests", data, formula, peers, tested, target=target / 2),
    ]


TWO = "y ~ x + (1 | a) + (1 | b)"
JOBS = [
    *with_tests(
        "slopes, 1,000,000 rows in 10,000 groups",
        partial(slopes, 1_000_000, 10_000),
        SLOPES,
        {"mixedlm-rs": partial(mixedlm_rs, "y ~ x", "~x"), "lme4": lme4(SLOPES, slow=True)},
        2,
    ),
    job(
        "slopes, 200 rows in 20 groups",
        partial(slopes, 200, 20),
        SLOPES,
        {
            "mixedlm-rs": partial(mixedlm_rs, "y ~ x", "~x"),
            "mixedlm": partial(mixedlm, SLOPES),
            "lme4": lme4(SLOPES),
        },
    ),
    job(
        "50 fixed effects, 100,000 rows in 2,000 groups",
        partial(slopes, 100_000, 2000, 50),
        f"{WIDE} + (1 | g)",
        {"mixedlm-rs": partial(mixedlm_rs, WIDE, "~1"), "lme4": lme4(f"{WIDE} + (1 | g)")},
    ),
    job(
        "nested, 200,000 rows in 40,000 groups within 10,000",
        partial(two_factors, 200_000, 40_000, 10_000, nested=True),
        TWO,
        {"mixedlm": Peer(partial(mixedlm, TWO), slow=True), "lme4": lme4(TWO)},
    ),
    job(
        "crossed, 1,000,000 rows, 50,000 by 3,000 levels",
        partial(two_factors, 1_000_000, 50_000, 3000, nested=False),
        TWO,
        {"lme4": lme4(TWO, slow=True)},
        megabytes=2000,
    ),
    Job(
        "lmer and the errors of its predictions, 5,000 rows in 200 groups",
        partial(slopes, 5000, 200),
        lambda table: mv.lmer(SLOPES, table).predict(se_fit=True)["se_fit"],
        {"lme4": R(f"predict(lmer({SLOPES}, d), se.fit = TRUE)", "library(lme4)", "value$se.fit")},
        close(1e-3),
    ),
    Job(
        "lmer and 100 bootstrap refits, 2,000 rows in 100 groups",
        partial(slopes, 2000, 100),
        lambda table: mv.lmer(SLOPES, table).confint(method="boot", nsim=100),
        {"lme4": R(f"confint(lmer({SLOPES}, d), method = 'boot', nsim = 100)", "library(lme4)")},
    ),
]
if RATINGS.exists():
    PEERS = {"mixedlm": partial(mixedlm, RATED), "lme4": lme4(RATED)}
    JOBS += with_tests("crossed, InstEval", ratings, RATED, PEERS, 4)
