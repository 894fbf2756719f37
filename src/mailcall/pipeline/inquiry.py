"""Asking the provider about one unknown delivery, by a search or by a replay under the same key."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from mailcall.ledger import doubts, rates
from mailcall.ledger.database import Transaction, to_millis
from mailcall.ledger.doubts import Doubt, Replay
from mailcall.mailers import Provider
from mailcall.model.errors import DamagedArtifactError, MailerError, TemplateError
from mailcall.model.events import Event, EventKind
from mailcall.model.mail import Mail
from mailcall.model.outcome import Verdict
from mailcall.model.states import Reason
from mailcall.pipeline import gate, storage
from mailcall.pipeline.context import Context
from mailcall.pipeline.renderer import load_version
from mailcall.pipeline.tasks import transact

_LONGEST_WAIT_FOR_RATE = to_millis(timedelta(seconds=5))


class NotNowError(Exception):
    """A replay is forbidden for the time being, so the provider has not been asked in full."""


class NoAnswerError(MailerError):
    def __init__(self, message: str, retry_after: timedelta | None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class Inquiry:
    context: Context
    provider: Provider
    doubt: Doubt

    async def ask(self) -> Event | None:
        """Give evidence, or None if none is to be had. MailerError: the provider did not answer."""
        return await self.provider.look_up(self.doubt.send_key) or await self._replay()

    async def _replay(self) -> Event | None:
        if self.provider.replay_window is None:
            return None
        replay, wait = await self.context.database.offload(self._look_ahead)
        mail = await asyncio.to_thread(self._render) if replay.is_safe else None
        if mail is None:
            return None
        # The last mails of a run have often just used up the rate.
        if wait is not None:
            await asyncio.sleep(wait / 1000)
        intent = partial(transact, self.context.database, self._intend)
        outcome = await self.provider.send(mail, intent)
        match outcome.verdict:
            case Verdict.ACCEPTED:
                detail = f"Accepted as {outcome.provider_id} on a replay under the same key."
                id_ = f"replay/{mail.key}"
                return Event(self.provider.name, id_, EventKind.ACCEPTED, mail.key, detail=detail)
            case Verdict.REFUSED:
                return None  # This says nothing about the first request.
            case Verdict.WITHHELD:
                raise NotNowError
            case _:
                raise NoAnswerError(outcome.reply or str(outcome.reason), outcome.retry_after)

    def _look_ahead(self) -> tuple[Replay, int | None]:
        with self.context.database.read() as tx:
            way = gate.inspect(tx, self.context, self.doubt.run_id)
            wait = max(0, way.opens_at - tx.now)
            is_short = way.reason is Reason.RATE and wait <= _LONGEST_WAIT_FOR_RATE
            return self._judge_replay(tx), wait if is_short else None

    def _render(self) -> Mail | None:
        context, doubt = self.context, self.doubt
        with context.database.read() as tx:
            snapshot = doubts.snapshot(tx, doubt)
        try:
            snapshot = snapshot or storage.fetch(context, doubt.version_id, doubt.send_key)
            version = load_version(context, doubt.version_id)
            return version.mail(snapshot, doubt)
        except (TemplateError, DamagedArtifactError):
            return None

    def _intend(self, tx: Transaction) -> bool:
        """If the first request never arrived, a replay is the mail itself, with all its rules."""
        context, rate = self.context, self.context.settings.mailer.rate
        if rate:
            rates.lock(tx, context.scope)
        replay = self._judge_replay(tx)
        if not replay.is_safe or replay.is_stopped:
            return False
        if gate.inspect(tx, context, self.doubt.run_id).room == 0:
            return False
        if rate:
            rates.use(tx, context.scope, rate, 1)
        return True

    def _judge_replay(self, tx: Transaction) -> Replay:
        window = to_millis(self.provider.replay_window or timedelta())
        return doubts.replay_of(tx, self.doubt, account=self.context.account, window=window)
