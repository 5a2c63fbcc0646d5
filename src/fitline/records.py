"""Dataclasses that are cheap to define and to make."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Made = TypeVar("Made")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: type[Made]) -> type[Made]:
    """A dataclass that equals only itself, and that the type checker keeps frozen.

    Freezing it at run time would triple the cost of importing it, and of making one.
    """
    return dataclass(cls, eq=False, repr=False)
