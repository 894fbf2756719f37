"""The reconciler: settles unknown deliveries from evidence, and then as `on_unknown` says."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from mailcall.ledger import deliveries, doubts
from mailcall.ledger.database import Transaction, to_millis
from mailcall.ledger.doubts import Doubt
from mailcall.mailers import Provider
from mailcall.model.errors import MailerError, StoreError
from mailcall.model.events import Effect, Event
from mailcall.model.states import DeliveryState, Reason
from mailcall.pipeline import feedback
from mailcall.pipeline.context import Context
from mailcall.pipeline.inquiry import Inquiry, NoAnswerError, NotNowError
from mailcall.pipeline.tasks import transact

log = logging.getLogger(__name__)

_SHORTEST_PAUSE = to_millis(timedelta(seconds=10))
_LONGEST_PAUSE = to_millis(timedelta(hours=6))


@dataclass(slots=True)
class Tally:
    settled: int = 0
    decided: int = 0
    error: str | None = None


async def reconcile(
    context: Context,
    must_stop: Callable[[], bool],
    *,
    only_run: int | None = None,
    at_once: bool = False,
) -> Tally:
    """Make one pass. `at_once` also asks about deliveries whose turn has not come."""
    tally = Tally()
    due = await context.database.offload(partial(_list_due, context, only_run, at_once))
    if due and (provider := context.create_provider()):
        try:
            await _ask_each(context, provider, due, must_stop, tally)
        finally:
            await provider.close()
    tally.decided = await context.database.offload(partial(apply_policies, context))
    return tally


def apply_policies(context: Context) -> int:
    """Return how many deliveries were assumed sent, or became pending again."""
    reports = context.settings.reports
    with_policy = [name for name, report in reports.items() if report.on_unknown != "hold"]
    if not with_policy:
        return 0
    with context.database.read() as tx:
        in_doubt = deliveries.runs_in_doubt(tx, context.scope, with_policy)
    can_ask = bool(in_doubt and context.provider)
    decided = 0
    for run in in_doubt:
        report = reports[run.report]
        patience = to_millis(report.resend_after) if report.on_unknown == "resend" else 0
        only = doubts.was_asked(after=patience) if can_ask else sa.true()
        with context.database.write() as tx:
            if report.on_unknown == "assume_sent":
                sent = DeliveryState.SENT
                decided += deliveries.settle_unknown(tx, run.id, sent, Reason.ASSUMED, only=only)
            else:
                since = tx.now - patience
                # Or turning the policy on would resend every old doubt.
                late = to_millis(report.max_late)
                decided += deliveries.resend_once(
                    tx, run.id, unknown_since=since, at_most_late=late, only=only
                )
    return decided


def _list_due(context: Context, only_run: int | None, at_once: bool) -> list[Doubt]:
    with context.database.read() as tx:
        return doubts.to_ask(tx, context.scope, only_run, at_once=at_once)


async def _ask_each(
    context: Context,
    provider: Provider,
    due: list[Doubt],
    must_stop: Callable[[], bool],
    tally: Tally,
) -> None:
    database = context.database
    for doubt in due:
        if must_stop():
            return
        if not await transact(database, _take_turn, doubt):
            continue
        try:
            event = await _ask_twice(Inquiry(context, provider, doubt))
        except NotNowError:
            continue
        except (MailerError, StoreError) as error:
            # The others would fare no better. The words stay out of the log: they may name someone.
            log.warning("provider gave no answer", extra={"delivery": doubt.id})
            tally.error = str(error)
            if isinstance(error, NoAnswerError) and error.retry_after:
                pause = min(to_millis(error.retry_after), _LONGEST_PAUSE)
                await transact(database, doubts.postpone, [each.id for each in due], pause)
            return
        if event is not None:
            effect = await database.offload(partial(feedback.apply, context, event))
            tally.settled += effect is Effect.SETTLED
        await transact(database, doubts.note_no_evidence, doubt)


def _take_turn(tx: Transaction, doubt: Doubt) -> bool:
    """Wait as long again as the doubt has lasted, which doubles the pause each time."""
    pause = min(max(tx.now - doubt.since, _SHORTEST_PAUSE), _LONGEST_PAUSE)
    return doubts.take_turn(tx, doubt, tx.now + pause)


async def _ask_twice(inquiry: Inquiry) -> Event | None:
    """Whatever lost the first reply may lose this one too."""
    try:
        return await inquiry.ask()
    except MailerError as error:
        if isinstance(error, NoAnswerError) and error.retry_after:
            raise
    return await inquiry.ask()
