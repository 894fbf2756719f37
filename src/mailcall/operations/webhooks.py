"""Taking in a webhook of the configured provider."""

from collections.abc import Mapping
from datetime import datetime

from mailcall.mailers import Provider, create_mailer
from mailcall.model.errors import NotFoundError
from mailcall.model.events import Event
from mailcall.pipeline import feedback
from mailcall.pipeline.context import Context
from mailcall.pipeline.tasks import run_to_end


def receive(context: Context, headers: Mapping[str, str], body: bytes, now: datetime) -> None:
    provider = create_mailer(context.settings.mailer, context.settings.root)
    if not isinstance(provider, Provider):
        raise NotFoundError("This project's mailer has no webhooks.")
    lower_case = {name.lower(): value for name, value in headers.items()}
    for event in run_to_end(_read(provider, lower_case, body, now)):
        feedback.apply(context, event)


async def _read(
    provider: Provider, headers: Mapping[str, str], body: bytes, now: datetime
) -> list[Event]:
    try:
        return await provider.read_webhook(headers, body, now)
    finally:
        await provider.close()
