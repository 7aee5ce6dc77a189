"""Tables from files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any, TypeAlias

import pandas as pd

from mvformula.errors import DataError, checked_call, listing
from mvformula.sources.files.arrow_tables import read_feather
from mvformula.sources.files.delimited import TextFile
from mvformula.sources.files.file_set import FileSet, among
from mvformula.sources.files.options import Options, strings
from mvformula.sources.files.stored import Stored, find
from mvformula.sources.files.text_files import TextFiles
from mvformula.sources.notation import MISSING, Notation
from mvformula.sources.source import Source
from mvformula.sources.table import DataTable
from mvformula.sources.text_table import TextTable

Place: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | IO[Any]

WHOLE_BYTES = 32 << 20
"""Data given as a path are read whole up to this size, and in blocks above it."""


@checked_call
def read_table(
    path: Place,
    *,
    columns: str | Iterable[str] | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    quote: str = '"',
    header: bool | None = None,
    skip: int | None = None,
    nrows: int | None = None,
    units_row: int | None = None,
    row_names: str | bool | None = None,
    na_strings: str | Iterable[str] = MISSING,
    as_text: str | Iterable[str] = (),
    dayfirst: bool | None = None,
    sheet: str | int | None = None,
    object_name: str | None = None,
    comment: str | None = None,
) -> pd.DataFrame:
    """Read a table from text, a workbook, Parquet, Feather, or a file of R, SPSS, Stata or SAS.

    The file shows its format, compression, separator, decimal mark and header. Where it could be
    read in two ways it is refused, and the message names the option that settles the matter.

    Parameters
    ----------
    path
        A path, an open file, or a glob or list of files that have the same columns.
    columns
        Read only these columns.
    sep
        The separator: one character, or ``tab``, or ``space`` for runs of spaces and tabs.
        As in R, ``" "`` is exactly one space.
    decimal
        The decimal mark, ``.`` or ``,``. The other one may then group thousands.
    encoding
        The encoding of text that is not UTF-8 and has no byte-order mark, such as ``cp1252``.
    quote
        The quotation mark, or an empty string if quotes are plain text.
    header
        Whether the first row names the columns. If not, they are V1, V2 and so on.
    skip
        The number of lines above the table.
    nrows
        Read at most this many rows of each file.
    units_row
        How many rows of units or labels under the header to leave out. True is one.
    row_names
        The column of row names, or True for the first, or False for none. By default it is a
        first column without a name.
    na_strings
        What marks a missing value, besides a blank. It replaces the default: ``NA``, and what
        Excel, pandas and MATLAB write for one, such as ``#N/A``. A blank cell of text
        compares as ``""`` in a formula, as in R, unless ``""`` is listed here.
    as_text
        Columns that stay text, such as codes with leading zeros.
    dayfirst
        Whether 01/02/2024 is in February.
    sheet
        The sheet of a workbook: its name, or its number from 1.
    object_name
        The table to take from an ``.RData`` file that holds several.
    comment
        Leave out every line that starts with this character, or none if it is an empty string.
        By default a line that starts with ``#`` is left out only if it cannot be a row.

    Returns
    -------
    DataFrame
        Numbers, logicals, dates and text, with any row names as the index. Factors stored by R,
        Parquet or Feather keep their levels.

    Examples
    --------
    >>> mv.datasets.load("cars").to_csv("cars.csv", index=False)
    >>> mv.read_table("cars.csv", nrows=3)["dist"].tolist()
    [2, 10, 4]
    """
    options = Options(
        sep, decimal, encoding, quote, header, skip, nrows, units_row, row_names, na_strings,
        as_text, dayfirst, sheet, object_name, comment,
    )  # fmt: skip
    opened = _opened(find(path), options, None)
    names = () if columns is None else strings("columns", columns)
    if isinstance(opened, FileSet):
        return opened.frame(names or opened.names)
    return opened[among(names, map(str, opened.columns))] if names else opened


@checked_call
def open_table(path: Place, **options: Any) -> Source:
    """A file as the ``data`` of a model, with the options of `read_table`.

    A small file is read now. Large text and Parquet files are read in blocks as the model needs
    them, and only the columns that it names. With no options, giving the path itself is the same.

    Returns
    -------
    What any function takes as its ``data``.

    Examples
    --------
    >>> mv.datasets.load("cars").to_csv("cars.csv", index=False)
    >>> mv.lm("dist ~ speed", mv.open_table("cars.csv", nrows=20)).nobs
    20
    """
    opened = partial(open_files, find(path), Options.of(options))
    source = opened(None)
    if isinstance(source, TextFiles | TextTable):
        source.reopen = opened
    return source


def open_files(
    files: Sequence[Stored], options: Options, fitted: Notation | None, first_row: int = 0
) -> Source:
    """``fitted`` is given for a model's new rows. Rows without names count from ``first_row``."""
    opened = _opened(files, options, fitted)
    if isinstance(opened, FileSet):
        opened.first_row = first_row
        if opened.bytes_in_memory > WHOLE_BYTES:
            return opened
        if isinstance(opened, TextFiles):  # whose doubtful columns are refused only if used
            return opened.collect(opened.names)
        opened = opened.frame(opened.names)
    counted = opened.index.equals(pd.RangeIndex(len(opened)))
    return DataTable(opened.set_axis(opened.index + first_row) if counted else opened)


def _text_files(
    files: Sequence[Stored], kind: str, options: Options, fitted: Notation | None
) -> TextFiles:
    if fitted and options.na_strings == MISSING:
        options = replace(options, na_strings=fitted.na_strings)
    if kind == "text":
        return TextFiles([TextFile(file, options, fitted) for file in files], fitted)
    from mvformula.sources.files.workbook import Worksheet

    return TextFiles([Worksheet(file, options, fitted) for file in files], fitted)


def _opened(
    files: Sequence[Stored], options: Options, fitted: Notation | None
) -> FileSet | pd.DataFrame:
    formats = {file.format(): file.below or file.label for file in files}
    if len(formats) > 1:
        raise DataError(f"The files {listing(formats.values())} are of different formats.")
    (kind,) = formats
    if kind in ("text", "workbook"):
        return _text_files(files, kind, options, fitted)
    if kind in ("parquet", "feather"):
        options.allow_only(f"a {kind.title()} file")
    if kind == "parquet":
        from mvformula.sources.files.parquet import ParquetFile, ParquetFiles

        return ParquetFiles([ParquetFile(file) for file in files])
    if len(files) > 1:
        raise DataError(f"Files like '{formats[kind]}' are read one at a time, not by a glob.")
    if kind == "feather":
        return read_feather(files[0])
    if kind in ("rds", "rdata"):
        from mvformula.sources.files.rfiles import read_r

        options.allow_only("a file of R's", "encoding", *["object_name"] * (kind == "rdata"))
        return read_r(files[0], kind, options.encoding, options.object_name)
    from mvformula.sources.files.labelled import read_labelled

    options.allow_only(f"a file of {kind}", "encoding")
    return read_labelled(files[0], kind, options.encoding)
