"""The types of the model file's values. Each writes plain JSON, and checks what it reads."""

import base64
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

Sizes = dict[str, int]
"""The length of each named axis: known from the design, or else fixed by the first array that has it."""

_STORED_AS = {"float64": "<f8", "int64": "<i8", "bool": "?"}
_FREE_AXES = {"words": range(1, 5), "any": range(1 << 24), "levels": range(1 << 28)}


class MismatchError(Exception):
    """Names the place where a file is not what it should be."""


def require(condition: Any, path: str) -> None:
    if not condition:
        raise MismatchError(path)


class ValueType(ABC):
    @abstractmethod
    def write(self, value: Any) -> Any: ...

    @abstractmethod
    def read(self, data: Any, path: str, sizes: Sizes) -> Any: ...


@dataclass(eq=False, repr=False)
class Scalar(ValueType):
    kind: type
    choices: tuple[Any, ...] | range | None = None

    def write(self, value: Any) -> Any:
        value = self.kind(value)
        return repr(value) if self.kind is float and not math.isfinite(value) else value

    def read(self, data: Any, path: str, sizes: Sizes) -> Any:
        if self.kind is float and (type(data) is int or data in ("nan", "inf", "-inf")):
            data = float(data)
        require(type(data) is self.kind and (self.choices is None or data in self.choices), path)
        return data


TEXT, REAL, TRUTH, COUNT = Scalar(str), Scalar(float), Scalar(bool), Scalar(int, range(2**63))


@dataclass(eq=False, repr=False)
class Converted(ValueType):
    """A value that is stored as a simpler one."""

    stored: ValueType
    build: Callable[[Any], Any]
    simplify: Callable[[Any], Any] = lambda value: value

    def write(self, value: Any) -> Any:
        return self.stored.write(self.simplify(value))

    def read(self, data: Any, path: str, sizes: Sizes) -> Any:
        return self.build(self.stored.read(data, path, sizes))


@dataclass(eq=False, repr=False)
class Nullable(ValueType):
    item: ValueType

    def write(self, value: Any) -> Any:
        return None if value is None else self.item.write(value)

    def read(self, data: Any, path: str, sizes: Sizes) -> Any:
        return None if data is None else self.item.read(data, path, sizes)


@dataclass(eq=False, repr=False)
class ListOf(ValueType):
    item: ValueType

    def write(self, value: Any) -> Any:
        return list(map(self.item.write, value))

    def read(self, data: Any, path: str, sizes: Sizes) -> Any:
        require(isinstance(data, list), path)
        return tuple(self.item.read(item, f"{path}.{place}", sizes) for place, item in enumerate(data))


@dataclass(eq=False, repr=False)
class MapOf(ValueType):
    """With no type for its items, they are plain JSON that their reader checks."""

    item: ValueType | None = None

    def write(self, value: Any) -> Any:
        return {key: self.item.write(item) if self.item else item for key, item in value.items()}

    def read(self, data: Any, path: str, sizes: Sizes) -> Any:
        require(isinstance(data, dict), path)
        item = self.item
        return (
            {key: item.read(one, f"{path}.{key[:40]}", sizes) for key, one in data.items()} if item else data
        )


class ArrayOf(ValueType):
    """Named axes, as in `ArrayOf("steps", "terms")`. With no `dtype`, any of the three is kept."""

    def __init__(self, *axes: str, dtype: str | None = "float64", finite: bool = False) -> None:
        self.axes, self.dtype, self.finite = axes, dtype, finite

    def write(self, value: Any) -> Any:
        dtype = self.dtype or {"f": "float64", "b": "bool"}.get(value.dtype.kind, "int64")
        text = base64.b64encode(value.astype(_STORED_AS[dtype], copy=False).tobytes()).decode()
        return {"dtype": dtype, "shape": list(value.shape), "base64": text}

    def read(self, data: Any, path: str, sizes: Sizes) -> Any:
        require(isinstance(data, dict) and data.keys() == {"dtype", "shape", "base64"}, path)
        dtype, shape = TEXT.read(data["dtype"], path, sizes), ListOf(COUNT).read(data["shape"], path, sizes)
        require(dtype == (self.dtype or dtype) and dtype in _STORED_AS and len(shape) == len(self.axes), path)
        for axis, length in zip(self.axes, shape, strict=True):
            require(length in _FREE_AXES.get(axis, ()) or length == sizes.setdefault(axis, length), path)
            require(length in _FREE_AXES.get(axis, _FREE_AXES["any"]), path)
        try:
            values = np.frombuffer(base64.b64decode(data["base64"], validate=True), _STORED_AS[dtype])
            values = values.reshape(shape).astype(dtype)
        except (TypeError, ValueError):
            raise MismatchError(path) from None
        require(not self.finite or np.isfinite(values).all(), path)
        return values


class Record(ValueType):
    """An object with exactly these keys, which `build` takes by name.

    The keys are the file's and never change. Where the program's name differs, give ("that name", type).
    """

    def __init__(self, build: Callable[..., Any], /, **keys: ValueType | tuple[str, ValueType]) -> None:
        self.build = build
        self.keys: Mapping[str, tuple[str, ValueType]] = {
            key: entry if isinstance(entry, tuple) else (key, entry) for key, entry in keys.items()
        }

    def write(self, value: Any) -> Any:
        return {key: kind.write(attrgetter(name)(value)) for key, (name, kind) in self.keys.items()}

    def read(self, data: Any, path: str, sizes: Sizes) -> Any:
        require(isinstance(data, dict), path)
        for key in sorted(data.keys() ^ self.keys.keys()):
            raise MismatchError(f"{path}.{key[:40]}")
        return self.build(
            **{name: kind.read(data[key], f"{path}.{key}", sizes) for key, (name, kind) in self.keys.items()}
        )
