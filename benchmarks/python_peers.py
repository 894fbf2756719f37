"""Run the programs in senders/programs/, whose packages are no dependencies of Mailcall."""

import json
import sys
from functools import cache
from pathlib import Path

from benchmarks.processes import WORK, Command, run
from benchmarks.workload import TEMPLATES, Job

_PROGRAMS = Path(__file__).resolve().parent / "senders" / "programs"


def command(program: str, job: Job, *, threads: int, **servers: str) -> Command:
    """`threads` is the most that pays in each process. The limit on connections may cut it."""
    settings = {
        "recipients": str(job.recipients),
        "templates": str(TEMPLATES),
        "smtp_port": job.smtp_port,
        "processes": job.processes,
        "threads": min(threads, job.connections // job.processes),
    }
    (job.folder / "job.json").write_text(json.dumps(settings | servers), encoding="utf-8")
    return [_interpreter(), _PROGRAMS / program]


@cache
def _interpreter() -> Path:
    folder = WORK / "python-peers"
    python, installed = folder / "bin" / "python", folder / "requirements.txt"
    wanted = _PROGRAMS / "requirements.txt"
    if not installed.exists() or installed.read_bytes() != wanted.read_bytes():
        print("Installing the Python peers.", file=sys.stderr)
        run([sys.executable, "-m", "venv", "--clear", folder], WORK)
        run([python, "-m", "pip", "install", "--requirement", wanted], WORK)
        installed.write_bytes(wanted.read_bytes())
    return python
