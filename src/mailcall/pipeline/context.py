"""What every stage works with."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from mailcall.config.settings import Settings
from mailcall.ledger.database import Database, to_millis
from mailcall.ledger.scope import Scope
from mailcall.queues import Queue
from mailcall.queues.registry import create_queue


@dataclass(frozen=True)
class Context:
    settings: Settings
    database: Database
    scope: Scope

    @property
    def lease(self) -> int:
        return to_millis(self.settings.worker.lease)

    @property
    def heartbeat_seconds(self) -> float:
        """Two heartbeats in a row may be missed before a lease runs out."""
        return self.settings.worker.lease.total_seconds() / 3

    @asynccontextmanager
    async def open_queue(self) -> AsyncIterator[Queue]:
        queue = self.create_queue()
        try:
            await queue.open()
            yield queue
        finally:
            await queue.close()

    def create_queue(self) -> Queue:
        return create_queue(
            self.settings.queue,
            database=self.database,
            scope=self.scope.name,
            visibility=self.settings.worker.lease,
        )
