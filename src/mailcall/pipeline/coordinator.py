"""The coordinator: records that a period is to be sent. Asking again is always harmless."""

from mailcall.ledger import batches, deliveries, holds, runs, versions
from mailcall.ledger.tables import Phase
from mailcall.model.period import Period
from mailcall.pipeline.context import Context


def start(context: Context, report: str, period: Period, *, immediate: bool = False) -> runs.Run:
    """Create or resume a run on somebody's explicit request."""
    with context.database.write() as tx:
        run = runs.create(tx, context.scope, report, period)
        if run.phase in (Phase.BUILDING, Phase.FAILED):
            versions.request_first(tx, run)
        if immediate:
            runs.update(tx, run.id, immediate=True)
            deliveries.hasten(tx, run.id)
        # Whoever asks has probably just mended something, so nothing waits for its next turn.
        versions.forget_published(tx, run.id)
        batches.forget_published(tx, run.id)
        holds.probe_now(tx, context.scope)
        return runs.get(tx, run.id)
