"""Compose mail from templates held in memory."""

from datetime import UTC, datetime
from email import message_from_bytes, policy
from zoneinfo import ZoneInfo

from mailcall.compose import Composer, Content, freeze
from mailcall.config.report import ReportSettings
from mailcall.model.address import Address
from mailcall.model.period import Period
from mailcall.model.rows import Snapshot

NOW = datetime(2026, 10, 26, 8, tzinfo=UTC)
PERIOD = Period(
    "2026-W43",
    datetime(2026, 10, 18, 22, tzinfo=UTC),
    datetime(2026, 10, 25, 23, tzinfo=UTC),
    NOW,
)
ANN = Address("ann@example.com", "Ann")


def frozen(body="Hello", *, files=None, shared=None, public_url=None, **settings):
    files = {"t/mail.html": body, **(files or {})}

    def read(path):
        if path not in files:
            raise FileNotFoundError(path)
        return files[path] if isinstance(files[path], bytes) else files[path].encode()

    defaults = {
        "sender": Address("digest@example.org", "Arena"),
        "subject": "Your week",
        "html": "t/mail.html",
        "timezone": ZoneInfo("Europe/Berlin"),
    }
    report = ReportSettings.model_construct(**defaults | settings)
    return freeze("weekly", report, PERIOD, shared or {}, read, public_url)


def composer(*args, **kwargs):
    return Composer(Content.decode(frozen(*args, **kwargs).encode()))


def mail_from(composer, to=ANN, **columns):
    return composer.compose(Snapshot(to, columns), key="k" * 64, date=NOW)


def parsed(mail):
    return message_from_bytes(mail.mime, policy=policy.default)


def files_of(message):
    """The name, content type, bytes and content id of each file in a parsed message."""
    return [
        (
            part.get_filename(),
            part.get_content_type(),
            part.get_payload(decode=True),
            part["Content-ID"] and part["Content-ID"].strip("<>"),
        )
        for part in message.walk()
        if part.get_content_disposition()
    ]
