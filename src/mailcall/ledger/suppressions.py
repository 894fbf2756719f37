"""Who must not be mailed. Entries belong to a tenant, and outlive its runs and its sources."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from mailcall.ledger.database import Transaction
from mailcall.ledger.scope import Scope
from mailcall.ledger.tables import deliveries, runs, suppressions
from mailcall.model.states import Reason

ALL_REPORTS = ""
NOBODY = b""
"""In place of a hash that an entry does not match by."""


@dataclass(frozen=True, slots=True)
class Entry:
    """Matches whoever has this id or this address."""

    id_hash: bytes
    address_hash: bytes
    reason: Reason
    report: str = ALL_REPORTS
    who: str | None = None
    """The address or id, for people to read. An erasure keeps none."""


def _reason_by(column: str) -> sa.ScalarSelect[Reason]:
    its_report = sa.select(runs.c.report).where(runs.c.id == deliveries.c.run_id)
    its_report_name = its_report.correlate(deliveries).scalar_subquery()
    return (
        sa.select(suppressions.c.reason)
        # The hashes are keyed by tenant, so they match within one only.
        .where(suppressions.c[column] == deliveries.c[column])
        .where(
            sa.or_(suppressions.c.report == ALL_REPORTS, suppressions.c.report == its_report_name)
        )
        .limit(sa.literal_column("1"))
        .correlate(deliveries)
        .scalar_subquery()
    )


REASON = sa.func.coalesce(_reason_by("address_hash"), _reason_by("id_hash"))
"""Why a delivery is suppressed, or NULL."""


def add(tx: Transaction, scope: Scope, entries: Sequence[Entry]) -> None:
    """Adding an entry again changes nothing."""
    rows = [
        {
            "tenant": scope.tenant,
            "id_hash": entry.id_hash,
            "address_hash": entry.address_hash,
            "report": entry.report,
            "reason": entry.reason,
            "who": entry.who,
            "at": tx.now,
        }
        for entry in entries
    ]
    if rows:
        tx.insert_new(suppressions, rows)


def add_address_of(tx: Transaction, scope: Scope, delivery_id: int, reason: Reason) -> None:
    """Suppress a delivery's address but not its id, so that a new address gets mail again."""
    query = sa.select(deliveries.c.address_hash, deliveries.c.email).where(
        deliveries.c.id == delivery_id
    )
    for address_hash, email in tx.execute(query.with_for_update(read=True)).all():
        add(tx, scope, [Entry(NOBODY, address_hash, reason, who=email or None)])
