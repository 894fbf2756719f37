"""BullMQ with Nodemailer: a job per recipient, and a worker process per core."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from benchmarks.processes import WORK, Command, run
from benchmarks.servers import redis
from benchmarks.workload import TEMPLATES, Job

TITLE = "BullMQ with Nodemailer"


@contextmanager
def prepared(job: Job) -> Iterator[Command]:
    script = _installed()
    with redis(job.folder) as redis_port:
        yield [
            "node",
            script,
            f"--recipients={job.recipients}",
            f"--templates={TEMPLATES}",
            f"--smtp-port={job.smtp_port}",
            f"--redis-port={redis_port}",
            f"--connections={job.connections}",
            f"--processes={job.processes}",
        ]


@cache
def _installed() -> Path:
    """Node looks for packages beside the script, so both go to the work folder."""
    folder = WORK / "bullmq"
    folder.mkdir(exist_ok=True)
    for name in ("package.json", "send.mjs"):
        shutil.copy(Path(__file__).with_name(name), folder)
    run(["npm", "install", "--no-package-lock", "--no-audit", "--no-fund"], folder)
    return folder / "send.mjs"
