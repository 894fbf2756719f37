"""Schedulers that can run here. Each fires twice for a tick that is long past."""

import json
import re
import shlex
import shutil
import sys
from datetime import datetime
from pathlib import Path

import pytest
from support.servers import LOOPBACK, free_port, is_listening, require, wait_until

TICK, PERIOD = "2025-03-04T07:00:00Z", "2025-03-03"
TEMPORAL_CLI = "temporalio-cli"

# Beat's clock stands just before the tick until beat is up, so the example's own crontab fires.
BEAT_IN_THE_PAST = """
import sys
from datetime import datetime, timedelta
from celery.signals import beat_init
from tasks import app

tick = datetime.fromisoformat(sys.argv[1])
app.now = lambda: tick - timedelta(seconds=1)

@beat_init.connect
def reach_the_tick(sender, **_):
    sender.scheduler.tick()
    app.now = lambda: tick

app.start(["beat", "--schedule", sys.argv[2], "--loglevel", "info"])
"""


def test_airflow(example, expect_one_mail_each, tmp_path):
    airflow = example("airflow")
    airflow.install()
    airflow.variables |= {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(airflow.folder),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
    airflow.run("airflow", "db", "migrate")
    for outcome in ("done, 3 sent", "has been sent already"):
        assert outcome in airflow.run("airflow", "dags", "test", "daily_report", TICK).stdout
        expect_one_mail_each(PERIOD)


def find_temporal_cli(temporal):
    if found := shutil.which("temporal"):
        return found
    prefix = temporal.home.with_name(TEMPORAL_CLI)
    if not (prefix / "bin/temporal").exists():
        if not shutil.which("micromamba"):
            pytest.skip("neither temporal nor micromamba, to install it with, is on the PATH")
        channel = ("--override-channels", "--channel", "conda-forge")
        temporal.run("micromamba", "create", "--yes", "--prefix", prefix, *channel, TEMPORAL_CLI)
    return prefix / "bin/temporal"


def test_temporal(example, service, expect_one_mail_each):
    temporal = example("temporal")
    cli, port = find_temporal_cli(temporal), free_port()
    temporal.install(with_mailcall=True)
    temporal.variables["TEMPORAL_ADDRESS"] = f"{LOOPBACK}:{port}"
    temporal.start(cli, "server", "start-dev", "--headless", "--ip", LOOPBACK, "--port", str(port))

    def succeeds(*arguments):
        return temporal.run(cli, *arguments, check=False).returncode == 0

    def count_completed():
        query = "WorkflowType = 'SendReport' AND ExecutionStatus = 'Completed'"
        listed = temporal.run(cli, "workflow", "list", "--query", query, "--output", "json")
        return len(json.loads(listed.stdout))

    wait_until(lambda: is_listening(port), timeout=120)
    wait_until(lambda: succeeds("schedule", "list"), timeout=120)
    temporal.start("python", temporal.folder / "worker.py")
    schedule = ("--schedule-id", "daily-report")
    wait_until(lambda: succeeds("schedule", "describe", *schedule), timeout=120)
    two_ticks = ("--start-time", "2025-03-04T00:00:00Z", "--end-time", "2025-03-06T00:00:00Z")
    for total in (2, 4):
        temporal.run(
            cli, "schedule", "backfill", *schedule, *two_ticks, "--overlap-policy", "BufferAll"
        )
        wait_until(lambda total=total: count_completed() == total, timeout=120)
        expect_one_mail_each(PERIOD, "2025-03-04")


def test_celery_beat(example, service, redis, expect_one_mail_each, tmp_path):
    celery, log = example("celery-beat"), tmp_path / "worker.log"
    celery.install(with_mailcall=True)
    celery.variables["CELERY_BROKER_URL"] = redis.url
    log.touch()
    celery.start("celery", "-A", "tasks", "worker", "-c", "1", "-l", "info", "--logfile", log)
    for total in (1, 2):
        celery.start("python", "-c", BEAT_IN_THE_PAST, TICK, tmp_path / f"beat-{total}")
        wait_until(lambda total=total: log.read_text().count("succeeded") == total, timeout=120)
        expect_one_mail_each(PERIOD)


def installed_here(unit, reports):
    """The unit's text, with this machine's paths for those of a deployment."""
    text = unit.read_text().replace("/srv/mailcall", str(reports.path))
    return text.replace("/opt/mailcall/bin", str(Path(sys.executable).parent))


def test_systemds_command_line(example, reports, expect_one_mail_each):
    systemd = example("systemd")
    unit = installed_here(systemd.folder / "daily-report.service", reports).replace("\\\n", " ")
    command = shlex.split(re.search(r"^ExecStart=:(.*)", unit, re.MULTILINE)[1])
    assert "start the timer" in systemd.run(*command, check=False).stderr
    expect_one_mail_each()
    tick = int(datetime.fromisoformat(TICK).timestamp())
    for seconds_late, outcome in [(0, "done, 3 sent"), (23 * 3600, "has been sent already")]:
        systemd.variables["TRIGGER_TIMER_REALTIME_USEC"] = f"{tick + seconds_late}000123"
        assert outcome in systemd.run(*command).stdout
        expect_one_mail_each(PERIOD)


def test_systemd_accepts_the_units(example):
    systemd = example("systemd")
    units = sorted(systemd.folder.glob("daily-report.*"))
    assert "daily-report" not in systemd.run(require("systemd-analyze"), "verify", *units).stderr
