"""Linear regression that is exact, fast and explains itself.

>>> import fitline
>>> fitline.ols("Y ~ X", "example:auto_insurance").equation
'Y = 19.9945 + 3.41382 X'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitline import forks as _forks  # noqa: F401  It has to be watching before any fork.
from fitline.errors import FitlineError, FitlineWarning

if TYPE_CHECKING:
    from fitline.data.source import example as example
    from fitline.data.source import read as read
    from fitline.models.choice.cross_validation import cross_validate as cross_validate
    from fitline.models.choice.lars import lars as lars
    from fitline.models.choice.penalised import elastic_net as elastic_net
    from fitline.models.choice.penalised import lasso as lasso
    from fitline.models.choice.penalised import ridge as ridge
    from fitline.models.choice.subset import best_subset as best_subset
    from fitline.models.compare import compare as compare
    from fitline.models.describe import describe as describe
    from fitline.models.fit import Fit as Fit
    from fitline.models.group_fits import GroupFits as GroupFits
    from fitline.models.nested import anova as anova
    from fitline.models.ols import ols as ols
    from fitline.models.saving.storage import load as load
    from fitline.output.side_by_side import table as table

__version__ = "0.1.0"

# Each name is imported when it is first used, so that a program pays only for what it calls.
_HOMES = {
    "Fit": "models.fit",
    "GroupFits": "models.group_fits",
    "anova": "models.nested",
    "best_subset": "models.choice.subset",
    "compare": "models.compare",
    "cross_validate": "models.choice.cross_validation",
    "describe": "models.describe",
    "elastic_net": "models.choice.penalised",
    "example": "data.source",
    "lars": "models.choice.lars",
    "lasso": "models.choice.penalised",
    "load": "models.saving.storage",
    "ols": "models.ols",
    "read": "data.source",
    "ridge": "models.choice.penalised",
    "table": "output.side_by_side",
}
__all__ = ["FitlineError", "FitlineWarning"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fitline' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fitline.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
