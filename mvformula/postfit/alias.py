"""Each aliased column of a design, as the combination of the other columns that it equals."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pandas as pd

from mvformula.core.result import record
from mvformula.display.blocks import BLANK, Block, Table, Text
from mvformula.display.numbers import format_number
from mvformula.display.printable import Printable
from mvformula.postfit.protocol import Regression

LARGEST_DENOMINATOR = 10_000
# A column that adds less than this share to a dependency is there only by rounding.
ROUNDING = 1e-7


def alias(fit: Regression) -> Aliases:
    """Which columns explain each one whose coefficient is NaN, as R's ``alias`` shows them."""
    coefficients = fit._coefficients
    names, kept = np.array(coefficients.names, dtype=object), coefficients.kept
    aliased = np.delete(np.arange(len(names)), kept)
    multiples = np.zeros((len(aliased), len(kept)))
    if aliasing := coefficients.aliasing:
        multiples = -aliasing.null_vectors[kept].T
        parts = np.abs(multiples) * aliasing.sizes[kept]
        multiples[parts <= ROUNDING * parts.max(axis=1, keepdims=True, initial=0)] = 0
    complete = pd.DataFrame(multiples, pd.Index(names[aliased]), pd.Index(names[kept]))
    return Aliases(str(fit._frame.recipe.formula), complete)


def _fraction(value: float) -> str:
    """Such as 1/4; or the decimal, if no simple fraction is as good."""
    nearest = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
    is_exact = abs(nearest - value) <= 1e-10 * abs(value) < 1e-4
    return str(nearest) if is_exact else format_number(value)


@record
class Aliases(Printable):
    """What a regression's ``alias()`` returns."""

    formula: str
    complete: pd.DataFrame
    """A row for each aliased column, with its multiple of each of the others."""

    def _blocks(self) -> Sequence[Block]:
        blocks: list[Block] = [Text(f"Model :\n{self.formula}"), BLANK]
        if not len(self.complete):
            return blocks
        texts = self.complete.map(_fraction).to_numpy(dtype=str)
        cells = np.char.rjust(texts, np.char.str_len(texts).max()) if texts.size else texts
        return [*blocks, Table(self.complete, title="Complete :", cells=cells, align="left"), BLANK]
