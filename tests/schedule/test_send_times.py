from datetime import datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailcall.config.report import ReportSettings
from mailcall.config.settings import QuietWindow
from mailcall.schedule import Schedule, quiet_until, zone_of

at = datetime.fromisoformat
MAIL = {"from": "a@example.com", "subject": "x", "html": "t.html", "recipients": "p.csv"}
ZONES = [
    *("Pacific/Kiritimati", "Pacific/Chatham", "Australia/Lord_Howe", "Asia/Kathmandu"),
    *("Europe/Berlin", "America/Nuuk", "America/Havana", "America/Santiago", "Etc/GMT+12"),
]


def schedule(**keys):
    return Schedule(ReportSettings.model_validate(MAIL | keys))


@pytest.mark.parametrize(
    ("zone", "settle", "due"),
    [
        ("Asia/Kolkata", "0s", "2026-12-25T02:30Z"),
        ("America/Los_Angeles", "0s", "2026-12-25T16:00Z"),
        ("Asia/Tokyo", "0s", "2026-12-25T23:00Z"),
        ("Asia/Shanghai", "0s", "2026-12-25T00:00Z"),
        ("Asia/Shanghai", "1s", "2026-12-26T00:00Z"),
        ("UTC", "10d", "2027-01-04T08:00Z"),
    ],
)
def test_local_time_waits_for_the_first_day_on_which_the_period_has_settled(zone, settle, due):
    daily = schedule(every="day", at="08:00", local_time=True, settle=settle)
    assert daily.deliver_at(daily.period("2026-12-24"), ZoneInfo(zone)) == at(due)


def test_without_local_time_everybody_has_the_reports_time():
    daily = schedule(every="day", settle="10h")
    period = daily.period("2026-12-24")
    assert period.send_at == at("2026-12-26T09:00Z")
    assert daily.deliver_at(period, ZoneInfo("Asia/Tokyo")) == period.send_at
    assert daily.build_at(period) == period.send_at


def test_cron_sends_a_tick_once_it_has_settled():
    hourly = schedule(cron="0 * * * *", settle="90m")
    period = hourly.latest(at("2026-12-24T10:30Z"))
    assert (period.key, period.send_at) == ("2026-12-24T09:00", at("2026-12-24T10:30Z"))
    assert hourly.period(period.key) == period
    assert hourly.previous(period).key == "2026-12-24T08:00"
    assert next(hourly.following(period.send_at)).key == "2026-12-24T10:00"


def test_a_late_send_day_is_not_built_weeks_ahead():
    monthly = schedule(every="month", on=20, local_time=True)
    assert monthly.build_at(monthly.period("2026-11")) == at("2026-12-19T19:00Z")


@given(
    every=st.sampled_from(["day", "week", "month"]),
    time=st.sampled_from(["00:00", "02:30", "09:00", "23:30"]),
    home=st.sampled_from(ZONES),
    settle=st.sampled_from([0, 1, 9, 30, 1000]),
    hours=st.integers(0, 9000),
)
def test_a_period_is_built_after_it_settles_and_before_anybody_is_due(
    every, time, home, settle, hours
):
    report = schedule(every=every, at=time, timezone=home, local_time=True, settle=f"{settle}h")
    now = at("2026-01-01T00:00Z") + timedelta(hours=hours)
    periods = [report.latest(now), *islice(report.following(now), 3)]
    assert periods[0].send_at <= now < periods[1].send_at
    for earlier, period in pairwise(periods):
        assert earlier.end == period.start
        assert report.build_at(earlier) < report.build_at(period)
        assert report.deliver_at(period, ZoneInfo(home)) == period.send_at
        first = min(report.deliver_at(period, ZoneInfo(zone)) for zone in ZONES)
        assert period.end + timedelta(hours=settle) <= report.build_at(period) <= first


def test_a_zone_cell_is_read_in_any_case():
    assert zone_of(" america/new york ") == ZoneInfo("America/New_York")


@pytest.mark.parametrize("cell", [None, "", " ", 3, [], "Mars/Base", "Europe", "localtime", "../x"])
def test_a_cell_that_names_no_zone_gives_none(cell):
    assert zone_of(cell) is None


NIGHT = {"from": "22:00", "until": "02:00", "days": ["sat"], "timezone": "Europe/Berlin"}
ONCE = {"from": "2026-12-27 02:00", "until": "2026-12-27T05:00Z", "timezone": "Europe/Berlin"}
WEEKEND = {"from": "00:00", "until": "24:00", "days": ["sat", "sun"]}


@pytest.mark.parametrize(
    ("windows", "now", "until"),
    [
        ([], "2026-12-26T21:00Z", None),
        ([NIGHT], "2026-12-26T20:59Z", None),
        ([NIGHT], "2026-12-26T21:00Z", "2026-12-27T01:00Z"),
        ([NIGHT], "2026-12-27T00:30Z", "2026-12-27T01:00Z"),
        ([NIGHT], "2026-12-27T01:00Z", None),
        ([NIGHT], "2026-12-27T21:30Z", None),
        ([NIGHT], "2026-10-24T21:00Z", "2026-10-25T00:00Z"),
        ([ONCE, NIGHT], "2026-12-26T21:00Z", "2026-12-27T05:00Z"),
        ([WEEKEND], "2026-12-26T03:00Z", "2026-12-28T00:00Z"),
    ],
)
def test_quiet_lasts_until_no_window_covers_the_time(windows, now, until):
    windows = [QuietWindow.model_validate(window) for window in windows]
    assert quiet_until(windows, at(now)) == (until and at(until))


def test_quiet_without_an_end_still_gives_an_answer():
    halves = [QuietWindow(start="9am", until="9pm"), QuietWindow(start="9pm", until="9am")]
    assert quiet_until(halves, at("2026-01-01T00:00Z")) > at("2026-02-01T00:00Z")
