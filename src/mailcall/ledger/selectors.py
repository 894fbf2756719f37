"""Conditions on deliveries that the indexes serve."""

import sqlalchemy as sa

from mailcall.ledger.sql import one_of
from mailcall.ledger.tables import deliveries
from mailcall.model.states import DeliveryState

NOT_BEGUN = (DeliveryState.PENDING, DeliveryState.CLAIMED)


def in_state(run_id: int | sa.ColumnElement[int], *states: DeliveryState) -> sa.ColumnElement[bool]:
    return sa.and_(deliveries.c.run_id == run_id, one_of(deliveries.c.state, *states))
