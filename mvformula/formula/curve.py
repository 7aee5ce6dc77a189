"""The right side of a nonlinear model: arithmetic in parameters and the data."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import NamedTuple

from mvformula.errors import FormulaError, listing
from mvformula.formula.evaluate import BUILT_IN, OUTSIDE
from mvformula.formula.formula import Formula
from mvformula.formula.parser import number, parse
from mvformula.formula.resolve import Resolver
from mvformula.formula.scope import KNOWN_VALUES
from mvformula.formula.syntax import (
    Call,
    Chain,
    Constant,
    Name,
    Node,
    call,
    calls_in,
    children,
    deparse,
    is_call,
    joined,
    names_in,
    with_children,
)
from mvformula.sources.values import Numbers

# R's self-starting curves: their arguments, and what they stand for.
SELF_STARTING = {
    "SSlogis": (("input", "Asym", "xmid", "scal"), "Asym / (1 + exp((xmid - input) / scal))"),
    "SSfpl": (
        ("input", "A", "B", "xmid", "scal"),
        "A + (B - A) / (1 + exp((xmid - input) / scal))",
    ),
    "SSmicmen": (("input", "Vm", "K"), "Vm * input / (K + input)"),
    "SSasymp": (("input", "Asym", "R0", "lrc"), "Asym + (R0 - Asym) * exp(-exp(lrc) * input)"),
    "SSgompertz": (("x", "Asym", "b2", "b3"), "Asym * exp(-b2 * b3^x)"),
}


class SelfStarting(NamedTuple):
    function: str
    input: Node
    parameters: list[str]


def _self_starting_name(node: Node) -> str | None:
    name = node.function.rpartition("::")[2] if isinstance(node, Call) else None
    return name if name in SELF_STARTING else None


def _arguments(node: Node, function: str) -> dict[str, Node]:
    """Matched by name, and then by position."""
    assert isinstance(node, Call)
    wanted, pairs = SELF_STARTING[function][0], list(zip(node.names, node.arguments, strict=True))
    given = {tag: x for tag, x in pairs if tag}
    unnamed = [name for name in wanted if name not in given]
    given |= dict(zip(unnamed, (x for tag, x in pairs if not tag), strict=False))
    if len(pairs) != len(wanted) or given.keys() != set(wanted):
        raise FormulaError(f"Write {function}({', '.join(wanted)}), not {deparse(node)}.")
    return {name: given[name] for name in wanted}


def self_starting_call(node: Node) -> SelfStarting | None:
    """If this is a self-starting curve, with a name of its own for each parameter."""
    if (function := _self_starting_name(node)) is None:
        return None
    first, *others = _arguments(node, function).values()
    names = list(dict.fromkeys(x.name for x in others if isinstance(x, Name)))
    return SelfStarting(function, first, names) if len(names) == len(others) else None


def _written_out(node: Node) -> Node:
    """With arithmetic in place of each self-starting curve."""
    if (function := _self_starting_name(node)) is None:
        return with_children(node, _written_out)
    if any(_self_starting_name(x) for argument in children(node) for x in calls_in(argument)):
        raise FormulaError(f"{function} cannot hold another self-starting curve. Write one out.")
    given = _arguments(node, function)

    def filled(part: Node) -> Node:
        return given[part.name] if isinstance(part, Name) else with_children(part, filled)

    return filled(parse(SELF_STARTING[function][1]))


def _by_element(node: Node, parameters: Sequence[str], resolver: Resolver) -> Node:
    """Where a1, a2 ... are parameters, ``a[2]`` is a2, and ``a[g]`` is that of each row's level."""
    holder, *indices = children(node) or (node,)
    is_picked = is_call(node, "[") and isinstance(holder, Name) and len(indices) == 1
    numbered = (f"{deparse(holder)}{at}" for at in count(1)) if is_picked else iter(())
    if not (names := list(takewhile(parameters.__contains__, numbered))):
        return with_children(node, lambda part: _by_element(part, parameters, resolver))
    if isinstance(indices[0], Constant):
        return Name(deparse(holder) + indices[0].text)
    level = call("as.numeric", call("as.factor", indices[0]))
    last = resolver.resolve(Call("max", (level, number(1)), ("", "na.rm")))
    assert isinstance(last, Constant) and isinstance(last.value, Numbers)
    if (levels := last.value.floats[0]) != len(names):
        raise FormulaError(f"{deparse(node)} needs {levels:g} values in start, not {len(names)}.")
    tests = [call("(", Chain((level, number(at + 1)), ("==",))) for at in range(len(names))]
    pairs = zip(names, tests, strict=True)
    return joined("+", [joined("*", [Name(name), test]) for name, test in pairs])


def linear_columns(right: Node) -> dict[str, Node]:
    """What each linear parameter multiplies, under the name that R's ``"plinear"`` gives it."""
    if not (isinstance(right, Call) and right.function == "cbind"):
        return {".lin": right}
    columns = {}
    for at, (tag, column) in enumerate(zip(right.names, right.arguments, strict=True), 1):
        label = tag or (column.name if isinstance(column, Name) else "")
        name = f".lin.{label}" if label else f".lin{at}" if len(right.arguments) > 1 else ".lin"
        if name in columns:
            raise FormulaError(f"Two columns of {deparse(right)} are named '{label}'.")
        columns[name] = column
    return columns


def _with_linear_parameters(right: Node, parameters: Sequence[str]) -> Node:
    """Where the last parameters are linear ones that the formula leaves unwritten, their sum."""
    if not parameters or parameters[-1] in names_in(right) or parameters[-1][:4] != ".lin":
        return right
    pairs = linear_columns(right).items()
    return joined("+", [joined("*", [Name(name), call("(", column)]) for name, column in pairs])


def split_curve(
    formula: Formula, parameters: Sequence[str] | None, resolver: Resolver
) -> tuple[Node, tuple[str, ...], list[Node]]:
    """The curve, its parameters and its variables.

    Each largest part that holds no parameter is a variable, computed once like any other. The
    curve refers to it by its label.
    """
    right = _with_linear_parameters(formula.right, parameters or ())
    right = _by_element(right, parameters or (), resolver)
    written = list(dict.fromkeys(names_in(right)))
    if parameters is None:
        known = {*resolver.scope.columns, *resolver.env, *KNOWN_VALUES}
        parameters = [name for name in written if name not in known]
    if absent := [name for name in parameters if name not in written]:
        raise FormulaError(f"The right side of the formula has no parameter {listing(absent)}.")
    if not parameters:
        raise FormulaError(f"'{formula}' has no parameters to estimate.")
    unknown = set(parameters)
    if formula.left and not unknown.isdisjoint(names_in(formula.left)):
        raise FormulaError("The response cannot depend on a parameter.")
    variables: dict[Node, None] = {}

    def rewritten(node: Node) -> Node:
        if unknown.isdisjoint(names_in(node)):
            if isinstance(resolved := resolver.resolve(node), Constant):
                return resolved
            variables[node] = None
            return Name(deparse(node))
        if isinstance(node, Call):
            function = resolver.function(node)
            if function not in BUILT_IN and not function.startswith(OUTSIDE):
                raise FormulaError(f"{deparse(node)} needs all the rows, so it takes no parameter.")
            node = replace(node, function=function)
        return with_children(node, rewritten)

    return rewritten(_written_out(right)), tuple(parameters), list(variables)
