"""Narrows the values of drivers, parsers and the team's code to those a version can freeze."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Integral
from typing import Any
from uuid import UUID

from mailcall.model.errors import SourceError
from mailcall.model.rows import Row
from mailcall.sources.port import MAX_FIELD

MAX_NESTING = 32

_SCALARS = (type(None), bool, int, float, Decimal, date, datetime, time, timedelta, UUID)
_EXACT_SCALARS = frozenset(_SCALARS)


def plain_row(label: str, position: int, columns: Sequence[str], values: Iterable[object]) -> Row:
    row: Row = {}
    for column, value in zip(columns, values, strict=True):
        try:
            row[column] = plain(value)
        except ValueError as error:
            raise SourceError(f"{label}, row {position}, column {column!r}: {error}") from None
    return row


def plain(value: object, depth: int = 0) -> Any:
    """What is of no known type becomes text. Raises ValueError beyond the limits."""
    if type(value) in _EXACT_SCALARS:
        return value
    if depth > MAX_NESTING:
        raise ValueError(f"the value is nested more than {MAX_NESTING} deep. Flatten it.")
    if isinstance(value, Enum):
        return plain(value.value, depth + 1)
    if isinstance(value, str | bytes | bytearray | memoryview):
        if len(value) > MAX_FIELD:
            raise ValueError(f"the value is longer than {MAX_FIELD:,}. Shorten it in its source.")
        return str.__str__(value) if isinstance(value, str) else bytes(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, _SCALARS):
        return value
    if (record := as_mapping(value)) is not None:
        return {str(key): plain(item, depth + 1) for key, item in record.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [plain(item, depth + 1) for item in items]
    return plain(str(value))


def as_mapping(value: object) -> Mapping[Any, object] | None:
    """The fields of a dict, a dataclass or a named tuple; None for anything else."""
    if isinstance(value, Mapping):
        return value
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    as_dict = getattr(value, "_asdict", None)
    return dict(as_dict()) if as_dict else None
