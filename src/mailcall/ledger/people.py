"""Finding a person's rows, in a tenant's real runs and its rehearsals alike.

A person is a set of keyed hashes. No id hashes as an address does, so one set serves for both.
"""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from mailcall.ledger.database import AnyRow, Transaction
from mailcall.ledger.scope import Scope
from mailcall.ledger.suppressions import NOBODY
from mailcall.ledger.tables import deliveries, runs, snapshots, suppressions, versions
from mailcall.model.address import comparable, parse_address

Hashes = frozenset[bytes]


def resolve(tx: Transaction, scope: Scope, people: Collection[str]) -> Hashes:
    """Go from addresses to their ids, and from ids to every address that they have had.

    It ends there, since one more step would lead to whoever once shared a mailbox with them.
    A filler such as `n/a` is shared by strangers, and leads nowhere.
    """
    keys = scope.keys
    addresses = frozenset(keys.person(who).address_hash for who in people if _is_address(who))
    ids = {keys.person(who).id_hash for who in people}
    # Without an `id` column, even a mistyped address is an id.
    ids |= {keys.id_hash(comparable(who)) for who in people if "@" in who}
    if addresses:
        ids |= {row.id_hash for row in _links(tx, scope, addresses)} - {NOBODY}
    # An opt-out that names nobody came from a mail, so its address was usable.
    known = _links(tx, scope, frozenset(ids))
    had = {row.address_hash for row in known if row.email is None or _is_address(row.email)}
    return addresses.union(ids, had) - {NOBODY}


def runs_of(scope: Scope) -> sa.Select[int]:
    return sa.select(runs.c.id).where(runs.c.tenant == scope.tenant).correlate(None)


def has_hash(table: sa.Table, hashes: Hashes) -> sa.ColumnElement[bool]:
    """The hashes are keyed by tenant, so they match within one only."""
    return sa.or_(table.c.id_hash.in_(hashes), table.c.address_hash.in_(hashes))


def is_their_delivery(scope: Scope, hashes: Hashes) -> sa.ColumnElement[bool]:
    other = deliveries.alias()
    some = sa.select(other.c.id).where(other.c.run_id.in_(runs_of(scope)))
    probes = (some.where(other.c[name].in_(hashes)) for name in ("id_hash", "address_hash"))
    return deliveries.c.id.in_(sa.union(*probes))


def is_their_snapshot(scope: Scope, hashes: Hashes) -> sa.ColumnElement[bool]:
    """This reads all of the tenant's snapshots, so keep it out of transactions that write."""
    ours = sa.select(versions.c.id).where(versions.c.run_id.in_(runs_of(scope))).correlate(None)
    return sa.and_(snapshots.c.version_id.in_(ours), has_hash(snapshots, hashes))


def snapshot_ids(tx: Transaction, scope: Scope, hashes: Hashes) -> Sequence[int]:
    query = sa.select(snapshots.c.id).where(is_their_snapshot(scope, hashes))
    return tx.execute(query).scalars().all()


def rehearsed(tx: Transaction, scope: Scope, hashes: Hashes) -> dict[str, int]:
    """Give the send key and the run of each of their mails that may be in an outbox."""
    query = sa.select(deliveries.c.send_key, deliveries.c.run_id).join(runs)
    theirs = query.where(runs.c.rehearsal, is_their_delivery(scope, hashes))
    return {row.send_key: row.run_id for row in tx.execute(theirs)}


def outboxes(tx: Transaction, scope: Scope) -> Sequence[str]:
    query = sa.select(runs.c.outbox).where(runs.c.tenant == scope.tenant, runs.c.outbox != "")
    return tx.execute(query.distinct()).scalars().all()


def _links(tx: Transaction, scope: Scope, hashes: Hashes) -> Sequence[AnyRow]:
    def pairs(table: sa.Table, email: str) -> sa.Select[Any, Any, Any]:
        return sa.select(table.c.id_hash, table.c.address_hash, table.c[email].label("email"))

    query = sa.union(
        pairs(deliveries, "email").where(is_their_delivery(scope, hashes)),
        pairs(snapshots, "email").where(is_their_snapshot(scope, hashes)),
        pairs(suppressions, "who").where(has_hash(suppressions, hashes)),
    )
    return tx.execute(query).all()


def _is_address(text: str) -> bool:
    try:
        parse_address(text)
    except ValueError:
        return False
    return True
