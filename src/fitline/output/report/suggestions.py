"""The few changes to the formula that a short search found."""

from fitline.document import numbers
from fitline.document.model import Code, Part, bullets
from fitline.fitting.model import Model
from fitline.search.climb import SHORT
from fitline.search.suggestion import Suggestion, suggest


def short_search(fit: Model) -> Suggestion:
    return suggest(fit, {}, SHORT)


def suggestions(fit: Model) -> list[Part]:
    if not fit.estimate.is_least_squares:
        return []
    if not (found := fit.once(short_search)).tried:
        return []
    how = f"A short search tried {numbers.count(found.tried, 'change')}, in {found.folds}."
    how += " fit.suggest() searches further."
    if not (table := found._table()):
        return [f"No log, curve, factor, interaction or dropped term predicted clearly better. {how}"]
    if found.formula == found.start_formula:
        return [f"The best changes did no better on rows that took no part in choosing them. {how}"]
    return [found._verdict(), Code(found.formula), *table, how, *bullets(found.notes)]
