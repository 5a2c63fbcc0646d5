"""Everything about a fit but its rows and its formula."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from fitline.covariance.classical import CLASSICAL
from fitline.covariance.kind import CovarianceType
from fitline.methods.method import Method
from fitline.records import record


@record
class Procedure:
    method: Method
    errors: CovarianceType = CLASSICAL
    test_size: float | None = None
    seed: int | None = 0
    """Of the rows held out; None for the last ones."""
    function: str = "ols"
    options: Mapping[str, Any] = field(default_factory=dict)
    """With `function`, the call as the user made it, for a report to say how it is made again."""
    then: str = ""
    """What led from that call's result to this fit, such as picking a group."""
