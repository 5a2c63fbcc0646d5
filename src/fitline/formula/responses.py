"""The left side `cbind(a, b)`: one formula for each of several responses."""

from functools import lru_cache

from fitline.formula.syntax import Node, fail, parse


@lru_cache(maxsize=8)
def separate_responses(text: str) -> tuple[dict[str, Node], str] | None:
    """Each response by its label, and the formula from the ~ on. None if there is no cbind()."""
    formula = parse(text.strip())
    if (call := formula.response).op != "call" or call.value != "cbind":
        return None
    responses: dict[str, Node] = {}
    for node in call.args:
        if node.op == "keyword" or (node.op == "call" and node.value == "cbind"):
            fail(
                formula.text, node.start, f"cbind() cannot hold {node.text[:40]}.", "Write cbind(a, log(b))."
            )
        if (label := node.value if node.op == "name" else " ".join(node.text.split())) in responses:
            fail(formula.text, node.start, f"cbind() has {label} twice.", "Remove one.")
        responses[label] = node
    return responses, formula.text[formula.text.index("~", call.start + len(call.text)) :]
