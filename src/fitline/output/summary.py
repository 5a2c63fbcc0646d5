"""The summary of a least squares fit."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from fitline.document import numbers
from fitline.document.parts import Facts, Grid
from fitline.inference.goodness import Goodness


@dataclass(frozen=True)
class Coefficient:
    """One term's row. Its fields can be read as attributes or by name.

    >>> import fitline
    >>> row = fitline.ols("Y ~ X", "example:auto_insurance")["X"]
    >>> round(row.estimate, 4), round(row["std_error"], 4)
    (3.4138, 0.1955)
    """

    term: str
    estimate: float
    std_error: float
    statistic: float
    p_value: float
    conf_low: float
    conf_high: float

    def keys(self) -> list[str]:
        return [field.name for field in fields(self)]

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def coefficient_grid(rows: Sequence[Coefficient], level: float = 0.95) -> Grid:
    def cells(row: Coefficient) -> list[str]:
        if row.estimate != row.estimate:
            return [row.term, "aliased", "", "", "", "", ""]
        return [
            row.term,
            numbers.number(row.estimate),
            numbers.number(row.std_error),
            numbers.decimals(row.statistic),
            numbers.p_value(row.p_value),
            numbers.number(row.conf_low),
            numbers.number(row.conf_high),
        ]

    headers = ["term", "estimate", "std error", "t", "p", f"{100 * level:g}% low", f"{100 * level:g}% high"]
    return Grid(headers, [cells(row) for row in rows])


def goodness_facts(goodness: Goodness, errors: str, f_statistic: float, df_f: int, f_p_value: float) -> Facts:
    f_test = f"{numbers.number(f_statistic)} on {goodness.df_model:,} and {df_f:,} df"
    return Facts(
        [
            ("Errors", errors),
            ("Sigma", f"{numbers.number(goodness.sigma)} on {goodness.df_residual:,} df"),
            (
                "R²" if goodness.centred else "R² (uncentred)",
                f"{numbers.share(goodness.r_squared)}, adjusted {numbers.share(goodness.adj_r_squared)}",
            ),
            ("F", f"{f_test}, p {numbers.p_value(f_p_value)}" if f_statistic >= 0 else numbers.UNDEFINED),
            (
                "Log-likelihood",
                f"{numbers.number(goodness.log_likelihood)}, AIC {numbers.number(goodness.aic)}, "
                f"BIC {numbers.number(goodness.bic)}",
            ),
        ]
    )
