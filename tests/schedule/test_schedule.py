from datetime import datetime, timedelta
from itertools import islice, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailcall.config.report import ReportSettings
from mailcall.model.errors import UsageError
from mailcall.model.period import Period
from mailcall.schedule import Schedule

at = datetime.fromisoformat
MAIL = {"from": "a@example.com", "subject": "x", "html": "t.html", "recipients": "p.csv"}


def schedule(**keys):
    return Schedule(ReportSettings.model_validate(MAIL | keys))


def sends(after, count, **keys):
    periods = islice(schedule(**keys).following(at(after)), count)
    return [f"{period.send_at:%m-%d %H:%M}" for period in periods]


@pytest.mark.parametrize(
    "keys", [{"every": "day", "at": "02:30"}, {"cron": "30 2 * * *"}, {"cron": "*/30 2 * * *"}]
)
def test_a_skipped_time_fires_once_after_the_gap(keys):
    first, second = sends("2027-03-14T00:00Z", 2, timezone="America/New_York", **keys)
    assert first == "03-14 07:00"
    assert second.startswith("03-15")


@pytest.mark.parametrize(
    ("keys", "then"),
    [
        ({"every": "day", "at": "01:30"}, "11-02 06:30"),
        ({"cron": "30 1 * * *"}, "11-02 06:30"),
        ({"cron": "30 * * * *"}, "11-01 07:30"),
    ],
)
def test_a_repeated_time_fires_only_the_first_time(keys, then):
    keys = keys | {"timezone": "America/New_York"}
    assert sends("2026-11-01T05:00Z", 2, **keys) == ["11-01 05:30", then]
    assert schedule(**keys).latest(at("2026-11-01T06:10Z")).send_at == at("2026-11-01T05:30Z")


def test_noon_stays_noon_in_summer():
    found = sends("2027-03-27T00:00Z", 2, every="day", at="12:00", timezone="Europe/Berlin")
    assert found == ["03-27 11:00", "03-28 10:00"]


@pytest.mark.parametrize(("weekday", "day"), [("4", 24), ("0", 27), ("7", 27), ("SUN", 27)])
def test_cron_numbers_weekdays_as_crontab_does(weekday, day):
    assert sends("2026-12-21T00:00Z", 1, cron=f"0 9 * * {weekday}") == [f"12-{day} 09:00"]


def test_weeks_go_on_across_new_year():
    found = sends("2026-12-21T09:00Z", 3, every="week")
    assert found == ["12-28 09:00", "01-04 09:00", "01-11 09:00"]
    assert schedule(every="week").latest(at("2027-01-04T09:00Z")).key == "2026-W53"


def test_a_week_is_the_seven_days_before_the_send_day():
    assert schedule(every="week", on="Fri").period("2026-w3") == Period(
        "2026-W03", at("2026-01-16T00:00Z"), at("2026-01-23T00:00Z"), at("2026-01-23T09:00Z")
    )


@pytest.mark.parametrize("on", [31, "last"])
def test_a_short_month_sends_on_its_last_day(on):
    assert schedule(every="month", on=on).period("2028-1").send_at == at("2028-02-29T09:00Z")


def test_a_day_without_a_midnight_starts_after_the_gap():
    day = schedule(every="day", timezone="America/Sao_Paulo").period("2018-11-04")
    assert (day.start, day.end) == (at("2018-11-04T03:00Z"), at("2018-11-05T02:00Z"))


def test_a_day_that_the_zone_skipped_has_no_period():
    samoa = schedule(every="day", timezone="Pacific/Apia")
    assert samoa.previous(samoa.period("2011-12-31")).key == "2011-12-29"
    with pytest.raises(UsageError, match="skipped 2011-12-30"):
        samoa.period("2011-12-30")


@pytest.mark.parametrize(
    ("keys", "key", "message"),
    [
        ({"every": "week"}, "2025-W53", "like 2026-W33"),
        ({"every": "week"}, "2026-11", "like 2026-W33"),
        ({"every": "day"}, "2026-02-30", "like 2026-12-24"),
        ({"every": "month"}, "9999-12", "out of range"),
        ({"every": "month"}, "0001-01", "out of range"),
        ({"cron": "0 9 * * *"}, "2026-12-24 8:00", "nearest period is 2026-12-24T09:00"),
    ],
)
def test_a_wrong_key_is_refused_with_a_right_one(keys, key, message):
    with pytest.raises(UsageError, match=message):
        schedule(**keys).period(key)


@pytest.mark.parametrize("instant", ["9999-12-31T23:00Z", "2026-01-01T00:00"])
def test_an_absurd_or_zoneless_instant_is_refused(instant):
    with pytest.raises(UsageError):
        schedule(every="day").following(at(instant))


CLOCK_CHANGES = [
    ("America/New_York", "2026-11-01T06:00Z"),
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/Sao_Paulo", "2018-11-04T03:00Z"),
    ("America/Havana", "2026-11-01T05:00Z"),
    ("America/St_Johns", "2010-11-07T02:31Z"),
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
]
RULES = [
    *({"every": "day", "at": time} for time in ("00:00", "01:30", "02:30", "23:30")),
    *({"every": "week", "on": day} for day in ("mon", "fri", "sun")),
    *({"every": "month", "on": day} for day in (1, 30, "last")),
    *({"cron": c} for c in ("*/30 2 * * *", "30 * * * *", "*/20 * * * *", "0 0 29 2 *")),
]


@pytest.mark.parametrize("rule", RULES, ids=str)
@given(
    change=st.sampled_from(CLOCK_CHANGES),
    minutes=st.integers(-150, 150) | st.integers(-60_000, 60_000),
)
def test_periods_tile_and_keys_name_them(rule, change, minutes):
    zone, instant = change
    now = at(instant) + timedelta(minutes=minutes)
    report = schedule(timezone=zone, **rule)
    periods = [report.latest(now), *islice(report.following(now), 4)]
    assert periods[0].send_at <= now < periods[1].send_at
    for earlier, later in pairwise(periods):
        assert earlier.start < earlier.end == later.start
        assert earlier.end <= earlier.send_at < later.send_at
        assert report.previous(later) == earlier
        assert report.period(later.key) == later
