"""Taking up a batch: from a message's references to the claims that may be worked on now."""

from mailcall.ledger import audience, bars, batches, claims, deliveries, holds, metrics, rates, runs
from mailcall.ledger.claims import Claim
from mailcall.ledger.database import Transaction
from mailcall.ledger.holds import Hold
from mailcall.model.meter import CLAIM_CONFLICTS, DUPLICATES_BLOCKED
from mailcall.model.states import DeliveryState
from mailcall.pipeline import brakes, gate
from mailcall.pipeline.context import Context
from mailcall.queues import Envelope


def take_up(
    tx: Transaction, context: Context, envelope: Envelope
) -> tuple[list[Claim], Hold | None]:
    """Give the claims, and the hold that they probe. The rest is dispatched again in its turn."""
    scope = context.scope
    run = runs.find(tx, scope, envelope.run)
    if run is None:
        return [], None
    due_at = deliveries.outlook(tx, run.id).next_due
    held = run.is_stopped or due_at is None or brakes.if_too_late(tx, context, run, due_at)
    batches.remove(tx, [envelope.batch])
    if held:
        _count_unclaimed(tx, context, envelope.ids)
        return [], None
    if context.settings.mailer.rate:
        rates.lock(tx, scope)
    way = gate.inspect(tx, context, run.id)
    if way.room == 0 or (way.hold and not holds.take_probe(tx, way.hold.key, context.lease)):
        return [], None
    ids = envelope.ids[: way.room]
    claimed = claims.claim(tx, scope, ids, context.lease)
    if left := list(set(ids) - {claim.id for claim in claimed}):
        _count_unclaimed(tx, context, left)
        bars.enforce_on(tx, left)
        audience.catch_up(tx, run, left)
    if way.hold and not claimed:
        holds.probe_now(tx, way.hold.key)
    return claimed, way.hold


def _count_unclaimed(tx: Transaction, context: Context, ids: list[int]) -> None:
    found = metrics.states_of(tx, ids).count
    context.meter.count(
        CLAIM_CONFLICTS, found(DeliveryState.CLAIMED) + found(DeliveryState.SENDING)
    )
    context.meter.count(
        DUPLICATES_BLOCKED, found(DeliveryState.SENT) + found(DeliveryState.UNKNOWN)
    )
