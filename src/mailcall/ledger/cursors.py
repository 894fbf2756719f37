"""How far the scheduler has come with each report."""

from dataclasses import dataclass

import sqlalchemy as sa

from mailcall.ledger.database import Transaction
from mailcall.ledger.scope import Scope
from mailcall.ledger.tables import cursors


@dataclass(frozen=True, slots=True)
class Cursor:
    first_seen: int
    position: int


def lock(tx: Transaction, scope: Scope, report: str) -> Cursor:
    """A new report starts from now. The lock is what lets schedulers do without a leader."""
    query = sa.select(cursors.c.first_seen, cursors.c.position).where(_of(scope, report))
    while (row := tx.execute(query.with_for_update()).first()) is None:
        new = {"scope": scope.name, "report": report, "first_seen": tx.now, "position": tx.now}
        tx.insert_new(cursors, [new])
    return Cursor(*row)


def advance(tx: Transaction, scope: Scope, report: str, position: int) -> None:
    tx.execute(cursors.update().where(_of(scope, report)).values(position=position))


def _of(scope: Scope, report: str) -> sa.ColumnElement[bool]:
    return sa.and_(cursors.c.scope == scope.name, cursors.c.report == report)
