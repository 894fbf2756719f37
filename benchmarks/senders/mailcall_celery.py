"""Mailcall with its ledger on PostgreSQL and Celery on Redis as its queue."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import servers
from benchmarks.processes import Command
from benchmarks.senders import mailcall
from benchmarks.workload import Job

TITLE = "Mailcall on PostgreSQL and Celery"

_SETTINGS = """\
database = "{database}"

[queue]
url = "celery+redis://127.0.0.1:{port}/0"

"""


@contextmanager
def prepared(job: Job) -> Iterator[Command]:
    with (
        servers.postgres(job.folder) as database,
        servers.redis(job.folder) as port,
        mailcall.prepared(job, _SETTINGS.format(database=database, port=port)) as command,
    ):
        yield command
