"""What `Project` answers with. The JSON of the CLI is these, field for field."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from mailcall.model.events import Effect, EventKind
from mailcall.model.outcome import Verdict
from mailcall.model.states import DeliveryState, Reason, RunState, TokenScope


def format_instant(instant: datetime) -> str:
    return instant.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


Instant = Annotated[datetime, PlainSerializer(format_instant, when_used="json")]


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


_Item = TypeVar("_Item")


class Page(Result, Generic[_Item]):
    items: list[_Item]
    next: str | None
    """The cursor of the following page. None on the last."""


class RunStatus(Result):
    report: str
    period: str
    version: int | None
    """The newest complete version, if there is one."""
    state: RunState
    total: int
    counts: dict[DeliveryState, int]
    """Every state is present, and the counts add up to `total`."""
    reason: Reason | None
    detail: str | None
    rehearsal: bool
    corrects: str | None = None
    """For a correction, the period that it corrects."""
    dropped: int
    """Rows of the source that only repeated an earlier one."""
    zone_fallbacks: int = 0
    """Recipients whose zone was empty or unknown, and who go by the report's."""
    released: float | None = None
    """During a ramp, the share of the audience that has been let through."""
    late_by: int | None = None
    """Seconds from the send time until the scheduler started the run, if it did."""
    send_at: Instant
    next_due_at: Instant | None
    """When the next pending delivery may be tried."""
    finished_at: Instant | None
    expired: Literal["content", "deliveries"] | None = None
    """How far retention has come. After `deliveries`, only this status is left."""

    @property
    def needs_attention(self) -> bool:
        if self.expired == "deliveries":
            return False
        return self.state in (RunState.PAUSED, RunState.HELD, RunState.FAILED) or any(
            self.counts[state] for state in (DeliveryState.FAILED, DeliveryState.UNKNOWN)
        )


class RunResult(RunStatus):
    """A run's status after a request that acted on it."""

    changed: int
    """How many deliveries the request moved on. Zero: there was nothing to do."""
    corrections: list[RunStatus] = []
    outbox: Path | None = None
    """Where a rehearsal's mails are."""

    @property
    def needs_attention(self) -> bool:
        return super().needs_attention or any(run.needs_attention for run in self.corrections)


class MarkResult(RunResult):
    listed: int
    """Distinct ids and addresses in the list."""
    matched: int | None
    """The run's recipients whom the list names. None until the run is built."""


class PruneResult(Result):
    """How much of each kind was deleted."""

    snapshots: int = 0
    outbox_files: int = 0
    attempts: int = 0
    """Attempts and events."""
    deliveries: int = 0
    dead_letters: int = 0
    audit: int = 0
    """Audit entries and alerts."""
    runs: int = 0
    """Runs that were reduced to their counts."""
    complete: bool
    errors: list[str]


class TickResult(Result):
    runs: list[RunStatus]
    """The runs that the pass recorded, started, held or missed."""
    errors: dict[str, str]
    """What went wrong, by report or under `[queue]`."""

    @property
    def needs_attention(self) -> bool:
        return bool(self.errors) or any(run.needs_attention for run in self.runs)


Condition = Literal["ok", "starting", "stalled", "failing"]


class Health(Result):
    ok: bool
    ledger: Condition
    worker: Condition
    scheduler: Condition | None
    config: Literal["ok", "broken"]
    """A broken file leaves `ok` alone, since the last good one goes on."""


class Delivery(Result):
    recipient: str
    email: str
    state: DeliveryState
    reason: Reason | None
    deliver_at: Instant
    attempts: int
    detail: str | None
    version: int
    send_key: str


class Attempt(Result):
    at: Instant
    version: int
    verdict: Verdict
    reason: Reason | None
    reply: str | None
    provider_id: str | None


class Evidence(Result):
    at: Instant
    source: str
    kind: EventKind
    detail: str | None


BounceKind = Literal["hard", "soft", "complaint", "other"]


class Bounce(Result):
    """What one returned message says about one recipient."""

    file: str
    kind: BounceKind = "other"
    email: str | None = None
    status: str | None = None
    position: int
    """Its place in the file, which is 1 except in an mbox."""
    event: EventKind | None = None
    """What it counts as. This, and not `kind`, decides about suppression."""
    effect: Effect = Effect.UNMATCHED
    error: str | None = None


class ReconcileResult(Result):
    settled: int
    """Proved sent."""
    decided: int
    """Assumed sent, or made pending, by `on_unknown`."""
    unknown: int
    error: str | None
    """Why the provider could not be asked about all of them."""


