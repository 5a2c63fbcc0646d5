"""What a report warns of, in the order of harm."""

import json
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import add

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.diagnostics.examine import assumption_checks
from fitline.document import numbers
from fitline.errors import listing
from fitline.fitting.model import Model
from fitline.formula.census import rows_lost
from fitline.formula.roles import words
from fitline.formula.syntax import quote
from fitline.methods.robust import named_rows
from fitline.numerics.distributions import t_critical
from fitline.output.labels import expression
from fitline.output.report.accuracy import Accuracy
from fitline.output.report.giveaway import giveaway
from fitline.output.report.wording import joined
from fitline.resampling.holdout import held_out_blocks

USELESS = "No better than the mean"
_MOST_NAMED = 10
_LEAST_HARM = ("Collinearity", "Normality")
"""They bias no estimate and no prediction."""


@dataclass(frozen=True)
class Caution:
    verdict: str
    title: str
    finding: str
    """One or two sentences that can stand alone."""
    evidence: str = ""
    remedy: str = ""
    unreadable: Sequence[str] = ()
    """The terms whose coefficients it says not to read one by one."""


def _without(fit: Model, columns: Sequence[str], command: str | None) -> str:
    """How to fit again with these columns left out."""
    them = "it" if len(columns) == 1 else "them"
    options = fit.procedure.options if fit.procedure else {}
    by_default = fit.frame and fit.frame.choice and not options.get("x")
    if not (by_default or fit.design.terms.expanded != fit.formula):
        return f"Fit again without {them}."
    flags = shlex.join(word for name in columns for word in ("--exclude", name))
    if command:
        return f"Leave {them} out: {command} {flags}"
    return f"Leave {them} out, with exclude={list(columns)!r} ({flags})."


def _given_away(fit: Model, command: str | None) -> list[Caution]:
    if (found := fit.once(giveaway)) is None:
        return []
    response, names = expression(fit.design.terms.response.node), joined(found.columns)
    if found.is_sum and all(fit.coef[found.places] > 0):
        what = f"a copy of {names}" if len(found.columns) == 1 else f"the sum of {names}"
    else:
        what = f"worked out from {names}"
    remedy = _without(fit, found.columns, command)
    if found.is_certain:
        exactly = "exactly" if found.is_exact else "almost exactly"
        finding = f"{response} is {exactly} {what}, so the model only repeats that arithmetic."
        evidence = "Its accuracy means nothing, and the other coefficients are rounding noise."
        return [Caution("problem", "The response is given away", finding, evidence, remedy)]
    finding = f"{response} follows almost exactly from {names}, and may have been worked out that way."
    evidence = "If so, the model only repeats that arithmetic."
    return [Caution("warning", "The response may be given away", finding, evidence, remedy)]


def _namesakes(fit: Model, leading: Sequence[str], command: str | None) -> list[Caution]:
    """Nobody chose the default model's columns, so log_price may be predicting price."""
    if not (fit.frame and fit.frame.choice) or len(stem := words(fit.response).replace(" ", "")) < 4:
        return []
    if not (alike := [name for name in leading if stem in words(name).replace(" ", "")]):
        return []
    finding = f"By its name, {joined(alike)} may have been worked out from {fit.response}."
    evidence = "A column that is known only once the response is makes a model look better than it is."
    leave = _without(fit, alike, command)
    remedy = f"If so, {leave[0].lower()}{leave[1:]}"
    return [Caution("warning", "The response may be given away", finding, evidence, remedy)]


def _useless(fit: Model, accuracy: Accuracy | None) -> list[Caution]:
    if not (accuracy and accuracy.gain < 0.005 and fit.design.terms.terms) or fit.estimate.reweights:
        return []
    finding = "On rows it was not fitted to, the model does no better than always guessing the mean."
    miss, plain = numbers.brief(accuracy.rmse), numbers.brief(accuracy.baseline_rmse)
    evidence = f"It misses by {miss}, and the mean by {plain}."
    if fit.goodness.r_squared >= 0.1:
        evidence += f" Its R² of {fit.goodness.r_squared:.2f} does not carry over to other rows."
    return [Caution("problem", USELESS, finding, evidence, "Do not use it to predict.")]


def _rows_lost(fit: Model, command: str | None) -> list[Caution]:
    tally = fit.estimate.tally
    if fit.n_dropped <= 0.1 * (rows := fit.n_dropped + tally.rows):
        return []
    finding = f"{fit.n_dropped:,} of {rows:,} rows went unused"
    causes = [f"{reason} in {count:,}" for reason, count in tally.dropped.most_common(4)]
    remedy = "Check that they resemble the rest."
    kinds, response = fit.design.terms.kinds, fit.design.terms.response.columns
    if fit.table and fit.frame and any(f"{name} missing" in tally.dropped for name in kinds):
        offered = fit.frame.selection  # The fit's own has lost its singletons, which depend on every column.
        # The tally counts a row under its first gap only, which can hide the column that is to blame.
        gaps = {n: own[0] for n, own in zip(kinds, rows_lost(fit.table, kinds, offered, {}), strict=True)}
        emptiest = sorted((n for n in kinds if gaps[n] >= 0.1 * max(gaps.values())), key=lambda n: -gaps[n])
        if gaps[emptiest[0]] >= max(tally.dropped.values()):
            causes = [f"{name} missing in {gaps[name]:,}" for name in emptiest]
        blamed = [name for name in emptiest if name not in response and gaps[name] > 0.1 * rows]
        blamed = (blamed or [name for name in emptiest if name not in response])[:_MOST_NAMED]
        if blamed and len(rest := {n: kind for n, kind in kinds.items() if n not in blamed}) > len(response):
            _, lost, considered = rows_lost(fit.table, rest, offered, {})[-1]
            if considered - lost >= tally.rows + 0.05 * rows:
                remedy += f" Without {joined(blamed)}, {considered - lost:,} rows can be used."
                remedy += f" {_without(fit, blamed, command)}"
    finding += f": {listing(causes, _MOST_NAMED)}."
    if fit.n_dropped >= tally.rows:
        evidence = "What follows may hold only for the rows that were left."
        return [Caution("problem", "Most rows lost", finding, evidence, remedy)]
    return [Caution("warning", "Many rows dropped", finding, remedy=remedy)]


