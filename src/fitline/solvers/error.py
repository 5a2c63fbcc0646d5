"""How far rounding may have moved a least squares solution. It is plain arithmetic, which kernels share."""

import math

from fitline.numerics.wide import ROUNDING

CLOSEST = 2.0**-48
"""Even exactly stored columns are aliased once they agree this closely, which makes the test decidable."""
FEW_COLUMNS = 16
"""Beyond this many, the root of a matrix's sum of squares is far above its norm."""
LAST_BITS = 2.0**-100
"""An intercept this far below the response is the rounding of two words, and should read 0, not 1e-32."""


def error_of_inverse(stretch: float, from_columns: float, amplification: float) -> float:
    """`stretch` and `from_columns` are the products' and the columns' errors, in orthonormal coordinates."""
    return stretch * stretch + 4 * from_columns + ROUNDING * (8 + 4 * amplification)


def error_of_line(
    stretch: float,
    from_slopes: float,
    moved: float,
    from_response: float,
    residual: float,
    response: float,
    sigma: float,
) -> tuple[float, float]:
    """The relative error of the residual sum of squares, and that of the coefficients in standard errors.

    `from_slopes` and `from_response` are the products' errors as they reach the line, and `moved` is the
    columns'. `residual` and `response` are lengths.
    """
    of_squares = (math.hypot(from_slopes, from_response) / residual) ** 2 + moved / residual
    # The residual's products with the columns are sums of mixed signs, whose rounding stays small.
    from_response *= abs(1 - 0.875 * residual / response)
    return of_squares, (stretch * (from_slopes + from_response) + moved) / sigma
