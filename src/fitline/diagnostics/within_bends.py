"""The search for a missing term beside absorbed effects, from which each candidate must be demeaned too."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from fitline.covariance.covariance import covariance
from fitline.covariance.kind import covariance_type
from fitline.diagnostics.curvature import Bend, is_simple, product_bend
from fitline.diagnostics.survey import SampledRows
from fitline.fitting.model import Model
from fitline.formula.evaluate import Evaluator
from fitline.formula.submodel import written
from fitline.formula.syntax import Node, quote
from fitline.formula.terms import Term
from fitline.formula.variables import Numeric
from fitline.methods.absorbed import absorbed_least_squares
from fitline.moments.sample import Sample
from fitline.numerics.distributions import t_p_value

_MOST_SQUARED, _MOST_PAIRED = 12, 4


def _candidates(model: Model, sample: SampledRows) -> Iterator[tuple[Bend, Node]]:
    evaluator, centred = Evaluator(sample.batch, model.design.states), {}
    for term in model.design.terms.terms:
        one = term.variables[0]
        if len(term.variables) == 1 and is_simple(one):
            middle = Node("number", repr(float(np.median(evaluator.value(one.node)[0]))))
            centred[one] = Node("chain", "+-", args=(one.node, middle))
    for one, node in list(centred.items())[:_MOST_SQUARED]:
        yield Bend(one.label, (f"I({written(one)}^2)",)), Node("chain", "**", args=(node, node))
    for a, b in combinations(centred, 2) if len(centred) <= _MOST_PAIRED else ():
        yield product_bend(a, b), Node("chain", "**", args=(centred[a], centred[b]))


def within_bends(model: Model, sample: SampledRows) -> list[Bend]:
    """Squares and products, all added in one more fit, the most promising first."""
    if not (found := list(_candidates(model, sample))):
        return []
    terms, table = model.design.terms, model.data("Checking the assumptions")
    added = (Term((Numeric(bend.additions[0], node),), (False,)) for bend, node in found)
    design = replace(model.design, terms=replace(terms, terms=(*terms.terms, *added)), offset_terms=())
    wider = absorbed_least_squares(Sample(table, design, model.selection))
    if not wider.goodness.sigma > 0:
        return []
    clusters = model.errors().errors.clusters
    kinds = "classical", f"cr1:{quote(clusters[0])}" if clusters else "hc1"
    plain, sturdy = (covariance(covariance_type(kind), table, wider) for kind in kinds)
    t, robust_t = ((wider.coef / own.se)[-len(found) :] for own in (plain, sturdy))
    new, robust_p_values = np.flatnonzero(~np.isnan(t)), t_p_value(robust_t, sturdy.df)
    results = (found[at][0].tested(t[at], plain.df, len(new), robust_p_values[at]) for at in new)
    return sorted(results, key=lambda bend: -bend.share)
