"""The shape of `mailcall.toml`."""

from datetime import time, timedelta
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from mailcall.model.address import Address


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)


class MailerSettings(Section):
    url: SecretStr
    password: SecretStr | None = None
    connections: int = 8
    oauth_token: SecretStr | None = None
    oauth_token_command: list[str] | None = None
    ca_file: str | None = None
    require_tls: bool = False
    allow_plaintext_login: bool = False
    timeout: timedelta | None = None
    messages_per_connection: int | None = None

    @property
    def is_rehearsal(self) -> bool:
        return self.url.get_secret_value().lower().startswith("file:")


class QueueSettings(Section):
    url: SecretStr = SecretStr("embedded")
    window: int = 8


class WorkerSettings(Section):
    lease: timedelta = timedelta(seconds=30)
    retry_after: timedelta = timedelta(seconds=10)
    retry_cap: timedelta = timedelta(hours=1)
    max_attempts: int = 12
    batch_size: int = 500
    wait: timedelta = timedelta(minutes=1)


class SourceSettings(Section):
    """Exactly one of `file`, or `url` with `sql`. A bare string in the TOML means `file`."""

    file: str | None = None
    url: SecretStr | None = None
    sql: str | None = None
    columns: dict[str, Literal["text", "number", "date", "boolean"]] = {}


class DatasetSettings(SourceSettings):
    by: str | None = None


class ReportSettings(Section):
    every: Literal["day", "week", "month"] | None = None
    cron: str | None = None
    on: str | int | None = None
    at: time = time(9)
    timezone: ZoneInfo = ZoneInfo("UTC")
    sender: Address = Field(alias="from")
    reply_to: Address | None = None
    headers: dict[str, str] = {}
    subject: str
    html: str | None = None
    text: str | None = None
    recipients: SourceSettings
    data: dict[str, DatasetSettings] = {}
    skip_if_empty: str | None = None
    on_unknown: Literal["hold", "resend", "assume_sent"] = "hold"


class Settings(Section):
    root: Path
    """The project's folder. It is not a key of the file."""
    tenant: str = "default"
    database: SecretStr = SecretStr("sqlite:///.mailcall/ledger.db")
    public_url: str | None = None
    mailer: MailerSettings
    queue: QueueSettings = QueueSettings()
    worker: WorkerSettings = WorkerSettings()
    reports: dict[str, ReportSettings]
