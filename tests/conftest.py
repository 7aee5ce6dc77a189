import os
import sys
from pathlib import Path

import check
import pandas as pd
import pytest

from mvformula.sources.table import copies_on_write

TABLES = check.load_tables(Path(__file__).parent / "parity" / "data")


@pytest.fixture
def tables():
    """The classic tables of the parity cases, by name."""
    return {name: table.copy(deep=False) for name, table in TABLES.items()}


@pytest.fixture(scope="session")
def reference():
    """The folder that holds COMBO17.csv and nist/, which are not ours to distribute."""
    if not os.environ.get("MVFORMULA_REFERENCE"):
        pytest.skip("MVFORMULA_REFERENCE does not name a folder with COMBO17.csv and nist/")
    return Path(os.environ["MVFORMULA_REFERENCE"])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture
def copy_on_write():
    """Fits share the user's columns only under copy-on-write, which pandas 2 must be asked for."""
    if not copies_on_write():
        with pd.option_context("mode.copy_on_write", True):
            yield
    else:
        yield
