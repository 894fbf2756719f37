"""The job that every sender is given."""

import csv
import os
import random
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.processes import WORK

TEMPLATES = Path(__file__).resolve().with_name("templates")

_DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_FIRST_NAMES = ["Alice", "Ben", "Carla", "Dev", "Emma", "Farid", "Grace", "Hugo", "Isla", "Jon"]
_LAST_NAMES = ["Smith", "Jones", "Patel", "O'Brien", "Nguyen", "Garcia", "Kim", "Novak", "Okafor"]
_NON_ASCII_NAMES = [
    "José Muñoz",
    "Zoë Müller",
    "Łukasz Żak",
    "Мария Иванова",
    "田中 太郎",
    "김민준",
    "Νίκος Παππάς",
    "Trần Thị Hương",
]


@dataclass(frozen=True)
class Job:
    recipients: Path
    smtp_port: int
    connections: int
    """For all the sender's processes together."""
    delay_ms: int
    """The sink's, which a peer may be tuned for."""
    folder: Path
    """Empty, and the sender's own."""

    @property
    def processes(self) -> int:
        """One for each core."""
        return min(len(os.sched_getaffinity(0)), self.connections)


def address(number: int) -> str:
    return f"user{number}@example.com"


@cache
def recipients_file(size: int) -> Path:
    """Write the same `size` recipients every time."""
    rng = random.Random(1)
    path = WORK / f"recipients-{size}.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(_recipient(0, rng)))
        writer.writeheader()
        writer.writerows(_recipient(number, rng) for number in range(1, size + 1))
    return path


def _recipient(number: int, rng: random.Random) -> dict[str, str | int]:
    name = f"{rng.choice(_FIRST_NAMES)} {rng.choice(_LAST_NAMES)}"
    minutes = {day: rng.randrange(181) for day in _DAYS}
    return {
        "id": number,
        "email": address(number),
        "name": rng.choice(_NON_ASCII_NAMES) if rng.random() < 0.2 else name,
        "wins": rng.randrange(60),
        "losses": rng.randrange(60),
        "rank": rng.randrange(1, 100_000),
        "minutes": sum(minutes.values()),
        **minutes,
        "opt_out_url": f"https://example.com/u/{number}/{rng.randbytes(16).hex()}",
    }
