"""A table in memory, as it stood when it was given."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mvformula.errors import DataError, listing, suggestion
from mvformula.sources.attributes import with_attributes
from mvformula.sources.convert import library_of
from mvformula.sources.fingerprint import arrays_of
from mvformula.sources.source import Source
from mvformula.sources.values import Value, value_at

T = TypeVar("T")

SHORT, MANY, LONG_RUN = 5000, 12, 50


def is_table(data: object) -> bool:
    """Whether ``Table`` takes this."""
    return isinstance(data, pd.DataFrame | pd.Series | Mapping | np.ndarray) or (
        (library_of(data), type(data).__name__)
        in {("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")}
    )


def copies_on_write() -> bool:
    """pandas 3 always does, and pandas 2 if it is asked to."""
    return not pd.__version__.startswith("2.") or pd.get_option("mode.copy_on_write") is True


def snapshot(column: Any) -> Any:
    """A column or table that later assignments to the original do not reach."""
    if isinstance(column, pd.Series | pd.DataFrame):
        return column.copy(deep=not copies_on_write())
    if library_of(column) == "pyarrow":
        return column
    if library_of(column) == "polars":
        return column.clone()
    if isinstance(column, np.ndarray):
        return column.copy(order="F")
    return copy(column) if hasattr(column, "__len__") else list(column)


def _copied(column: Any) -> Any:
    """The same values in new memory. Arrays and lists were copied by `snapshot`."""
    if isinstance(column, pd.Series | pd.DataFrame):
        return column.copy()
    if library_of(column) == "polars":
        return column[np.arange(len(column))]
    if library_of(column) != "pyarrow" or not len(column):
        return column
    import pyarrow

    if hasattr(column, "columns"):
        return pyarrow.table(list(map(_copied, column.columns)), schema=column.schema)
    return pyarrow.concat_arrays(getattr(column, "chunks", [column]))


def _aligned(column: Any, index: pd.Index[Any] | None) -> Any:
    """A pandas column with the same row labels in another order means those rows."""
    if index is None or not isinstance(column, pd.Series | pd.DataFrame):
        return column
    own = column.index
    shuffled = len(own) == len(index) and not own.equals(index) and own.is_unique
    return column.reindex(index) if shuffled and set(own) == set(index) else column


def _first_index(holders: Iterable[Any]) -> pd.Index[Any] | None:
    return next((x.index for x in holders if isinstance(x, pd.DataFrame | pd.Series)), None)


def _columns_of(data: Mapping[Any, Any]) -> dict[str, Any]:
    """Equally long columns. A lone value is repeated."""
    listed = pd.api.types.is_list_like
    columns = {str(name): snapshot(x) if listed(x) else x for name, x in data.items()}
    lengths = {name: len(x) for name, x in columns.items() if listed(x)}
    if len(set(lengths.values())) > 1:
        raise DataError(
            f"The columns differ in length: {listing(f'{k}: {n}' for k, n in lengths.items())}."
        )
    height = next(iter(lengths.values()), 1)
    index = _first_index(columns.values())
    return {
        name: _aligned(x, index) if name in lengths else [x] * height for name, x in columns.items()
    }


def _numeric_blocks(
    frame: pd.DataFrame, places: list[int]
) -> Iterator[tuple[list[int], NDArray[Any]]]:
    """Some of these columns of one type, in arrays that hold a column to a row.

    pandas takes as long to find one column as to copy `SHORT` numbers. So short columns are copied
    together, and long ones come together only where they already lie in one array.
    """
    if len(frame) <= SHORT:
        block = frame.iloc[:, np.array(places)].to_numpy().T
        yield places, block if block.flags.forc else block.copy()
        return
    ordered = np.sort(places)
    for run in np.split(ordered, np.flatnonzero(np.diff(ordered) != 1) + 1):
        yield from _shared_blocks(frame, int(run[0]), int(run[-1]) + 1)


def _shared_blocks(
    frame: pd.DataFrame, first: int, stop: int
) -> Iterator[tuple[list[int], NDArray[Any]]]:
    # Two columns are quickly looked at, and tell of a table that has an array for each.
    if stop - first < LONG_RUN or not _is_one_array(frame.iloc[:1, first + 1 : first + 3]):
        return
    if _is_one_array(frame.iloc[:1, first:stop]):
        yield list(range(first, stop)), frame.iloc[:, first:stop].to_numpy().T
    else:
        yield from _shared_blocks(frame, first, (first + stop) // 2)
        yield from _shared_blocks(frame, (first + stop) // 2, stop)


def _is_one_array(frame: pd.DataFrame) -> bool:
    """Otherwise each ``to_numpy`` makes a new one."""
    return bool(np.may_share_memory(frame.to_numpy(), frame.to_numpy()))


class DataTable(Source):
    """A pandas, polars or Arrow table, a dict of columns, or an array.

    Columns are converted when asked for. ``first_row`` numbers the rows of a block that has no
    index of its own.
    """

    def __init__(self, data: Any, first_row: int = 0) -> None:
        self._first_row = first_row
        self._added: dict[str, Value] = {}
        self._shared: dict[str, Sequence[NDArray[Any]]] = {}
        if isinstance(data, pd.Series):
            data = data.to_frame("V1" if data.name is None else data.name)
        elif isinstance(data, np.ndarray):
            data = _array_columns(data)
        self._data: Any
        if isinstance(data, Mapping):
            self._data = _columns_of(data)
            names = list(self._data)
            self.height = len(self._data[names[0]]) if names else 0
        else:
            self._data = snapshot(data)
            names = data.column_names if library_of(data) == "pyarrow" else data.columns
            self.height = len(data)
        self._keys = names.tolist() if isinstance(names, pd.Index) else list(names)
        self.names = tuple(map(str, self._keys))
        self._places = {name: at for at, name in enumerate(self.names)}
        self.attributes: Mapping[Any, Any] = (
            self._data.attrs if isinstance(data, pd.DataFrame) else {}
        )

    def _own_index(self) -> pd.Index[Any] | None:
        return _first_index(self._data.values() if isinstance(self._data, dict) else [self._data])

    @cached_property
    def index(self) -> pd.Index[Any]:
        own = self._own_index()
        return pd.RangeIndex(self._first_row, self._first_row + self.height) if own is None else own

    def align(self, column: Any) -> Any:
        """A column from elsewhere, in the order of these rows if both have labels."""
        return _aligned(column, self._own_index())

    @cached_property
    def _repeated(self) -> set[str]:
        return {name for name, count in Counter(self.names).items() if count > 1}

    def column(self, name: str) -> Value:
        value = self._converted(name)
        self._shared[name] = [array for array in arrays_of(value) if not array.flags.owndata]
        return value

    def numeric_columns(self, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """Those of these columns that hold plain numbers, if it pays to fetch them together."""
        fewest = MANY if self.height <= SHORT else LONG_RUN
        if not isinstance(self._data, pd.DataFrame) or len(names) < fewest:
            return {}
        dtypes, places = self._data.dtypes.tolist(), self._places
        others = self._added.keys() | (self._repeated if len(places) < len(self.names) else ())
        by_type: defaultdict[Any, list[int]] = defaultdict(list)
        for name in names:
            if name in places and name not in others:
                by_type[dtypes[places[name]]].append(places[name])
        columns: dict[str, NDArray[Any]] = {}
        for dtype, alike in by_type.items():
            if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
                for fetched, block in _numeric_blocks(self._data, alike):
                    own = [self.names[at] for at in fetched]
                    self._shared.update(dict.fromkeys(own, (block,)))
                    columns.update(zip(own, block, strict=True))
        return columns

    def shared_arrays(self, names: Iterable[str]) -> list[NDArray[Any]]:
        """Of these columns, the arrays that were handed out and that someone may overwrite."""
        distinct = {id(array): array for name in names for array in self._shared.get(name, ())}
        arrays: list[NDArray[Any]] = []
        for array in distinct.values():
            if array.ndim == 1:
                arrays.append(array)
            else:
                arrays.extend([array.ravel("K")] if array.flags.forc else array)
        return arrays

    def detach(self) -> None:
        """Take a copy of the data, whose memory is about to be used again."""
        data, self._shared = self._data, {}
        self._data = (
            {k: _copied(x) for k, x in data.items()} if isinstance(data, dict) else _copied(data)
        )
        self.index = self.index.copy(deep=True)

    def _converted(self, name: str) -> Value:
        if name in self._added:
            return self._added[name]
        if name not in self._places:
            raise DataError(f"The data have no column '{name}'.{suggestion(name, self.names)}")
        if len(self._places) < len(self.names) and name in self._repeated:
            raise DataError(f"Several columns are named '{name}'. Give them different names.")
        return with_attributes(self._data[self._keys[self._places[name]]], name, self.attributes)

    def adding(self, columns: Mapping[str, Value]) -> DataTable:
        """The same table with more columns, which ``names`` does not list."""
        wider = copy(self)
        wider._added = self._added | dict(columns)
        return wider

    def take(self, rows: Any, names: Sequence[str]) -> DataTable:
        """The rows at some positions, of some columns, as ``adding`` gives them."""
        empty = DataTable(pd.DataFrame(index=self.index.take(rows)))
        return empty.adding({name: value_at(self.column(name), rows) for name in names})

    def holds(self, name: str) -> bool:
        return name in self._places or name in self._added

    def to_pandas(self) -> pd.DataFrame:
        frame: pd.DataFrame
        if isinstance(self._data, pd.DataFrame):
            frame = snapshot(self._data)
        elif isinstance(self._data, dict):
            columns = {name: pd.Series(_listed(x)).array for name, x in self._data.items()}
            frame = pd.DataFrame(columns, index=self.index)
        else:
            frame = self._data.to_pandas().set_axis(self.index)
        return frame

    def head(self, names: Sequence[str]) -> DataTable:
        return self

    def collect(self, names: Sequence[str]) -> DataTable:
        return self

    def reduce(
        self, names: Sequence[str], summarise: Callable[[DataTable], T], merge: Callable[[T, T], T]
    ) -> T:
        return summarise(self)


def _listed(column: Any) -> Any:
    return list(np.asarray(column)) if getattr(column, "ndim", 1) > 1 else column


def _array_columns(array: np.ndarray[Any, Any]) -> Any:
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim not in (1, 2):
        raise DataError(f"An array of data must have 1 or 2 dimensions, not {array.ndim}.")
    columns = np.asanyarray(array).reshape(len(array), 1) if array.ndim == 1 else array
    return pd.DataFrame(columns, columns=[f"V{at + 1}" for at in range(columns.shape[1])])
