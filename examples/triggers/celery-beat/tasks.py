"""A Celery app whose beat starts the report.

Beat does not tell a task which tick it is for, so it stamps the message as it publishes it.
Mailcall takes the latest send time up to that stamp, however long the message then waits.
"""

import os
from datetime import datetime

from celery import Celery
from celery.beat import BeatLazyFunc
from celery.schedules import crontab

from mailcall import MailcallError, Project, UsageError

app = Celery("reports", broker=os.environ.get("CELERY_BROKER_URL", "redis://127.0.0.1:6379/0"))


@app.task(
    acks_late=True,
    autoretry_for=[MailcallError],
    dont_autoretry_for=[UsageError],
    retry_backoff=30,
    max_retries=8,
)
def start_run(report: str, at: str) -> str:
    with Project.load(os.environ["MAILCALL_PROJECT"]) as project:
        return project.trigger(report, at=datetime.fromisoformat(at)).period


def time_of_publishing() -> str:
    return app.now().isoformat()


app.conf.timezone = "UTC"
app.conf.beat_schedule = {
    "daily-report": {
        "task": start_run.name,
        "schedule": crontab(hour=7, minute=0),
        "kwargs": {"report": "daily", "at": BeatLazyFunc(time_of_publishing)},
    }
}
