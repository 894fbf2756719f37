"""From a version's snapshots to a run's deliveries. The run must be locked."""

from collections.abc import Sequence

import sqlalchemy as sa

from mailcall.ledger import artifacts, runs
from mailcall.ledger.database import Transaction
from mailcall.ledger.runs import Run
from mailcall.ledger.selectors import in_state
from mailcall.ledger.sql import among, large_cache, one_of, unindexed
from mailcall.ledger.tables import PARKED, deliveries, snapshots
from mailcall.model.states import MAY_HAVE_IT, NOT_BEGUN, DeliveryState, Reason

# What other templates or other data may mend.
_MENDABLE = (
    *(Reason.INVALID_ADDRESS, Reason.MISSING_ID, Reason.DUPLICATE_ID, Reason.EMPTY),
    *(Reason.LEFT_AUDIENCE, Reason.TEMPLATE_ERROR, Reason.TOO_LARGE, Reason.POISON),
    *(Reason.ARTIFACT_DAMAGED, Reason.HOOK_ERROR),
)


def admit(tx: Transaction, run: Run, version_id: int) -> None:
    """Make a delivery for each snapshot that has none yet."""
    deliver_at = _send_time(tx, run)
    columns = {
        **{column.name: column for column in snapshots.c if column.name not in ("id", "data")},
        "run_id": sa.literal(run.id),
        "deliver_at": deliver_at,
        "due_at": _due(run, deliver_at),
    }
    new = sa.select(*columns.values()).where(_staged(tx, version_id))
    if run.version_id is not None:
        new = new.where(~sa.exists().where(deliveries.c.send_key == snapshots.c.send_key))
    with large_cache(tx):
        tx.execute(deliveries.insert().from_select(list(columns), new.order_by(snapshots.c.id)))
    if run.not_before is not None:
        pending = in_state(run.id, DeliveryState.PENDING)
        _skip(tx, sa.and_(pending, deliveries.c.deliver_at < run.not_before), Reason.BEFORE_START)


def admit_the_early(tx: Transaction, run: Run) -> int:
    """Make pending those who were skipped as due before the scheduler knew the report."""
    early = deliveries.update().where(
        in_state(run.id, DeliveryState.SKIPPED), deliveries.c.reason == Reason.BEFORE_START
    )
    due_at = _due(run, deliveries.c.deliver_at)
    return tx.execute(
        early.values(state=DeliveryState.PENDING, reason=None, due_at=due_at)
    ).rowcount


def revise(tx: Transaction, run: Run, version_id: int) -> None:
    """Point those who have no mail yet at a new version, and admit its newcomers."""
    unsent = sa.and_(
        in_state(run.id, *NOT_BEGUN, DeliveryState.SKIPPED, DeliveryState.FAILED),
        sa.or_(
            one_of(deliveries.c.state, *NOT_BEGUN),
            one_of(deliveries.c.reason, *_MENDABLE),
            sa.and_(
                one_of(deliveries.c.state, DeliveryState.FAILED),
                deliveries.c.address_hash != snapshots.c.address_hash,
            ),
        ),
    )
    back = sa.and_(unsent, ~one_of(deliveries.c.state, *NOT_BEGUN))
    _skip(tx, sa.and_(back, _was_mailed_under_another_id(run, version_id)), Reason.ALREADY_MAILED)
    _repoint(tx, run, version_id, unsent)
    left = sa.and_(in_state(run.id, *NOT_BEGUN), deliveries.c.version_id != version_id)
    _skip(tx, left, Reason.LEFT_AUDIENCE)
    newest = tx.execute(sa.select(sa.func.max(deliveries.c.id))).scalar_one()
    admit(tx, run, version_id)
    # If the ids were respelled, everyone is a newcomer, and only the address tells who has a mail.
    newcomers = sa.and_(in_state(run.id, DeliveryState.PENDING), deliveries.c.id > (newest or 0))
    _skip(tx, sa.and_(newcomers, _address_has_it(run)), Reason.ALREADY_MAILED)


