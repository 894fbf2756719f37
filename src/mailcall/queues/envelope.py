"""The one message format. It carries references to the ledger, never anything about a person."""

import json
from dataclasses import dataclass
from enum import StrEnum

SCHEMA_VERSION = 1


class Lane(StrEnum):
    BUILD = "build"
    SEND = "send"


@dataclass(frozen=True, slots=True)
class Envelope:
    lane: Lane
    scope: str
    """An opaque name for the ledger and tenant whose ids these are."""
    batch: str
    """Names this publication. It is new on each republish, so no broker takes one for a repeat."""
    run: int
    references: tuple[str, ...]
    """Ids of deliveries on the send lane, or of one version on the build lane."""

    def encode(self) -> bytes:
        fields = {
            "v": SCHEMA_VERSION,
            "lane": self.lane,
            "scope": self.scope,
            "batch": self.batch,
            "run": self.run,
            "references": self.references,
        }
        return json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()
