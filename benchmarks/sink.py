"""The SMTP sink, whose log is the only witness of what a sender did."""

import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.processes import WORK, BenchmarkError, run
from benchmarks.workload import address


@dataclass
class Sink:
    pid: int
    port: int
    log: Path
    peak_connections: int = 0
    """Known once the sink has stopped."""

    def last_mail_at(self) -> float:
        return self.log.stat().st_mtime

    def check_one_mail_each(self, size: int) -> None:
        received = Counter(email for email, _ in self._mails())
        expected = {address(number) for number in range(1, size + 1)}
        faults = {
            "missing": len(expected - received.keys()),
            "duplicated": received.total() - len(received),
            "misaddressed": len(received.keys() - expected),
        }
        if any(faults.values()):
            counts = ", ".join(f"{count:,} {fault}" for fault, count in faults.items())
            raise BenchmarkError(f"Of {size:,} mails: {counts}. See {self.log}.")

    def bytes_received(self) -> int:
        return sum(size for _, size in self._mails())

    def _mails(self) -> Iterator[tuple[str, int]]:
        with self.log.open(encoding="utf-8") as lines:
            for email, size in map(str.split, lines):
                yield email, int(size)


@contextmanager
def listening(log: Path, delay_ms: int) -> Iterator[Sink]:
    with subprocess.Popen([_compiled(), log, str(delay_ms)], stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            if not (port := process.stdout.readline()):
                raise BenchmarkError("The sink did not start.")
            sink = Sink(process.pid, int(port), log)
            yield sink
        finally:
            process.terminate()
        sink.peak_connections = int(process.stdout.readline())


@cache
def _compiled() -> Path:
    run(["cc", "-O2", "-Wall", "-o", "sink", Path(__file__).with_name("sink.c")], WORK)
    return WORK / "sink"
