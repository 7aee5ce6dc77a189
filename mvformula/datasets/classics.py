"""The small classic tables that ship with the package."""

import json
from pathlib import Path

import pandas as pd

from mvformula.errors import Error, checked_call, listing, suggestion
from mvformula.sources.read import read_table


def _folder() -> Path:
    """A wheel holds the tables beside this file; a checkout holds them at its top."""
    here = Path(__file__).parent
    return here / "data" if (here / "data").is_dir() else here.parents[1] / "data"


@checked_call
def names() -> list[str]:
    """The names that ``load`` takes."""
    return sorted((path.stem for path in _folder().glob("*.csv")), key=str.lower)


@checked_call
def load(name: str) -> pd.DataFrame:
    """A classic table, with R's column names, row names and factor levels.

    Parameters
    ----------
    name
        One of ``datasets.names()``, such as ``"iris"`` or ``"mtcars"``.

    Returns
    -------
    DataFrame
        A new copy. Rows without names are numbered from 1, as in R.
    """
    known = names()
    if not isinstance(name, str) or name not in known:
        raise Error(
            f"No shipped table is named {name!r}.{suggestion(str(name), known)} "
            f"They are {listing(known, len(known))}."
        )
    factors = json.loads((_folder() / "factors.json").read_bytes()).get(name, {})
    table = read_table(_folder() / f"{name}.csv", as_text=list(factors))
    return table.astype(
        {column: pd.CategoricalDtype(x["levels"], x["ordered"]) for column, x in factors.items()}
    )
