"""The annotation of a value's part. `Any` means that nothing is declared, and None that it is not known."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)


def bare(annotation: Any) -> Any:
    """Without `Annotated` and `| None`."""
    origin, args = get_origin(annotation), [each for each in get_args(annotation) if each is not NoneType]
    if origin in (Annotated, Required, NotRequired) or (origin in (Union, UnionType) and len(args) == 1):
        return bare(args[0])
    return Any if annotation is object else annotation


def of_part(annotation: Any, key: str | int) -> Any:
    whole = bare(annotation)
    origin, args = get_origin(whole) or whole, get_args(whole)
    if whole is Any or not isinstance(origin, type) or origin is UnionType:
        return whole if whole is Any else None
    if fields := getattr(origin, "__pydantic_fields__", None):
        return fields[key].annotation if key in fields else Any
    if is_typeddict(origin) or not issubclass(origin, Iterable):
        with suppress(NameError, TypeError):
            return get_type_hints(origin).get(str(key), Any)
        return None
    if not args:
        return None if hasattr(origin, "_fields") else Any
    if issubclass(origin, Mapping):
        return args[-1]
    is_fixed = origin is tuple and args[-1] is not ... and isinstance(key, int) and key < len(args)
    return args[int(key)] if is_fixed else args[0]
