"""What the sender needs from a mailer."""

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeAlias

from mailcall.model.mail import Mail
from mailcall.model.outcome import Outcome

Intent: TypeAlias = Callable[[], Awaitable[bool]]
"""Durably records that the mail is about to leave. False: it must not leave."""


class Mailer(Protocol):
    async def send(self, mail: Mail, intent: Intent) -> Outcome:
        """Make one attempt. Up to `connections` calls run at once, on one event loop.

        Await `intent` at most once, just before the point of no return. If it gives False, drop
        the transaction and answer `withheld`. Faults are outcomes, never exceptions.
        """

    async def check(self) -> str:
        """Prove that mail could be sent, sending none. Describe the mailer or raise MailerError."""

    async def close(self) -> None:
        """Let go of connections. No `send` is under way."""
