"""The user's own folder of compiled code, keyed by all that the code depends on. It never fails a job."""

import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fitline.atomic import replacing
from fitline.errors import FitlineError

_IMPORT = re.compile(r'^(?:from (\S+) )?import (\([^)]*\)|.*)|deferred\(\s*"([\w.]+)', re.MULTILINE)
_DIGEST_BYTES = sha256().digest_size


def digest(*parts: Any) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:20]


def _package_folder(package: str) -> Path:
    return Path(find_spec(package).origin).parent  # type: ignore


@cache
def folder() -> Path | None:
    """One for each installation. None if there is no such place, or if another user could write there."""
    from platformdirs import user_cache_path

    with suppress(OSError, RuntimeError):
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        path = (Path(chosen) if chosen else user_cache_path()) / f"fitline-{digest(__file__, sys.prefix)}"
        path.mkdir(0o700, parents=True, exist_ok=True)
        status = path.lstat()
        if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            return path
    return None


@cache
def _source(module: str) -> str | None:
    package, *inner = module.split(".")
    path = _package_folder(package).joinpath(*inner).with_suffix(".py")
    return path.read_text(encoding="utf-8") if inner and path.is_file() else None


def _imported_by(module: str) -> Iterator[str]:
    """The modules of the same package that `module` imports at its top."""
    for origin, listed, deferred in _IMPORT.findall(_source(module) or ""):
        if (first := origin or listed or deferred).partition(".")[0] == module.partition(".")[0]:
            yield from filter(
                _source, [first, *(f"{origin}.{n}" for n in re.findall(r"\w+", listed) if origin)]
            )


@cache
def fingerprint(module: str) -> str:
    """Of the compilers, and of a module and all it imports: a kernel inlines others' code and constants."""
    import numpy as np

    modules = [module]
    for one in modules:
        modules += sorted(set(_imported_by(one)).difference(modules))
    compilers = (_source("numba._version"), _source("llvmlite._version"), np.__version__, sys.version)
    return digest(compilers, _source("fitline.numerics.object_code"), *map(_source, modules))


def read(name: str) -> Any:
    """What was written under this name, or None if it is absent or damaged."""
    with suppress(OSError):
        if (home := folder()) is not None:
            content = (home / name).read_bytes()
            if content[:_DIGEST_BYTES] == sha256(name.encode() + content[_DIGEST_BYTES:]).digest():
                return pickle.loads(content[_DIGEST_BYTES:])
    return None


def write(name: str, value: Any) -> None:
    if (home := folder()) is not None:
        content = pickle.dumps(value)
        with suppress(FitlineError), replacing(home / name) as scratch:
            scratch.write_bytes(sha256(name.encode() + content).digest() + content)
