"""The COMBO-17 galaxy catalogue, repaired, with the colours that its study derives."""

import io
import os
import re
from email.message import Message
from pathlib import Path

import numpy as np
import pandas as pd

from mvformula.errors import DataError, Error, checked_call, listing
from mvformula.sources.read import read_table

BANDS = (
    "W420FE", "W462FE", "W485FD", "W518FE", "W571FS", "W604FE", "W646FD",
    "W696FE", "W753FE", "W815FS", "W856FD", "W914FD", "W914FE",
)  # fmt: skip
BASE_BAND = "W646FD"
RED_ABOVE = 0.355
GALAXIES = 3_462
MOST_BYTES = 20_000_000

# "-5.00E+00,3  1.000E-03" stands for "-5.00E-03,1.000E-03".
SPILLED_EXPONENT = re.compile(rb"E\+00,(\d) +(?=\d)")


@checked_call
def combo17(path_or_url: str | os.PathLike[str]) -> pd.DataFrame:
    """The COMBO-17 catalogue of 3,462 galaxies (Wolf et al. 2004), ready for analysis.

    In 143 rows of the distributed file the exponent of ``W420FE`` has spilled into the next cell.
    It is put back. Nothing else is changed, not even the lost sign of galaxy 9's ``BjMAG``.

    Parameters
    ----------
    path_or_url
        Where ``COMBO17.csv`` is, as the Penn State Center for Astrostatistics distributes it:
        a path, or an ``http`` or ``https`` address.

    Returns
    -------
    DataFrame
        The file's 65 columns; twelve colours, each a band minus ``W646FD``; ``UV``, which is
        ``UjMAG - VjMAG``; and ``color``, 2 (red) where ``UV`` is above 0.355 and 1 (blue)
        elsewhere. The colours keep the names of Richards and Krishnan's study, ``RW420FE`` to
        ``RW914FD``, whose last six are one band off: ``RW646FD`` is ``W696FE - W646FD``.
    """
    repaired = io.BytesIO(SPILLED_EXPONENT.sub(rb"E-0\1,", _fetch(path_or_url)))
    repaired.name = str(path_or_url)
    table = read_table(repaired)
    if table.shape[1] != 65 or not {"UjMAG", "VjMAG", *BANDS} <= set(table.columns):
        raise _not_the_catalogue(path_or_url, "it does not have the catalogue's 65 columns")
    if odd := [name for name, kind in table.dtypes.items() if kind.kind not in "if"]:
        raise _not_the_catalogue(path_or_url, f"not all of {listing(odd)} is numbers")

    others = [band for band in BANDS if band != BASE_BAND]
    derived = {
        f"R{name}": table[band] - table[BASE_BAND]
        for name, band in zip(BANDS[:-1], others, strict=True)
    }
    derived["UV"] = table["UjMAG"] - table["VjMAG"]
    derived["color"] = pd.Series(np.where(derived["UV"] > RED_ABOVE, 2, 1))
    return pd.concat([table, pd.DataFrame(derived)], axis=1)


def _not_the_catalogue(place: object, reason: str) -> DataError:
    return DataError(f"'{place}' is not COMBO17.csv as it is distributed: {reason}.")


def _is_cut_short(headers: Message, content: bytes) -> bool:
    """A read of a given size stops early without complaint, unless the reply comes in chunks."""
    if "Transfer-Encoding" in headers:
        return False
    if (promised := headers.get("Content-Length", "").strip()).isdecimal():
        return len(content) < int(promised)
    return len(content.splitlines()) <= GALAXIES


def _fetch(place: str | os.PathLike[str]) -> bytes:
    from http.client import HTTPException, HTTPResponse
    from urllib.request import urlopen

    if not isinstance(place, str | os.PathLike):
        raise Error(f"path_or_url must say where COMBO17.csv is, not {place!r}.")
    remote = isinstance(place, str) and place.lower().startswith(("http://", "https://"))
    try:
        with (
            urlopen(str(place), timeout=60) if remote else Path(place).expanduser().open("rb") as f
        ):
            content: bytes = f.read(MOST_BYTES + 1)
    except (OSError, ValueError, HTTPException) as failure:
        reason = getattr(failure, "strerror", None) or failure
        raise Error(f"Cannot read '{place}': {reason}.") from None
    if len(content) > MOST_BYTES:
        raise _not_the_catalogue(place, "it is far too large")
    if isinstance(f, HTTPResponse) and _is_cut_short(f.headers, content):
        raise Error(f"The download of '{place}' was cut short. Try again.")
    return content
