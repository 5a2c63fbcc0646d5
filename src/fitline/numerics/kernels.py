"""Functions that Numba compiles. Declaring one, or running one from the cache, does not import Numba."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import RLock
from typing import Any

import numpy as np

from fitline.records import cached_property

_LAYOUT_FLAGS = 0x503  # C order, Fortran order, aligned and writeable: Numba compiles anew for each.
_loading = RLock()
modules_used: set[str] = set()


def _after_fork() -> None:
    global _loading
    _loading = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def numba_is_on() -> bool:
    if config := sys.modules.get("numba.core.config"):
        return not getattr(config, "DISABLE_JIT", False)
    return os.environ.get("NUMBA_DISABLE_JIT", "0") in ("0", "")


class Deferred:
    """Stands in a kernel's source for something that needs Numba, until that kernel is compiled."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make

    @cached_property
    def target(self) -> Any:
        return self._make()

    @property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        target = self.target
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(target)


def deferred(module: str, names: str = "") -> Any:
    """For kernels' use: a module that imports Numba, or a list of these names from it."""
    from pkgutil import resolve_name

    found = [Deferred(partial(resolve_name, f"{module}:{name}")) for name in names.split(" ")]
    return found if names else found[0]


def _kind(value: Any) -> Any:
    """Arguments of one kind have one type in Numba."""
    if (kind := type(value)) is int or kind is bool:
        return kind
    if isinstance(value, np.ndarray):
        flags = value.flags.num & _LAYOUT_FLAGS
        return value.dtype, value.ndim, flags & ~2 if flags & 1 else flags  # In both orders counts as in C's.
    return (kind, *map(_kind, value)) if isinstance(value, tuple) else kind


class Kernel(Deferred):
    def __init__(
        self, function: Callable[..., Any], helpers: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        # Numba looks for these two names on whatever it may inline.
        self.py_func, self.targetoptions = function, options
        self._helpers = helpers
        self._by_kinds: dict[Any, Callable[[tuple[Any, ...]], Any]] = {}

    def _make(self) -> Any:  # type: ignore[override]
        from numba import njit
        from numba.extending import register_jitable

        for helper in self._helpers:
            register_jitable(error_model="numpy", **self.targetoptions)(helper)
        return njit(
            self.py_func, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **self.targetoptions
        )

    def __call__(self, *arguments: Any) -> Any:
        if (loaded := self._by_kinds.get(kinds := tuple(map(_kind, arguments)))) is None:
            with _loading:
                if kinds not in self._by_kinds:
                    self._by_kinds[kinds] = self._loaded(arguments, kinds)
                loaded = self._by_kinds[kinds]
        return loaded(arguments)

    def _loaded(self, arguments: tuple[Any, ...], kinds: Any) -> Callable[[tuple[Any, ...]], Any]:
        if not numba_is_on():
            return lambda arguments: self.py_func(*arguments)
        from fitline.numerics import kernel_cache, object_code

        modules_used.add(module := self.py_func.__module__)
        stamp = kernel_cache.fingerprint(module)
        name = f"{self.py_func.__name__}-{kernel_cache.digest(module, kinds, object_code.processor())}"
        # Should a version of Numba or a platform not link this way, the only cost is compiling each time.
        with suppress(Exception):
            if (saved := kernel_cache.read(name)) and saved[0] == stamp:
                return object_code.linked(saved[1])
        signature = tuple(map(self.target.typeof_pyval, arguments))
        compiled = self.target.compile(signature)
        with suppress(Exception):
            kernel_cache.write(name, (stamp, object_code.emitted(self.target.overloads[signature])))
        return lambda arguments: compiled(*arguments)


def kernel(
    function: Callable[..., Any] | None = None, /, *helpers: Callable[..., Any], **options: Any
) -> Any:
    """Decorator: compile when first called, free of the GIL. `helpers` are plain functions that it calls."""
    if function is None:
        return lambda function: Kernel(function, (), options)
    return Kernel(function, helpers, options)