def catch_up(tx: Transaction, run: Run, ids: Sequence[int]) -> None:
    """Revise deliveries that were out of reach at a revision, and are pending again."""
    stale = sa.select(deliveries.c.id).where(
        among(deliveries.c.id, "ids"),
        deliveries.c.run_id + 0 == run.id,
        one_of(deliveries.c.state, DeliveryState.PENDING),
        deliveries.c.version_id < run.version_id,
    )
    if run.version_id and (found := tx.execute(stale, {"ids": list(ids)}).scalars().all()):
        still = sa.and_(
            deliveries.c.id.in_(found),
            one_of(deliveries.c.state, DeliveryState.PENDING),
            deliveries.c.version_id < run.version_id,
        )
        mailed = _was_mailed_under_another_id(run, run.version_id)
        _skip(tx, sa.and_(still, mailed), Reason.ALREADY_MAILED)
        _repoint(tx, run, run.version_id, still)
        left = tx.execute(sa.select(deliveries.c.address_hash).where(still)).scalars().all()
        _skip(tx, still, Reason.LEFT_AUDIENCE)
        revived = _revive_successors(tx, run, left)
        _choose_between_corrections_and(tx, run, [*found, *revived])


def narrow_to_misinformed(tx: Transaction, version_id: int, original: Run) -> None:
    """Keep only the snapshots of people who may have the original in a superseded version."""
    misinformed = sa.exists().where(
        deliveries.c.run_id == original.id,
        deliveries.c.id_hash == snapshots.c.id_hash,
        is_misinformed(original),
    )
    tx.execute(snapshots.delete().where(snapshots.c.version_id == version_id, ~misinformed))
    artifacts.doom_without_snapshot(tx, version_id)


def is_misinformed(original: Run) -> sa.ColumnElement[bool]:
    """Whoever is `already_mailed` had an earlier version under another id, or as a correction."""
    superseded = sa.and_(
        one_of(unindexed(deliveries.c.state), *MAY_HAVE_IT),
        deliveries.c.version_id != original.version_id,
    )
    return sa.or_(superseded, deliveries.c.reason == Reason.ALREADY_MAILED)


def measure(tx: Transaction, run_id: int) -> dict[str, int | None]:
    """Give the columns in which a run keeps the extent of its audience."""
    extent = sa.select(sa.func.count(), sa.func.min(deliveries.c.id), sa.func.max(deliveries.c.id))
    total, first, last = tx.execute(extent.where(deliveries.c.run_id == run_id)).one()
    skipped = sa.select(sa.func.count()).where(in_state(run_id, DeliveryState.SKIPPED))
    mailable = total - tx.execute(skipped).scalar_one()
    return {"total": total, "mailable": mailable, "first_delivery": first, "last_delivery": last}


def _staged(tx: Transaction, version_id: int) -> sa.ColumnElement[bool]:
    """A version's snapshots by their ids. By its index they would be read at random, and sorted."""
    id_ = snapshots.c.id + 0
    ends = sa.select(sa.func.min(id_), sa.func.max(id_)).where(snapshots.c.version_id == version_id)
    first, last = tx.execute(ends).one()
    within = snapshots.c.id.between(first or 0, last or 0)
    return sa.and_(within, snapshots.c.version_id + 0 == version_id)


def _send_time(tx: Transaction, run: Run) -> sa.ColumnElement[int]:
    """A snapshot's own, unless the operator has chosen another for the run."""
    deliver_at = snapshots.c.deliver_at if run.moved_to is None else sa.literal(run.moved_to)
    return sa.case((deliver_at > tx.now, tx.now), else_=deliver_at) if run.immediate else deliver_at


