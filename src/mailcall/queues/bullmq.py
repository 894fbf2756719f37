"""BullMQ on Redis: `bullmq+redis://:PASSWORD@HOST:PORT/DATABASE`.

Jobs move by BullMQ's own scripts, so its dashboards see them as any others. Its Worker is not
used: it would keep a failure's text, which may quote somebody's data, and has its own retries.
"""

import asyncio
import json
import secrets
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from mailcall.config.settings import QueueSettings
from mailcall.model.errors import QueueError, missing_extra
from mailcall.queues.broker_url import BrokerUrl
from mailcall.queues.consumer import Consumer, DeadLetter, Message
from mailcall.queues.envelope import Envelope, Lane
from mailcall.queues.guard import check_limits
from mailcall.queues.port import Handler, Limits, Queue

try:
    import bullmq
    import redis.asyncio as redis
    from redis.asyncio.retry import Retry
    from redis.backoff import NoBackoff
except ModuleNotFoundError as error:
    raise missing_extra(error, "bullmq") from None

DEAD_LETTERS_KEPT = 1000

_EXAMPLE = "bullmq+redis://:password@host:6379/0"
_TIMEOUT_SECONDS = 10
_OLDEST_REDIS = 5
# `Consumer` gives up on a job, by the times that it was started. BullMQ is not to do so first.
_STALLS_ALLOWED = 1_000_000


def create(
    settings: QueueSettings, *, database: object, scope: str, visibility: timedelta
) -> Queue:
    server = BrokerUrl.parse(settings.url.get_secret_value(), example=_EXAMPLE)
    return BullQueue(server, scope=scope, visibility=visibility)


class BullQueue:
    """A `Queue`, and the `PollingTransport` of its own consumers."""

    limits = Limits()
    poll_interval = timedelta(milliseconds=200)
    stall_check = timedelta(seconds=1)

    def __init__(self, server: BrokerUrl, *, scope: str, visibility: timedelta) -> None:
        self.visibility = visibility
        self._scope = scope
        self._where = str(server)
        # BullMQ's own client would retry for minutes. One fresh try mends an idle connection.
        self._redis = redis.Redis(
            host=server.host,
            port=server.port,
            db=int(server.space),
            username=server.user,
            password=server.password,
            ssl=server.protocol == "rediss",
            ssl_check_hostname=True,
            decode_responses=True,
            encoding_errors="replace",
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            socket_keepalive=True,
            retry=Retry(NoBackoff(), 1),
        )
        self._lanes = {
            lane: bullmq.Queue(f"mailcall.{scope}.{lane}", {"connection": self._redis})
            for lane in Lane
        }

    async def open(self) -> str:
        with self._explaining():
            info = await self._redis.info()
            version = str(info["redis_version"])
            if int(version.partition(".")[0]) < _OLDEST_REDIS:
                raise QueueError(
                    f"{self._where} is {version}. BullMQ needs {_OLDEST_REDIS} or later."
                )
            if info.get("cluster_enabled"):
                raise QueueError(f"{self._where} is a cluster. Name a single server.")
            # A script, as all that follows will be.
            waiting = [await queue.getWaitingCount() for queue in self._lanes.values()]
        names = " and ".join(queue.name for queue in self._lanes.values())
        return f"BullMQ on {self._where}, with {sum(waiting)} jobs waiting in the queues {names}"

    async def close(self) -> None:
        await self._redis.aclose()

    def measure(self, envelope: Envelope) -> int:
        return len(json.dumps(_data(envelope), separators=(",", ":")))

    async def publish(self, envelopes: Sequence[Envelope], delay: timedelta = timedelta()) -> None:
        check_limits(envelopes, delay, self)
        # BullMQ numbers the jobs. It would silently drop one under an id of ours that it still had.
        options = {"delay": _millis(delay), "removeOnComplete": True}
        for lane, queue in self._lanes.items():
            data = [_data(envelope) for envelope in envelopes if envelope.lane == lane]
            if data:
                with self._explaining():
                    await queue.addBulk(
                        [{"name": lane.value, "data": d, "opts": options} for d in data]
                    )

    async def consume(
        self, lane: Lane, handler: Handler, *, concurrency: int, stop: asyncio.Event
    ) -> None:
        await Consumer(self, lane, handler, concurrency=concurrency, stop=stop).run()

    async def receive(self, lane: Lane, limit: int) -> Sequence[Message]:
        """Take one job. The consumer asks again at once if it has room."""
        backend, token = self._lanes[lane].backend, secrets.token_hex(16)
        with self._explaining():
            await backend.moveStalledJobsToWait(_STALLS_ALLOWED, _millis(self.stall_check))
            job, job_id, *_ = await backend.moveToActive(
                token, {"lockDuration": _millis(self.visibility)}
            )
        if not job:
            return []
        return [Message(f"{lane} {job_id}", token, int(job["ats"]), job.get("data", "").encode())]

    async def hide(self, message: Message, span: timedelta) -> None:
        job = self._job(message)
        with self._settling():
            if span == self.visibility:
                # Should this be a backoff after all, the job stalls, and so comes again as asked.
                await job.queue.backend.extendLock(job.id, message.receipt, _millis(span))
            else:
                await job.queue.backend.moveToDelayed(
                    job.id, job.timestamp, _millis(span), message.receipt
                )

    async def acknowledge(self, message: Message) -> None:
        job = self._job(message)
        with self._settling():
            await job.queue.backend.moveToCompleted(job, None, True, message.receipt, False)

    async def bury(self, message: Message, letter: DeadLetter) -> None:
        job = self._job(message)
        backend, token = job.queue.backend, message.receipt
        with self._settling():
            if await backend.extendLock(job.id, token, _millis(self.visibility)):
                await backend.updateData(job.id, letter.fields(self._scope))
                await backend.moveToFailed(
                    job, letter.category.value, DEAD_LETTERS_KEPT, token, False
                )

    def _job(self, message: Message) -> bullmq.Job:
        lane, _, job_id = message.id.partition(" ")
        return bullmq.Job(self._lanes[Lane(lane)], lane, None, {"jobId": job_id})

    @contextmanager
    def _settling(self) -> Iterator[None]:
        # TypeError is how BullMQ says that a job is gone, or that its lock is another's.
        with self._explaining(), suppress(TypeError):
            yield

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Name the cause in our own words, since the client's may quote a job."""
        try:
            yield
        except (redis.RedisError, OSError) as error:
            if isinstance(error, redis.AuthenticationError):
                cause = "refused the login. Check the user, its password and its permissions"
            elif isinstance(error, redis.ResponseError):
                cause = "refused a command. Check the database's number, permissions and memory"
            elif isinstance(error.__context__, ssl.SSLError):
                cause = "failed the TLS handshake. Check the port, and that its CA is trusted"
            else:
                cause = f"is out of reach ({type(error).__name__}). Check that it is running there"
            raise QueueError(f"{self._where} {cause}.") from None


def _data(envelope: Envelope) -> object:
    return json.loads(envelope.encode())


def _millis(span: timedelta) -> int:
    return max(0, round(span.total_seconds() * 1000))
