"""A clock that moves only when a test moves it."""

from datetime import UTC, datetime, timedelta


class FakeClock:
    def __init__(self, now: datetime | str = "2026-08-17T09:00:00Z"):
        self.set(now)

    def __call__(self) -> datetime:
        return self._now

    def set(self, now: datetime | str) -> None:
        instant = datetime.fromisoformat(now) if isinstance(now, str) else now
        assert instant.tzinfo, "a clock tells instants, so the time needs a zone"
        self._now = instant.astimezone(UTC)

    def advance(self, span: timedelta = timedelta(), **units: float) -> None:
        """Move on by a timedelta, or by its keywords: `advance(seconds=31)`."""
        self._now += span + timedelta(**units)
