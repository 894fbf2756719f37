"""Start the workers, enqueue a task per recipient, and exit when the ledger says all are sent."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import mailing
import psycopg
from celery import Celery
from mailing import job
from psycopg_pool import ConnectionPool

_SCHEMA = """
create table ledger (id int primary key, email text not null, state text default 'pending')
"""
_CLAIM = "update ledger set state = 'sending' where id = %s and state <> 'sent'"
_FINISH = "update ledger set state = 'sent' where id = %s"
_UNFINISHED = "select 1 from ledger where state <> 'sent' limit 1"

app = Celery("reports", broker=job.broker)
app.conf.update(
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    task_ignore_result=True,
    worker_prefetch_multiplier=16,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
)


@app.task(name="send_report", autoretry_for=[OSError], max_retries=10, retry_backoff=True)
def send_report(row: mailing.Row) -> None:
    message = mailing.compose(row)
    if _update(_CLAIM, row):
        mailing.send(row, message)
        _update(_FINISH, row)


def _update(statement: str, row: mailing.Row) -> int:
    with _pool().connection() as database:
        return database.execute(statement, [int(row["id"])]).rowcount


@cache
def _pool() -> ConnectionPool:
    return ConnectionPool(
        job.database, min_size=1, max_size=8, kwargs={"autocommit": True}, open=True
    )


def _start_worker(number: int) -> subprocess.Popen[bytes]:
    program = Path(__file__)
    command = [
        *(sys.executable, "-m", "celery", "--quiet", "--app", program.stem, "worker"),
        *("--pool", "gevent", "--concurrency", str(job.threads)),
        *("--hostname", f"worker{number}@{mailing.HOSTNAME}", "--loglevel", "ERROR"),
        *("--without-gossip", "--without-mingle", "--without-heartbeat"),
    ]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(program.parent)})


def _enqueue(database: psycopg.Connection) -> None:
    with app.producer_or_acquire() as producer:
        for batch in mailing.batches(500):
            with database.cursor().copy("copy ledger (id, email) from stdin") as copy:
                for row in batch:
                    copy.write_row((row["id"], row["email"]))
            for row in batch:
                send_report.apply_async([row], producer=producer, argsrepr="", kwargsrepr="")


def main(database: psycopg.Connection) -> None:
    workers = [_start_worker(number) for number in range(job.processes)]
    _enqueue(database)
    while database.execute(_UNFINISHED).fetchone():
        if any(worker.poll() is not None for worker in workers):
            sys.exit("A worker has stopped.")
        time.sleep(0.5)
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.wait()


if __name__ == "__main__":
    with psycopg.connect(job.database, autocommit=True) as connection:
        if mailing.preparing:
            connection.execute(_SCHEMA)
        else:
            main(connection)
