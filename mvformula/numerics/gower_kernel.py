"""The loop behind Gower's distance: a weighted mean of the terms min(|x - y|, 1) that are numbers.

Columns are coded so that this one term suits every kind. Numbers run from 0 to 1. Levels are whole
numbers, so that any two differ by at least 1. ``ABSENT`` differs from everything else, and two of
them give no number, just as a gap does.
"""

import numpy as np

from mvformula.numerics.arrays import Floats
from mvformula.numerics.compiled import kernel

ABSENT = np.inf


@kernel
def fill_gower(
    x: Floats, weights: Floats, first: int, last: int, later: bool, out: Floats, used: Floats
) -> None:
    """From points first..last, to every point or only to the later ones, a run at a time."""
    count, at = x.shape[1], 0
    for i in range(first, last):
        for low in range(i + 1 if later else 0, count, len(used)):
            piece = out[at : at + min(len(used), count - low)]
            for j in range(len(piece)):
                piece[j] = used[j] = 0.0
            for c in range(len(x)):
                own, weight, others = x[c, i], weights[c], x[c][low : low + len(piece)]
                for j in range(len(piece)):
                    gap = abs(own - others[j])
                    piece[j] += weight * min(gap, 1.0) if gap == gap else 0.0
                    used[j] += weight if gap == gap else 0.0
            for j in range(len(piece)):
                piece[j] = piece[j] / used[j] if used[j] > 0 else np.nan
            at += len(piece)
