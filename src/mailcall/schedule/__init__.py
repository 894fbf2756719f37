"""Which periods a report has, and when each is sent. Nothing here reads a clock."""

from mailcall.schedule.schedule import Schedule

__all__ = ["Schedule"]