def _due(run: Run, deliver_at: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    return deliver_at if run.released is None else sa.literal(PARKED)


def _address_has_it(run: Run) -> sa.ColumnElement[bool]:
    mailed = deliveries.alias()
    return sa.exists().where(
        mailed.c.run_id == run.id,
        mailed.c.address_hash == deliveries.c.address_hash,
        one_of(unindexed(mailed.c.state), *MAY_HAVE_IT),
    )


def _revive_successors(tx: Transaction, run: Run, address_hashes: Sequence[bytes]) -> Sequence[int]:
    """A new id was skipped for a mail in flight under the old one, which then did not go out."""
    successors = deliveries.update().where(
        deliveries.c.run_id == run.id,
        deliveries.c.address_hash.in_(address_hashes),
        one_of(unindexed(deliveries.c.state), DeliveryState.SKIPPED),
        deliveries.c.reason == Reason.ALREADY_MAILED,
        ~_address_has_it(run),
    )
    reviving = successors.values(state=DeliveryState.PENDING, reason=None, due_at=tx.now)
    return tx.execute(reviving.returning(deliveries.c.id)).scalars().all()


def _choose_between_corrections_and(tx: Transaction, run: Run, ids: Sequence[int]) -> None:
    """These were taken for mailed, and came back into line. Let only one of the two mails go."""
    corrections = [each.id for each in runs.corrections(tx, run)]
    if not corrections:
        return
    back = sa.and_(deliveries.c.id.in_(ids), one_of(deliveries.c.state, DeliveryState.PENDING))
    people = tx.execute(sa.select(deliveries.c.id_hash).where(back)).scalars().all()
    theirs = sa.and_(deliveries.c.run_id.in_(corrections), deliveries.c.id_hash.in_(people))
    state = unindexed(deliveries.c.state)
    # In this order, a correction's intent either fails or is seen.
    _skip(tx, sa.and_(theirs, one_of(state, *NOT_BEGUN)), Reason.ALREADY_MAILED)
    begun = sa.select(deliveries.c.id_hash).where(theirs, one_of(state, *MAY_HAVE_IT))
    corrected = deliveries.c.id_hash.in_(tx.execute(begun).scalars().all())
    _skip(tx, sa.and_(back, corrected), Reason.ALREADY_MAILED)


def _was_mailed_under_another_id(run: Run, version_id: int) -> sa.ColumnElement[bool]:
    """An id comes back, and its address has the mail under one that this version lacks."""
    mailed, kept = deliveries.alias(), snapshots.alias()
    is_kept = sa.exists().where(
        kept.c.version_id == version_id, kept.c.send_key == mailed.c.send_key
    )
    has_it = sa.exists().where(
        mailed.c.run_id == run.id,
        mailed.c.address_hash == snapshots.c.address_hash,
        one_of(unindexed(mailed.c.state), *MAY_HAVE_IT),
        ~is_kept.correlate(mailed),
    )
    return sa.and_(
        snapshots.c.version_id == version_id,
        snapshots.c.send_key == deliveries.c.send_key,
        one_of(snapshots.c.state, DeliveryState.PENDING),
        has_it.correlate(snapshots),
    )


def _repoint(tx: Transaction, run: Run, version_id: int, which: sa.ColumnElement[bool]) -> None:
    taken = (
        "version_id",
        "recipient",
        "email",
        "id_hash",
        "address_hash",
        "state",
        "reason",
        "detail",
    )
    was_in_line = one_of(deliveries.c.state, *NOT_BEGUN)
    # A row that was skipped at its build never got a local time.
    was_skipped = one_of(deliveries.c.state, DeliveryState.SKIPPED)
    deliver_at = sa.case((was_skipped, _send_time(tx, run)), else_=deliveries.c.deliver_at)
    due_at = sa.case((was_in_line, deliveries.c.due_at), else_=_due(run, deliver_at))
    tx.execute(
        deliveries.update()
        .where(
            which,
            snapshots.c.version_id == version_id,
            snapshots.c.send_key == deliveries.c.send_key,
        )
        .values({name: snapshots.c[name] for name in taken})
        .values(claim=None, lease_until=None, rescues=0, strikes=0, forgiven=deliveries.c.attempts)
        .values(deliver_at=deliver_at, due_at=due_at)
    )


def _skip(tx: Transaction, which: sa.ColumnElement[bool], reason: Reason) -> None:
    skipping = deliveries.update().where(which).values(state=DeliveryState.SKIPPED, reason=reason)
    tx.execute(skipping.values(detail=None, claim=None, lease_until=None))
