"""Runs: one for each period of a report."""

from dataclasses import dataclass

import sqlalchemy as sa

from mailcall.ledger.database import Transaction, to_instant, to_millis
from mailcall.ledger.scope import Scope
from mailcall.ledger.sql import one_of
from mailcall.ledger.tables import Phase, deliveries, runs
from mailcall.model.period import Period
from mailcall.model.states import UNSETTLED, Reason


@dataclass(frozen=True, slots=True)
class Run:
    id: int
    tenant: str
    rehearsal: bool
    report: str
    period: str
    period_start: int
    period_end: int
    send_at: int
    phase: Phase
    reason: Reason | None
    detail: str | None
    immediate: bool
    total: int
    created_at: int
    finished_at: int | None

    @property
    def name(self) -> str:
        """What the run's send keys are made from."""
        return f"{'rehearsal' if self.rehearsal else 'real'}/{self.report}/{self.period}"

    @property
    def span(self) -> Period:
        instants = map(to_instant, (self.period_start, self.period_end, self.send_at))
        return Period(self.period, *instants)


IS_SENDABLE = runs.c.phase == Phase.OPEN

_HAS_UNSETTLED = sa.exists().where(
    deliveries.c.run_id == runs.c.id,
    one_of(deliveries.c.state, *UNSETTLED),
)


def create(tx: Transaction, scope: Scope, report: str, period: Period) -> Run:
    """Record the run unless it is there already, and lock it."""
    row = {
        "tenant": scope.tenant,
        "rehearsal": scope.rehearsal,
        "report": report,
        "period": period.key,
        "period_start": to_millis(period.start),
        "period_end": to_millis(period.end),
        "send_at": to_millis(period.send_at),
        "phase": Phase.BUILDING,
        "created_at": tx.now,
    }
    tx.insert_new(runs, [row])
    (run,) = search(tx, scope, report, period.key)
    return lock(tx, run.id)


def get(tx: Transaction, run_id: int) -> Run:
    return Run(*tx.execute(runs.select().where(runs.c.id == run_id)).one())


def lock(tx: Transaction, run_id: int) -> Run:
    """Whoever changes a run as a whole takes this first, which puts such changes in order."""
    locked = runs.select().where(runs.c.id == run_id).with_for_update(key_share=True)
    return Run(*tx.execute(locked).one())


def search(
    tx: Transaction, scope: Scope, report: str | None, period: str | None, limit: int | None = None
) -> list[Run]:
    """List runs, the latest period first."""
    query = runs.select().where(scope.owns_run).order_by(runs.c.send_at.desc(), runs.c.id.desc())
    if report is not None:
        query = query.where(runs.c.report == report)
    if period is not None:
        query = query.where(runs.c.period == period)
    return [Run(*row) for row in tx.execute(query.limit(limit))]


def lock_sendable(tx: Transaction, scope: Scope, only: int | None = None) -> list[Run]:
    """Lock the runs that may send now, leaving out those that another node is busy with."""
    query = runs.select().where(scope.owns_run, IS_SENDABLE).order_by(runs.c.id)
    if only is not None:
        query = query.where(runs.c.id == only)
    locked = query.with_for_update(key_share=True, skip_locked=True)
    return [Run(*row) for row in tx.execute(locked)]


def update(tx: Transaction, run_id: int, **values: object) -> None:
    tx.execute(runs.update().where(runs.c.id == run_id).values(values))


def reopen(tx: Transaction, run_id: int) -> None:
    """Call in the transaction that makes a settled delivery pending again."""
    if lock(tx, run_id).phase is Phase.DONE:
        update(tx, run_id, phase=Phase.OPEN, finished_at=None)


def finish_settled(tx: Transaction, scope: Scope) -> list[Run]:
    """Close the runs that have nothing left to send."""
    settled = sa.and_(scope.owns_run, runs.c.phase == Phase.OPEN, ~_HAS_UNSETTLED)
    # It waits for a dispatcher's lock: a `run` on its way out has no later pass to count on.
    in_order = sa.select(runs.c.id).where(settled).order_by(runs.c.id)
    locked = tx.execute(in_order.with_for_update(key_share=True)).scalars().all()
    if not locked:
        return []
    # A second statement sees what a `reopen` committed just before we took the lock.
    finishing = runs.update().where(runs.c.id.in_(locked), settled)
    rows = tx.execute(finishing.values(phase=Phase.DONE, finished_at=tx.now).returning(runs))
    return [Run(*row) for row in rows]
