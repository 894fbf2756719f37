"""The builder: reads a report's sources, once, and freezes them as a version."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from mailcall.compose import encode_snapshot
from mailcall.ledger import versions
from mailcall.ledger.versions import Build, BuildLostError, SnapshotRow
from mailcall.model.errors import LedgerError, MailcallError
from mailcall.model.states import DeliveryState
from mailcall.pipeline.context import Context
from mailcall.pipeline.draft import open_draft
from mailcall.pipeline.tasks import in_daemon_thread, transact, wait_for_any
from mailcall.queues import Envelope
from mailcall.sources import Member

log = logging.getLogger(__name__)

_CHUNK_ROWS = 2000
_CHUNK_BYTES = 8 * 1024 * 1024
_MAX_TRIES = 10


class Builder:
    def __init__(self, context: Context, stop: asyncio.Event, on_built: Callable[[], None]) -> None:
        self._on_built = on_built
        self._context = context
        self._stop = stop

    async def handle(self, envelope: Envelope) -> None:
        context = self._context
        for version_id in envelope.ids:
            build = await transact(
                context.database, versions.claim, context.scope, version_id, context.lease
            )
            if build is not None:
                with suppress(BuildLostError):
                    await self._attend(build)
                self._on_built()

    async def _attend(self, build: Build) -> None:
        """Keep the lease alive while the build runs, and hand the build back if we must stop."""
        context = self._context
        # A query cannot be interrupted, so a stop leaves the thread behind, fenced off.
        building = in_daemon_thread(lambda: _build_or_fail(context, build))
        while not building.done():
            await wait_for_any(building, self._stop, seconds=context.heartbeat_seconds)
            if self._stop.is_set():
                await transact(context.database, versions.release, build)
                return
            if not building.done():
                with suppress(LedgerError):
                    await transact(context.database, versions.renew, build, context.lease)
        building.result()


def _build_or_fail(context: Context, build: Build) -> None:
    try:
        _build(context, build)
    except (BuildLostError, LedgerError):
        raise  # Not the report's fault: the lease runs out, and the build starts again.
    except Exception as error:
        foreseen = isinstance(error, MailcallError)
        cause = str(error) if foreseen else f"{type(error).__name__}: {error}"
        with context.database.write() as tx:
            versions.fail(tx, build, cause)
        log.error("build failed", extra={"run": build.run.id, "error": type(error).__name__})


def _build(context: Context, build: Build) -> None:
    if build.tries > _MAX_TRIES:
        raise MailcallError(
            f"{_MAX_TRIES} workers in a row died during this build. "
            "Look for one that ran out of memory, then run the period again."
        )
    with open_draft(context.settings, build.run.report, build.run.span) as draft:
        with context.database.write() as tx:
            versions.begin(tx, build, draft.content.encode(), draft.audience.id_kind)
        rows = (_snapshot_row(context, build, member) for member in draft.audience)
        while chunk := _next_chunk(rows):
            with context.database.write() as tx:
                versions.add_snapshots(tx, build, chunk, context.lease)
        dropped = draft.audience.dropped
    with context.database.write() as tx:
        versions.publish(tx, build, dropped=dropped)
    log.info("version built", extra={"run": build.run.id, "version": build.version_id})


def _next_chunk(rows: Iterator[SnapshotRow]) -> list[SnapshotRow]:
    chunk, size = [], 0
    for row in islice(rows, _CHUNK_ROWS):
        chunk.append(row)
        size += len(row["data"] or b"")
        if size >= _CHUNK_BYTES:
            break
    return chunk


def _snapshot_row(context: Context, build: Build, member: Member) -> SnapshotRow:
    keys, run = context.scope.keys, build.run
    return {
        "version_id": build.version_id,
        "send_key": (
            keys.send_key(run.name, member.id)
            if member.owns_id
            else keys.row_key(run.name, member.position)
        ),
        "recipient": member.id,
        "email": member.email,
        "id_hash": keys.id_hash(member.id),
        "address_hash": keys.address_hash(member.email),
        "deliver_at": run.send_at,
        "state": DeliveryState.SKIPPED if member.skipped else DeliveryState.PENDING,
        "reason": member.skipped,
        "detail": member.detail,
        "data": encode_snapshot(member.snapshot) if member.snapshot else None,
    }
