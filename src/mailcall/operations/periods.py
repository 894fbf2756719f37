"""Which period a request means, and which ones are to come."""

from datetime import datetime
from itertools import islice

from mailcall.config.settings import ReportSettings
from mailcall.model.errors import UsageError
from mailcall.model.period import Period
from mailcall.model.results import Send, format_instant
from mailcall.schedule import Schedule

MAX_CALENDAR = 10_000


def choose(report: ReportSettings, key: str | None, now: datetime) -> Period:
    """Take the period with this key, or else the latest whose send time has passed."""
    schedule = Schedule(report)
    return schedule.latest(now) if key is None else schedule.period(key)


def choose_ended(report: ReportSettings, key: str | None, now: datetime) -> Period:
    period = choose(report, key, now)
    if period.end > now:
        raise UsageError(
            f"The period {period.key} does not end until {format_instant(period.end)}, so its "
            f"report would be incomplete. The latest one due is {choose(report, None, now).key}."
        )
    return period


def calendar(report: ReportSettings, after: datetime, count: int) -> list[Send]:
    if not 1 <= count <= MAX_CALENDAR:
        raise UsageError(f"The count must be between 1 and {MAX_CALENDAR:,}.")
    return [
        Send(period=period.key, start=period.start, end=period.end, deliver_at=period.send_at)
        for period in islice(Schedule(report).following(after), count)
    ]
