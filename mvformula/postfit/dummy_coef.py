"""A regression's coefficients for every level of its factors, whatever their contrasts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mvformula.core.result import record
from mvformula.display.blocks import Block, Table, Text
from mvformula.display.numbers import format_numbers
from mvformula.display.printable import Printable
from mvformula.errors import choose
from mvformula.formula.coding import coding_table
from mvformula.formula.design import INTERCEPT, Design
from mvformula.formula.layout import Part, leftmost_fastest
from mvformula.numerics.arrays import Floats
from mvformula.postfit.protocol import Regression


def dummy_coef(fit: Regression) -> FullCoefficients:
    """What each term adds at each of its levels, as R's ``dummy.coef``. Aliased columns add 0."""
    design, b = fit._frame.design, np.nan_to_num(fit._coefficients.values)
    terms = {INTERCEPT: pd.Series(b[:1], [INTERCEPT])} if design.intercept else {}
    slopes, layout = b[int(design.intercept) :], design.layout
    for label, term, span in zip(
        design.recipe.terms.labels, layout.terms, layout.spans, strict=True
    ):
        terms[label] = _by_level(design, term, slopes[span], label)
    return FullCoefficients(terms)


def _by_level(design: Design, term: Sequence[Part], b: Floats, label: str) -> pd.Series[float]:
    """Each variable is an axis of the coefficients. A factor's is taken through its contrasts."""
    values, names = b.reshape([part.width for part in term], order="F"), []
    for axis, part in enumerate(term):
        variable = design.variable(part.variable)
        if part.contrast:
            coding = coding_table(((part.size, part.contrast),))
            values = np.moveaxis(np.tensordot(coding, values, (0, axis)), 0, axis)
            names.append(variable.levels.labels)
        elif part.size > 1:
            names.append(variable.suffixes)
    levels = [":".join(cell) or label for cell in leftmost_fastest(names)]
    return pd.Series(values.ravel(order="F"), levels)


@record
class FullCoefficients(Printable):
    """What a regression's ``dummy_coef()`` returns. Index it by a term for that term's Series."""

    terms: dict[str, pd.Series[float]]

    def __getitem__(self, term: str) -> pd.Series[float]:
        return self.terms[choose("term", term, self.terms)].copy()

    def _blocks(self) -> Sequence[Block]:
        """A term of several values has a line of their levels, and one of the values."""
        width = max(map(len, self.terms.values()), default=0)
        rows, lines = [], []
        for label, values in self.terms.items():
            if len(values) > 1:
                rows.append(f"{label}:")
                lines.append(list(values.index))
            rows.append("" if len(values) > 1 else f"{label}:")
            lines.append(format_numbers(values.tolist()))
        cells = [line + [""] * (width - len(line)) for line in lines]
        table = Table(cells, [f"{row}   " for row in rows], [""] * width)
        numbers = {label: values.to_dict() for label, values in self.terms.items()}
        return [Text("Full coefficients are", numbers), table]
