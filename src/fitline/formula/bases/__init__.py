"""One file a basis. Importing a file registers its basis."""

from functools import cache
from importlib import import_module


@cache
def register_bases() -> None:
    from pkgutil import iter_modules

    for module in iter_modules(__path__, f"{__name__}."):
        import_module(module.name)
