"""Wrong calls and awkward data, on the functions and on the methods of their results."""

import inspect

import numpy as np
import psutil
import pytest
from models import MODELS, simulated

import mvformula as mv
from mvformula.formula.layout import Layout
from mvformula.numerics import memory
from mvformula.sources.table import DataTable

DATA = simulated(45)


@pytest.mark.parametrize("name", MODELS)
def test_an_unknown_keyword_names_the_nearest_argument(name):
    call = MODELS[name]
    with pytest.raises(mv.Error, match=r"no argument 'dat'\. Did you mean 'data'"):
        call(DATA, dat=1)
    with pytest.raises(mv.Error, match="Did you mean 'subset'"):
        call(DATA, subst=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: mv.glm("a ~ b", DATA, weight="c"), "Did you mean 'weights'"),
        (lambda fit: mv.p_adjust([0.1], methd="BH"), "Did you mean 'method'"),
        (lambda fit: fit.predict(DATA, intervals="confidence"), "Did you mean 'interval'"),
        (lambda fit: fit.confint(zzz=1), "The arguments are .*'level'"),
        (lambda fit: fit.plot(titel="x"), "no argument 'titel'"),
        (lambda fit: fit.to_html(digit=3), "Did you mean 'digits'"),
        (lambda fit: fit.save(), "missing a required argument: 'path'"),
    ],
)
def test_a_wrong_call_is_our_error_and_pythons(call, message):
    with pytest.raises(mv.Error, match=message) as caught:
        call(mv.lm("a ~ b", DATA))
    assert isinstance(caught.value, TypeError)


@pytest.mark.parametrize("unit", [1e-130, 1e130])
def test_item_correlations_in_extreme_units(unit):
    items = DATA[["a", "b", "c"]]
    ours, expected = (mv.cronbach_alpha(items * x).items.r_drop for x in (unit, 1))
    assert ours.tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize(
    "call",
    [
        lambda: MODELS["nls"](DATA).confint(level="high"),
        lambda: MODELS["lm"](DATA).vcov(type=np.eye(2)),
        lambda: MODELS["lm"](DATA).anova(test=np.eye(2)),
        lambda: MODELS["multinom"](DATA).anova(test=np.eye(2)),
        lambda: MODELS["rda"](DATA).predict(rank=np.eye(2)),
        lambda: mv.envfit(None, DATA),
        lambda: mv.meta_mds(DATA[["a", "b"]], DATA),
    ],
)
def test_an_argument_of_the_wrong_type(call):
    with pytest.raises(mv.Error):
        call()


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="The system has no such limit.")
def test_a_cap_on_the_address_space_counts(monkeypatch):
    cap = psutil.Process().memory_info().vms + 10**9
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (cap, cap))
    assert memory.fits(2 * 10**8) and not memory.fits(2 * 10**9)


@pytest.mark.parametrize("name", [x for x in mv.__all__ if inspect.isfunction(getattr(mv, x))])
def test_every_function_names_a_wrong_call(name):
    with pytest.raises(mv.Error):
        getattr(mv, name)(no_such_argument=1)


def run_out(*_, **__):
    raise MemoryError("Unable to allocate 9 GiB")


@pytest.mark.parametrize("name", MODELS)
def test_running_out_of_memory_in_a_fit(name, monkeypatch):
    monkeypatch.setattr(DataTable, "__init__", run_out)
    with pytest.raises(mv.LimitError, match=r"ran out of memory \(Unable to allocate 9 GiB"):
        MODELS[name](DATA)


@pytest.mark.parametrize("use", [lambda fit: fit.predict(DATA), lambda fit: fit.residuals])
def test_running_out_of_memory_after_a_fit(use, monkeypatch):
    fit = mv.lm("a ~ b", DATA)
    monkeypatch.setattr(Layout, "times", run_out)
    with pytest.raises(mv.LimitError, match="ran out of memory"):
        use(fit)


@pytest.mark.parametrize("method", [mv.glm_nb, mv.rlm])
def test_a_factor_too_large_for_memory_is_refused_before_the_fit(method, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 5 * 10**9)
    data = {"y": np.arange(27_000) % 7, "g": np.arange(27_000) // 3}
    with pytest.raises(mv.LimitError, match="Fitting 8,999 columns would take"):
        method("y ~ factor(g)", data)


def test_a_warning_points_to_the_users_line():
    with pytest.warns(UserWarning, match="did not converge") as caught:
        mv.kmeans(DATA[["a", "b"]], centers=5, iter_max=1, algorithm="Lloyd", seed=1)
    assert caught[0].filename == __file__
