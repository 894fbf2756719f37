"""Taking a person out of the tables. Doing so again changes and counts nothing.

A delivery keeps its row, key and state, so that the counts balance and nothing is sent twice.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from mailcall.ledger import artifacts, bars, erasures, people, quotes, tables
from mailcall.ledger.database import Transaction
from mailcall.ledger.people import Hashes
from mailcall.ledger.scope import Scope
from mailcall.ledger.sql import among
from mailcall.ledger.tables import (
    attempts,
    audit,
    deliveries,
    events,
    overrides,
    snapshots,
    suppressions,
)
from mailcall.model.results import CopyKind
from mailcall.model.states import IN_FLIGHT, DeliveryState, Reason

_BY_DELIVERY: Sequence[tuple[CopyKind, sa.Column[int], Mapping[str, str | None]]] = (
    (CopyKind.DELIVERY, deliveries.c.id, {"recipient": "", "email": "", "detail": None}),
    (CopyKind.ATTEMPT, attempts.c.delivery_id, {"reply": None, "provider_id": None}),
    (CopyKind.EVENT, events.c.delivery_id, {"detail": None}),
)
_BY_HASH = (
    (CopyKind.SUPPRESSION, suppressions, {"who": None}),
    (CopyKind.AUDIT, audit, {"detail": None}),
)


def blank(
    tx: Transaction, scope: Scope, hashes: Hashes, snapshot_ids: Sequence[int]
) -> tuple[Counter[CopyKind], int]:
    """Give how many copies went, and how many of their mails a worker still holds."""
    erasures.exclude_builds(tx, scope)
    theirs = deliveries.update().where(people.is_their_delivery(scope, hashes))
    columns = (deliveries.c[name] for name in ("id", "state", "send_key"))
    # From here on their rows are locked, and no worker keeps a reply about them.
    barred = tx.execute(theirs.values(barred=Reason.ERASED).returning(*columns)).all()
    ids = [row.id for row in barred]
    # A claim is left to its worker, whose intent will fail. That tells us when it has let go.
    bars.enforce_on(tx, [row.id for row in barred if row.state is DeliveryState.PENDING])
    in_flight = {row.send_key for row in barred if row.state in IN_FLIGHT}

    removed = _blank_snapshots(tx, hashes, snapshot_ids, in_flight)
    for kind, column, blanks in _BY_DELIVERY:
        clearing = _clearing(column.table, blanks).where(among(column, "ids"))
        removed[kind] = tx.execute(clearing, {"ids": ids}).rowcount
    for kind, table, blanks in _BY_HASH:
        clearing = _clearing(table, blanks).where(people.has_hash(table, hashes))
        removed[kind] = tx.execute(clearing).rowcount
    ruled = overrides.delete().where(
        overrides.c.run_id.in_(people.runs_of(scope)), overrides.c.hash.in_(hashes)
    )
    removed[CopyKind.OVERRIDE] = tx.execute(ruled).rowcount
    removed[CopyKind.QUOTE] = quotes.strike(tx, scope, hashes)
    return removed, len(in_flight)


def _clearing(table: sa.Table, blanks: Mapping[str, str | None]) -> sa.Update:
    filled = sa.or_(*(table.c[name].is_distinct_from(to) for name, to in blanks.items()))
    return table.update().where(filled).values(blanks)


def _blank_snapshots(
    tx: Transaction, hashes: Hashes, ids: Sequence[int], in_flight: Collection[str]
) -> Counter[CopyKind]:
    # A build that started again may have given one of these ids to somebody else.
    theirs = sa.and_(among(snapshots.c.id, "ids"), people.has_hash(snapshots, hashes))
    chosen = {"ids": list(ids)}
    blanking = snapshots.update().where(theirs, snapshots.c.recipient != "")
    blanked = tx.execute(blanking.values(erasures.BLANK_SNAPSHOT), chosen).rowcount
    large = sa.select(snapshots.c.version_id, snapshots.c.send_key).where(
        theirs,
        tables.artifacts.c.version_id == snapshots.c.version_id,
        tables.artifacts.c.send_key == snapshots.c.send_key,
        tables.artifacts.c.doomed_at.is_(None),
    )
    # A worker that missed its artifact would fail the mail, where it should be cancelled.
    unused = [row for row in tx.execute(large, chosen).all() if row.send_key not in in_flight]
    for version_id, send_key in unused:
        artifacts.doom(tx, version_id, [send_key])
    return Counter({CopyKind.SNAPSHOT: blanked, CopyKind.ARTIFACT: len(unused)})
