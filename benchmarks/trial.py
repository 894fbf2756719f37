"""One sender sends to one audience, from a clean start."""

import resource
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks import senders
from benchmarks.processes import WORK, BenchmarkError, Memory, memory_of_descendants, started
from benchmarks.sink import Sink, listening
from benchmarks.workload import Job, recipients_file

_SAMPLE_SECONDS = 0.5
_STALL_SECONDS = 300
_MIB = 2**20


@dataclass(frozen=True)
class Trial:
    sender: str
    size: int
    delay_ms: int
    round: int
    mails_per_second: float
    cpu_ms_per_mail: float
    total_pss_mib: float
    largest_rss_mib: float
    bytes_per_mail: float
    ledger_bytes_per_delivery: float
    """Of Mailcall on SQLite. For other senders it is 0."""


def run_trial(sender: str, size: int, *, connections: int, delay_ms: int, round: int = 1) -> Trial:
    folder = WORK / "trials" / sender
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    log = folder / "sender.log"
    with listening(folder / "sink.log", delay_ms) as sink:
        job = Job(recipients_file(size), sink.port, connections, delay_ms, folder)
        with senders.prepared(sender, job) as command:
            cpu_before, began = _cpu_of_ended_children(), time.time()
            with started(command, log) as process:
                peak = _watch(process, sink, log)
        # The sender's servers have ended by now, and so count. The sink has not.
        cpu = _cpu_of_ended_children() - cpu_before
    sink.check_one_mail_each(size)
    if sink.peak_connections > connections:
        raise BenchmarkError(
            f"{sender} held {sink.peak_connections} connections; the limit is {connections}."
        )
    return Trial(
        sender=sender,
        size=size,
        delay_ms=delay_ms,
        round=round,
        mails_per_second=size / (sink.last_mail_at() - began),
        cpu_ms_per_mail=1000 * cpu / size,
        total_pss_mib=peak.total_pss / _MIB,
        largest_rss_mib=peak.largest_rss / _MIB,
        bytes_per_mail=sink.bytes_received() / size,
        ledger_bytes_per_delivery=_bytes_in(folder / ".mailcall") / size,
    )


def _watch(process: subprocess.Popen[bytes], sink: Sink, log: Path) -> Memory:
    """Wait for the sender to succeed, and return the peaks of its memory."""
    peak = Memory()
    while process.poll() is None:
        peak = Memory(*map(max, peak, memory_of_descendants(without=sink.pid)))
        if time.time() - sink.last_mail_at() > _STALL_SECONDS:
            raise BenchmarkError(f"No mail arrived for {_STALL_SECONDS} seconds. See {log}.")
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SAMPLE_SECONDS)
    if process.returncode:
        raise BenchmarkError(f"The sender exited with {process.returncode}. See {log}.")
    return peak


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
