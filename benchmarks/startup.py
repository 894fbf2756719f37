"""How long `mailcall --help` takes, beside an interpreter that does nothing."""

import compileall
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from statistics import median

_REPEATS = 21


@dataclass(frozen=True)
class Startup:
    help_seconds: float
    python_seconds: float


def compile_mailcall() -> None:
    """As installing does. An editable install would otherwise compile while it is timed."""
    compileall.compile_dir(str(files("mailcall")), quiet=1)


def measure() -> Startup:
    ours = [str(Path(sysconfig.get_path("scripts"), "mailcall")), "--help"]
    bare = [sys.executable, "-c", "pass"]
    pairs = [(_seconds(ours), _seconds(bare)) for _ in range(_REPEATS)]
    return Startup(*map(median, zip(*pairs, strict=True)))


def _seconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began
