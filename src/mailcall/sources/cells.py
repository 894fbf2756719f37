"""Reads cells as the types that `columns` declares. What could mean two things is refused."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from mailcall.model.errors import SourceError
from mailcall.model.rows import Row
from mailcall.sources.port import Table, column_name

_MAX_TYPED_CELL = 100

_INTEGER = re.compile(r"[+-]?\d+")
_DECIMAL = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d{1,3})?")
_GROUPED_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<mark>[,.'’\s])(?:\d{2,3}(?P=mark))*\d{3})"
    r"(?:(?!(?P=mark))[.,](?P<fraction>\d+))?"
)

_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")
_MONTH_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}


def with_declared_types(table: Table, declared: Mapping[str, str]) -> Table:
    readers: dict[str, Callable[[str], Any]] = {
        "number": partial(_number, point_is_decimal=table.point_is_decimal),
        "date": _date,
        "boolean": _boolean,
    }
    kinds = {column_name(column): kind for column, kind in declared.items()}
    for column in kinds:
        table.require(column)

    def read(value: object, kind: str) -> Any:
        if value is None:
            return None
        text = str(value).strip()
        if kind == "text":
            return text
        if len(text) > _MAX_TYPED_CELL:
            raise ValueError(f"is too long for a {kind}.")
        if kind == "number" and isinstance(value, float | Decimal):
            return Decimal(text)
        return readers[kind](text) if text else None

    def rows() -> Iterator[tuple[int, Row]]:
        for position, row in table.rows:
            for column, kind in kinds.items():
                try:
                    row[column] = read(row[column], kind)
                except ValueError as error:
                    raise SourceError(
                        f"{table.label}, row {position}, column {column!r}: "
                        f"{str(row[column])[:40]!r} {error}"
                    ) from None
            yield position, row

    return replace(table, rows=rows()) if kinds else table


def _number(text: str, *, point_is_decimal: bool) -> int | Decimal:
    text = text.replace("\N{MINUS SIGN}", "-")
    if _INTEGER.fullmatch(text):
        return int(text)
    if _GROUPED_OR_DECIMAL.fullmatch(text) and not (point_is_decimal and "." in text):
        raise ValueError(
            f"is ambiguous. Write {re.sub('[.,]', '', text)} for a whole number, "
            f"or {text}0 for a fraction."
        )
    if _DECIMAL.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        whole = grouped["whole"].replace(grouped["mark"], "")
        return Decimal(f"{whole}.{grouped['fraction']}") if grouped["fraction"] else int(whole)
    raise ValueError("is not a number. Write it like 1234.50, with no unit, or leave it empty.")


@lru_cache(maxsize=1024)
def _date(text: str) -> date:
    """A cell with a time of day keeps it, as a datetime."""
    if parts := _YEAR_LAST.fullmatch(text):
        first, second, year = int(parts[1]), int(parts[3]), int(parts[4])
        # Nobody writes the month first with dots.
        if parts[2] != "." and first != second and 1 <= first <= 12 and 1 <= second <= 12:
            raise ValueError(
                f"is ambiguous. Write {year}-{second:02}-{first:02} "
                f"or {year}-{first:02}-{second:02} (year, month, day)."
            )
        day, month = (second, first) if second > 12 else (first, second)
        with suppress(ValueError):
            return date(year, month, day)
    if parts := _YEAR_FIRST.fullmatch(text):
        with suppress(ValueError):
            return date(int(parts[1]), int(parts[3]), int(parts[4]))
    for parse in (date.fromisoformat, datetime.fromisoformat):
        with suppress(ValueError):
            return parse(text)
    words = re.sub(r"[\s,./-]+", " ", text)
    for spelling in _MONTH_NAMED:
        with suppress(ValueError):
            return datetime.strptime(words, spelling).date()  # noqa: DTZ007
    raise ValueError("is not a date. Write it like 2026-12-24, or leave it empty.")


def _boolean(text: str) -> bool:
    try:
        return _BOOLEANS[text.lower()]
    except KeyError:
        raise ValueError("is not a boolean. Write true or false, or leave it empty.") from None
