"""A held mailer: while the account or relay is at fault, only an occasional probe is sent."""

from dataclasses import dataclass

from mailcall.ledger.database import Transaction
from mailcall.ledger.scope import Scope
from mailcall.ledger.tables import holds
from mailcall.model.outcome import Outcome
from mailcall.model.states import Reason


@dataclass(frozen=True, slots=True)
class Hold:
    scope: str
    reason: Reason
    reply: str | None
    since: int
    probe_at: int
    probes: int


def current(tx: Transaction, scope: Scope) -> Hold | None:
    row = tx.execute(holds.select().where(holds.c.scope == scope.name)).first()
    return Hold(*row) if row else None


def place(tx: Transaction, scope: Scope, fault: Outcome, *, probes: int, pause: int) -> None:
    """Hold the mailer. Only a failed probe extends a hold, not every mail that was in flight."""
    latest = {
        "reason": fault.reason,
        "reply": fault.reply,
        "probe_at": tx.now + pause,
        "probes": probes,
    }
    insert = tx.upsert(holds).values(scope=scope.name, since=tx.now, **latest)
    tx.execute(
        insert.on_conflict_do_update(
            index_elements=["scope"], set_=latest, where=holds.c.probes < probes
        )
    )


def take_probe(tx: Transaction, scope: Scope, lease: int) -> bool:
    """Win the right to send the one probe that is due, if it is."""
    due = holds.update().where(holds.c.scope == scope.name, holds.c.probe_at <= tx.now)
    return bool(tx.execute(due.values(probe_at=tx.now + lease)).rowcount)


def probe_now(tx: Transaction, scope: Scope) -> None:
    tx.execute(holds.update().where(holds.c.scope == scope.name).values(probe_at=tx.now))


def lift(tx: Transaction, scope: Scope) -> None:
    tx.execute(holds.delete().where(holds.c.scope == scope.name))