def _held_out_outliers(fit: Model) -> list[Caution]:
    """The checks see only the training rows, and one wild test row can be most of the reported error."""
    estimate, goodness = fit.estimate, fit.goodness
    if not (fit.holdout and fit.table and goodness.residual_squares > 0) or estimate.target:
        return []
    sigma = goodness.sigma if goodness.sigma > 0 else math.sqrt(goodness.residual_squares / fit.n)
    limit = sigma * float(t_critical(1 - 0.01 / fit.holdout.n_test, max(goodness.df_residual, 0) or fit.n))

    def far_rows(batch: Batch) -> list[tuple[Array, Array, Array]]:
        (block,) = held_out_blocks(estimate, batch)
        errors = estimate.predictor.residuals(block)
        variance = 1 / block.row_weights() if fit.selection.has_precisions else 1.0
        if fit.design.terms.absorbed:  # As if the row's effects rested on one other row.
            variance = 2 * variance
        elif estimate.is_least_squares and estimate.solution and block.size:
            variance = variance + estimate.solution.unit_leverages(block)
        far = np.abs(errors) > limit * np.sqrt(variance)
        counts = block.row_weights() if fit.selection.frequency else np.ones(block.size)
        sums = np.array([counts @ errors**2, counts[~far] @ errors[~far] ** 2, counts[~far].sum()])
        return [(batch.start + block.places[far], errors[far], sums[None])]

    found = fit.table.reduce(fit.selection.wanted(fit.design.terms.kinds), far_rows, add)
    positions, errors, sums = map(np.concatenate, zip(*found, strict=True))
    squares, others, count = sums.sum(axis=0)
    if not len(positions) or (share := 1 - others / squares) < 0.1:
        return []
    rows = named_rows(
        fit.table, np.sort(positions[np.argsort(-np.abs(errors))[:_MOST_NAMED]]), len(positions)
    )
    one = len(positions) == 1
    finding = f"Among the held-out rows, the response at {rows} is too far from the fit to be chance."
    evidence = f"{'It makes' if one else 'They make'} up {numbers.percent(share)} of the squared error there."
    if count:
        evidence += f" The typical error on the others is {numbers.brief(math.sqrt(others / count))}."
    remedy = f"Check {'that row' if one else 'those rows'} for a slip in typing or in units."
    return [Caution("problem" if share >= 0.5 else "warning", "Held-out outliers", finding, evidence, remedy)]


def _reworded(fit: Model, found: Sequence[Caution]) -> list[Caution]:
    """One remedy for two faults is given once, and nobody is sent to a formula that they did not write."""
    first_with: dict[str, str] = {}
    reworded = []
    for one in found:
        remedy, first = one.remedy, first_with.setdefault(one.remedy, one.title)
        if remedy and first != one.title:
            remedy = f"As for {first.lower()}."
        for name in fit.design.terms.kinds if fit.frame and fit.frame.choice else ():
            option = f"with exclude={json.dumps(name, ensure_ascii=False)} (--exclude {shlex.quote(name)})"
            remedy = remedy.replace(f'by adding "- {quote(name)}" to the formula', option)
        reworded.append(replace(one, remedy=remedy))
    return reworded


def cautions(
    fit: Model, accuracy: Accuracy | None, leading: Sequence[str], command: str | None
) -> list[Caution]:
    """`leading` are the clearest predictors, and `command` is the one that asked for the report."""
    given_away, lost = _given_away(fit, command), _rows_lost(fit, command)
    if given_away and given_away[0].verdict == "problem":
        return [*given_away, *lost]  # The residuals are rounding, which no check should be read from.
    found = [*(given_away or _namesakes(fit, leading, command)), *_useless(fit, accuracy)]
    found += [one for one in lost if one.verdict == "problem"]
    checks = fit.once(assumption_checks).findings if fit.estimate.is_least_squares and fit.table else ()
    rest = [Caution(c.verdict, c.name.capitalize(), c.summary, c.evidence, c.remedy, c.terms) for c in checks]
    rest += _held_out_outliers(fit)
    rest += [
        Caution("warning", title, text, remedy=remedy) for title, text, remedy in fit.estimate.cautions()
    ]
    if (aliased := fit.estimate.surprises) and not any(check.name == "collinearity" for check in checks):
        finding = f"Earlier terms already account for {listing(aliased)}, and carry its effect."
        rest.append(Caution("warning", "Aliased terms", finding))
    rest = [one for one in lost if one.verdict != "problem"] + rest
    rest.sort(key=lambda one: (one.verdict != "problem", one.title in _LEAST_HARM))
    return found + _reworded(fit, rest)
