"""scikit-learn's linear models, solved by fitline. Changing the import is enough.

>>> from fitline.estimators import Ridge
>>> Ridge(alpha=1.0).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(4)
array([1.3333])
"""

from importlib.util import find_spec

from fitline.errors import install_hint

if find_spec("sklearn") is None:
    raise ImportError(f"fitline.estimators needs scikit-learn. {install_hint('compare')}")

from fitline.estimators.lasso import ElasticNet, ElasticNetCV, Lasso, LassoCV
from fitline.estimators.least_squares import LinearRegression
from fitline.estimators.ridge import Ridge, RidgeCV

__all__ = ["ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression", "Ridge", "RidgeCV"]
