"""Numba's disk cache, keyed by all the source that a kernel depends on, and never the cause of a failure."""

import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

_IMPORT = re.compile(r"^(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)


def _source(module: str) -> str:
    return Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")


def _imported_by(module: str) -> Iterator[str]:
    """The modules of the same package that `module` imports at its top."""
    for origin, listed in _IMPORT.findall(_source(module)):
        for name in re.findall(r"[\w.]+", listed):
            for other in (origin, f"{origin}.{name}") if origin else (name,):
                if other in sys.modules and other.partition(".")[0] == module.partition(".")[0]:
                    yield other


@cache
def _fingerprint(module: str) -> bytes:
    """Of a module and all it imports. Numba looks at one file, yet inlines others' code and constants."""
    modules = [module]
    for one in modules:
        modules += sorted(set(_imported_by(one)).difference(modules))
    return sha256("".join(map(_source, modules)).encode()).digest()


class _CheckedFiles(IndexDataCacheFile):
    """Numba writes the index first and reuses file names, so an entry can lead to old or another's code."""

    def save(self, key: Any, data: Any) -> None:
        code = self._dump(data)
        super().save(key, (key, sha256(self._source_stamp + code).digest(), code))

    def load(self, key: Any) -> Any:
        if (entry := super().load(key)) is None:
            return None
        saved_key, checksum, code = entry
        sound = saved_key == key and checksum == sha256(self._source_stamp + code).digest()
        return pickle.loads(code) if sound else None


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _fingerprint(function.__module__)
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)
