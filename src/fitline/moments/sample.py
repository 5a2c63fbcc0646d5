"""The rows of one model. This is all that a method is given."""

from collections.abc import Callable

from fitline.data.batch import Array, Batch
from fitline.data.table import Table, Wanted
from fitline.formula.design import Design
from fitline.formula.learn import learn
from fitline.formula.selection import Selection
from fitline.formula.terms import Terms
from fitline.moments.moments import Moments, Origin
from fitline.moments.summarise import Summariser, plan
from fitline.records import record


@record
class Sample:
    """A table, which of its rows count and with what weights, and the design on them."""

    table: Table
    design: Design
    selection: Selection

    @classmethod
    def of(cls, table: Table, terms: Terms, selection: Selection) -> "Sample":
        """With levels, centres and the like learned from the selected rows."""
        return cls(table, learn(terms, table, selection), selection)

    @property
    def wanted(self) -> Wanted:
        return self.selection.wanted(self.design.terms.kinds)

    def within(self, mask: Callable[[Batch], Array]) -> "Sample":
        """Some of the rows, with a design that has learned nothing from the others."""
        return Sample.of(self.table, self.design.terms, self.selection.within(mask))

    def plan(self, precision: int, origin: Origin | None = None, pilot_may_wait: bool = False) -> Summariser:
        return plan(self.design, self.table, self.selection, precision, origin, pilot_may_wait)

    def moments(self, precision: int = 0, origin: Origin | None = None) -> Moments:
        """One pass. Each step of `precision` adds 20 bits."""
        return self.plan(precision, origin).over(self.table)
