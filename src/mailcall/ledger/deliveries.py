"""Reading deliveries, and moving those that no worker holds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from mailcall.ledger import runs
from mailcall.ledger.database import AnyRow, Transaction, to_instant
from mailcall.ledger.scope import Scope
from mailcall.ledger.selectors import any_in, in_state
from mailcall.ledger.sql import among, one_of
from mailcall.ledger.tables import PARKED, Phase, attempts, deliveries, snapshots, versions
from mailcall.ledger.tables import runs as runs_table
from mailcall.model.keys import Person
from mailcall.model.results import Attempt, Delivery
from mailcall.model.states import IN_FLIGHT, DeliveryState, Reason


@dataclass(frozen=True, slots=True)
class Outlook:
    in_flight: bool
    next_due: int | None
    parked: bool
    """Every pending delivery waits for its ramp stage."""
    awaits_send_time: bool
    """The next delivery in line has not reached its send time, as opposed to backing off."""


@dataclass(frozen=True, slots=True)
class Found:
    id: int
    run_id: int
    delivery: Delivery


_Condition = sa.ColumnElement[bool]
_ALL = sa.true()

_LISTING = sa.select(deliveries, versions.c.number.label("version")).join(
    versions, versions.c.id == deliveries.c.version_id
)


# Statements that are polled are made once: making one costs several times more than running it.
_RUN = sa.bindparam("run", type_=sa.BigInteger)
# A range count for each state is several times quicker than GROUP BY.
_COUNTS = sa.select(
    *(sa.select(sa.func.count()).where(in_state(_RUN, s)).scalar_subquery() for s in DeliveryState)
)
_ANY_IN_FLIGHT = sa.select(any_in(_RUN, *IN_FLIGHT))
_FIRST_IN_LINE = (
    sa.select(deliveries.c.due_at, deliveries.c.deliver_at)
    .where(in_state(_RUN, DeliveryState.PENDING))
    .order_by(deliveries.c.due_at)
    .limit(1)
)


def count(tx: Transaction, run_id: int) -> dict[DeliveryState, int]:
    return dict(zip(DeliveryState, tx.execute(_COUNTS, {"run": run_id}).one(), strict=True))


def outlook(tx: Transaction, run_id: int) -> Outlook:
    """Say whether anything is left to do, at a cost that does not grow with the run."""
    first = tx.execute(_FIRST_IN_LINE, {"run": run_id}).first()
    parked = first is not None and first.due_at == PARKED
    return Outlook(
        in_flight=tx.execute(_ANY_IN_FLIGHT, {"run": run_id}).scalar_one(),
        next_due=first.due_at if first and not parked else None,
        parked=parked,
        awaits_send_time=first is not None and not parked and first.deliver_at > tx.now,
    )


def count_up_to(tx: Transaction, run_id: int, state: DeliveryState, most: int) -> int:
    some = sa.select(deliveries.c.id).where(in_state(run_id, state)).limit(most).subquery()
    return int(tx.execute(sa.select(sa.func.count()).select_from(some)).scalar_one())


def has_backlog(tx: Transaction, scope: Scope, size: int) -> bool:
    """Say whether at least this many mails are due, or are being built, at a bounded cost."""
    live = sa.select(runs_table.c.id).where(scope.owns_run)
    due = sa.select(deliveries.c.id).where(
        deliveries.c.run_id.in_(live.where(runs.IS_SENDABLE)),
        one_of(deliveries.c.state, DeliveryState.PENDING),
        deliveries.c.due_at <= tx.now,
    )
    building = sa.select(versions.c.id).where(
        versions.c.run_id.in_(live.where(runs_table.c.phase == Phase.BUILDING))
    )
    built = sa.select(snapshots.c.id).where(snapshots.c.version_id.in_(building))
    return any(tx.execute(rows.offset(size - 1).limit(1)).first() for rows in (due, built))


def id_range(tx: Transaction, run_id: int) -> range:
    run = runs.get(tx, run_id)
    return range(run.first_delivery or 0, (run.last_delivery or -1) + 1)


def page(
    tx: Transaction, run_id: int, state: DeliveryState | None, *, within: range, limit: int
) -> list[Found]:
    """List a run's deliveries in the order of its source."""
    # The addition keeps the planner on the primary key; the run's index would mean a sort a page.
    query = _LISTING.where(
        deliveries.c.run_id + 0 == run_id,
        deliveries.c.id >= within.start,
        deliveries.c.id < within.stop,
    )
    if state is not None:
        query = query.where(deliveries.c.state == state)
    return [_found(row) for row in tx.execute(query.order_by(deliveries.c.id).limit(limit)).all()]


def following(
    tx: Transaction,
    run_id: int,
    state: DeliveryState | None,
    after: tuple[int, int] | None,
    limit: int,
) -> dict[tuple[int, int], Delivery]:
    """Give the next deliveries by their due time and id, in the order of an index.

    That is by due time within a state. A whole run goes by hashed id, which sending leaves alone.
    """
    due_at, id_, id_hash = deliveries.c.due_at, deliveries.c.id, deliveries.c.id_hash
    of_run = deliveries.c.run_id == run_id
    listing = _LISTING.add_columns(due_at.label("position")).where(of_run)
    if state is None:
        last = tx.execute(sa.select(id_hash).where(of_run, id_ == after[1])) if after else None
        start = (last.scalar() if last else None) or b""
        later = sa.or_(id_hash > start, id_ > (after[1] if after else 0))
        queries = [listing.where(id_hash >= start, later).order_by(id_hash, id_)]
    else:
        listing = listing.where(deliveries.c.state == state).order_by(due_at, id_)
        # Two seeks: a run shares one due time, and SQLite would scan it all for a row comparison.
        queries = (
            [listing.where(due_at == after[0], id_ > after[1]), listing.where(due_at > after[0])]
            if after
            else [listing]
        )
    rows = [row for query in queries for row in tx.execute(query.limit(limit)).all()]
    return {(row.position, row.id): _found(row).delivery for row in rows[:limit]}


