"""The linear predictor X b + Z u + offset, for the groups of the fit and for new ones."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvformula.core.coefficients import Coefficients
from mvformula.core.frame import ModelFrame
from mvformula.errors import DataError, Error, flag, listing
from mvformula.formula.coded import CodedRows
from mvformula.formula.design import Design
from mvformula.formula.formula import Formula
from mvformula.formula.specials import plain_terms, special_terms
from mvformula.formula.syntax import deparse
from mvformula.formula.terms import Terms, terms_of
from mvformula.mixed.effects import Mixed
from mvformula.mixed.structure import grouping_of, groups_of, term_columns, with_random_terms
from mvformula.numerics.arrays import Floats
from mvformula.postfit import prediction
from mvformula.sources.values import as_text


@dataclass(frozen=True, eq=False)
class Predictor:
    """The fixed effects, and the modes of the random terms that its frame keeps."""

    _frame: ModelFrame
    fixed: Coefficients
    modes: tuple[Floats, ...]
    allow_new_levels: bool = False
    shares: dict[int, Floats] = field(default_factory=dict)
    """By the fit's position of each term that ``re_form`` chose: 1 for its columns that count."""

    @classmethod
    def of(cls, fit: Mixed, re_form: Any = None, allow_new_levels: bool = False) -> Predictor:
        shares = _chosen_columns(fit._frame.design, re_form)
        chosen = [at for at, share in enumerate(shares) if share.any()]
        return cls(
            with_random_terms(fit._frame, chosen),
            fit._coefficients,
            tuple(fit._random.modes[at] * shares[at] for at in chosen),
            flag("allow_new_levels", allow_new_levels),
            {at: shares[at] for at in chosen},
        )

    @np.errstate(invalid="ignore")
    def __call__(self, rows: CodedRows) -> Floats:
        design = self._frame.design
        eta = prediction.linear_predictor(design, self.fixed, rows)
        if not self.allow_new_levels:
            _refuse_new_groups(design, rows)
        terms = zip(self.modes, term_columns(design, rows), groups_of(rows), strict=True)
        for modes, columns, groups in terms:
            for effects, column in zip(modes.T, columns, strict=True):
                eta += np.append(effects, 0.0)[groups] * column  # A new group has the code -1.
        return eta


def linear_predictor(fit: Mixed, rows: CodedRows, allow_new_levels: bool = False) -> Floats:
    """With all the random effects."""
    return Predictor(fit._frame, fit._coefficients, fit._random.modes, allow_new_levels)(rows)


def _refuse_new_groups(design: Design, rows: CodedRows) -> None:
    for term, own, groups in zip(design.specials, rows.specials, groups_of(rows), strict=True):
        if (new := np.flatnonzero(groups < 0)[:1000]).size:
            name, places = grouping_of(term).name, own.in_table(new)
            factors = [as_text(own.evaluated.values[at], name) for at in term.recipe.grouping]
            parts = [[text.labels[code] for code in text.codes[places]] for text in factors]
            unseen = dict.fromkeys(map(":".join, zip(*parts, strict=True)))
            raise DataError(
                f"'{name}' has levels that the fit did not see: {listing(unseen)}. With "
                "allow_new_levels=True their random effects are taken as zero."
            )


def _chosen_columns(design: Design, re_form: Any) -> list[Floats]:
    """For each term, 1 for the columns that lme4's ``re.form`` includes, and 0 for the rest."""
    shares = [np.full(len(term.columns), float(re_form is None)) for term in design.specials]
    is_nan = isinstance(re_form, float) and np.isnan(re_form)
    if re_form is None or is_nan or (isinstance(re_form, str) and re_form.strip() == "NA"):
        return shares
    if not isinstance(re_form, str):
        raise Error("re_form must be None, 'NA' for no random effects, or terms like '~ (1 | g)'.")
    asked = terms_of(Formula.read(re_form if "~" in re_form else f"~ {re_form}"))
    if asked.terms:
        raise Error(f"re_form takes random terms such as (1 | g), not {listing(asked.labels)}.")
    for special in special_terms(asked, ("|",)):
        factors, wanted = set(map(deparse, special.factors)), _parts(plain_terms(special.inside))
        absent = set(wanted)
        for term, share in zip(design.specials, shares, strict=True):
            if set(grouping_of(term).factors) == factors:
                own = _parts(term.recipe.terms)
                widths = [1] * term.intercept + [x.stop - x.start for x in term.layout.spans]
                share[np.repeat([part in wanted for part in own], widths)] = 1
                absent -= set(own)
        if absent:
            terms = [f"({term.recipe.term_label})" for term in design.specials]
            raise Error(f"re_form may have only the effects of the fit: {listing(terms)}.")
    return shares


def _parts(terms: Terms) -> list[str]:
    return ["1"] * terms.intercept + list(terms.labels)
