"""Dataclasses that are cheap to define and to make, and their cached properties."""

import functools
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar, dataclass_transform

Made = TypeVar("Made")

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Without 3.11's one lock for all instances: threads queue for it, and a fork leaves it held."""

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: type[Made]) -> type[Made]:
    """A dataclass that equals only itself, and that the type checker keeps frozen.

    Freezing it at run time would triple the cost of importing it, and of making one.
    """
    return dataclass(cls, eq=False, repr=False)
