"""The errors that users see, and checks of the arguments that many functions share."""

import difflib
import inspect
import linecache
import reprlib
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from numbers import Integral, Real
from typing import ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")
_SHORT = reprlib.Repr()
_SHORT.maxstring = 60


class Error(ValueError):
    """Bad input. The message names the cause."""

    def _render_traceback_(self) -> list[str]:
        """What IPython and notebooks show: the user's own lines, and the message."""
        lines = []
        for frame, number in traceback.walk_tb(self.__traceback__):
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            if package == "mvformula":
                break
            if package != "IPython":
                source = linecache.getline(frame.f_code.co_filename, number).strip()
                place = f" of {frame.f_code.co_name}".removesuffix(" of <module>")
                lines.append(f"Line {number}{place}: {source}")
        return [*lines, f"{type(self).__name__}: {self}"]


class FormulaError(Error):
    """A formula or an R expression that cannot be read or computed."""


class DataError(Error):
    """Data that the method cannot use."""


class LimitError(Error):
    """A job past a stated limit of size or nesting."""


class CallError(Error, TypeError):
    """A call with an argument that the function does not have, or without one that it needs."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote a few items for a message."""
    every = list(items)
    shown = ", ".join(f"'{str(item)[:60]}'" for item in every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def abridged(value: object) -> str:
    """A wrong argument as a message quotes it. A model or a table is only named."""
    if isinstance(value, str | Real | list | tuple | None):
        return _SHORT.repr(value).replace("\n", " ")
    name = type(value).__name__
    return f"{'an' if name[0] in 'AEIOUaeiou' else 'a'} {name}"


def suggestion(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence naming the nearest known name, if one is near."""
    by_case = {other.lower(): other for other in known}
    near = difflib.get_close_matches(name.lower()[:100], by_case, 1, likeness)
    return f" Did you mean '{by_case[near[0]]}'?" if near else ""


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a keyword that is none of a function's arguments."""
    if unknown := [name for name in given if name not in known]:
        hint = suggestion(unknown[0], known)
        if unknown[0] in ("Hess", "trace", "qr", "model"):
            hint = " Leave it out: in R it changes no estimate."
        hint = hint or (f" The arguments are {listing(known, 20)}." if known else "")
        raise CallError(f"There is no argument {listing(unknown)}.{hint}") from None


def out_of_memory(name: str, shortage: MemoryError) -> LimitError:
    """For a shortage that no estimate foresaw."""
    traceback.clear_frames(shortage.__traceback__)  # They hold the arrays that filled the memory.
    detail = f" ({shortage})" if str(shortage) else ""
    return LimitError(f"{name} ran out of memory{detail}. Use fewer rows, terms or levels.")


def warn(message: str) -> None:
    """Warn at the user's own line."""
    level = 1
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] != "mvformula":
            break
        level += 1
    warnings.warn(message, stacklevel=level)


def checked_call(function: Callable[P, T]) -> Callable[P, T]:
    """For all that users call: wrong arguments, and running out of memory, raise our errors."""

    @wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        try:
            return function(*args, **options)
        except MemoryError as shortage:
            raise out_of_memory(function.__name__, shortage) from None
        except TypeError:
            signature = inspect.signature(function)
            try:
                signature.bind(*args, **options)
            except TypeError as mismatch:
                if all(x.kind is not x.VAR_KEYWORD for x in signature.parameters.values()):
                    given = list(signature.parameters)[: len(args)]
                    unknown = [name for name in options if name not in given]
                    refuse_unknown(unknown, [x for x in signature.parameters if x not in given])
                raise CallError(f"In the call of {function.__name__}: {mismatch}.") from None
            raise

    return call


def choose(name: str, value: object, options: Collection[T]) -> T:
    """The option that an argument names."""
    for option in options:
        if isinstance(value, str | Real | None) and value == option:
            return option
    raise Error(f"{name} must be one of {listing(options, 20)}, not {abridged(value)}.")


def match_arg(name: str, value: object, options: Collection[str]) -> str:
    """The same where R takes the beginning of an option for it. An underscore may be a dot."""
    if isinstance(value, str) and value and value not in options:
        start = value.replace("_", ".")
        near = [x for x in options if x == start] or [x for x in options if x.startswith(start)]
        value = near[0] if len(near) == 1 else value
    return choose(name, value, options)


def flag(name: str, value: object) -> bool:
    """An argument that is true or false. As in R, 1 and 0 will do."""
    is_scalar = isinstance(value, Real) or getattr(value, "shape", None) == ()  # NumPy's bool
    if is_scalar and value in (0, 1):
        return bool(value)
    raise Error(f"{name} must be True or False, not {abridged(value)}.")


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """An argument that counts something."""
    if isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        count = int(value)
        if count >= least and (most is None or count <= most):
            return count
    span = f"at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise Error(f"{name} must be a whole number, {span}, not {abridged(value)}.")


def proportion(name: str, value: object) -> float:
    """An argument strictly between 0 and 1, such as a confidence level."""
    if isinstance(value, Real) and value < 1 and not value <= 0:
        return float(value)
    raise Error(f"{name} must be a number between 0 and 1, not {abridged(value)}.")


def not_negative(name: str, value: object) -> float:
    """An argument that is a finite number, 0 or more."""
    if isinstance(value, Real) and value <= sys.float_info.max and not value < 0:
        return float(value)
    raise Error(f"{name} must be a number, 0 or more, not {abridged(value)}.")
