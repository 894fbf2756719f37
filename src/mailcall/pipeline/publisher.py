"""Making a complete version sendable, in one transaction: nobody sees a part of an audience."""

from mailcall.ledger import audience, deliveries, erasures, overrides, runs, versions
from mailcall.ledger.database import Transaction
from mailcall.ledger.tables import Phase
from mailcall.ledger.versions import Build
from mailcall.model.states import DeliveryState, Reason
from mailcall.pipeline import brakes, ramp
from mailcall.pipeline.context import Context

# These were about the version that is being replaced.
_LIFTED_BY_A_REVISION = (
    Reason.WITHDRAWN,
    Reason.AUDIENCE_CHANGED,
    Reason.FAILURE_RATE,
    Reason.CANARY_FAILED,
    Reason.AWAITING_APPROVAL,  # It comes back by itself, and would hide a changed audience.
)


def publish(
    tx: Transaction, context: Context, build: Build, *, dropped: int, zone_fallbacks: int
) -> None:
    erasures.exclude_erasing(tx, context.scope)
    run = runs.lock(tx, build.run.id)
    versions.complete(tx, build, dropped=dropped, zone_fallbacks=zone_fallbacks)
    is_first, mailable_before = run.version_id is None, run.mailable
    if run.corrects is not None:
        audience.narrow_to_misinformed(tx, build.version_id, runs.get(tx, run.corrects))
    if not is_first:
        audience.revise(tx, run, build.version_id)
    else:
        if run.corrects is None:
            share = ramp.first_share(context.settings.report(run.report))
            run = runs.update(tx, run.id, released=share)
        audience.admit(tx, run, build.version_id)
    extent = audience.measure(tx, run.id)
    overrides.apply(tx, run.id)
    lifted = run.hold if run.hold in _LIFTED_BY_A_REVISION and not is_first else None
    run = runs.update(
        tx,
        run.id,
        phase=Phase.OPEN,
        finished_at=None,
        version_id=build.version_id,
        outbox=run.outbox or context.outbox,
        **extent,
        **({"hold": None, "detail": None} if lifted else {}),
    )
    # A canary whom a revision has mended goes first again.
    if run.released == ramp.CANARY_STAGE:
        ramp.begin(tx, context, run)
    # A withdrawal takes the place of any other hold, so the audience may be yet to be accepted.
    unjudged = lifted is Reason.AUDIENCE_CHANGED or (
        lifted is Reason.WITHDRAWN and not deliveries.count_up_to(tx, run.id, DeliveryState.SENT, 1)
    )
    if is_first or run.mailable != mailable_before or unjudged:
        brakes.if_audience_differs(tx, context, run)
