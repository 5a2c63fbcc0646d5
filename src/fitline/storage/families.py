"""The model file of several fits, whose members each have the keys of one model."""

from typing import Any

from fitline.fitting.family import Family, SharedFacts
from fitline.fitting.variants import Variants
from fitline.schema import (
    TEXT,
    TRUTH,
    ArrayOf,
    Converted,
    ListOf,
    MapOf,
    Nullable,
    Record,
    require,
)
from fitline.storage.version_2 import NOTES, READINGS, TEXTS, model_content, read_model

_GROUPS = Record(
    dict,
    by=TEXTS,
    numeric=ListOf(TRUTH),
    rows=("sizes", ArrayOf("groups", dtype="int64")),
    notes=("remarks", NOTES),
    shared=Record(
        SharedFacts,
        formula=TEXT,
        title=TEXT,
        se=("se_type", Nullable(TEXT)),
        pandas=TRUTH,
        readings=READINGS,
    ),
)


def family_content(family: Family) -> dict[str, Any]:
    models = dict(zip(family.fitted, map(model_content, family.members(family.fitted)), strict=True))
    members = [
        {
            "key": list(label) if isinstance(label, tuple) else [label],
            "reason": family.reasons.get(group),
            "model": models.get(group),
        }
        for group, label in enumerate(family.labels)
    ]
    return {"groups": _GROUPS.write(family), "variants": isinstance(family, Variants), "members": members}


def read_family(content: dict[str, Any]) -> Family:
    require(content.keys() == {"groups", "variants", "members"}, "its groups")
    saved = _GROUPS.read(content["groups"], "groups", {})
    member = Record(dict, key=TEXTS, reason=Nullable(TEXT), model=Nullable(Converted(MapOf(), read_model)))
    members = ListOf(member).read(content["members"], "members", {})
    width = len(saved["by"])
    require(len(members) == len(saved["sizes"]) and len(saved["numeric"]) == width, "groups")
    require(
        all(len(m["key"]) == width and (m["model"] is None) != (m["reason"] is None) for m in members),
        "members",
    )
    kind = Variants if TRUTH.read(content["variants"], "variants", {}) else Family
    if kind is Variants:
        names = list(dict.fromkeys(m["key"][-1] for m in members))
        groups = dict.fromkeys(m["key"][:-1] for m in members)
        require([m["key"] for m in members] == [(*key, name) for key in groups for name in names], "members")
    return kind(
        labels=[m["key"][0] if width == 1 else m["key"] for m in members],
        reasons={group: m["reason"] for group, m in enumerate(members) if m["model"] is None},
        models={group: m["model"] for group, m in enumerate(members) if m["model"]},
        **saved,
    )
