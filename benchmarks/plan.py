"""Which trials each part of the benchmark needs, and in what order."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import startup
from benchmarks.results import Results
from benchmarks.senders import CELERY, MAILCALL, MAILCALL_CELERY
from benchmarks.trial import run_trial

PARTS = ["help", "celery", "speed", "ledger", "delay", "scale"]

_REPEATED_PEERS = 2


@dataclass
class Plan:
    """A method for each of `PARTS`. A trial that the results already hold is not repeated."""

    results: Results
    path: Path
    peers: list[str]
    rounds: int

    def help(self) -> None:
        self.results.startup = self.results.startup or startup.measure()
        self.results.save(self.path)

    def celery(self) -> None:
        """The peer's one long trial lies between two of ours, which evens out a drifting load."""
        self._trial(MAILCALL_CELERY)
        self._trial(CELERY)
        self._trial(MAILCALL_CELERY, round=2)

    def speed(self) -> None:
        order = [MAILCALL, *self.peers]
        for sender in order:
            self._trial(sender)
        fastest = [peer for peer in self.results.peers() if peer in self.peers]
        order = [MAILCALL, *fastest[:_REPEATED_PEERS]]
        for number in range(2, self.rounds + 1):
            order.append(order.pop(0))  # so that nobody always goes first
            for sender in order:
                self._trial(sender, round=number)

    def ledger(self) -> None:
        self._trial(MAILCALL)

    def delay(self) -> None:
        for sender in [MAILCALL, *self.peers]:
            self._trial(sender, delay_ms=self.results.delay_ms)

    def scale(self) -> None:
        for size in self.results.scale_sizes:
            self._trial(MAILCALL, size=size)

    def _trial(
        self, sender: str, *, size: int | None = None, delay_ms: int = 0, round: int = 1
    ) -> None:
        results = self.results
        size = size or results.size
        if any(done.round == round for done in results.of(sender, size=size, delay_ms=delay_ms)):
            return
        trial = run_trial(
            sender, size, connections=results.connections, delay_ms=delay_ms, round=round
        )
        results.trials.append(trial)
        results.save(self.path)
        print(
            f"{sender}, {delay_ms} ms, round {round}: {size:,} mails "
            f"in {size / trial.mails_per_second:.0f} s, {trial.mails_per_second:,.0f}/s, "
            f"{trial.cpu_ms_per_mail:.2f} CPU ms each, load average {os.getloadavg()[0]:.1f}",
            file=sys.stderr,
        )
