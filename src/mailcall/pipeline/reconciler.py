"""The reconciler: settles unknown deliveries as their report's `on_unknown` says."""

from mailcall.ledger import deliveries
from mailcall.ledger.database import to_millis
from mailcall.model.states import DeliveryState, Reason
from mailcall.pipeline.context import Context


def apply_policies(context: Context) -> int:
    """Return how many deliveries became pending again."""
    reports = context.settings.reports
    decided = [name for name, report in reports.items() if report.on_unknown != "hold"]
    if not decided:
        return 0
    with context.database.read() as tx:
        in_doubt = deliveries.runs_in_doubt(tx, context.scope, decided)
    resent = 0
    for run in in_doubt:
        report = reports[run.report]
        with context.database.write() as tx:
            if report.on_unknown == "assume_sent":
                deliveries.settle_unknown(tx, run.id, DeliveryState.SENT, Reason.ASSUMED)
            else:
                since = tx.now - to_millis(report.resend_after)
                resent += deliveries.resend_once(tx, run.id, unknown_since=since)
    return resent
