"""The objects that are clustered or scaled: their labels, and how values are set beside them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, Protocol

import pandas as pd
from numpy.typing import NDArray

from mvformula.core.frame import ModelFrame
from mvformula.core.result import attribute, record
from mvformula.formula.coded import CodedRows
from mvformula.numerics.arrays import Floats
from mvformula.saved import ROWS, saved


@saved("objects")
@record
class Objects:
    """With the data at hand, ``na_action="exclude"`` gives incomplete rows their place."""

    labels: pd.Index[Any]
    dropped: int = 0
    frame: ModelFrame | None = field(default=None, metadata=ROWS)

    @classmethod
    def of(cls, frame: ModelFrame) -> Objects:
        assert frame.coded is not None
        return cls(frame.coded.index, frame.dropped, frame)

    @property
    def places(self) -> CodedRows | None:
        """Where the rows stand in the data. Their values are read through ``frame.rows``."""
        return None if self.frame is None else self.frame.coded

    def series(self, values: NDArray[Any], name: str) -> pd.Series[Any]:
        if self.places is None:
            return pd.Series(values, self.labels, name=name)
        return self.places.series(values, name)

    def matrix(self, values: Floats, columns: Sequence[str] | pd.Index[Any]) -> pd.DataFrame:
        if self.places is None:
            return pd.DataFrame(values, self.labels, pd.Index(columns))
        return self.places.matrix(values, columns)

    def augmented(self, columns: Mapping[str, pd.Series[Any]]) -> pd.DataFrame:
        """The data, if they are held, beside columns that ``series`` or ``matrix`` labelled."""
        if self.frame is None:
            return pd.DataFrame({name: x.array for name, x in columns.items()}, self.labels)
        return self.frame.rows("augment").augmented(columns)


class OfObjects(Protocol):
    @property
    def _objects(self) -> Objects: ...


@attribute
def nobs(result: OfObjects) -> int:
    """The number of rows used."""
    return len(result._objects.labels)


@attribute
def labels(result: OfObjects) -> pd.Index[Any]:
    """The index of the rows used."""
    return result._objects.labels.view()


@attribute
def dropped(result: OfObjects) -> int:
    """How many rows were left out for missing values."""
    return result._objects.dropped


class Scaled(OfObjects, Protocol):
    @property
    def points(self) -> pd.DataFrame: ...


def augment_with_points(result: Scaled) -> pd.DataFrame:
    """The data, if they are held, with ``_fitted`` before the name of each column of `points`."""
    added = result.points.add_prefix("_fitted")
    return result._objects.augmented({name: added[name] for name in added.columns})
