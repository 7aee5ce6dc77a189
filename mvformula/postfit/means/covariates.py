"""The values at which covariates stand in a reference grid, where those are not their means."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mvformula.core.arguments import one_or_several
from mvformula.core.frame import ModelFrame
from mvformula.errors import Error, abridged
from mvformula.formula.predictors import made_factors
from mvformula.numerics.arrays import Floats
from mvformula.postfit.means.comparisons import Names
from mvformula.postfit.means.grid import numbers_of, predictor_named, shown_name


def given_values(at: Any) -> dict[str, Any]:
    if not isinstance(at, Mapping | None):
        raise Error(f"at must be a dict such as {{'x': [1, 2]}}, not {abridged(at)}.")
    return dict(at or {})


def with_covariates(frame: ModelFrame, at: Any, reduce: Any, keep: Names) -> dict[str, Any]:
    """``at``, with the values that emmeans' ``cov.reduce`` and ``cov.keep`` give the others."""
    given = given_values(at)
    if reduce is True and keep is None:
        return given
    known, factors = frame.predictors.columns, made_factors(frame.design)
    covariates = [x for x, own in known.items() if len(own.mean) == 1 and x not in factors]
    rules = {name: reduce for name in covariates if not 0 < known[name].size <= 2}
    if isinstance(reduce, Mapping):
        rules = {predictor_named(name, known): rule for name, rule in reduce.items()}
    for name in () if keep is None else one_or_several(keep):
        rules[predictor_named(name, known)] = False
    rows = frame.rows("cov_reduce or cov_keep, unlike at=,")
    values = {
        shown_name(name): _reduced(numbers_of(rows, name), rule)
        for name, rule in rules.items()
        if name in covariates and rule is not True
    }
    return values | given


def _reduced(values: Floats, rule: Any) -> list[float]:
    if rule is False:
        return list(np.unique(values))
    if rule is range or (isinstance(rule, str) and rule == "range"):
        return [values.min(), values.max()]
    if not callable(rule):
        raise Error(
            f"cov_reduce must be a function such as numpy.median, 'range', True or False, not "
            f"{abridged(rule)}. For a covariate that follows a factor, give its values with at=."
        )
    return list(np.ravel(rule(values.copy())))
