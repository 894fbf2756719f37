"""Durable facts that forbid a mail. The intent checks them, so they also catch a mail in flight."""

from collections.abc import Sequence

import sqlalchemy as sa

from mailcall.ledger.database import Transaction
from mailcall.ledger.selectors import NOT_BEGUN, in_state
from mailcall.ledger.sql import among, one_of
from mailcall.ledger.tables import deliveries
from mailcall.model.states import UNSETTLED, DeliveryState, Reason

IS_BARRED = deliveries.c.barred.is_not(None)

_ENFORCE = (
    deliveries.update()
    .where(IS_BARRED)
    .values(
        state=sa.case(
            (one_of(deliveries.c.barred, Reason.MAILED_ELSEWHERE), DeliveryState.SKIPPED.value),
            else_=DeliveryState.CANCELLED.value,
        ),
        reason=deliveries.c.barred,
        detail=None,
        claim=None,
        lease_until=None,
    )
)


def enforce_on(tx: Transaction, ids: Sequence[int]) -> None:
    """Settle those of the deliveries that are barred and have not begun."""
    chosen = _ENFORCE.where(among(deliveries.c.id, "ids"), one_of(deliveries.c.state, *NOT_BEGUN))
    tx.execute(chosen, {"ids": list(ids)})


def enforce_in(tx: Transaction, run_id: int) -> int:
    return tx.execute(_ENFORCE.where(in_state(run_id, *NOT_BEGUN))).rowcount


def cancel_run(tx: Transaction, run_id: int) -> int:
    could_go_out = deliveries.update().where(in_state(run_id, *UNSETTLED, DeliveryState.UNKNOWN))
    tx.execute(could_go_out.values(barred=Reason.OPERATOR))
    return enforce_in(tx, run_id)
