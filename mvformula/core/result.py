"""The one base of every result: a frozen record of estimates that prints and saves."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from inspect import getmembers_static, isfunction
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, dataclass_transform, overload

import numpy as np
import pandas as pd

from mvformula.core.output import digits_option, plot_options
from mvformula.core.storage import write_model
from mvformula.display.printable import Printable
from mvformula.errors import Error, checked_call, out_of_memory
from mvformula.sources.table import snapshot

T = TypeVar("T")
CHANGEABLE = (pd.Series, pd.DataFrame, np.ndarray, list)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A frozen dataclass that keeps its own printed form."""
    return dataclass(frozen=True, eq=False, repr=False)(cls)


def _own_copy(value: Any) -> Any:
    if type(value) is dict:
        return {name: _own_copy(item) for name, item in value.items()}
    return snapshot(value) if type(value) in CHANGEABLE else value


def _doubting_its_file(method: Callable[..., Any]) -> Callable[..., Any]:
    """A checksum does not show that a file's quantities agree. Only their use does."""

    @wraps(method)
    def call(self: Result, /, *args: Any, **options: Any) -> Any:
        if self._file is None:
            return method(self, *args, **options)
        try:
            answer = method(self, *args, **options)
            if isinstance(answer, Result):
                vars(answer)["_file"] = self._file
            elif isinstance(answer, Printable):
                str(answer)
            return answer
        except (Error, Warning):
            raise
        except Exception as error:
            raise Error(
                f"The model from '{self._file}' cannot do this, so the file may be damaged: {error}"
            ) from error

    return call


class Result(Printable):
    """What an analysis returns: it prints as R does, pickles and saves.

    Each reader of an attribute gets a copy, so changing a table or an array changes no result.
    """

    _file = None  # The path that it was loaded from.

    if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

        def __getattribute__(self, name: str) -> Any:
            if name[0] == "_":
                return object.__getattribute__(self, name)
            try:
                return _own_copy(object.__getattribute__(self, name))
            except MemoryError as shortage:
                raise out_of_memory(name, shortage) from None

    def __init_subclass__(cls) -> None:
        """Every ``plot`` and every ``summary`` takes the arguments of `core.output`.

        A method raises our error for a wrong call, and for a file whose quantities disagree.
        """
        super().__init_subclass__()
        for name, method in list(vars(cls).items()):
            if isfunction(method) and name == "plot":
                setattr(cls, name, plot_options(method))
            elif isfunction(method) and name.startswith("summary"):
                setattr(cls, name, digits_option(method))
        for name, method in getmembers_static(cls, isfunction):
            if name[0] != "_" or name in ("__repr__", "_repr_html_"):
                setattr(cls, name, _doubting_its_file(checked_call(method)))

    @digits_option
    def summary(self) -> Any:
        """The result itself, which already prints all that there is to say."""
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `mvformula.load` reads. It holds no code and no training rows."""
        write_model(self, path)

    def _for_saving(self) -> Self:
        """With whatever it prints of its rows, such as residual quartiles, put in its fields."""
        return self


class attribute(Generic[T]):
    """A read-only attribute that several results share, by ``name = module.name`` in each class."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, result: None, owner: type) -> Self: ...
    @overload
    def __get__(self, result: object, owner: type) -> T: ...
    def __get__(self, result: Any, owner: type) -> Any:
        return self if result is None else self.compute(result)
