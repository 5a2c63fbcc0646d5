"""`fitline ask`."""

from contextlib import suppress
from typing import Any

import click

from fitline.cli.method import fit_by_method, method_options, one_fit
from fitline.cli.model import ModelArguments, model_arguments
from fitline.cli.output import SHARE, given, json_option, plot_option, show, write_beside
from fitline.document import numbers
from fitline.inference.grid import levels_of
from fitline.inference.multiplicity import ADJUSTMENTS
from fitline.inference.settings import predictor_names
from fitline.output.summary import records

_OPTIONS = {
    "means": ("by", "at", "scale", "level"),
    "pairwise": ("by", "at", "scale", "level", "adjust", "ref"),
    "slopes": ("by", "at", "scale", "level"),
    "estimate": ("level",),
    "test": ("level", "bootstrap", "draws", "seed"),
}


def _value(fit: Any, name: str, text: str) -> Any:
    """A level or a date stays text."""
    with suppress(ValueError):
        model = fit._model
        return text if levels_of(model.design, predictor_names(model, [name], "--at")[0]) else float(text)
    return text


@click.command("ask")
@model_arguments
@method_options
@click.option("--means", metavar="COL", help="Adjusted means of a factor's levels; a:b for the cells of two.")
@click.option("--pairwise", metavar="COL", help="The differences between those means.")
@click.option("--slopes", metavar="COL", help="The average marginal effect of a number.")
@click.option("--estimate", metavar="TEXT", help='A function of the coefficients, such as "-a / (2 * b)".')
@click.option(
    "--test", metavar="TEXT", multiple=True, help='An equation, such as "a = b"; repeat for a joint test.'
)
@click.option("--bootstrap", type=click.Choice(["wild"]), help="For --test.")
@click.option("--draws", type=int, help="For --bootstrap. Default: 9999.")
@click.option("--seed", type=int, help="For --bootstrap. Default: 0.")
@click.option("--by", metavar="COL", multiple=True, help="Answer within each level of this predictor.")
@click.option("--at", metavar="COL=VALUE", multiple=True, help="Set a predictor; repeat for several values.")
@click.option("--adjust", type=click.Choice(list(ADJUSTMENTS)), help="For --pairwise. Default: tukey.")
@click.option("--ref", metavar="LEVEL", multiple=True, help="For --pairwise: compare with this level alone.")
@click.option(
    "--scale", type=click.Choice(["model", "original"]), help="original undoes log(y) and the like."
)
@click.option("--level", type=SHARE, help="How sure the intervals are. Default: 0.95.")
@json_option
@plot_option
def command(model: ModelArguments, as_json: bool, plot: str | None, **options: Any) -> None:
    """Fit a model, and put one question to it.

    \b
    fitline ask example:diabetes "y ~ C(sex) + bmi" --means sex
    fitline ask example:diabetes "y ~ log(bmi) * C(sex)" --slopes bmi --by sex
    """
    if len(asked := given({name: options.pop(name) for name in _OPTIONS})) != 1:
        raise click.UsageError("Give one of --means, --pairwise, --slopes, --estimate and --test.")
    ((question, subject),) = asked.items()
    own = given({name: options.pop(name) for name in {*_OPTIONS["pairwise"], *_OPTIONS["test"]}})
    for name in [*own.keys() - _OPTIONS[question], *["plot"] * bool(plot and question == "test")]:
        raise click.UsageError(f"--{question} takes no --{name}.")
    if not all("=" in text for text in own.get("at", ())):
        raise click.UsageError("Write --at COL=VALUE.")
    fit = one_fit(fit_by_method(model, **options), f"--{question}")
    for name, _, text in [text.partition("=") for text in own.pop("at", ())]:
        own.setdefault("at", {}).setdefault(name, []).append(_value(fit, name, text))
    if len(own.get("ref", ())) == 1:
        own["ref"] = _value(fit, subject, own["ref"][0])
    write_beside(answer := getattr(fit, question)(subject, **own), plot)
    notes = [*fit.notes, *answer.notes]
    if as_json and question == "test":
        show({"formula": fit.formula, question: answer.to_dict(), "notes": notes})
    elif as_json:
        rows = numbers.plain(records(answer._answer.columns))
        dated = [{n: v.isoformat() if hasattr(v, "isoformat") else v for n, v in row.items()} for row in rows]
        show({"formula": fit.formula, question: dated, "notes": notes})
    else:
        show("\n".join([str(answer), *(f"- {note}" for note in fit.notes)]))
