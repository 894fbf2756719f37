"""Where runs stand."""

from typing import NamedTuple

from mailcall.ledger import deliveries, holds, runs, versions
from mailcall.ledger.database import Transaction, to_instant
from mailcall.ledger.tables import Phase
from mailcall.model.errors import NotFoundError
from mailcall.model.results import RunResult, RunStatus
from mailcall.model.states import Reason, RunState
from mailcall.pipeline.context import Context
from mailcall.schedule import Schedule


class Standing(NamedTuple):
    state: RunState
    reason: Reason | None = None
    detail: str | None = None
    next_due: int | None = None


def find_run(tx: Transaction, context: Context, report: str, period: str | None) -> runs.Run:
    """Find a report's run for a period, or else its latest run.

    The ledger is asked first, since it outlives a report's removal or a change of its schedule.
    """
    found = runs.search(tx, context.scope, report, period, limit=1)
    if not found:
        schedule = Schedule(context.settings.report(report))
        if period is not None:
            period = schedule.period(period).key
            found = runs.search(tx, context.scope, report, period)
    if not found:
        kind = "rehearsal" if context.scope.rehearsal else "run"
        for_period = f" for {period}" if period else ""
        raise NotFoundError(
            f"The report {report!r} has no {kind}{for_period}. `mailcall status` lists the runs."
        )
    return found[0]


def run_status(context: Context, report: str, period: str | None) -> RunStatus:
    with context.database.read() as tx:
        return describe(tx, context, find_run(tx, context, report, period))


def list_runs(
    context: Context, report: str | None, period: str | None, limit: int
) -> list[RunStatus]:
    with context.database.read() as tx:
        found = runs.search(tx, context.scope, report, period, limit=limit)
        if not found and report is not None:
            context.settings.report(report)
        return [describe(tx, context, run) for run in found]


def standing(tx: Transaction, context: Context, run: runs.Run) -> Standing:
    """Work out a run's state, without counting its deliveries."""
    if run.phase is not Phase.OPEN:
        return Standing(RunState(run.phase.value), run.reason, run.detail)
    outlook = deliveries.outlook(tx, run.id)
    if outlook.awaits_send_time and not outlook.in_flight:
        return Standing(RunState.SCHEDULED, next_due=outlook.next_due)
    if outlook.next_due is not None and (hold := holds.current(tx, context.scope)):
        next_due = max(outlook.next_due, hold.probe_at)
        return Standing(RunState.HELD, hold.reason, hold.reply, next_due)
    return Standing(RunState.SENDING, next_due=outlook.next_due)


def describe(tx: Transaction, context: Context, run: runs.Run) -> RunStatus:
    version = versions.newest(tx, run.id)
    state, reason, detail, next_due = standing(tx, context, run)
    return RunStatus(
        report=run.report,
        period=run.period,
        version=version.number if version else None,
        state=state,
        total=run.total,
        counts=deliveries.count(tx, run.id),
        reason=reason,
        detail=detail,
        rehearsal=run.rehearsal,
        dropped=version.dropped if version else 0,
        send_at=to_instant(run.send_at),
        next_due_at=None if next_due is None else to_instant(next_due),
        finished_at=None if run.finished_at is None else to_instant(run.finished_at),
    )


def result(tx: Transaction, context: Context, run_id: int, *, changed: int) -> RunResult:
    return RunResult(**dict(describe(tx, context, runs.get(tx, run_id))), changed=changed)
