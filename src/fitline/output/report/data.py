"""The report's account of the data: only of the rows and columns that the model used."""

import math

from fitline.document.model import Facts, Part, bullets
from fitline.errors import listing
from fitline.fitting.model import Model, without_quoted_lines
from fitline.output.describe import Description
from fitline.output.description import correlation_grid, distribution_grids
from fitline.output.summary import data_facts


def provenance(fit: Model) -> list[Part]:
    source = [("Source", fit.table.source)] if fit.table and fit.table.source else []
    aliased = [("Aliased", listing(fit.estimate.aliased, 20))] if fit.estimate.aliased else []
    told = (*fit.goodness.notes, *(fit.covariance.notes if fit.covariance else ()))
    notes = [without_quoted_lines(note) for note in fit.notes if note not in told]
    return [Facts([*source, *data_facts(fit), *aliased]), *bullets(notes)]


def distributions(fit: Model, description: Description) -> list[Part]:
    notes = [
        *description.notes,
        *["Each row counts once here, whatever its weight."] * bool(fit.selection.weights),
    ]
    return [*distribution_grids(description.columns), *bullets(notes)]


def correlations(description: Description) -> list[Part]:
    names = description.correlated
    return [correlation_grid(names, description.correlations, math.inf)] if len(names) > 1 else []
