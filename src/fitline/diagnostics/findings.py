"""The results of the tests and the checks, as users hold and print them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from fitline.data.names import match_name
from fitline.diagnostics.battery import TestResult
from fitline.diagnostics.verdicts import Check
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Heading, Part, bullets
from fitline.document.printable import Printable
from fitline.errors import check_choice


@dataclass(frozen=True, repr=False)
class Tests(Printable):
    """What `fit.tests` returns. Iterate over it, or index it by a test's name.

    >>> import fitline
    >>> tests = fitline.ols("y ~ bmi", "example:diabetes").tests()
    >>> tests["Breusch-Pagan"].df
    (1,)
    """

    results: tuple[TestResult, ...]
    skew: float
    kurtosis: float
    """3 for a normal distribution."""

    def __iter__(self) -> Iterator[TestResult]:
        return iter(self.results)

    def __getitem__(self, name: str) -> TestResult:
        by_name = {result.name: result for result in self.results}
        return by_name[match_name(name, list(by_name), "test")]

    def to_dict(self) -> dict[str, Any]:
        return numbers.plain(asdict(self))

    def _parts(self) -> list[Part]:
        number = numbers.number
        rows = [
            [r.name, r.question, number(r.statistic), ", ".join(map(str, r.df)), numbers.p_value(r.p_value)]
            for r in self.results
        ]
        return [
            Grid(["test", "of", "statistic", "df", "p"], rows, labels=2),
            Facts(
                [("Skew", number(self.skew, 4)), ("Kurtosis", f"{number(self.kurtosis, 4)} (3 if normal)")]
            ),
            *bullets([f"{result.name}: {result.note}" for result in self.results if result.note], "Notes"),
        ]


@dataclass(frozen=True, repr=False)
class Checks(Printable):
    """What `fit.check` returns: every check, the worst first. Iterate over it, or index it by name.

    >>> import fitline
    >>> checks = fitline.ols("y ~ .", "example:diabetes").check()
    >>> checks["collinearity"].evidence
    'VIF: s1 59, s2 39, s3 15, s5 10.'
    """

    results: tuple[Check, ...]

    def __iter__(self) -> Iterator[Check]:
        return iter(self.results)

    def __getitem__(self, name: str) -> Check:
        by_name = {check.name: check for check in self.results}
        return by_name[match_name(name, list(by_name), "check")]

    @property
    def findings(self) -> tuple[Check, ...]:
        """The problems and the warnings."""
        return tuple(check for check in self.results if check.verdict in ("problem", "warning"))

    @property
    def headline(self) -> str:
        verdicts = [check.verdict for check in self.results]
        found = [
            numbers.count(verdicts.count(kind), kind) for kind in ("problem", "warning") if kind in verdicts
        ]
        unclear = f", and {verdicts.count('unclear')} of {len(verdicts)} checks cannot tell"
        return f"{' and '.join(found) or 'No fault'} found{unclear * ('unclear' in verdicts)}."

    def for_plot(self, kind: str) -> Check:
        """The check that one of the four diagnostic plots illustrates."""
        by_plot = {check.plot: check for check in self.results if check.plot}
        check_choice("kind", kind, by_plot)
        return by_plot[kind]

    def to_dict(self) -> dict[str, Any]:
        return numbers.plain({"headline": self.headline, "results": list(map(asdict, self.results))})

    def _parts(self) -> list[Part]:
        parts: list[Part] = [f"Checks: {self.headline}"]
        for check in self.findings:
            pairs = [("Finding", check.summary), ("Evidence", check.evidence), ("Remedy", check.remedy)]
            parts += [Heading(f"{check.verdict.capitalize()}: {check.name}"), Facts(pairs)]
        for verdict, title in (("unclear", "Unclear"), ("ok", "Passed")):
            pairs = [
                (check.name, " ".join(filter(None, (check.summary, check.evidence, check.remedy))))
                for check in self.results
                if check.verdict == verdict
            ]
            parts += [Heading(title), Facts(pairs)] if pairs else []
        return parts
