"""What every throwaway server needs: its program, a port, and a way to wait for it."""

import asyncio
import os
import shutil
import socket
import time
from pathlib import Path

import pytest

LOOPBACK = "127.0.0.1"
PAUSE = 0.02


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def require(program: str, *folders: Path) -> Path:
    """Find a program in `folders` or on PATH. Without it the test skips, but fails in CI."""
    found = shutil.which(program, path=os.pathsep.join([*map(str, folders), *os.get_exec_path()]))
    if not found:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{program} is not installed")
    return Path(found)


def wait_until(condition, *, timeout: float = 60):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        _fail_after(deadline, condition)
        time.sleep(PAUSE)
    return result


async def eventually(condition, *, timeout: float = 30):
    """`wait_until`, for a test whose event loop must keep running."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        _fail_after(deadline, condition)
        await asyncio.sleep(PAUSE)
    return result


def _fail_after(deadline: float, condition) -> None:
    if time.monotonic() > deadline:
        pytest.fail(f"gave up waiting for {condition!r}")
