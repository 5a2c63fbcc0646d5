"""`fitline select`."""

from typing import Any

import click

import fitline
from fitline.cli.model import ModelArguments, by_option, groups_option, holdout_options, model_arguments
from fitline.cli.output import given, json_option, plot_option, present, save_option, write_beside

_COMMON = ("by", "folds", "groups", "seed", "test_size", "shuffle")
_PENALISED = ("keep", "alpha", "rule", "standardize")
# Each method's function, and the options that it takes besides the common ones.
_METHODS = {
    "lasso": ("lasso", _PENALISED),
    "ridge": ("ridge", _PENALISED),
    "elastic-net": ("elastic_net", (*_PENALISED, "l1_ratio")),
    "lars": ("lars", ("criterion", "standardize", "variant")),
    "subset": ("best_subset", ("criterion", "rule", "search", "max_size", "keep")),
    "ols": ("cross_validate", ()),
}


def _folds(context: click.Context, option: click.Parameter, text: str | None) -> int | str | None:
    if text and text.removeprefix("-").isdecimal():
        return click.IntRange(2).convert(int(text), option, context)
    return text


@click.command("select")
@model_arguments
@click.option(
    "--method",
    type=click.Choice(list(_METHODS)),
    default="lasso",
    show_default=True,
    help="ols only cross-validates the formula as it stands.",
)
@click.option("--alpha", type=click.FloatRange(0), help="The penalty. Default: by cross-validation.")
@click.option(
    "--l1-ratio", type=click.FloatRange(0, 1), help="The lasso's share of the elastic net. Default: 0.5."
)
@click.option(
    "--rule",
    type=click.Choice(["min", "1se"]),
    help="1se: the simplest model within a standard error of the best.",
)
@click.option(
    "--no-standardize", "standardize", is_flag=True, help="Penalise coefficients in their own units."
)
@click.option(
    "--criterion", type=click.Choice(["bic", "aic", "cp", "cv"]), help="Default: bic for subset, cp for lars."
)
@click.option("--search", type=click.Choice(["exact", "forward", "backward"]), help="How subset searches.")
@click.option("--variant", type=click.Choice(["lar", "lasso"]), help="Which path lars follows. Default: lar.")
@click.option("--keep", metavar="TERM", multiple=True, help="A term to keep, unpenalised. Repeatable.")
@click.option("--max-size", type=click.IntRange(1), metavar="N", help="The most slopes in a subset.")
@click.option(
    "--folds", metavar="N|loo|COL", callback=_folds, help="How many, one a row, or by a column. Default: 10."
)
@groups_option
@by_option
@holdout_options(None)
@json_option
@plot_option
@save_option
def command(
    model: ModelArguments, method: str, as_json: bool, plot: str | None, save: str | None, **options: Any
) -> None:
    """Choose which terms to keep, or how far to shrink them.

    \b
    fitline select example:diabetes
    fitline select example:diabetes "y ~ (bmi + bp + s5 + sex)^2" --method subset
    """
    function, own = _METHODS[method]
    options["standardize"] = False if options["standardize"] else None
    for name in (name for name in given(options) if name not in (*own, *_COMMON)):
        flag = "no-standardize" if name == "standardize" else name.replace("_", "-")
        raise click.UsageError(f"--{flag} does not apply to --method {method}.")
    options = {
        "method" if name in ("search", "variant") else name: one for name, one in given(options).items()
    }
    if method != "subset" and "keep" in options:
        options["penalty_factors"] = dict.fromkeys(options.pop("keep"), 0)
    write_beside(fit := model.fit(getattr(fitline, function), **options), plot, save)
    present(fit, as_json)
