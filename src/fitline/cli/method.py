"""--method, and the options of the methods, shared by `fitline fit` and `fitline report`."""

from collections.abc import Sequence
from typing import Any

import click

import fitline
from fitline.cli.model import Command, ModelArguments, se_option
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


def method_options(command: Command) -> Command:
    """Adds --method, --q, --ratio and --se, which `fit_by_method` takes."""
    method = click.option(
        "--method",
        type=click.Choice(list(_METHODS)),
        default="ols",
        help="ols is least squares, the default. mm and huber resist outliers.",
    )
    q = click.option(
        "--q",
        type=float,
        multiple=True,
        callback=lambda _, __, given: given or None,
        help="The quantile, for --method quantile; repeatable. Default: 0.5.",
    )
    ratio = click.option(
        "--ratio", type=float, help="The variance of y's error over x's, for --method deming. Default: 1."
    )
    return method(q(ratio(se_option(command))))


def fit_by_method(model: ModelArguments, method: str, by: Sequence[str] = (), **options: Any) -> Any:
    """Options that are None were not given, so the function's own defaults hold."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if (owner := _OWNERS.get(name, method)) != method:
            raise click.UsageError(f"--{name.replace('_', '-')} belongs to --method {owner}.")
    if "q" in given:
        given["q"] = list(given["q"]) if len(given["q"]) > 1 else given["q"][0]
    function, own = _METHODS[method]
    if method == "ols" and model.written and parse(model.written).instruments:
        function = "iv"
    return model.fit(getattr(fitline, function), by=by or None, **own, **given)
