"""Start, stop and weigh the processes of a trial."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

WORK = Path(__file__).resolve().parent.parent / "build" / "bench"

Command = Sequence[str | int | Path]


class BenchmarkError(Exception):
    """A trial that gives no valid figure."""


class Memory(NamedTuple):
    """In bytes."""

    total_pss: int = 0
    largest_rss: int = 0


def run(command: Command, folder: Path) -> None:
    """Run a set-up step to its end."""
    with started(command, folder / "setup.log") as process:
        if process.wait():
            raise BenchmarkError(f"{command[0]} failed. See {folder / 'setup.log'}.")


@contextmanager
def started(command: Command, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Run in the log's folder, as a process group that does not outlive the block."""
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        except FileNotFoundError:
            raise BenchmarkError(f"{command[0]} is not on the PATH. Install it.") from None
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def redis(folder: Path) -> Iterator[int]:
    """An empty Redis, persisted as BullMQ advises for production. Yields its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    log = folder / "redis.log"
    with started([*command, "--appendonly", "yes", "--appendfsync", "everysec"], log) as server:
        deadline = time.monotonic() + 30
        while b"Ready to accept connections" not in log.read_bytes():
            if server.poll() is not None or time.monotonic() > deadline:
                raise BenchmarkError(f"Redis did not start. See {log}.")
            time.sleep(0.02)
        yield port


def memory_of_descendants(*, without: int) -> Memory:
    """Weigh everything that the harness has started, except the process `without`."""
    sizes = []
    for process in psutil.Process().children(recursive=True):
        if process.pid != without:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # it has just ended
                sizes.append(process.memory_full_info())
    return Memory(sum(size.pss for size in sizes), max((size.rss for size in sizes), default=0))
