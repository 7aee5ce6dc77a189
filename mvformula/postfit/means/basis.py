"""What marginal means ask of a model, as emmeans' ``emm_basis`` does.

A model with ``_frame``, ``_coefficients`` and perhaps ``_link`` needs nothing more. Any other
defines ``_means_basis``, whose keywords become options of ``emmeans``.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, NamedTuple, Protocol

import numpy as np

from mvformula.core.coefficients import Coefficients
from mvformula.core.links import IDENTITY, Link
from mvformula.errors import Error, listing
from mvformula.formula.design import Design
from mvformula.numerics.arrays import Floats
from mvformula.postfit.protocol import Regression
from mvformula.saved import saved

RESPONSE_NAMES = {"binomial": "prob", "poisson": "rate"}


class DegreesOfFreedom(Protocol):
    """A record that can be saved."""

    def df(self, functions: Floats) -> Floats:
        """For each row l of ``functions``, the degrees of freedom of l'b."""


class Outcomes(NamedTuple):
    """What a cell of the grid gives in place of x'b, such as a probability for each class."""

    compute: Callable[[Floats, Floats], tuple[Floats, Floats]]
    """From rows of the design and their offsets: the values, rows by outcomes, and their
    derivatives, rows by outcomes by coefficients."""
    name: str = ""
    """Under which the outcomes join the grid as a factor, if there are several."""
    labels: tuple[str, ...] = ()
    is_linear: bool = False
    """If so, the rows of the design can be averaged first."""


@saved("means_basis")
@dataclass(frozen=True, eq=False)
class Basis:
    coefficients: Coefficients
    link: Link = IDENTITY
    df: DegreesOfFreedom | None = None
    """Without it, every linear function has those of the coefficients."""
    df_method: str = ""
    name: str = "emmean"
    """The heading of the estimates."""
    response_name: str = "response"
    """Their heading once they are transformed back."""
    note: str = ""
    design: Design | None = None
    """That of the coefficients, if it has other contrasts than the model's."""
    shows_df: bool = True
    outcomes: Outcomes | None = None


def basis_of(fit: Regression, options: Mapping[str, Any]) -> Basis:
    own = getattr(fit, "_means_basis", None)
    if unknown := [x for x in options if own is None or x not in signature(own).parameters]:
        raise Error(f"For this model there is no argument {listing(unknown)}.")
    return own(**options) if own else Basis(fit._coefficients, getattr(fit, "_link", IDENTITY))


def family_basis(fit: Any) -> Basis:
    """Of a model with a ``family``. As in emmeans, only the Gaussian and gamma have tests on t."""
    coefficients, family = fit._coefficients, fit.family
    if family.name not in ("gaussian", "Gamma"):
        coefficients = replace(coefficients, df=np.inf)
    name = RESPONSE_NAMES.get(family.name.removeprefix("quasi"), "response")
    return Basis(coefficients, family.link, response_name=name)
