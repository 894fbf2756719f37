"""A module per sender, found by its name.

Each has a context manager `prepared(job)`. It sets up what a user would have running already,
yields the command to time, and stops its servers afterwards.
"""

import pkgutil
from contextlib import AbstractContextManager
from importlib import import_module

from benchmarks.processes import Command
from benchmarks.workload import Job

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]


def prepared(name: str, job: Job) -> AbstractContextManager[Command]:
    sender: AbstractContextManager[Command] = import_module(f"{__name__}.{name}").prepared(job)
    return sender