class Explanation(Delivery):
    """One delivery, with all that happened to it."""

    report: str
    period: str
    run_state: RunState
    history: list[Attempt]
    evidence: list[Evidence]


class AuditEntry(Result):
    at: Instant
    actor: str
    action: str
    report: str | None
    period: str | None
    one_person: bool
    recipient: str | None
    """Whom it was about, for as long as the run has a delivery for them."""
    detail: str | None


class Suppression(Result):
    who: str | None
    """An address or id. None for an erasure, and for a link whose deliveries were all pruned."""
    report: str | None
    """None is every report."""
    reason: Reason
    at: Instant


class SuppressResult(Result):
    listed: int
    """Distinct ids and addresses that were named."""
    changed: int
    """Entries added or lifted."""
    remaining: list[Reason] = []
    """After a removal, why the person still gets no mail."""


class Preferences(Result):
    """What the holder of an unsubscribe link may know."""

    report: str
    sender: str | None
    unsubscribed: bool
    from_all: bool
    stopped_otherwise: bool
    """Something that this link cannot undo also stops the report."""


class Token(Result):
    name: str
    scope: TokenScope
    created_by: str
    created_at: Instant


class NewToken(Token):
    token: str = Field(repr=False)
    """The secret. The ledger keeps only its hash."""


class Send(Result):
    period: str
    start: Instant
    end: Instant
    deliver_at: Instant


class Report(Result):
    name: str
    schedule: str
    """In words, such as `every Monday at 09:00 (Europe/Berlin)`."""
    trigger: Literal["scheduler", "external"]
    next_send: Send | None
    """By the calendar, whatever an operator has done to that period."""


class AttachedFile(Result):
    filename: str
    content_type: str
    size: int
    content_id: str | None
    """Set on an inline image."""
    data: bytes = Field(exclude=True, repr=False)


class Preview(Result):
    to: str
    subject: str
    text: str
    html: str | None
    warnings: list[str]
    recipient: str
    period: str
    sent_to: str | None = None
    attachments: list[AttachedFile]
    eml: bytes = Field(exclude=True, repr=False)
    """The whole message."""


class RowGroup(Result):
    """Rows of the source that share a fate. `row` and `message` are those of the first."""

    count: int
    row: int
    message: str


class Sizes(Result):
    """Of whole mails, in bytes."""

    min: int
    median: int
    """To four significant digits."""
    max: int
    total: int


class DryRun(Result):
    """What a first run of the period would do. The ledger is not consulted."""

    report: str
    period: str
    version: None = None
    state: Literal["dry_run"] = "dry_run"
    total: int
    counts: dict[DeliveryState, int]
    """Mails that would be sent are `pending`."""
    skipped: dict[Reason, RowGroup]
    dropped: int
    zone_fallbacks: int
    sizes: Sizes | None
    """None if no mail was rendered."""
    errors: list[RowGroup]
    warnings: list[str]

    @property
    def needs_attention(self) -> bool:
        return bool(self.errors)


class CopyKind(StrEnum):
    SNAPSHOT = "snapshot"
    ARTIFACT = "artifact"
    DELIVERY = "delivery"
    ATTEMPT = "attempt"
    EVENT = "event"
    SUPPRESSION = "suppression"
    OVERRIDE = "override"
    AUDIT = "audit"
    QUOTE = "quote"
    OUTBOX = "outbox"


class Copy(Result):
    """One place that holds something about a person."""

    model_config = ConfigDict(ser_json_bytes="base64")

    kind: CopyKind
    place: str
    """A table, an object in a store, or a file."""
    report: str | None
    period: str | None
    rehearsal: bool
    contents: dict[str, Any]
    expires_at: Instant | None
    """None while its run has not ended, and for what is kept until somebody removes it."""


class Receipt(Result):
    """The record of an erasure. It names nobody."""

    id: int
    requested_at: Instant
    completed_at: Instant | None
    waiting_for: str | None
    """Why it is not complete."""
    counts: dict[CopyKind, int]
    out_of_reach: list[str]


class MoveResult(Result):
    source: Path
    target: str
    """Without its password."""
    copied: bool
    """False if an earlier move had copied everything."""
    rows: dict[str, int]


class Finding(Result):
    subject: str
    """What was checked, such as `mailer` or `report weekly`."""
    level: Literal["ok", "warning", "error"]
    message: str


class Checkup(Result):
    ok: bool
    findings: list[Finding]
