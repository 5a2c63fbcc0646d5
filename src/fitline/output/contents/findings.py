"""The report's opening: what was found, in plain words."""

import math
from collections.abc import Sequence

from fitline.diagnostics.verdicts import Check
from fitline.document import cells, numbers
from fitline.document.parts import Bullets
from fitline.errors import listing
from fitline.formula.variables import Factor
from fitline.models.fit import Fit
from fitline.output.contents.accuracy import Accuracy, percentage
from fitline.output.contents.meanings import Explained
from fitline.output.labels import column_labels, expression
from fitline.output.report.content import Badge, Block, Caution, Cautions, Equation, Meanings, Score, Scores

_MOST_TERMS = 12
_MOST_MEANINGS = 8
_FEW_PREDICTORS = 5
_BADGES = {
    "problem": Badge("Problem", "serious"),
    "warning": Badge("Warning", "mild"),
    "unclear": Badge("Unclear", "neutral"),
    "ok": Badge("Fine", "good"),
}


def badge(check: Check) -> Badge:
    return _BADGES[check.verdict]


def _equation(fit: Fit) -> Equation:
    """With digits enough that terms which nearly cancel still give the prediction."""
    present = [place for place, value in enumerate(fit.coef) if not math.isnan(value)]
    spread = math.sqrt(abs(fit.moments.total_squares(centred=True)) / fit.moments.weight)
    largest = max(abs(fit.coef * fit.moments.means()[fit.design.slots])[present], default=0.0)
    digits = min(15, max(4, 2 + math.ceil(math.log10(largest / spread)))) if largest and spread else 4
    labels, terms = column_labels(fit.design), []
    for place in present[:_MOST_TERMS]:
        value, column = float(fit.coef[place]), fit.design.columns[place]
        if column.term is None and abs(value) < 1e-20 * spread:
            value = 0.0  # What rounding left of a line through the origin.
        label = "" if column.term is None else labels[place].text
        variables = () if column.term is None else fit.design.terms.terms[column.term].variables
        if any(isinstance(one, Factor) or one.node.op in ("chain", "negate") for one in variables):
            label = f"({label})"
        terms.append(("−" if value < 0 else "+", cells.brief(abs(value), digits).text, label))
    if terms:
        terms[0] = ("", terms[0][0].strip("+") + terms[0][1], terms[0][2])
    if len(present) > _MOST_TERMS:
        terms.append(("+", numbers.count(len(present) - _MOST_TERMS, "more term"), ""))
    return Equation(expression(fit.design.terms.response.node), terms or [("", "0", "")])


def overview(fit: Fit, accuracy: Accuracy | None) -> list[Block]:
    equation = _equation(fit)
    whole = "the variation" if fit.goodness.centred else "the squares about zero"
    explained = f"{percentage(fit.r_squared)} of {whole} explained"
    if fit.r_squared < 0:
        explained = f"worse than guessing {'the mean' if fit.goodness.centred else 'zero'}"
    share = cells.Number(fit.r_squared, numbers.share(fit.r_squared), "0.0000")
    dropped = f"{fit.n_dropped:,} dropped" if fit.n_dropped else "none dropped"
    dropped += f", {fit.holdout.n_test:,} held out" if fit.holdout else ""
    scores = [
        Score(
            "R²" if fit.goodness.centred else "R² (uncentred)",
            share if fit.r_squared > 0.999 else cells.fixed(fit.r_squared, 3),
            "undefined for this data" if math.isnan(fit.r_squared) else explained,
        )
    ]
    if accuracy:
        scores.append(
            Score(
                "Typical error",
                cells.significant(accuracy.rmse, 3),
                f"in {equation.response}, on unseen rows",
            )
        )
        if accuracy.gain >= 0.005:
            scores.append(Score("Error saved", percentage(accuracy.gain), "against guessing the mean"))
    scores.append(Score("Rows", cells.fixed(fit.moments.tally.rows, 0), dropped))
    blocks: list[Block] = [equation, Scores(scores)]
    if accuracy:
        blocks.append(accuracy.verdict(fit.design.terms))
    return blocks + ([Bullets(fit.goodness.notes)] if fit.goodness.notes else [])


def meanings(found: Sequence[Explained], predictors: Sequence[str]) -> list[Block]:
    if not predictors:
        return ["The model has no predictors: it gives the mean of the response."]
    clear = [one for one in found if one.strength > 1]
    shown = found if len(found) <= _FEW_PREDICTORS else (clear or found[:3])[:_MOST_MEANINGS]
    told = {one.meaning.column for one in shown}
    unclear = [
        one.meaning.column for one in found if 0 < one.strength <= 1 and one.meaning.column not in told
    ]
    rest = [name for name in predictors if name not in told and name not in unclear]
    alike = " Each compares rows that are alike in the other predictors." if len(predictors) > 1 else ""
    blocks: list[Block] = [f"These are associations, which need not be causes.{alike}"]
    if shown:
        blocks.append(Meanings([one.meaning for one in shown]))
    if unclear:
        blocks.append(
            f"Given the others, the data does not settle even the direction of: {listing(unclear, 12)}."
        )
    if rest:
        blocks.append(f"See the coefficients for: {listing(rest, 12)}.")
    return blocks


def warnings(fit: Fit) -> list[Block]:
    checks = fit.check()
    cautions = [
        Caution(badge(one), one.name.capitalize(), f"{one.summary} {one.evidence}", one.remedy)
        for one in checks.findings
    ]
    if fit.aliased:
        evidence = f"Earlier terms already account for {listing(fit.aliased)}, and carry its effect."
        remedy = "Leave it out of the formula, or merge the levels concerned."
        cautions.append(Caution(_BADGES["warning"], "Aliased terms", evidence, remedy))
    if fit.n_dropped > 0.1 * (fit.n_dropped + fit.moments.tally.rows):
        reason, count = fit.moments.tally.dropped.most_common(1)[0]
        evidence = f"{numbers.count(fit.n_dropped, 'row')} went unused ({reason} in {count:,})."
        remedy = "Check that they resemble the rest, or leave out the emptiest column."
        cautions.append(Caution(_BADGES["warning"], "Many rows dropped", evidence, remedy))
    return [*([] if checks.findings else [checks.headline]), *([Cautions(cautions)] if cautions else [])]
