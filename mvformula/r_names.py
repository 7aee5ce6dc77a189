"""What to write for a name that an R user tries, from the table in ``r_names.csv``.

The same table makes docs/porting.md.
"""

import csv
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mvformula.errors import suggestion

OTHER_LIBRARIES = "In other libraries"
_INSTALLED_AS = {"sklearn": "scikit-learn", "skbio": "scikit-bio", "skfuzzy": "scikit-fuzzy"}


class Translation(NamedTuple):
    """A row of the table."""

    topic: str
    r: str
    """R's names, such as ``MASS::glm.nb`` or ``$r.squared``, with spaces between."""
    python: str
    result_of: str
    """For a method or an attribute, some of the functions whose results have it."""
    note: str

    @property
    def member(self) -> str:
        """What follows ``fit.`` or ``mv.``."""
        return self.python.partition(".")[2]

    @property
    def name(self) -> str:
        """The first name in `member`."""
        return re.split(r"\W", self.member)[0]

    @property
    def library(self) -> str:
        module = self.python.partition(".")[0]
        return _INSTALLED_AS.get(module, module)


@cache
def translations() -> list[Translation]:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        return [Translation(**row) for row in csv.DictReader(file)]


def no_function(name: str, known: Collection[str]) -> AttributeError:
    """The error for ``mv.name``."""
    rows = _rows_for(name)
    known = [other for other in known if other.islower()]  # not the classes of their results
    if same := _spelt_alike(name, known):
        hint = f" Write mv.{same}."
    elif rows and rows[0].result_of:
        hint = f" It belongs to a result: write {rows[0].python}."
    else:
        hint = _elsewhere(rows[0]) if rows else suggestion(name, known, 0.8)
    # With its name set, Python adds no guess of its own.
    return AttributeError(f"mvformula has no '{name}'.{hint}", name=name)


def no_member(kind: str, name: str, known: Collection[str]) -> AttributeError:
    """The error for ``result.name``."""
    return AttributeError(f"{kind} has no '{name}'.{_member_hint(name, known)}", name=name)


def _member_hint(name: str, known: Collection[str]) -> str:
    if same := _spelt_alike(name, known):
        return f" Write .{same}."
    rows = _rows_for(name)
    members = [row for row in rows if row.result_of]
    for row in members:
        last = row.member.rpartition(").")[2]
        # A fit's own plot() is not that of its emmeans().
        is_another_plot = last == "plot()" and row.name != "plot" and row.name in known
        if last.removesuffix("()") in known and not is_another_plot:
            return f" Write .{last}. {row.note}".rstrip()
    for row in members:
        if row.name in known:  # Most results have summary() and plot(), but not all that they give.
            advice = f" Write .{row.member}. That is for the result of {_either(row)}."
            return f"{advice} {row.note}".rstrip()
    if members:
        row = members[0]
        example = f"mv.{row.result_of.split()[0]}(...).{row.member}"
        return f" It belongs to the result of {_either(row)}, as in {example}."
    return suggestion(name, known, 0.8) or (_elsewhere(rows[0]) if rows else "")


def _elsewhere(row: Translation) -> str:
    if row.topic == OTHER_LIBRARIES:
        return f" The library {row.library} has it: see {row.python}."
    return f" Write {row.python}. {row.note}".rstrip()


def _either(row: Translation) -> str:
    return " or ".join(row.result_of.split())


def _plain(name: str) -> str:
    """Without its package, its case, dots and underscores."""
    return re.sub(r".*::|[$._]", "", name).lower()


def _spelt_alike(name: str, known: Collection[str]) -> str | None:
    return next((other for other in known if _plain(other) == _plain(name)), None)


def _rows_for(name: str) -> list[Translation]:
    """The rows that have the name as R's, and then those that have it as ours."""
    wanted = _plain(name)
    rows = [row for row in translations() if wanted in map(_plain, row.r.split())]
    rows.sort(key=lambda row: name not in re.split(r" |::", row.r))  # Anova is not anova.
    return rows or [row for row in translations() if row.result_of and _plain(row.name) == wanted]
