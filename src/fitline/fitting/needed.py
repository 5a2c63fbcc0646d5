"""A model without the terms that its method dropped, so that new data need not have their columns."""

from dataclasses import replace

import numpy as np

from fitline.fitting.model import Model


def needed(model: Model) -> Model:
    """It predicts the same. It is for nothing else."""
    return model if model.estimate.solution else model.once(_without_dropped)


def _without_dropped(model: Model) -> Model:
    from fitline.methods.subset import moved_line, ranges_within

    whole, estimate = model.design, model.estimate
    used = {whole.columns[place].term for place in estimate.in_model}
    kept = tuple(term for index, term in enumerate(whole.terms.terms) if index in used)
    if len(kept) == len(whole.terms.terms) or whole.terms.absorbed:
        return model
    terms = replace(whole.terms, terms=kept, endogenous=0, instruments=())
    design = replace(whole, terms=terms, levels={f.column: whole.levels[f.column] for f in terms.factors})
    places = [place for place, column in enumerate(whole.columns) if column.term in used]
    sources, targets = ([0, one.response_slot] for one in (whole, design))
    line = moved_line(
        model.predictor, np.append(whole.slots[places], sources), np.append(design.slots, targets), design
    )
    tally = ranges_within(estimate.tally, whole, design)
    smaller = replace(
        estimate, design=design, predictor=line, coef=model.coef[places], tally=tally, moments=None
    )
    return replace(model.without_rows(), estimate=smaller)
