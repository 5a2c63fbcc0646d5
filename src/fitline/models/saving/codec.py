"""Typed dataclasses to plain JSON data and back. Type hints decide what is built; the data cannot."""

import base64
import collections.abc
import math
import types
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

_DTYPES = {"float64": "<f8", "int64": "<i8", "bool": "?"}
_DTYPE_NAMES = {"f": "float64", "i": "int64", "u": "int64", "b": "bool"}
_MOST_AXES = 4


class MismatchError(Exception):
    """Where the data is not what it should be."""


def _saved_fields(kind: Any) -> list[Field[Any]]:
    return [one for one in fields(kind) if one.init and one.metadata.get("saved", True)]


def _family(kind: Any) -> Iterator[type]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)


@dataclass
class Encoder:
    """A dataclass met twice is written once, and then referred to by its path."""

    _paths: dict[int, str] = field(default_factory=dict)

    def fields_of(
        self, value: Any, path: str, without: collections.abc.Container[str] = ()
    ) -> dict[str, Any]:
        names = [one.name for one in _saved_fields(value) if one.name not in without]
        return {name: self.encoded(getattr(value, name), f"{path}.{name}") for name in names}

    def encoded(self, value: Any, path: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, np.ndarray):
            name = _DTYPE_NAMES[value.dtype.kind]
            text = base64.b64encode(value.astype(_DTYPES[name], copy=False).tobytes()).decode()
            return {"dtype": name, "shape": list(value.shape), "base64": text}
        if is_dataclass(value):
            if self._paths.setdefault(id(value), path) != path:
                return {"same_as": self._paths[id(value)]}
            return {"is": type(value).__name__, **self.fields_of(value, path)}
        if isinstance(value, Mapping):
            return {key: self.encoded(item, f"{path}.{key}") for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [self.encoded(item, f"{path}.{place}") for place, item in enumerate(value)]
        if isinstance(value, Enum):
            return value.value
        return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


@dataclass
class Decoder:
    names: Mapping[str, type]
    """The classes that hints name without importing them."""
    _built: dict[str, Any] = field(default_factory=dict)

    def built(self, kind: Any, data: Any, path: str, **given: Any) -> Any:
        """An instance from its saved fields and the `given` ones. A field with a default may be absent."""
        require(isinstance(data, dict), path)
        hints = _hints(kind, tuple(self.names.items()))
        saved = {one.name: one for one in _saved_fields(kind) if one.name not in given}
        for name in sorted(data.keys() - saved.keys() - {"is"}):
            raise MismatchError(f"{path}.{name[:40]}")
        for name, one in saved.items():
            if name in data:
                given[name] = self.decoded(hints[name], data[name], f"{path}.{name}")
            else:
                require(one.default is not MISSING or one.default_factory is not MISSING, f"{path}.{name}")
        return kind(**given)

    def decoded(self, hint: Any, data: Any, path: str) -> Any:
        if hint is Any:
            return data
        origin, inner = get_origin(hint) or hint, get_args(hint)
        if origin in (Union, types.UnionType):
            return self._either(inner, data, path)
        if origin in (np.ndarray, NDArray):
            return _array(data, path)
        if is_dataclass(origin):
            return self._instance(origin, data, path)
        if origin in (dict, collections.abc.Mapping, Counter):
            require(isinstance(data, dict), path)
            values = int if origin is Counter else inner[1]
            items = {key: self.decoded(values, item, f"{path}.{key}") for key, item in data.items()}
            return Counter(items) if origin is Counter else items
        if origin in (tuple, list, collections.abc.Sequence):
            require(isinstance(data, list), path)
            each = inner if origin is tuple and inner[-1] is not ... else inner[:1] * len(data)
            require(len(each) == len(data), path)
            entries = [self.decoded(each[place], item, f"{path}.{place}") for place, item in enumerate(data)]
            return entries if origin is list else tuple(entries)
        if isinstance(origin, type) and issubclass(origin, Enum):
            require(any(data == member.value for member in origin), path)
            return origin(data)
        if origin is float:
            require(type(data) in (float, int) or data in ("nan", "inf", "-inf"), path)
            return float(data)
        require(origin in (str, int, bool, types.NoneType) and type(data) is origin, path)
        return data

    def _either(self, hints: tuple[Any, ...], data: Any, path: str) -> Any:
        *others, last = sorted(hints, key=lambda hint: hint is not types.NoneType)
        for hint in others:
            try:
                return self.decoded(hint, data, path)
            except MismatchError:
                continue
        return self.decoded(last, data, path)

    def _instance(self, kind: Any, data: Any, path: str) -> Any:
        require(isinstance(data, dict), path)
        if "same_as" in data:
            earlier = self._built.get(str(data["same_as"]))
            require(isinstance(earlier, kind), path)
            return earlier
        named = [member for member in _family(kind) if member.__name__ == data.get("is")]
        require(bool(named), path)
        self._built[path] = self.built(named[0], data, path)
        return self._built[path]


@cache
def _hints(kind: type, names: tuple[tuple[str, type], ...]) -> dict[str, Any]:
    return get_type_hints(kind, localns=dict(names))


def require(condition: bool, path: str) -> None:
    if not condition:
        raise MismatchError(path)


def _array(data: Any, path: str) -> Any:
    require(isinstance(data, dict) and data.keys() == {"dtype", "shape", "base64"}, path)
    shape, text = data["shape"], data["base64"]
    require(str(data["dtype"]) in _DTYPES and isinstance(text, str) and isinstance(shape, list), path)
    require(len(shape) <= _MOST_AXES and all(type(n) is int and 0 <= n < 2**24 for n in shape), path)
    try:
        stored = np.frombuffer(base64.b64decode(text, validate=True), _DTYPES[data["dtype"]]).reshape(shape)
    except ValueError:
        raise MismatchError(path) from None
    return stored.astype(data["dtype"])
