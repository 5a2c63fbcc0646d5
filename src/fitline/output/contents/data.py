"""The report's account of the data: only of the rows and columns that the model used."""

import math
import re

from fitline.document.model import Bullets, Facts, Part
from fitline.errors import listing
from fitline.models.describe import Description
from fitline.models.fit import Fit
from fitline.output.description import correlation_grid, distribution_grids

# A note on skipped lines quotes them, and so the totals of columns that the model does not use.
_QUOTED_LINE = re.compile(r"""(Skipped [^:]*): ['"].*""", re.DOTALL)


def provenance(fit: Fit) -> list[Part]:
    source = [("Source", fit.table.source)] if fit.table and fit.table.source else []
    aliased = [("Aliased", listing(fit.aliased, 20))] if fit.aliased else []
    notes = [
        _QUOTED_LINE.sub(r"\1.", note)
        for note in fit.notes
        if note not in (*fit.goodness.notes, *fit.covariance.notes)
    ]
    return [Facts([*source, *fit._data_facts().pairs, *aliased]), *([Bullets(notes)] if notes else [])]


def distributions(fit: Fit, description: Description) -> list[Part]:
    notes = [
        *description.notes,
        *["Each row counts once here, whatever its weight."] * bool(fit.selection.weights),
    ]
    return [*distribution_grids(description.columns), *([Bullets(notes)] if notes else [])]


def correlations(description: Description) -> list[Part]:
    names = description.correlated
    return [correlation_grid(names, description.correlations, math.inf)] if len(names) > 1 else []
