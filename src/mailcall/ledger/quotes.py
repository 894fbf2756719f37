"""Free text that is about nobody in particular, yet may quote an address.

Addresses are picked out and hashed, because an erasure that is resumed no longer knows any.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from mailcall.ledger import people
from mailcall.ledger.database import Transaction
from mailcall.ledger.people import Hashes
from mailcall.ledger.scope import Scope
from mailcall.ledger.tables import alerts, audit, holds, runs
from mailcall.model.address import comparable

_STRUCK = "This text quoted somebody who was erased."

_ADDRESS = re.compile(r"([\w.!#$%&'*+/=?^`{|}~-]{1,64})@([\w.-]{1,253})")
# These may be part of an address, or may only lead up to one, as in `to=` or a quotation.
_MAY_PRECEDE = re.compile(r"^|(?<=[&'*/=?`{|])")


class Quote(NamedTuple):
    column: sa.Column[Any]
    key: int | str
    run_id: int | None
    text: str


def find(tx: Transaction, scope: Scope, hashes: Hashes) -> Iterator[Quote]:
    names = [each.name for each in scope.both()]
    places = (
        (holds.c.reply, sa.null(), sa.or_(*map(holds.c.key.startswith, names))),
        (runs.c.detail, runs.c.id, runs.c.tenant == scope.tenant),
        (audit.c.detail, audit.c.run_id, audit.c.scope.in_(names)),
        (alerts.c.message, alerts.c.run_id, alerts.c.run_id.in_(people.runs_of(scope))),
    )
    for column, run_id, ours in places:
        query = sa.select(*column.table.primary_key, run_id, column)
        for row in tx.execute(query.where(ours, column.contains("@"))).all():
            quote = Quote(column, *row)
            if not hashes.isdisjoint(map(scope.keys.address_hash, _addresses_in(quote.text))):
                yield quote


def strike(tx: Transaction, scope: Scope, hashes: Hashes) -> int:
    """Replace each such text as a whole, since a name may stand beside the address."""
    found = list(find(tx, scope, hashes))
    for quote in found:
        table = quote.column.table
        (key,) = table.primary_key
        unchanged = table.update().where(key == quote.key, quote.column == quote.text)
        tx.execute(unchanged.values({quote.column: _STRUCK}))
    return len(found)


def _addresses_in(text: str) -> Iterator[str]:
    for local_part, domain in _ADDRESS.findall(text):
        for start in _MAY_PRECEDE.finditer(local_part):
            yield comparable(f"{local_part[start.end() :]}@{domain.rstrip('.-')}")
