"""What is needed to make a person's mail again."""

import sqlalchemy as sa

from mailcall.ledger.database import AnyRow, Transaction
from mailcall.ledger.tables import deliveries, snapshots
from mailcall.model.keys import Person
from mailcall.model.states import DeliveryState


def find(tx: Transaction, run_id: int, person: Person) -> AnyRow | None:
    """Give the delivery with its snapshot as `data`. An id comes before an address."""
    row = deliveries.c
    frozen = sa.and_(snapshots.c.version_id == row.version_id, snapshots.c.send_key == row.send_key)
    query = (
        sa.select(deliveries, snapshots.c.data)
        .outerjoin_from(deliveries, snapshots, frozen)
        .where(row.run_id == run_id)
        .order_by(row.state != DeliveryState.SENT, row.id)
    )
    by_id = tx.execute(query.where(row.id_hash == person.id_hash)).first()
    return by_id or tx.execute(query.where(row.address_hash == person.address_hash)).first()
