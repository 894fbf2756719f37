"""Celery on Redis: a task per recipient, which claims and then marks a row in PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import python_peers, servers
from benchmarks.processes import Command, run
from benchmarks.workload import Job

TITLE = "Celery with a ledger"


@contextmanager
def prepared(job: Job) -> Iterator[Command]:
    threads = job.connections if job.delay_ms else 8
    with servers.postgres(job.folder) as database, servers.redis(job.folder) as port:
        broker = f"redis://127.0.0.1:{port}/0"
        command = python_peers.command(
            "send_celery.py", job, threads=threads, database=database, broker=broker
        )
        run([*command, "prepare"], job.folder)
        yield command
