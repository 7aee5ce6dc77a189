"""The way back from the linear predictor to the response, through a link and any transform."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mvformula.core.links import IDENTITY, Link, link_named
from mvformula.display.numbers import format_number
from mvformula.formula.syntax import Call, Chain, Constant, Node, is_call, names_in
from mvformula.numerics.arrays import Floats
from mvformula.saved import saved
from mvformula.sources.values import Numbers

Step: TypeAlias = tuple[str, float]
"""Something that was done to the response, with its constant."""

# R's functions of one argument, and the links, as steps from the outside in.
STEPS: dict[str, tuple[Step, ...]] = {
    "log": (("log", np.e),),
    "log2": (("log", 2.0),),
    "log10": (("log", 10.0),),
    "log1p": (("log", np.e), ("plus", 1.0)),
    "sqrt": (("power", 0.5),),
    "exp": (("exp", 0.0),),
    "asin": (("asin", 0.0),),
    "asinh": (("asinh", 0.0),),
    "atanh": (("atanh", 0.0),),
    "qlogis": (("logit", 0.0),),
    "qnorm": (("probit", 0.0),),
    "inverse": (("power", -1.0),),
    "1/mu^2": (("power", -2.0),),
}


@saved("scale")
@dataclass(frozen=True)
class Scale:
    name: str = ""
    """As the footnotes call it. It is empty for the response's own."""
    steps: tuple[Step, ...] = ()
    """From the outside in, which is the order in which they are undone."""
    heading: str = "response"
    """Of the estimates, once they are transformed back."""
    of_contrasts: bool = False
    """Whether these are differences on the scale, for which there is no way back."""

    def back(self, eta: Floats) -> tuple[Floats, Floats]:
        """The values on the response's scale, and their derivatives."""
        slope = np.ones_like(eta)
        with np.errstate(all="ignore"):
            for step in self.steps:
                eta, own = _undone(step, eta)
                slope = slope * own
        return eta, slope

    def limits(self, lower: Floats, middle: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """An interval on the response's scale. It ends where a power has no inverse."""
        with np.errstate(all="ignore"):
            for step in self.steps:
                if step == ("power", -1.0):
                    lower = np.where((lower < 0) & (middle > 0), 0.0, lower)
                    upper = np.where((upper > 0) & (middle < 0), -0.0, upper)
                one, middle, other = (_undone(step, x)[0] for x in (lower, middle, upper))
                lower, upper = np.minimum(one, other), np.maximum(one, other)
        return lower, upper

    def contrasted(self, sum_to_zero: bool) -> Scale:
        """Differences of logs are logs of ratios. Other differences stay on their scale."""
        if sum_to_zero and not self.of_contrasts and len(self.steps) == 1:
            if self.steps[0][0] == "log":
                heading = self.heading if self.heading == "odds.ratio" else "ratio"
                return Scale(self.name, self.steps, heading)
            if self.steps[0][0] == "logit":
                return Scale("log odds ratio", STEPS["log"], "odds.ratio")
        return Scale(self.name, of_contrasts=bool(self.name))


def _undone(step: Step, x: Floats) -> tuple[Floats, Floats]:
    match step:
        case "plus", constant:
            return x - constant, np.ones_like(x)
        case "times", constant:
            return x / constant, np.full_like(x, 1 / constant)
        case "log", base:
            value = np.exp(x * np.log(base))
            return value, value * np.log(base)
        case "power", power:
            x = x if power == -1 else np.maximum(x, 0)
            return x ** (1 / power), x ** (1 / power - 1) / power
        case "exp", _:
            return np.log(np.maximum(x, 0)), 1 / x
        case "asin", _:
            return np.sin(x.clip(-np.pi / 2, np.pi / 2)), np.cos(x)
        case "asinh", _:
            return np.sinh(x), np.cosh(x)
        case "atanh", _:
            return np.tanh(x), 1 / np.cosh(x) ** 2
    return link_named(step[0]).inverse_and_derivative(x)


def scale_of(link: Link, response: Node | None, heading: str) -> Scale:
    own = () if link == IDENTITY else STEPS.get(link.name, ((link.name, 0.0),))
    if (shift := _shift(response)) is not None:
        return Scale(f"{link.name}(mu + {format_number(shift)})", (*own, ("plus", shift)))
    name, steps = _transform(response)
    if link == IDENTITY:
        return Scale(name, steps, heading)
    if not steps:
        return Scale(link.name, own, heading)
    return Scale(f"{link.name}[{name}]", own + steps, "response")


def _number(node: Node) -> float | None:
    if isinstance(node, Constant) and isinstance(node.value, Numbers) and len(node.value) == 1:
        return float(node.value.floats[0])
    return None


def _shift(response: Node | None) -> float | None:
    """The c of ``I(y + c)``, which emmeans undoes though it leaves other changes of units."""
    if isinstance(response, Call) and response.function == "I":
        inner = response.arguments[0]
        if isinstance(inner, Chain) and inner.operators == ("+",):
            return _number(inner.arguments[1])
    return None


def _outermost(node: Node) -> tuple[str, tuple[Step, ...], Node] | None:
    """The last thing done, if it can be undone: its name with {} for the rest, and the rest."""
    if isinstance(node, Call) and node.arguments and any(names_in(node.arguments[0])):
        inner, constants = node.arguments[0], list(map(_number, node.arguments[1:]))
        match node.function, constants:
            case "I" | "(", []:
                return "{}", (), inner
            case "-", []:
                return "-{}", (("times", -1.0),), inner
            case "log", [float(base)]:
                return f"log({{}}, {format_number(base)})", (("log", base),), inner
            case "fitted.scale", [float(centre), float(spread)]:
                name = f"scale({format_number(centre, 3)}, {format_number(spread, 3)})"
                return name, (("times", 1 / spread), ("plus", -centre)), inner
            case function, [] if function in STEPS:
                return function + "({})", STEPS[function], inner
    if not isinstance(node, Chain):
        return None
    *first, right = node.arguments
    left = Chain(tuple(first), node.operators[:-1]) if first[1:] else first[0]
    match _number(left), node.operators[-1], _number(right):
        case (None, "+", float(c)) | (float(c), "+", None):
            name, steps = "{} + %s", [("plus", c)]
        case None, "-", float(c):
            name, steps = "{} - %s", [("plus", -c)]
        case float(c), "-", None:
            name, steps = "%s - {}", [("plus", c), ("times", -1.0)]
        case (None, "*", float(c)) | (float(c), "*", None) if c:
            name, steps = "%s*{}", [("times", c)]
        case None, "/", float(c) if c:
            name, steps = "{}/%s", [("times", 1 / c)]
        case float(c), "/", None if c:
            name, steps = "%s/{}", [("times", c), ("power", -1.0)]
        case None, "^", float(c) if c:
            name, steps = "{}^%s", [("power", c)]
        case _:
            return None
    return name % format_number(c), tuple(steps), right if _number(right) is None else left


def _transform(response: Node | None) -> tuple[str, tuple[Step, ...]]:
    """The name and the steps of what was done to the response.

    As in emmeans, a change of units, as in ``y / 100``, makes the response and is not undone.
    """
    layers: list[tuple[str, tuple[Step, ...]]] = []
    node, needed = response, 0
    while node is not None and (found := _outermost(node)):
        kinds = {kind for kind, _ in found[1]}
        layers.append(found[:2])
        is_shift_within = needed and "plus" in kinds
        if kinds - {"plus", "times"} or is_shift_within or is_call(node, "fitted.scale"):
            needed = len(layers)
        node = found[2]
    if not needed:
        return "", ()
    name = "mu"
    for template, _ in reversed(layers[:needed]):
        name = template.format(name)
    if name.count("(") == 1:
        name = name.removesuffix("(mu)")
    return name, tuple(step for _, steps in layers[:needed] for step in steps)
