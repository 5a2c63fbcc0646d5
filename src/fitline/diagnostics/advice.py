"""The remedies that change a model. Each is cross-validated first, and comes with what it gained."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fitline.covariance.classical import CLASSICAL
from fitline.covariance.kind import CovarianceType, covariance_type
from fitline.data.threads import one_blas_thread
from fitline.document import numbers
from fitline.errors import FitlineError, listing
from fitline.fitting.chronology import lagged_for, ordered
from fitline.fitting.model import Model
from fitline.fitting.pipeline import fit_model
from fitline.fitting.procedure import Procedure
from fitline.formula.syntax import quote
from fitline.formula.terms import Term, terms_for
from fitline.methods.ols import LeastSquares
from fitline.records import cached_property
from fitline.search.changes import dropping
from fitline.search.climb import LEAST_GAIN, SHORT, Search, Trial, starting_scorer
from fitline.search.columns import Draft
from fitline.search.rows import own_scheme
from fitline.search.scoring import Scorer
from fitline.search.suggestion import percent

_LONGEST_FORMULA = 90
_MOST_DROPS = 6


def refitted(model: Model, formula: str, errors: CovarianceType = CLASSICAL) -> Model | None:
    """Least squares on the model's rows with another formula; None if that cannot be fitted."""
    frame, order = model.source("Trying another formula")[0], model.selection.order
    try:
        with warnings.catch_warnings(action="ignore"):
            table = lagged_for(formula, frame.table, order, ())[0]
            terms = terms_for(formula, table)
            selection = ordered(frame.selection, order, table, {**frame.terms.kinds, **terms.kinds})
            frame = replace(frame, table=table, terms=terms, selection=selection).requiring(errors.required)
            return fit_model(frame, Procedure(LeastSquares(), errors))
    except FitlineError:
        return None


def _helps(trial: Trial) -> bool:
    """The bar is lower than the search's, since a check has already shown that something is wrong."""
    return trial.errors.gain >= LEAST_GAIN and trial.errors.margin > 1


@dataclass(frozen=True, eq=False)
class Adviser:
    """Each answer is a sentence, or empty if nothing could be tried."""

    model: Model

    @cached_property
    def _scorer(self) -> Scorer | None:
        try:
            return starting_scorer(self.model, own_scheme(self.model), SHORT, final=0)
        except FitlineError:  # Too few rows, or too many columns.
            return None

    def _outcome(self, trial: Trial) -> str:
        assert self._scorer
        before, after, gain = trial.errors.before, trial.errors.after, trial.errors.gain
        error = f"the cross-validated error in {self._scorer.columns.unit}"
        if abs(gain) < LEAST_GAIN / 10:
            return f"left {error} at {numbers.brief(before)}"
        if gain < -9:
            return f"raised {error} over tenfold"
        moved = f"{'cut' if gain > 0 else 'raised'} {error} by {percent(abs(gain))}"
        return f"{moved}, from {numbers.brief(before)} to {numbers.brief(after)}"

    def _advised(self, trial: Trial) -> str:
        formula, text = trial.change.draft.formula(self.model.design.terms), trial.change.text
        what = text[0].upper() + text[1:] if text.startswith(("add ", "drop ")) else f"Use {text}"
        what = f'Fit "{formula}"' if len(formula) <= _LONGEST_FORMULA else what
        return f"{what}: that {self._outcome(trial)}."

    def straightening(self) -> str:
        """The best single log, curve, factor or interaction."""
        if not (scorer := self._scorer):
            return ""
        search = Search(scorer, SHORT)
        with one_blas_thread():
            helpful = list(filter(_helps, search.promising()))
        if not helpful:
            return "No log, curve or interaction that was tried predicted clearly better."
        return self._advised(search.best(helpful))

    @cached_property
    def _logs(self) -> list[Trial]:
        if self.model.design.terms.response.plain is None or not (scorer := self._scorer):
            return []
        return Search(scorer, SHORT).responses()

    def logging(self) -> str:
        """The response's logarithm, if that helps."""
        helpful = list(filter(_helps, self._logs))
        return self._advised(min(helpful, key=lambda trial: trial.errors.after)) if helpful else ""

    def against_logging(self) -> str:
        """What a reader would try next, where it does harm."""
        if not self._logs or max(trial.errors.gain for trial in self._logs) > -LEAST_GAIN:
            return ""
        alone = self._logs[0]
        return f"A logarithm is no cure: {alone.change.draft.response} {self._outcome(alone)}."

    def dropping(self, labels: Sequence[str]) -> str:
        """Which of these overlapping terms can best be spared."""
        if not (scorer := self._scorer):
            return ""
        draft, trials = scorer.draft, []
        needed = scorer.columns.needed_by(draft)
        terms = dict(zip((term.label for term in self.model.design.terms.terms), draft.terms, strict=True))
        for term in [terms[label] for label in labels if label in terms][:_MOST_DROPS]:
            if not needed[term]:
                rest = replace(draft, terms=tuple(other for other in draft.terms if other != term))
                trials.append(Search(scorer, SHORT).trial(dropping(draft, rest)))
        if not trials:
            return ""
        best = min(trials, key=lambda trial: trial.errors.after)
        name = best.change.text.removeprefix("drop ")
        if best.errors.gain < -LEAST_GAIN:
            return f"To predict, keep them: even dropping {name} {self._outcome(best)}."
        place = "before the |" if self.model.design.terms.absorbed else "to the formula"
        return f'Drop {name}, by adding "- {name}" {place}: that {self._outcome(best)}.'

    def _without(self, terms: Sequence[Term], errors: CovarianceType = CLASSICAL) -> Model | None:
        own = self.model.design.terms
        rest = replace(own, terms=tuple(term for term in own.terms if term not in terms))
        return refitted(self.model, Draft.of(rest).formula(own), errors)

    def leaving_out(self, aliased: Sequence[Term]) -> str:
        """An interaction may take an aliased term's place, and rows with a gap in it may come back."""
        other = self._without(aliased)
        if not other or len(other.estimate.aliased) >= len(self.model.estimate.aliased):
            return ""
        more = other.n - self.model.n
        outcome = f"brings back {numbers.count(more, 'row')}" if more else "gives the same fit"
        return f"Leave out {listing(term.label for term in aliased)}: that {outcome}."

    def between_levels(self, aliased: Sequence[Term], dummies: Sequence[Term]) -> str:
        """For terms that do not vary within a factor's levels, whose rows are then no longer independent."""
        errors = covariance_type(f"cluster:{quote(dummies[0].columns[0])}")
        if not (other := self._without(dummies, errors)):
            return ""
        own = other.design.terms.terms
        labels = [
            own[column.term].label if column.term is not None else "" for column in other.design.columns
        ]
        places = [at for at, label in enumerate(labels) if label in (term.label for term in aliased)]
        if not places or not (other.se[places] > 0).all():
            return ""
        coef, error = (numbers.brief(values[places[0]]) for values in (other.coef, other.se))
        return (
            f"If that is the effect you want, leave out {listing(term.label for term in dummies)} instead, "
            f'and use se="{errors.name}": {other.terms[places[0]]} is then {coef}, with an error of {error}.'
        )
