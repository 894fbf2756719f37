import pytest
from support.projects import REPORT


@pytest.mark.parametrize(
    ("zone", "after", "period", "due"),
    [
        ("america/los_angeles", "2026-12-25T10:00Z", "2026-12-24", "2026-12-25T17:00:00Z"),
        ("Asia/Kolkata", "2026-12-25T05:00Z", "2026-12-25", "2026-12-26T03:30:00Z"),
    ],
)
def test_the_calendar_starts_with_the_zones_own_next_send(project, zone, after, period, due):
    project.configure_report(local_time=True)
    [send] = project.json("calendar", REPORT, "--zone", zone, "--from", after, "--count", "1")
    assert (send["period"], send["deliver_at"]) == (period, due)


def test_an_unknown_zone_is_refused_with_a_suggestion(project):
    assert "Asia/Tokyo" in project.cli("calendar", REPORT, "--zone", "tokyo", code=2).stderr
