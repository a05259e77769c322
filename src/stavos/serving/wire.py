"""Frozen dataclasses to protobuf messages and back, field by field of the same name."""

import dataclasses
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from google.protobuf.message import Message

from stavos.errors import InputError
from stavos.v1.observation_pb2 import Images


def to_message[M: Message](kind: type[M], **values: Any) -> M:
    """A message from dataclasses, arrays, enums and plain values. None leaves a field out."""
    return kind(**{name: _encode(value) for name, value in values.items() if value is not None})


def _encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {name: _encode(part) for name, part in vars(value).items() if part is not None}
    if isinstance(value, Enum):
        return f"{type(value).__name__}_{value.name}".upper()
    if isinstance(value, tuple | list):
        return [_encode(part) for part in value]
    if hasattr(value, "dtype"):
        if value.dtype == "uint8" and value.ndim > 1:
            return Images(shape=value.shape, pixels=value.tobytes())
        return value.tolist()
    return value


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


def from_message[T](kind: type[T], message: Message) -> T:
    values: dict[str, Any] = {}
    for name, hint in _hints(kind).items():  # type: ignore[arg-type]
        field = message.DESCRIPTOR.fields_by_name[name]
        if isinstance(hint, UnionType):
            if not message.HasField(name):
                values[name] = None
                continue
            (hint,) = set(get_args(hint)) - {NoneType}
        values[name] = _decode(hint, getattr(message, name), field)
    return kind(**values)


def optional[T](kind: type[T], message: Message, name: str) -> T | None:
    return from_message(kind, getattr(message, name)) if message.HasField(name) else None


def _decode(hint: Any, value: Any, field: Any) -> Any:
    if get_origin(hint) is tuple:
        return tuple(_decode(get_args(hint)[0], part, field) for part in value)
    if isinstance(value, Images):
        return to_array(value)
    if isinstance(value, Message):
        return from_message(hint, value)
    if field.enum_type:
        named = field.enum_type.values_by_number.get(value)
        if not value or named is None:
            raise InputError(f"{field.name} is not set to a known value")
        return hint[named.name.removeprefix(f"{hint.__name__.upper()}_")]
    if isinstance(value, str | bytes | int | float):
        return value
    import numpy as np

    return np.array(value)


def to_array(images: Images) -> Any:
    import numpy as np  # not at the top: the client has no need of it

    if min(images.shape, default=0) < 1 or np.prod(images.shape, dtype=float) != len(images.pixels):
        raise InputError("an image's shape does not match its pixels")
    return np.frombuffer(images.pixels, np.uint8).reshape(images.shape)
