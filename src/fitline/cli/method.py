"""--method, and the options of the methods, shared by `fitline fit` and `fitline report`."""

from typing import Any

import click

import fitline
from fitline.cli.model import ModelArguments, se_option
from fitline.cli.output import given, stacked
from fitline.formula.syntax import parse

_METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "ols": ("ols", {}),
    "mm": ("robust", {"method": "mm"}),
    "huber": ("robust", {"method": "huber"}),
    "quantile": ("quantile", {}),
    "deming": ("deming", {}),
}
"""Each method's public function, and the options that pick it there."""
_OWNERS = {"q": "quantile", "ratio": "deming", "solver": "ols", "learning_rate": "ols", "max_steps": "ols"}
"""The options that only one method takes."""


method_options = stacked(
    click.option(
        "--method",
        type=click.Choice(list(_METHODS)),
        default="ols",
        help="ols is least squares, the default. mm and huber resist outliers.",
    ),
    click.option(
        "--q",
        type=float,
        multiple=True,
        help="The quantile, for --method quantile; repeatable. Default: 0.5.",
    ),
    click.option(
        "--ratio", type=float, help="The variance of y's error over x's, for --method deming. Default: 1."
    ),
    se_option,
)


def one_fit(fit: Any, what: str) -> Any:
    if isinstance(fit, fitline.Fits):
        raise click.UsageError(f"{what} works on one model. Fit one response or quantile at a time.")
    return fit


def fit_by_method(model: ModelArguments, method: str, **options: Any) -> Any:
    for name in given(options):
        if (owner := _OWNERS.get(name, method)) != method:
            raise click.UsageError(f"--{name.replace('_', '-')} belongs to --method {owner}.")
    if q := options["q"]:
        options["q"] = list(q) if len(q) > 1 else q[0]
    function, own = _METHODS[method]
    if method == "ols" and model.written and parse(model.written).instruments:
        function = "iv"
    return model.fit(getattr(fitline, function), **own, **options)
