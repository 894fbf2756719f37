"""What a run has measured, kept as JSON so that it can be drawn again or continued."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Self

from benchmarks import senders
from benchmarks.processes import BenchmarkError
from benchmarks.startup import Startup
from benchmarks.trial import Trial


@dataclass
class Results:
    cores: int
    size: int
    connections: int
    delay_ms: int
    scale_sizes: list[int]
    startup: Startup | None = None
    trials: list[Trial] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            results = cls(**json.loads(path.read_bytes()))
            results.startup = results.startup and Startup(**results.startup)
            results.trials = [Trial(**trial) for trial in results.trials]
        except (OSError, ValueError, TypeError) as error:
            raise BenchmarkError(f"Cannot read results from {path}: {error}") from None
        return results

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")

    def of(self, sender: str, *, size: int | None = None, delay_ms: int = 0) -> list[Trial]:
        wanted = sender, size or self.size, delay_ms
        return [each for each in self.trials if (each.sender, each.size, each.delay_ms) == wanted]

    def rates(self, delay_ms: int = 0) -> dict[str, float]:
        """Each sender's median, fastest first."""
        rates = {
            sender: median(trial.mails_per_second for trial in trials)
            for sender in dict.fromkeys(trial.sender for trial in self.trials)
            if (trials := self.of(sender, delay_ms=delay_ms))
        }
        return dict(sorted(rates.items(), key=lambda item: -item[1]))

    def peers(self) -> list[str]:
        """Those measured without delay, fastest first."""
        return [sender for sender in self.rates() if sender in senders.PEERS]

    def ratios_to(self, peer: str) -> list[float]:
        """Divide within each round, where both senders met much the same load on the machine."""
        ours = {trial.round: trial.mails_per_second for trial in self.of(senders.MAILCALL)}
        return [
            ours[theirs.round] / theirs.mails_per_second
            for theirs in self.of(peer)
            if theirs.round in ours
        ]

    @property
    def limit(self) -> float:
        """The most mails a second that the connections can carry to the delayed sink."""
        return self.connections * 1000 / self.delay_ms
