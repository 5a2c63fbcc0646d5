"""What an expression means once the table's columns are known: constants, and comparisons with text."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import NoReturn

import numpy as np

from fitline.data.batch import Kind
from fitline.formula.bases.date_parts import DatePart
from fitline.formula.syntax import Node, fail
from fitline.formula.variables import CONSTANTS, BasisCall, Factor, Numeric, Variable, walk
from fitline.records import record


@record
class Binder:
    formula: str
    kind: Callable[[str], Kind]
    has: Callable[[str], bool]
    """Whether there is such a column. If so, it wins over a constant of its name."""
    pairs_of_text: bool = True
    """Whether two text columns may be compared. In a model, plots and reports could not vary them."""

    def variable(self, variable: Variable) -> Variable:
        if isinstance(variable, Factor):
            return variable if variable.source is None else variable.of(self.numeric(variable.source))
        return self.numeric(variable)

    def numeric(self, variable: Numeric) -> Numeric:
        whole = variable.call or variable.node
        if (node := self.bound(whole)) is whole:
            return variable
        if variable.call and isinstance(node, BasisCall):
            return Numeric(variable.label, node.args[0], node)
        return Numeric(variable.label, node)

    def bound(self, node: Node) -> Node:
        if node.op == "name" and node.text in CONSTANTS and not self.has(node.value):
            return replace(node, op="number", value=repr(CONSTANTS[node.text]))
        args = tuple(map(self.bound, node.args))
        if any(new is not old for new, old in zip(args, node.args, strict=True)):
            node = replace(node, args=args)
        if isinstance(node, BasisCall) and isinstance(node.basis, DatePart) and not self._is_date(args[0]):
            self._refuse(
                node, f"{node.value}() takes a date, and {args[0].text} is not one.", "Use it as it is."
            )
        return self._comparison(node) if node.op == "compare" else node

    def _refuse(self, node: Node, problem: str, remedy: str) -> NoReturn:
        fail(self.formula, node.start, problem, remedy)

    def _is_text(self, node: Node) -> bool:
        return node.op == "name" and self.kind(node.value) is Kind.TEXT

    def _is_date(self, node: Node) -> bool:
        if node.op == "name":
            return self.kind(node.value) is Kind.DATE
        return node.op == "chain" and node.value[0] == "+" and sum(map(self._is_date, node.args)) == 1

    def _comparison(self, node: Node) -> Node:
        """Comparing text becomes a `level` or `alike` node. Other quoted text becomes a number."""
        subject = next((arg for arg in node.args if arg.op != "string"), None)
        if subject is None or (node.value == "in" and subject is not node.args[0]):
            self._refuse(node, f"{node.text[:60]} compares no column.", "Put a column's name in `backticks`.")
        others = [arg for arg in node.args if arg is not subject]
        if self._is_text(subject) and all(arg.op == "string" for arg in others):
            test = replace(node, op="level", value="", args=(subject, *others))
        elif len(node.args) == 2 and all(map(self._is_text, node.args)):
            if not self.pairs_of_text:
                self._refuse(node, "A term cannot compare two text columns.", "Make the comparison a column.")
            test = replace(node, op="alike", value="")
        else:
            is_dated = any(map(self._is_date, node.args))
            if is_dated and any(arg.op == "number" and 1000 <= float(arg.value) <= 2999 for arg in node.args):
                self._refuse(node, f"{node.text[:60]} compares a date with a year.", _DATE_REMEDY)
            if is_dated and any(not any(n.op == "name" for n in walk(a)) and a.args for a in node.args):
                self._refuse(node, f"{node.text[:60]} compares a date with arithmetic.", _DATE_REMEDY)
            return replace(
                node, args=tuple(self._number(a, subject) if a.op == "string" else a for a in node.args)
            )
        if node.value not in ("==", "!=", "in"):
            self._refuse(node, f"{subject.text} is text, which has no order.", 'Use ==, != or in ["a", "b"].')
        return replace(node, op="not", value="", args=(test,)) if node.value == "!=" else test

    def _number(self, text: Node, subject: Node) -> Node:
        try:
            if self._is_date(subject):
                remedy = _DATE_REMEDY
                given = datetime.fromisoformat(text.value)
                moment = np.datetime64(given.replace(tzinfo=None)) - np.timedelta64(
                    given.utcoffset() or 0, "us"
                )
                day = moment.astype("M8[D]")
                # As the evaluator counts a column's days, so that equal times stay equal.
                value = int(day.view(np.int64)) + float((moment - day) / np.timedelta64(1, "D"))
            elif isinstance(subject, BasisCall) and isinstance(subject.basis, DatePart):
                remedy = f"Write a number{''.join(f', or {name!r}' for name in subject.basis.labels[:1])}."
                value = subject.basis.number(text.value)
            else:
                remedy = "Write a number."
                value = float(text.value)
        except ValueError:
            value = math.nan
        if math.isnan(value):
            self._refuse(text, f"{subject.text[:40]} cannot be compared with {text.text[:40]}.", remedy)
        return replace(text, op="number", value=repr(float(value)))


_DATE_REMEDY = 'Write a date in quotes, as "2020-12-31" or "2020-12-31 18:00", or use year(date).'
