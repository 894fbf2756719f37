"""Who did what, and when. People who were acted on appear only as keyed hashes."""

from dataclasses import asdict

import sqlalchemy as sa

from mailcall.ledger import deliveries
from mailcall.ledger.database import Transaction, to_instant
from mailcall.ledger.scope import Scope
from mailcall.ledger.tables import audit, runs
from mailcall.model.keys import Person
from mailcall.model.results import AuditEntry

SYSTEM = "mailcall"


def record(
    tx: Transaction,
    scope: Scope,
    actor: str,
    action: str,
    run_id: int | None = None,
    *,
    person: Person | None = None,
    detail: str | None = None,
) -> None:
    entry = {"scope": scope.name, "at": tx.now, "actor": actor, "action": action, "run_id": run_id}
    tx.execute(audit.insert().values(**entry, detail=detail, **(asdict(person) if person else {})))


def search(
    tx: Transaction, scope: Scope, report: str | None, period: str | None, limit: int
) -> list[AuditEntry]:
    return list(page(tx, scope, report, period, limit, before=None).values())


def page(
    tx: Transaction,
    scope: Scope,
    report: str | None,
    period: str | None,
    limit: int,
    *,
    before: int | None,
) -> dict[int, AuditEntry]:
    """Give entries by their ids, the newest first."""
    query = sa.select(audit, runs.c.report, runs.c.period).outerjoin(runs)
    if before is not None:
        query = query.where(audit.c.id < before)
    if report is not None:
        query = query.where(runs.c.report == report)
    if period is not None:
        query = query.where(runs.c.period == period)
    query = query.where(audit.c.scope == scope.name).order_by(audit.c.id.desc()).limit(limit)
    entries = {}
    for row in tx.execute(query).all():
        recipient = None
        if row.id_hash and row.run_id:
            recipient = deliveries.id_of(tx, row.run_id, Person(row.id_hash, row.address_hash))
        fields = {**row._asdict(), "at": to_instant(row.at), "recipient": recipient}
        entries[row.id] = AuditEntry.model_validate({**fields, "one_person": bool(row.id_hash)})
    return entries
