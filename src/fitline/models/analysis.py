"""The analyses that a least squares fit offers."""

from dataclasses import dataclass

from fitline.models.estimated import Estimated


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysable(Estimated):
    pass
