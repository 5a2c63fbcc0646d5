"""A report of several fits: one a group, a response or a quantile."""

from dataclasses import replace

from fitline.document.model import Code, Gallery, Heading, Part, bullets
from fitline.fitting.family import Family
from fitline.output.groups import family_parts
from fitline.output.report import pictures, statistics
from fitline.output.report.analysis import Analysis
from fitline.output.report.errors import as_reported
from fitline.output.report.outline import finding_topics, topic
from fitline.output.report.wording import for_command
from fitline.version import __version__

MOST_MEMBERS = 12


def _numbered(part: Part, group: int) -> Part:
    """Markdown gives each picture a file, by its name."""
    if not isinstance(part, Gallery):
        return part
    return replace(part, pictures=[replace(one, name=f"{one.name}-{group + 1}") for one in part.pictures])


def family_outline(family: Family, title: str, recipe: str, command: str | None) -> list[Part]:
    parts: list[Part] = [Heading(title, 1), Code(family.shared.formula)]
    if len(family.labels) > MOST_MEMBERS:
        parts += [Heading("All the fits", 2, "fits"), *family_parts(family)[1:]]
        parts.append(
            f"Findings are given for at most {MOST_MEMBERS} fits. For one group's, use where= (--where)."
        )
    else:
        failed = [f"{family.name(group)}: not fitted. {reason}" for group, reason in family.reasons.items()]
        parts += bullets([*family.remarks, *failed])
        for group, member in zip(family.fitted, family.members(family.fitted), strict=True):
            # What was chosen for all the fits has been said above.
            fit = as_reported(replace(member, frame=member.frame and replace(member.frame, choice=None)))
            parts.append(Heading(family.name(group), 2, f"fit-{group + 1}"))
            for name, _, own in (
                *finding_topics(Analysis(fit, command)),
                topic("Coefficients", None, statistics.coefficients, fit),
                topic("", None, pictures.fit_plot, fit),
            ):
                parts += [Heading(name, 3)] * bool(name and own)
                parts += [_numbered(one, group) for one in own]
    parts += [Heading("Reproduce", 2, "reproduce"), f"Made with fitline {__version__}:", Code(recipe)]
    return list(map(for_command, parts)) if command else parts
