"""Time, which tests and simulations replace."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeAlias

from mailcall.model.errors import UsageError

Clock: TypeAlias = Callable[[], datetime]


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
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
