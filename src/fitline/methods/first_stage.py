"""What is found about a fit's instruments, and how it is told."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Heading, Part
from fitline.document.printable import Printable
from fitline.errors import listing
from fitline.records import record
from fitline.schema import COUNT, REAL, TEXT, TRUTH, ArrayOf, Converted, ListOf, Nullable, Record, require
from fitline.solvers.anderson_rubin import Intervals

WEAK_BELOW = 10.0
"""Staiger and Stock's rule for the first stage's F."""
MOST_FOR_ROBUST_INTERVAL = 100
"""Instruments. The time to find the interval's ends grows with their cube."""
_MOST_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class FirstStage(Printable):
    """One endogenous term's regression on the instruments, beside the exogenous terms.

    >>> import fitline
    >>> stage = fitline.iv("y ~ age | bmi ~ s3 + s5", "example:diabetes").first_stage["bmi"]
    >>> stage.instruments, round(stage.f_statistic)
    (('s3', 's5'), 62)
    """

    term: str
    instruments: tuple[str, ...]
    coef: Array
    se: Array
    f_statistic: float
    """For all the instruments together. Under robust errors it is the effective F."""
    conditional_f: float
    """The same, for what they explain of this term apart from the other endogenous ones."""
    partial_r_squared: float

    def _parts(self) -> list[Part]:
        rows = zip(
            self.instruments, map(numbers.number, self.coef), map(numbers.number, self.se), strict=True
        )
        facts = [("F", _f(self.f_statistic)), ("Partial R²", numbers.share(self.partial_r_squared))]
        facts += [("Conditional F", _f(self.conditional_f))] * (self.conditional_f != self.f_statistic)
        grid = Grid(["instrument", "estimate", "std error"], list(rows))
        return [Heading(f"First stage: {self.term}"), grid, Facts(facts)]


@dataclass(frozen=True, repr=False)
class InstrumentTest:
    """An F test; or a chi-squared one, whose `df_denominator` is infinite.

    >>> import fitline
    >>> fitline.iv("y ~ age | bmi ~ s3 + s5", "example:diabetes").overidentification.name
    'Sargan'
    """

    name: str
    statistic: float = math.nan
    df: int = 0
    df_denominator: float = math.nan
    p_value: float = math.nan

    @property
    def result(self) -> str:
        if math.isnan(self.statistic):
            return numbers.UNDEFINED
        statistic, p = numbers.number(self.statistic, 4), numbers.p_value(self.p_value)
        if math.isinf(self.df_denominator):
            return f"chi-squared {statistic} on {self.df:,} df, p {p}"
        return f"F {numbers.f_test(self.statistic, self.df, self.df_denominator)}, p {p}"

    def __repr__(self) -> str:
        return f"{self.name}: {self.result}"


def _f(value: float) -> str:
    return "infinite" if value == math.inf else numbers.number(value, 4)


def _written(intervals: Intervals) -> str:
    def one(low: float, high: float) -> str:
        if math.isinf(low):
            return "any value" if math.isinf(high) else f"up to {numbers.number(high)}"
        return f"from {numbers.number(low)}" + (" up" if math.isinf(high) else f" to {numbers.number(high)}")

    unbounded = any(math.isinf(end) for ends in intervals for end in ends)
    return "unbounded: " * unbounded + (", or ".join(one(*ends) for ends in intervals) or "empty")


