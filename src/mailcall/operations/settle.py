"""An operator's word on deliveries that failed or are in doubt."""

from typing import Literal, get_args

from mailcall.ledger import deliveries, runs
from mailcall.ledger.database import Transaction
from mailcall.model.errors import NotFoundError, UsageError
from mailcall.model.keys import Person
from mailcall.model.results import RunResult
from mailcall.model.states import DeliveryState, Reason
from mailcall.operations import status
from mailcall.pipeline.context import Context

Resolution = Literal["sent", "resend", "failed"]


def resolve(
    context: Context, report: str, period: str | None, who: str | None, resolution: Resolution
) -> RunResult:
    if resolution not in get_args(Resolution):
        raise UsageError("Resolve as one of: sent, resend, failed.")
    with context.database.write() as tx:
        run = status.find_run(tx, context, report, period)
        person = find_person(tx, context, run, who)
        if resolution == "resend":
            changed = deliveries.requeue(tx, run.id, DeliveryState.UNKNOWN, person)
        else:
            state = DeliveryState(resolution)
            changed = deliveries.settle_unknown(tx, run.id, state, Reason.OPERATOR, person)
        return status.result(tx, context, run.id, changed=changed)


def retry(context: Context, report: str, period: str | None, who: str | None) -> RunResult:
    with context.database.write() as tx:
        run = status.find_run(tx, context, report, period)
        person = find_person(tx, context, run, who)
        changed = deliveries.requeue(tx, run.id, DeliveryState.FAILED, person)
        return status.result(tx, context, run.id, changed=changed)


def find_person(tx: Transaction, context: Context, run: runs.Run, who: str | None) -> Person | None:
    if who is None:
        return None
    person = context.scope.keys.person(who)
    if not deliveries.includes(tx, run.id, person):
        raise NotFoundError(
            f"Nobody with that id or address is in {run.report} {run.period}. "
            f"`mailcall deliveries {run.report} --period {run.period}` lists who is."
        )
    return person
