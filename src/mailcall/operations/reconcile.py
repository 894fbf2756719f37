"""Settling unknown deliveries when an operator asks."""

from pathlib import Path

from mailcall.ledger import doubts
from mailcall.mailers.returns import postfix
from mailcall.model.events import Effect
from mailcall.model.results import ReconcileResult
from mailcall.pipeline import feedback, janitor, reconciler
from mailcall.pipeline.context import Context
from mailcall.pipeline.tasks import run_to_end


def reconcile(context: Context, log: Path | None) -> ReconcileResult:
    janitor.sweep(context)  # A dead worker's mails are not unknown until somebody rescues them.
    by_log = _apply_log(context, log) if log else 0
    tally = run_to_end(reconciler.reconcile(context, lambda: False, at_once=True))
    with context.database.read() as tx:
        unknown = doubts.count(tx, context.scope)
    return ReconcileResult(
        settled=by_log + tally.settled, decided=tally.decided, unknown=unknown, error=tally.error
    )


def _apply_log(context: Context, log: Path) -> int:
    with context.database.read() as tx:
        wanted = doubts.unproven_keys(tx, context.scope)
    # All are read first, so that a damaged file changes nothing.
    found = list(postfix.acceptances(log, wanted))
    return sum(feedback.apply(context, event) is Effect.SETTLED for event in found)