def of_person(tx: Transaction, scope: Scope, person: Person) -> list[Found]:
    """List a person's deliveries, the newest first."""
    in_scope = sa.select(runs_table.c.id).where(scope.owns_run)
    query = _LISTING.where(_is(person, in_scope)).order_by(deliveries.c.id.desc())
    return [_found(row) for row in tx.execute(query)]


def in_doubt(tx: Transaction, scope: Scope, *, after: int, limit: int) -> list[Found]:
    """List the unknown deliveries of every run, the oldest first."""
    in_scope = sa.select(runs_table.c.id).where(scope.owns_run)
    id_ = deliveries.c.id + 0  # Keeps the planner on the index by state, as few are unknown.
    query = _LISTING.where(
        deliveries.c.run_id.in_(in_scope),
        one_of(deliveries.c.state, DeliveryState.UNKNOWN),
        id_ > after,
    )
    return [_found(row) for row in tx.execute(query.order_by(id_).limit(limit))]


def id_of(tx: Transaction, run_id: int, person: Person) -> str | None:
    """Give the recipient id under which a run has this person, if it has them."""
    return tx.execute(sa.select(deliveries.c.recipient).where(_is(person, [run_id]))).scalar()


def history(tx: Transaction, delivery_ids: Sequence[int]) -> dict[int, list[Attempt]]:
    query = (
        sa.select(attempts, versions.c.number.label("version"))
        .join(versions, versions.c.id == attempts.c.version_id)
        .where(among(attempts.c.delivery_id, "ids"))
        .order_by(attempts.c.id)
    )
    made: dict[int, list[Attempt]] = defaultdict(list)
    for row in tx.execute(query, {"ids": list(delivery_ids)}):
        attempt = Attempt.model_validate({**row._asdict(), "at": to_instant(row.at)})
        made[row.delivery_id].append(attempt)
    return made


def requeue(tx: Transaction, run_id: int, state: DeliveryState, person: Person | None) -> int:
    """Make settled deliveries pending again, with a fresh allowance of attempts."""
    has_data = deliveries.c.reason.is_distinct_from(Reason.HOOK_ERROR)
    chosen = sa.and_(_chosen(run_id, state, person), has_data)
    return _reopen(tx, run_id, chosen, forgiven=deliveries.c.attempts)


def resend_once(
    tx: Transaction, run_id: int, *, unknown_since: int, at_most_late: int, only: _Condition = _ALL
) -> int:
    chosen = sa.and_(
        only,
        in_state(run_id, DeliveryState.UNKNOWN),
        deliveries.c.due_at.between(unknown_since - at_most_late, unknown_since),
        ~deliveries.c.resent,
    )
    return _reopen(tx, run_id, chosen, resent=True)


def settle_unknown(
    tx: Transaction,
    run_id: int,
    state: DeliveryState,
    reason: Reason,
    person: Person | None = None,
    *,
    only: _Condition = _ALL,
) -> int:
    chosen = deliveries.update().where(_chosen(run_id, DeliveryState.UNKNOWN, person), only)
    return tx.execute(chosen.values(state=state, reason=reason, claim=None)).rowcount


def runs_in_doubt(tx: Transaction, scope: Scope, reports: Sequence[str]) -> list[runs.Run]:
    in_doubt = any_in(runs_table.c.id, DeliveryState.UNKNOWN)
    query = runs_table.select().where(scope.owns_run, runs_table.c.report.in_(reports), in_doubt)
    return [runs.Run(*row) for row in tx.execute(query)]


def _reopen(tx: Transaction, run_id: int, chosen: sa.ColumnElement[bool], **values: object) -> int:
    if runs.lock(tx, run_id).is_sealed:
        return 0
    moved = tx.execute(
        deliveries.update()
        .where(chosen)
        .values(state=DeliveryState.PENDING, reason=None, detail=None, due_at=tx.now, claim=None)
        .values(rescues=0, strikes=0, **values)
    ).rowcount
    if moved:
        runs.reopen(tx, run_id)
    return moved


def _chosen(run_id: int, state: DeliveryState, person: Person | None) -> sa.ColumnElement[bool]:
    if person is None:
        return in_state(run_id, state)
    return sa.and_(_is(person, [run_id]), one_of(deliveries.c.state, state))


def _is(person: Person, run_ids: sa.Select[Any] | list[int]) -> sa.ColumnElement[bool]:
    other = deliveries.alias()
    theirs = sa.select(other.c.id).where(other.c.run_id.in_(run_ids))
    return deliveries.c.id.in_(
        sa.union(
            theirs.where(other.c.id_hash == person.id_hash),
            theirs.where(other.c.address_hash == person.address_hash),
        )
    )


def _found(row: AnyRow) -> Found:
    fields = {**row._asdict(), "deliver_at": to_instant(row.deliver_at)}
    return Found(row.id, row.run_id, Delivery.model_validate(fields))
