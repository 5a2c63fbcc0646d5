"""What two-stage least squares makes of a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fitline.document.model import Part
from fitline.errors import listing
from fitline.estimation.estimate import ErrorsOf, TableRow
from fitline.formula.design import Design
from fitline.methods.auxiliary import Observed, Regressions
from fitline.methods.first_stage import FINDINGS, FirstStage, InstrumentFindings, InstrumentTest
from fitline.methods.instrument_tests import examined
from fitline.methods.projection import Projection
from fitline.schema import Record
from fitline.solvers.anderson_rubin import Intervals


@dataclass(frozen=True, eq=False, kw_only=True)
class InstrumentedEstimate(Observed):
    """Its `solution` is least squares on the projected columns, whose rows its `observer` gives."""

    name = "iv"
    stored = Record(dict, findings=FINDINGS)
    public: ClassVar[Sequence[str]] = ("first_stage", "anderson_rubin", "wu_hausman", "overidentification")
    lacks: ClassVar = dict.fromkeys(("log_likelihood", "aic", "bic"), "it does not maximise a likelihood")

    findings: InstrumentFindings = InstrumentFindings()  # noqa: RUF009
    projection: Projection | None = None
    """Only passes over the rows need it, so a saved model has none."""

    @property
    def title(self) -> str:
        return "Two-stage least squares"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | dict.fromkeys(("projection", "observing", "scored"))  # type: ignore[operator]

    def tested(self, errors_of: ErrorsOf, by_leverage: bool) -> Self:
        assert self.projection
        regressions = Regressions(self, self.projection, errors_of, by_leverage)
        return replace(self, findings=examined(regressions), scored=regressions.scoring)

    @property
    def first_stage(self) -> dict[str, FirstStage]:
        return {stage.term: stage for stage in self.findings.first_stages}

    @property
    def anderson_rubin(self) -> Intervals:
        if self.findings.anderson_rubin is None:
            raise self.refusal("Anderson-Rubin interval", self.findings.why_no_interval)
        return self.findings.anderson_rubin

    @property
    def wu_hausman(self) -> InstrumentTest:
        return self.findings.wu_hausman

    @property
    def overidentification(self) -> InstrumentTest:
        if self.findings.overidentification is None:
            reason = "it needs more instruments than endogenous terms"
            raise self.refusal("over-identification test", reason)
        return self.findings.overidentification

    @property
    def warnings(self) -> list[str]:
        weak = self.findings.weakness
        return [*super().warnings, *_contaminated(self.design), *([" ".join(weak)] if weak else [])]

    @property
    def notes(self) -> list[str]:
        disagreement = self.findings.disagreement
        return [*super().notes, *([" ".join(disagreement)] if disagreement else [])]

    def cautions(self) -> list[tuple[str, str, str]]:
        found = {
            "Weak instruments": self.findings.weakness,
            "Instruments disagree": self.findings.disagreement,
        }
        return [*super().cautions(), *((title, *words) for title, words in found.items() if words)]

    def sections(self) -> list[Part]:
        return [*super().sections(), *self.findings.parts()]

    def table_rows(self) -> list[TableRow]:
        """With several endogenous terms, the weakest one's."""
        name, strengths = (
            self.findings.strength_name,
            [one.conditional_f for one in self.findings.first_stages],
        )
        own = [TableRow("first_stage_f", f"F{name[1:]}", float(np.min(strengths)))] if strengths else []
        return [*super().table_rows(), *own]

    def figures(self) -> dict[str, Any]:
        return super().figures() | self.findings.to_dict()


def _contaminated(design: Design) -> list[str]:
    """A term such as x:w or x^2 is endogenous if x is, but a lag of x need not be, so this only warns."""
    terms, count = design.terms.terms, design.terms.endogenous
    sources = [set(term.columns) for term in terms[-count:]]
    suspects = [
        term.label
        for term in terms[:-count]
        if any(source <= set(term.columns) for source in sources) and "lag(" not in term.label
    ]
    message = (
        f"Taken as exogenous, though made from an endogenous term: {listing(suspects)}. "
        'Instrument it too, as in "y ~ w | x + x:w ~ z + z:w".'
    )
    return [message] * bool(suspects)
