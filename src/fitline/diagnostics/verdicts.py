"""What a check returns, and how checks are ranked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

VERDICTS = ("problem", "warning", "unclear", "ok")
PLOTS = {
    "linearity": "residuals",
    "constant variance": "scale-location",
    "normality": "qq",
    "influence": "leverage",
    "outliers": None,
    "independence": None,
    "collinearity": None,
}


@dataclass(frozen=True)
class Check:
    name: str
    verdict: str
    """One of "problem", "warning", "unclear" and "ok"."""
    summary: str
    evidence: str = ""
    remedy: str = ""
    size: float = 0.0
    """How much it matters, on a scale that all checks share: 1 or more makes a finding a problem."""
    plot: str | None = None
    """The kind of plot that shows it."""
    terms: tuple[str, ...] = ()
    """Those whose coefficients cannot be read one by one."""


def finding(name: str, size: float, summary: str, evidence: str, remedy: str) -> Check:
    return Check(name, "problem" if size >= 1 else "warning", summary, evidence, remedy, size)


def ranked(checks: Sequence[Check]) -> tuple[Check, ...]:
    order = sorted(checks, key=lambda check: (VERDICTS.index(check.verdict), -check.size))
    return tuple(replace(check, plot=PLOTS[check.name]) for check in order)
