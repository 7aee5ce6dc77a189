"""An array of two or more ways as R prints it: a table for each cell of the later factors."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from numpy.typing import NDArray

from mvformula.display.blocks import BLANK, Block, Table, Text


def slices(
    values: NDArray[Any],
    texts: NDArray[Any] | None,
    names: Sequence[str],
    levels: Sequence[Sequence[str]],
    **options: Any,
) -> list[Block]:
    """``texts`` are shown in place of the values. The ``options`` are those of each `Table`."""

    def table(place: Any) -> Table:
        cells = None if texts is None else texts[place]
        dimensions = names[0], names[1]
        return Table(values[place], *levels[:2], dimensions=dimensions, cells=cells, **options)

    if values.ndim == 2:
        return [table(...)]
    blocks: list[Block] = []
    for backwards in product(*map(range, values.shape[:1:-1])):
        later = backwards[::-1]  # The third factor varies fastest.
        heading = ", ".join(f"{names[i]} = {levels[i][j]}" for i, j in enumerate(later, 2))
        blocks += [Text(f", , {heading}"), BLANK, table((..., *later)), BLANK]
    return blocks
