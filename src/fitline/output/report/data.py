"""The report's account of the data: only of the rows and columns that the model used."""

import math

from fitline.document.model import Facts, Grid, Part, bullets
from fitline.errors import listing
from fitline.fitting.model import Model, without_quoted_lines
from fitline.output.describe import Description
from fitline.output.description import correlation_grid, distribution_grids
from fitline.output.summary import data_facts


def provenance(fit: Model) -> list[Part]:
    source = [("Source", fit.table.source)] if fit.table and fit.table.source else []
    aliased = [("Aliased", listing(fit.estimate.aliased, 20))] if fit.estimate.aliased else []
    told = (*fit.goodness.notes, *(fit.covariance.notes if fit.covariance else ()))
    told += tuple(fit.frame.notes if fit.frame else ())
    notes = [without_quoted_lines(note) for note in fit.notes if note not in told]
    return [Facts([*source, *data_facts(fit), *aliased]), *bullets(notes)]


def columns_left_out(fit: Model) -> list[Part]:
    if not (choice := fit.frame.choice if fit.frame else None):
        return []
    rows = [[name or "(unnamed)", reason[0].upper() + reason[1:]] for name, reason in choice.left_out.items()]
    said = "No formula was given, so every usable column is in the model."
    return [
        said,
        *[Grid(["Left out", "Why"], rows, 2)] * bool(rows),
        *bullets([*choice.readings, *choice.remedies]),
    ]


def distributions(fit: Model, description: Description) -> list[Part]:
    unweighted = ["Each row counts once here, whatever its weight."] * bool(fit.selection.weights)
    return [*distribution_grids(description.columns), *bullets([*description.notes, *unweighted])]


def correlations(description: Description) -> list[Part]:
    names = description.correlated
    return [correlation_grid(names, description.correlations, math.inf)] if len(names) > 1 else []
