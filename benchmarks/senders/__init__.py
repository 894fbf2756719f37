"""A module per sender, found by its name. programs/ holds what the Python peers run.

Each module has a `TITLE` and a context manager `prepared(job)`. That sets up what a user would have
running already, yields the command to time, and stops its servers afterwards.
"""

import pkgutil
from contextlib import AbstractContextManager
from importlib import import_module

from benchmarks.processes import Command
from benchmarks.workload import Job

MAILCALL, MAILCALL_CELERY, CELERY = "mailcall", "mailcall_celery", "celery"
PEERS = [
    module.name
    for module in pkgutil.iter_modules(__path__)
    if module.name not in (MAILCALL, MAILCALL_CELERY)
]


def title(name: str) -> str:
    return str(import_module(f"{__name__}.{name}").TITLE)


def prepared(name: str, job: Job) -> AbstractContextManager[Command]:
    sender: AbstractContextManager[Command] = import_module(f"{__name__}.{name}").prepared(job)
    return sender
