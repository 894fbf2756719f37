"""The janitor: rescues lost claims, resumes erasures, advances ramps, closes runs and purges."""

import logging

from mailcall.ledger import batches, claims, rates, runs
from mailcall.model.errors import StoreError
from mailcall.pipeline import eraser, ramp, storage
from mailcall.pipeline.context import Context

log = logging.getLogger(__name__)

_PURGE_SECONDS = 1


def sweep(context: Context) -> None:
    with context.database.write() as tx:
        rescued = claims.rescue(tx, context.scope)
        rates.forget_expired(tx, context.scope)
    if rescued:
        log.info("leases expired", extra={"deliveries": rescued})
    eraser.resume(context)
    with context.database.write() as tx:
        ramp.tend(tx, context)
    with context.database.write() as tx:
        finished = runs.finish_settled(tx, context.scope)
        for run in finished:
            batches.forget_published(tx, run.id)
    for run in finished:
        log.info("run done", extra={"run": run.id, "report": run.report, "period": run.period})
    try:
        storage.purge(context, seconds=_PURGE_SECONDS)
    except StoreError as error:
        log.warning("%s", error)
