"""django-post_office on PostgreSQL, rendering on delivery."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import python_peers, servers
from benchmarks.processes import Command, run
from benchmarks.workload import Job

TITLE = "django-post_office"


@contextmanager
def prepared(job: Job) -> Iterator[Command]:
    threads = job.connections if job.delay_ms else 2
    with servers.postgres(job.folder) as url:
        command = python_peers.command("send_post_office.py", job, threads=threads, database=url)
        run([*command, "prepare"], job.folder)
        yield command
