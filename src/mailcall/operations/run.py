"""Sending one period from this process, and staying for as long as that is of use."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from mailcall.ledger import deliveries, holds, runs, versions
from mailcall.ledger.database import Transaction, to_millis
from mailcall.ledger.tables import Phase
from mailcall.mailers import create_mailer
from mailcall.mailers.file import FileMailer
from mailcall.model.errors import LedgerError
from mailcall.model.period import Period
from mailcall.model.results import RunResult, RunStatus
from mailcall.model.states import UNSETTLED, DeliveryState, Reason
from mailcall.operations import status
from mailcall.pipeline import coordinator, janitor, reconciler
from mailcall.pipeline.context import Context
from mailcall.pipeline.dispatcher import publish_once
from mailcall.pipeline.draft import preflight
from mailcall.pipeline.worker import Worker

Progress = Callable[[RunStatus], None]

_POLL_SECONDS = 0.15
# Waiting a minute does not mend a password or refill a quota.
_PASSING_FAULTS = (Reason.MAILER_UNREACHABLE, Reason.THROTTLED)


def run_period(
    context: Context,
    report: str,
    period: Period,
    *,
    immediate: bool,
    wait: bool,
    progress: Progress | None,
    stop: threading.Event,
) -> RunResult:
    mailer = create_mailer(context.settings.mailer, context.settings.root)
    settled_before = _prepare(context, report, period)
    run = coordinator.start(context, report, period, immediate=immediate)
    if not wait:
        publish_once(context, run.id)
    elif run.phase is not Phase.DONE:
        with Worker(context, only_run=run.id) as worker:
            _follow(context, run.id, worker, progress, stop)
            while reconciler.apply_policies(context):
                _follow(context, run.id, worker, progress, stop)
        janitor.sweep(context)
        reconciler.apply_policies(context)
    with context.database.read() as tx:
        after = status.describe(tx, context, runs.get(tx, run.id))
    return RunResult(
        **dict(after),
        changed=max(0, _settled(after.counts) - settled_before),
        outbox=mailer.folder if isinstance(mailer, FileMailer) else None,
    )


def _prepare(context: Context, report: str, period: Period) -> int:
    """Refuse what is plainly wrong before anything is recorded. Count what is settled so far."""
    reconciler.apply_policies(context)
    with context.database.read() as tx:
        for run in runs.search(tx, context.scope, report, period.key):
            if versions.newest(tx, run.id):
                return _settled(deliveries.count(tx, run.id))
    preflight(context.settings, report, period)
    return 0


def _settled(counts: dict[DeliveryState, int]) -> int:
    return sum(count for state, count in counts.items() if state not in UNSETTLED)


def _follow(
    context: Context, run_id: int, worker: Worker, progress: Progress | None, stop: threading.Event
) -> None:
    settings = context.settings.worker
    patience = (settings.wait + 3 * settings.lease).total_seconds()
    last_seen, changed_at, report_at = None, time.monotonic(), 0.0
    while not stop.wait(_POLL_SECONDS) and time.monotonic() < changed_at + patience:
        worker.raise_if_dead()
        began = time.monotonic()
        # The worker waits out an outage of the ledger, and so do we, within our patience.
        with suppress(LedgerError), context.database.read() as tx:
            run, outlook = runs.get(tx, run_id), deliveries.outlook(tx, run_id)
            if not _worth_waiting(tx, context, run, outlook):
                return
            if outlook != last_seen or outlook.in_flight or versions.is_being_built(tx, run_id):
                last_seen, changed_at = outlook, began
            if progress and began >= report_at:
                progress(status.describe(tx, context, run))
                # Counting a large run takes time, which is better spent on sending it.
                report_at = began + 50 * (time.monotonic() - began)


def _worth_waiting(
    tx: Transaction, context: Context, run: runs.Run, outlook: deliveries.Outlook
) -> bool:
    if run.phase is Phase.BUILDING or outlook.in_flight:
        return True
    if outlook.next_due is None:
        return False
    next_due, wait = outlook.next_due, to_millis(context.settings.worker.wait)
    hold = holds.current(tx, context.scope)
    if hold and hold.probe_at > tx.now:
        if hold.reason not in _PASSING_FAULTS or hold.probe_at > hold.since + wait:
            return False
        next_due = max(next_due, hold.probe_at)
    return next_due <= tx.now + wait
