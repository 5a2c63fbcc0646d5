"""Linear regression that is exact, fast and explains itself.

>>> import fitline
>>> fitline.ols("Y ~ X", "example:auto_insurance").equation
'Y = 19.9945 + 3.41382 X'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitline import forks as _forks  # noqa: F401  It has to be watching before any fork.
from fitline.errors import FitlineError, FitlineWarning
from fitline.version import __version__ as __version__

if TYPE_CHECKING:
    from fitline.api import anova as anova
    from fitline.api import best_subset as best_subset
    from fitline.api import cross_validate as cross_validate
    from fitline.api import deming as deming
    from fitline.api import elastic_net as elastic_net
    from fitline.api import iv as iv
    from fitline.api import lars as lars
    from fitline.api import lasso as lasso
    from fitline.api import load as load
    from fitline.api import ols as ols
    from fitline.api import quantile as quantile
    from fitline.api import ridge as ridge
    from fitline.api import robust as robust
    from fitline.data.source import example as example
    from fitline.data.source import read as read
    from fitline.output.describe import describe as describe
    from fitline.results.compare import compare as compare
    from fitline.results.fit import Fit as Fit
    from fitline.results.fits import Fits as Fits
    from fitline.results.rolling import Rolling as Rolling
    from fitline.results.rolling import rolling as rolling
    from fitline.results.side_by_side import table as table


# Each name is imported when it is first used, so that a program pays only for what it calls.
_HOMES = {
    "Fit": "results.fit",
    "Fits": "results.fits",
    "compare": "results.compare",
    "describe": "output.describe",
    "example": "data.source",
    "iv": "api",
    "read": "data.source",
    "rolling": "results.rolling",
    "Rolling": "results.rolling",
    "table": "results.side_by_side",
    **dict.fromkeys(("ols", "cross_validate", "ridge", "lasso", "elastic_net", "lars", "best_subset"), "api"),
    **dict.fromkeys(("robust", "quantile", "deming"), "api"),
    **dict.fromkeys(("anova", "load"), "api"),
}
__all__ = ["FitlineError", "FitlineWarning"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "estimators":
        return import_module("fitline.estimators")
    own = "Fits" if name == "GroupFits" else name
    if own not in _HOMES:
        raise AttributeError(f"module 'fitline' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"fitline.{_HOMES[own]}"), own)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