@record
class InstrumentFindings:
    first_stages: tuple[FirstStage, ...] = ()
    robust: bool = False
    wu_hausman: InstrumentTest = InstrumentTest("Wu-Hausman")
    overidentification: InstrumentTest | None = None
    anderson_rubin: Intervals | None = None

    @property
    def why_no_interval(self) -> str:
        if len(self.first_stages) != 1:
            return "it is given for one endogenous column only"
        if self.robust and len(self.first_stages[0].instruments) > MOST_FOR_ROBUST_INTERVAL:
            return f"under robust errors it allows at most {MOST_FOR_ROBUST_INTERVAL} instruments"
        return "these errors leave no variance, or too little, to test the instruments against"

    @property
    def strength_name(self) -> str:
        name = "conditional " * (len(self.first_stages) > 1) + "effective " * self.robust + "F"
        return f"first-stage {name}"

    @property
    def weakness(self) -> tuple[str, str] | None:
        """The evidence and the remedy, if the instruments are weak."""
        if not (weak := [stage for stage in self.first_stages if stage.conditional_f < WEAK_BELOW]):
            return None
        figures = listing(numbers.number(stage.conditional_f, 3) for stage in weak)
        evidence = (
            f"The instruments are weak: they say little about {listing(stage.term for stage in weak)} "
            f"({self.strength_name} {figures}, under {WEAK_BELOW:g}). The estimates may be biased, and their "
            "usual tests misleading."
        )
        return (
            evidence,
            "Rely on the Anderson-Rubin interval." if self.anderson_rubin else "Find stronger ones.",
        )

    @property
    def disagreement(self) -> tuple[str, str] | None:
        """Likewise. With weak instruments the over-identification test rejects too often to be believed."""
        rejected = self.overidentification and self.overidentification.p_value < 0.05 and not self.weakness
        evidence = (
            "The instruments disagree by more than chance would explain. Some may act on the response by "
            "another route, or they pick out different effects."
        )
        return (
            (evidence, "Leave each out in turn, and compare.")
            if rejected or self.anderson_rubin == ()
            else None
        )

    def parts(self) -> list[Part]:
        if not (stages := self.first_stages):
            return []
        several = len(stages) > 1
        headers = [
            "endogenous",
            "partial R²",
            "effective F" if self.robust else "F",
            *["conditional F"] * several,
        ]
        rows = [
            [one.term, numbers.share(one.partial_r_squared), _f(one.f_statistic), _f(one.conditional_f)]
            for one in stages
        ]
        facts = [("Instruments", listing(stages[0].instruments, _MOST_SHOWN))]
        if not several:
            ends = self.anderson_rubin
            found = f"none: {self.why_no_interval}" if ends is None else _written(ends)
            facts.append(("Anderson-Rubin 95%", found))
        facts.append(("Wu-Hausman", self.wu_hausman.result))
        if test := self.overidentification:
            facts.append(("Over-identification", f"{test.name} {test.result}"))
        return [Heading("First stage"), Grid(headers, [row[: len(headers)] for row in rows]), Facts(facts)]

    def to_dict(self) -> dict[str, Any]:
        """An end of an interval that is not there becomes None, as does all that is not finite."""
        return {
            "first_stage": [asdict(stage) for stage in self.first_stages],
            "anderson_rubin": self.anderson_rubin,
            "wu_hausman": asdict(self.wu_hausman),
            "overidentification": self.overidentification and asdict(self.overidentification),
        }


def _checked_stage(**saved: Any) -> FirstStage:
    require(len(saved["instruments"]) == len(saved["coef"]), "details.findings.first_stages")
    return FirstStage(**saved)


def _checked_ends(ends: tuple[float, ...]) -> tuple[float, ...]:
    require(len(ends) == 2 and ends[0] <= ends[1], "details.findings.anderson_rubin")
    return ends


_TEST = Record(InstrumentTest, name=TEXT, statistic=REAL, df=COUNT, df_denominator=REAL, p_value=REAL)
_STAGE = Record(
    _checked_stage,
    term=TEXT,
    instruments=ListOf(TEXT),
    **dict.fromkeys(("coef", "se"), ArrayOf("instruments")),
    **dict.fromkeys(("f_statistic", "conditional_f", "partial_r_squared"), REAL),
)
FINDINGS = Record(
    InstrumentFindings,
    first_stages=ListOf(_STAGE),
    robust=TRUTH,
    wu_hausman=_TEST,
    overidentification=Nullable(_TEST),
    anderson_rubin=Nullable(ListOf(Converted(ListOf(REAL), _checked_ends))),
)
