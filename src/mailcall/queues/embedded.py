"""The default queue: two tables beside the ledger, on SQLite or PostgreSQL."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TypeVar

from sqlalchemy import ColumnElement, Select, delete, insert, select, update

from mailcall.config.settings import QueueSettings
from mailcall.ledger.database import Database, to_millis
from mailcall.ledger.tables import dead_letters, messages
from mailcall.model.errors import LedgerError, QueueError
from mailcall.queues.consumer import Consumer, DeadLetter, Message
from mailcall.queues.envelope import Envelope, Lane
from mailcall.queues.guard import check_limits
from mailcall.queues.port import Handler, Limits, Queue

T = TypeVar("T")


def create(
    settings: QueueSettings, *, database: Database, scope: str, visibility: timedelta
) -> Queue:
    return EmbeddedQueue(database, scope=scope, visibility=visibility)


class EmbeddedQueue:
    """A `Queue`, and the `PollingTransport` of its own consumers."""

    limits = Limits()
    poll_interval = timedelta(milliseconds=200)

    def __init__(self, database: Database, *, scope: str, visibility: timedelta) -> None:
        self.visibility = visibility
        self._database = database
        self._scope = scope
        self._consumers: set[Consumer] = set()

    async def open(self) -> str:
        await self._offload(lambda: self._has_due(Lane.SEND))
        return "embedded in the ledger's database"

    async def close(self) -> None:
        """Leave the database open: it is the ledger's."""

    def measure(self, envelope: Envelope) -> int:
        return len(envelope.encode())

    async def publish(self, envelopes: Sequence[Envelope], delay: timedelta = timedelta()) -> None:
        check_limits(envelopes, delay, self)
        if not envelopes:
            return
        await self._offload(lambda: self._insert(envelopes, delay))
        lanes = {envelope.lane for envelope in envelopes}
        for consumer in self._consumers:
            if consumer.lane in lanes:
                consumer.wake()

    async def consume(
        self, lane: Lane, handler: Handler, *, concurrency: int, stop: asyncio.Event
    ) -> None:
        consumer = Consumer(self, lane, handler, concurrency=concurrency, stop=stop)
        self._consumers.add(consumer)
        try:
            await consumer.run()
        finally:
            self._consumers.remove(consumer)

    async def receive(self, lane: Lane, limit: int) -> Sequence[Message]:
        # Reading first keeps an idle consumer away from SQLite's one write lock.
        return await self._offload(lambda: self._take(lane, limit) if self._has_due(lane) else ())

    async def hide(self, message: Message, span: timedelta) -> None:
        await self._offload(lambda: self._postpone(message, span))

    async def acknowledge(self, message: Message) -> None:
        await self._offload(lambda: self._remove(message))

    async def bury(self, message: Message, letter: DeadLetter) -> None:
        await self._offload(lambda: self._remove(message, letter))

    async def _offload(self, work: Callable[[], T]) -> T:
        try:
            return await self._database.offload(work)
        except LedgerError as error:
            raise QueueError(f"The embedded queue is out of reach. {error}") from error

    def _insert(self, envelopes: Sequence[Envelope], delay: timedelta) -> None:
        with self._database.write() as tx:
            common = {
                "scope": self._scope,
                "published_at": tx.now,
                "visible_at": tx.now + to_millis(delay),
                "receives": 0,
            }
            rows = [
                {**common, "lane": each.lane.value, "body": each.encode()} for each in envelopes
            ]
            tx.execute(insert(messages), rows)

    def _due(self, lane: Lane, now: int) -> Select[int]:
        return (
            select(messages.c.id)
            .where(messages.c.scope == self._scope, messages.c.lane == lane.value)
            .where(messages.c.visible_at <= now)
            .order_by(messages.c.visible_at, messages.c.id)
        )

    def _has_due(self, lane: Lane) -> bool:
        with self._database.read() as tx:
            return tx.execute(self._due(lane, tx.now).limit(1)).first() is not None

    def _take(self, lane: Lane, limit: int) -> list[Message]:
        receipt = secrets.token_hex(16)
        with self._database.write() as tx:
            # SQLite leaves out the row lock: its write transactions already take turns.
            due = self._due(lane, tx.now).limit(limit).with_for_update(skip_locked=True)
            rows = tx.execute(due.add_columns(messages.c.receives, messages.c.body)).all()
            tx.execute(
                update(messages)
                .where(messages.c.id.in_([row.id for row in rows]))
                .values(
                    receipt=receipt,
                    receives=messages.c.receives + 1,
                    visible_at=tx.now + to_millis(self.visibility),
                )
            )
        return [Message(str(row.id), receipt, row.receives + 1, row.body) for row in rows]

    def _postpone(self, message: Message, span: timedelta) -> None:
        with self._database.write() as tx:
            visible_at = tx.now + to_millis(span)
            tx.execute(update(messages).where(_still_held(message)).values(visible_at=visible_at))

    def _remove(self, message: Message, letter: DeadLetter | None = None) -> None:
        with self._database.write() as tx:
            removed = tx.execute(delete(messages).where(_still_held(message))).rowcount
            if removed and letter:
                tx.execute(
                    insert(dead_letters).values(
                        scope=self._scope,
                        lane=letter.lane.value,
                        run_id=letter.run,
                        batch=letter.batch,
                        category=letter.category.value,
                        at=tx.now,
                    )
                )


def _still_held(message: Message) -> ColumnElement[bool]:
    return (messages.c.id == int(message.id)) & (messages.c.receipt == message.receipt)
