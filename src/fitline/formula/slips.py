"""Arithmetic written outside I(), which the algebra of terms would silently take for something else."""

from fitline.formula.syntax import Formula, Node, fail
from fitline.formula.variables import constant, walk


def refuse_slips(formula: Formula) -> None:
    """Only a new formula is checked: a saved one means what it meant when it was fitted."""
    for part in filter(None, (formula.predictors, formula.endogenous, formula.instruments)):
        bracketed = formula.text[: part.start].rstrip().endswith("(")
        for term in part.args if _is_sum(part) and not bracketed else [part]:
            _check(formula.text, term)


def _is_sum(node: Node) -> bool:
    return node.op == "chain" and node.value[0] == "+"


def _check(text: str, node: Node, outer: Node | None = None) -> None:
    if node.op not in ("chain", "power", "negate"):
        return
    if node.op == "power" and node.args[0].op != "chain":
        return
    if reason := _slip(node):
        whole = outer if outer and outer.op == "power" else node
        fail(
            text,
            whole.start,
            f"Outside I(), {whole.text[:60]} is not arithmetic: {reason}.",
            f"For arithmetic, write I({whole.text[:60]}).",
        )
    for arg in node.args[:1] if node.op == "power" else node.args:
        _check(text, arg, node)


def _slip(node: Node) -> str | None:
    if node.op == "power":
        base = node.args[0]
        simple = not any(arg.op in ("chain", "dot") for arg in base.args)
        return "the power would change nothing" if simple and not _is_sum(base) else None
    if not _is_sum(node):
        return None
    if numbers := [constant(arg) for arg in node.args if constant(arg) is not None]:
        is_intercept = set(numbers) <= {0, 1, -1}
        return (
            "its number would set the intercept, which is done outside brackets"
            if is_intercept
            else "a number is no term"
        )
    seen: set[Node] = set()
    for sign, arg in zip(node.value, node.args, strict=True):
        if sign == "-" and arg.op != "chain" and arg not in seen and Node("dot") not in seen:
            return f"the minus would remove the term {arg.text[:40]}, which is not there"
        if arg.op == "negate":
            return "the minus would remove a term"
        seen.update(walk(arg))
    return None
