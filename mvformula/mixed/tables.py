"""The tables that mixed models share: of the parameters, as broom.mixed has it, and of the fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from mvformula.core.coefficients import Parameters, interval_frame, positions_of, t_quantile
from mvformula.errors import choose, match_arg
from mvformula.formula.design import Design
from mvformula.mixed import effects
from mvformula.mixed.bootstrap import percentile_limits
from mvformula.mixed.effects import Mixed

EFFECTS = ("fixed", "ran_pars", "ran_vals")


class Spread(NamedTuple):
    """The standard deviation of one column of a random term, or the correlation of two."""

    term: int
    columns: tuple[int, ...]


def spreads_of(design: Design) -> Iterator[Spread]:
    """In the order of ``var_corr().table``, and of lme4's ``.sig01``, ``.sig02`` and so on."""
    for at, term in enumerate(design.specials):
        for count in (1, 2):
            yield from (Spread(at, x) for x in combinations(range(len(term.columns)), count))


def intervals(
    fit: Mixed,
    parm: Parameters,
    level: float,
    method: str,
    profiled: Callable[[int, float], list[float]],
    nsim: int,
    seed: int | None,
) -> pd.DataFrame:
    """lme4's ``confint``. ``profiled(at, z)`` gives the limits of the parameter in row ``at``."""
    fixed, count = fit._coefficients, len(list(spreads_of(fit._frame.design)))
    spreads = [f".sig{at + 1:02}" for at in range(count)] + [".sigma"] * (
        fit._residual_sd is not None
    )
    names, sets = [*spreads, *fixed.kept_names], {"theta_": spreads, "beta_": [*fixed.kept_names]}
    chosen = positions_of(sets.get(parm, parm) if isinstance(parm, str) else parm, names)
    if (method := match_arg("method", method, ("profile", "Wald", "wald", "boot"))) == "boot":
        limits = percentile_limits(fit, level, nsim, seed)[chosen]
    elif method == "profile":
        z = t_quantile(level, np.inf)
        limits = np.reshape([profiled(at, z) for at in chosen], (-1, 2))
    else:
        unknown = np.full((len(spreads), 2), np.nan)
        limits = np.vstack([unknown, fixed.limits(level)[fixed.kept]])[chosen]
    return interval_frame(limits, [names[at] for at in chosen], level)


def tidy_effects(
    fit: Mixed, fixed: pd.DataFrame, wanted: object, level: float | None
) -> pd.DataFrame:
    """The ``wanted`` kinds of effects in one table. ``level`` adds intervals for the modes."""
    listed = wanted if isinstance(wanted, list | tuple) and wanted else [wanted]
    parts = []
    for kind in (choose("effects", x, EFFECTS) for x in listed):
        if kind == "ran_vals":
            names = {
                "grpvar": "group",
                "grp": "level",
                "condval": "estimate",
                "condsd": "std_error",
            }
            part = effects.ranef_table.compute(fit).rename(columns=names)
            if level is not None:
                margin = t_quantile(level, float("inf")) * part["std_error"]
                part = part.assign(
                    conf_low=part["estimate"] - margin, conf_high=part["estimate"] + margin
                )
        else:
            part = fixed if kind == "fixed" else effects.var_corr(fit).tidy()
        parts.append(part.assign(effect=kind))
    table = pd.concat(parts, ignore_index=True)
    first = [name for name in ("effect", "group", "level", "term") if name in table]
    return table[[*first, *table.columns.drop(first)]]
