"""Time, which tests and simulations replace."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeAlias

from mailcall.model.errors import UsageError

Clock: TypeAlias = Callable[[], datetime]

_YEARS = range(1900, 3000)


def system_clock() -> datetime:
    return datetime.now(UTC)


def parse_instant(text: str) -> datetime:
    """Read ISO 8601. Without an offset it is UTC, as in all that Mailcall prints."""
    try:
        instant = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise UsageError(
            f"{text[:40]!r} is not an instant. Write one like 2026-10-26T07:00:00Z."
        ) from None
    check_year(instant.year)
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def in_utc(instant: datetime) -> datetime:
    check_year(instant.year)
    if instant.utcoffset() is None:
        raise UsageError("The instant has no time zone. Write one like 2026-10-26T07:00:00Z.")
    return instant.astimezone(UTC)


def check_year(year: int) -> None:
    if year not in _YEARS:
        raise UsageError(f"The year {year} is out of range. Use {_YEARS[0]} to {_YEARS[-1]}.")
