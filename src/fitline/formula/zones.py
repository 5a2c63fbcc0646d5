"""Dates with a time zone are counted in UTC, where a local hour or midnight would silently be another."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from fitline.data.batch import Kind
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.formula.bases.date_parts import DatePart
from fitline.formula.lags import sources
from fitline.formula.syntax import Node
from fitline.formula.variables import BasisCall, walk

UTC = (None, "UTC", "Etc/UTC", "GMT", "+00:00")


def check_zones(table: Table, kinds: Mapping[str, Kind], nodes: Iterable[Node]) -> None:
    """Refuse to read a clock or a calendar off a column that declares some other zone."""
    if Kind.DATE not in kinds.values():
        return
    for use in (one for node in nodes for one in walk(node) if _reads_the_clock(one)):
        for name in _columns(use):
            if table.has(name) and (zone := table.time_zone(table.resolve(name))) not in UTC:
                raise FitlineError(
                    f"{name} is in the time zone {zone}, but {use.text[:60]} would be taken in UTC. "
                    "Drop the zone first: .dt.tz_localize(None) in pandas, "
                    ".dt.replace_time_zone(None) in polars."
                )


def _columns(node: Node) -> Iterator[str]:
    return (name for one in walk(node) if one.op == "name" for name in sources(one.value))


def _reads_the_clock(node: Node) -> bool:
    if isinstance(node, BasisCall):
        return isinstance(node.basis, DatePart)
    return node.op == "compare" and any(_is_local_time(arg.text) for arg in node.args if arg.op == "number")


def _is_local_time(quoted: str) -> bool:
    try:
        return datetime.fromisoformat(quoted[1:-1]).tzinfo is None
    except ValueError:
        return False
