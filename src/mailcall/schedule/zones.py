"""The zone that a recipient's `timezone` cell names."""

from functools import lru_cache
from zoneinfo import ZoneInfo

from mailcall.config.values import find_zone

_MAX_CELL = 200

_find_zone = lru_cache(maxsize=4096)(find_zone)


def zone_of(cell: object) -> ZoneInfo | None:
    """Read an IANA name in any letter case. None if the cell is empty or names no zone."""
    return _find_zone(cell) if isinstance(cell, str) and len(cell) <= _MAX_CELL else None
