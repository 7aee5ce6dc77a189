"""Continuous distribution functions, under R's names and with R's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from mvformula.core.arguments import numbers
from mvformula.errors import Error, choose, listing
from mvformula.htests.tails import finite
from mvformula.numerics.arrays import Floats

ANY_SIGN = ("mean", "meanlog", "min", "max", "location")


def _positive(q: Floats) -> Floats:
    return np.maximum(q, 0)


def _gamma(q: Floats, shape: float, rate: float = 1, scale: float | None = None) -> Any:
    return special.gammainc(shape, _positive(q) * (rate if scale is None else 1 / scale))


DISTRIBUTIONS: dict[str, Callable[..., Any]] = {
    "pnorm": lambda q, mean=0, sd=1: special.ndtr((q - mean) / sd),
    "plnorm": lambda q, meanlog=0, sdlog=1: special.ndtr((np.log(_positive(q)) - meanlog) / sdlog),
    "punif": lambda q, min=0, max=1: np.clip((q - min) / (max - min), 0, 1),
    "pexp": lambda q, rate=1: -np.expm1(-rate * _positive(q)),
    "pgamma": _gamma,
    "pweibull": lambda q, shape, scale=1: -np.expm1(-((_positive(q) / scale) ** shape)),
    "pbeta": lambda q, shape1, shape2: special.betainc(shape1, shape2, np.clip(q, 0, 1)),
    "plogis": lambda q, location=0, scale=1: special.expit((q - location) / scale),
    "pcauchy": lambda q, location=0, scale=1: special.stdtr(1, (q - location) / scale),
    "pt": lambda q, df: special.stdtr(df, q),
    "pchisq": lambda q, df: special.chdtr(df, _positive(q)),
    "pf": lambda q, df1, df2: special.fdtr(df1, df2, _positive(q)),
}


def probabilities(
    distribution: Any, ordered: Floats, parameters: Sequence[Any], named: Mapping[str, Any]
) -> Floats:
    """A distribution function, given itself or by name, at sorted values."""
    if callable(distribution):
        found = distribution(ordered, *parameters, **named)
    else:
        function = DISTRIBUTIONS[choose("The distribution", distribution, DISTRIBUTIONS)]
        signature = inspect.signature(function)
        try:
            given = signature.bind(ordered, *parameters, **named).arguments
        except TypeError:
            raise Error(
                f"{distribution} takes {listing(list(signature.parameters)[1:])}."
            ) from None
        values = {
            name: finite(name, value, positive=name not in ANY_SIGN)
            for name, value in given.items()
            if name != "q"
        }
        with np.errstate(all="ignore"):
            found = function(ordered, **values)
    chances = numbers(found, "The distribution function")
    if chances.shape != ordered.shape or np.any(np.diff(chances, prepend=0, append=1) < -1e-9):
        raise Error("The distribution function must rise from 0 to 1. Check its parameters.")
    return chances
