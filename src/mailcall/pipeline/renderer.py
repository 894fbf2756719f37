"""Turning claims into mails, without letting one deadly mail take the others with it."""

import asyncio
from dataclasses import dataclass
from functools import lru_cache, partial

from mailcall.compose import Composer, Content, decode_snapshot
from mailcall.ledger import claims, versions
from mailcall.ledger.claims import Claim, Settlement
from mailcall.ledger.database import to_instant
from mailcall.model.errors import TemplateError
from mailcall.model.mail import Mail
from mailcall.model.states import DeliveryState, Reason
from mailcall.pipeline.context import Context
from mailcall.pipeline.writer import Writer

_RESCUES_BEFORE_TRIAL = 2
_STRIKES_BEFORE_FAILURE = 3


@dataclass(frozen=True, slots=True)
class FrozenVersion:
    composer: Composer
    frozen_at: int

    def mail(self, snapshot: bytes, send_key: str, deliver_at: int) -> Mail:
        date = to_instant(max(self.frozen_at, deliver_at))
        return self.composer.compose(decode_snapshot(snapshot), key=send_key, date=date)


def load_version(context: Context, version_id: int) -> FrozenVersion:
    with context.database.read() as tx:
        content, frozen_at = versions.content(tx, version_id)
    return FrozenVersion(Composer(Content.decode(content)), frozen_at)


class Renderer:
    def __init__(self, context: Context, writer: Writer) -> None:
        self._writer = writer
        self._load = lru_cache(maxsize=16)(partial(load_version, context))
        self._trial = asyncio.Lock()

    async def load(self, claimed: list[Claim]) -> dict[int, FrozenVersion]:
        ids = {claim.version_id for claim in claimed}
        return {id_: await asyncio.to_thread(self._load, id_) for id_ in ids}

    async def try_if_suspect(self, claim: Claim, version: FrozenVersion) -> None:
        """Learn whether this is the mail that workers die of.

        A dying worker holds hundreds of claims. So each suspect is rendered on its own, under a
        mark that only a death at that very moment leaves behind.
        """
        if claim.rescues < _RESCUES_BEFORE_TRIAL or claim.strikes >= _STRIKES_BEFORE_FAILURE:
            return
        async with self._trial:
            self._writer.also(partial(claims.accuse, suspect=claim))
            await self._writer.flush()
            _render(claim, version)
            self._writer.also(partial(claims.acquit, suspect=claim))

    def render(self, claim: Claim, version: FrozenVersion) -> Mail | Settlement:
        """Give the mail, or else the way in which its delivery fails."""
        if claim.strikes >= _STRIKES_BEFORE_FAILURE:
            detail = f"{claim.strikes} workers died while they rendered this mail."
            return Settlement(claim, DeliveryState.FAILED, Reason.POISON, detail)
        return _render(claim, version)


def _render(claim: Claim, version: FrozenVersion) -> Mail | Settlement:
    try:
        return version.mail(claim.snapshot, claim.send_key, claim.deliver_at)
    except TemplateError as error:
        return Settlement(claim, DeliveryState.FAILED, Reason.TEMPLATE_ERROR, str(error))
