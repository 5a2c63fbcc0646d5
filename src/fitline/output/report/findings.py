"""The report's opening: what was found, in plain words."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from fitline.diagnostics.examine import assumption_checks
from fitline.document import numbers
from fitline.document.model import Code, Facts, Number, Part, Styled, bullets
from fitline.errors import listing
from fitline.fitting.model import Model
from fitline.fitting.prediction import fitted_and_residuals
from fitline.formula.variables import CONDITIONS, Factor
from fitline.output.labels import column_labels, expression
from fitline.output.report.accuracy import Accuracy
from fitline.output.report.analysis import Analysis
from fitline.output.report.cautions import Caution
from fitline.output.report.errors import SWITCHED, was_switched
from fitline.output.report.giveaway import giveaway
from fitline.output.report.meanings import Meaning
from fitline.output.report.wording import joined

LONGEST_HEADING_FORMULA = 100
_MOST_TERMS = 12
_MOST_MEANINGS = 8
_FEW_PREDICTORS = 5
_TONES = {"problem": "serious", "warning": "mild", "unclear": "neutral", "ok": "good"}


def badge(verdict: str, plain: str = "{}") -> Styled:
    """`plain` sets the word apart in the formats that have no badges."""
    word = "Fine" if verdict == "ok" else verdict.capitalize()
    return Styled(word, style=f"badge {_TONES[verdict]}", plain=plain.format(word))


def _aside(text: str) -> str:
    return text and Styled(text, style="small", plain=f" ({text})")


def equation(fit: Model) -> list[Part]:
    """With digits enough that terms which nearly cancel still give the prediction."""
    present = [at for at in fit.estimate.in_model if not math.isnan(fit.coef[at])]
    if (given := fit.once(giveaway)) and given.is_exact:
        noise = 1e-7 * fit.goodness.spread
        constant = [at for at in present if fit.design.columns[at].term is None and abs(fit.coef[at]) > noise]
        present = sorted({*given.places, *constant})
    moments = fit.estimate.moments
    spread, largest = fit.goodness.spread, abs(fit.coef[0]) if present and fit.design.terms.intercept else 0.0
    if moments:
        spread = math.sqrt(abs(moments.total_squares(centred=True)) / moments.weight)
        largest = max(abs(fit.coef * moments.means()[fit.design.slots])[present], default=0.0)
    digits = min(15, max(4, 2 + math.ceil(math.log10(largest / spread)))) if largest and spread else 4
    labels = column_labels(fit.design)
    terms: list[str] = []
    for place in present[:_MOST_TERMS]:
        value, column = float(fit.coef[place]), fit.design.columns[place]
        if column.term is None and abs(value) < 1e-20 * spread:
            value = 0.0  # What rounding left of a line through the origin.
        label = "" if column.term is None else labels[place].text
        variables = () if column.term is None else fit.design.terms.terms[column.term].variables
        if any(
            isinstance(one, Factor) or one.node.op in ("chain", "negate", *CONDITIONS) for one in variables
        ):
            label = f"({label})"
        sign = ("− " if value < 0 else "+ ") if terms else "−" * (value < 0)
        name = [" ", Styled(label, style="name")] if label else []
        terms += [" ", Styled(sign, numbers.brief(abs(value), digits), *name)]
    if len(present) > _MOST_TERMS:
        terms.append(f" + {numbers.count(len(present) - _MOST_TERMS, 'more term')}")
    for columns in fit.design.terms.absorbed:
        terms.append(f" {'+ ' * bool(terms)}effect of {':'.join(columns)}")
    for offset in fit.design.terms.offsets:
        terms += [" + ", Styled(f"offset({expression(offset.node)})", style="name")]
    response = Styled(expression(fit.design.terms.response.node), style="name")
    formula = [Code(fit.formula)] * (len(fit.formula) > LONGEST_HEADING_FORMULA)
    return [Styled(response, " =", *(terms or [" 0"]), style="equation"), *formula]


def _robust_scale(fit: Model) -> float:
    """Under precision weights sigma is that of a row of weight 1, and no row need be like that."""
    if not (fit.selection.has_precisions and fit.table):
        return fit.goodness.sigma
    return 1.4826 * float(np.nanmedian(np.abs(fitted_and_residuals(fit)[1])))


def overview(fit: Model, accuracy: Accuracy | None) -> list[Part]:
    whole = "the variation" if fit.goodness.centred else "the squares about zero"
    explained = f"{numbers.percent(fit.goodness.r_squared)} of {whole} explained"
    if fit.goodness.r_squared < 0:
        explained = f"worse than guessing {'the mean' if fit.goodness.centred else 'zero'}"
    share = Number(numbers.share(fit.goodness.r_squared), fit.goodness.r_squared, "0.0000")
    dropped = f"{fit.n_dropped:,} dropped" if fit.n_dropped else "none dropped"
    dropped += f", {fit.holdout.n_test:,} held out" if fit.holdout else ""
    share = share if fit.goodness.r_squared > 0.999 else numbers.fixed(fit.goodness.r_squared, 3)
    aside = _aside("undefined for this data" if math.isnan(fit.goodness.r_squared) else explained)
    scores: list[tuple[str, ...]] = [("R²" if fit.goodness.centred else "R² (uncentred)", share, aside)]
    if target := fit.estimate.target:
        scores = [("Line", target.capitalize())]
    if fit.estimate.reweights:
        # Squared errors are mostly the outliers', which the line does not try to predict.
        scale = numbers.significant(_robust_scale(fit), 3)
        scores, accuracy = [("Typical residual", scale, _aside("the robust scale, outliers aside"))], None
    if accuracy:
        where = f"in {expression(fit.design.terms.response.node)}, on unseen rows"
        scores.append(("Typical error", numbers.significant(accuracy.rmse, 3), _aside(where)))
        if accuracy.gain >= 0.005:
            scores.append(
                ("Error saved", numbers.percent(accuracy.gain), _aside("against guessing the mean"))
            )
    scores.append(("Rows", numbers.fixed(fit.estimate.tally.rows, 0), _aside(dropped)))
    return [Facts(scores, "scores"), *bullets(fit.goodness.notes)]


def _lines(meaning: Meaning, unreadable: Collection[str]) -> list[str]:
    remarks = [Styled(meaning.remark, style="quiet")] if meaning.remark else []
    sentences = [statement.sentence() for statement in meaning.statements]
    name = Styled(meaning.column, _aside(meaning.caption))
    if meaning.column in unreadable:
        mark = Styled("Do not read alone", style="badge mild", plain="Do not read alone.")
        remarks.insert(
            0, Styled(mark, " It overlaps with other predictors: see the warning on collinearity.")
        )
    return [name, *sentences, *remarks]


def meanings(analysis: Analysis, found: Sequence[Meaning]) -> list[Part]:
    fit, design = analysis.fit, analysis.fit.design
    if (given := fit.once(giveaway)) and given.is_certain:
        return [f"Nothing can be said of them while {joined(given.columns)} can give the response away."]
    terms = {design.columns[place].term for place in fit.estimate.in_model}
    used = {n for at in terms if at is not None for v in design.terms.terms[at].variables for n in v.columns}
    if not (predictors := [name for name in analysis.typical if name in used]):
        return [f"The model has no predictors: it gives {fit.estimate.target or 'the mean'} of the response."]
    clear = [one for one in found if one.strength > 1]
    shown = found
    if len(found) > _FEW_PREDICTORS:
        shown = (clear or found[: 3 if found[0].strength else None])[:_MOST_MEANINGS]
    told = {one.column for one in shown}
    unclear = [one.column for one in found if 0 < one.strength <= 1 and one.column not in told]
    rest = [name for name in predictors if name not in told and name not in unclear]
    alike = " Each compares rows that are alike in the other predictors." if len(predictors) > 1 else ""
    if absorbed := [":".join(columns) for columns in fit.design.terms.absorbed]:
        alike += f" The effects of {' and '.join(absorbed)} are taken out first."
    blocks: list[Part] = [f"These are associations, which need not be causes.{alike}"]
    if count := design.terms.endogenous:
        instrumented = listing(term.label for term in design.terms.terms[-count:])
        blocks = [
            f"For {instrumented} these are causal effects, if the instruments bear on the response "
            f"in no other way. Any others are associations.{alike}"
        ]
    if shown:
        blocks.append(Facts([_lines(one, analysis.unreadable) for one in shown], "meanings"))
    if unclear:
        blocks.append(
            f"Given the others, the data does not settle even the direction of: {listing(unclear, 12)}."
        )
    if rest:
        blocks.append(f"See the coefficients for: {listing(rest, 12)}.")
    return blocks


def _caution(one: Caution) -> list[str]:
    advice = [Styled(Styled("What to do:", style="strong"), " ", one.remedy)] if one.remedy else []
    title = Styled(one.title, " ", badge(one.verdict, "({})"))
    return [title, f"{one.finding} {one.evidence}".strip(), *advice]


def warnings(fit: Model, cautions: Sequence[Caution]) -> list[Part]:
    parts: list[Part] = [Facts(list(map(_caution, cautions)), "cautions")] if cautions else []
    if fit.estimate.is_least_squares and not (cautions and fit.table):
        parts.append(fit.once(assumption_checks).headline)
    return parts + [SWITCHED] * was_switched(fit)
