"""The shape of `mailcall.toml`."""

from datetime import time, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mailcall.config.values import (
    Count,
    Cron,
    DatasetName,
    Duration,
    HeaderName,
    Mailbox,
    Name,
    PositiveDuration,
    SecretUrl,
    Text,
    TimeOfDay,
    WebUrl,
    Zone,
    fold_word,
    parse_day_of_month,
    parse_weekday,
)
from mailcall.model.errors import NotFoundError, did_you_mean

_ANY_CASE = BeforeValidator(fold_word)
_ADVERBS = {"daily": "day", "weekly": "week", "monthly": "month"}


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, populate_by_name=True, hide_input_in_errors=True
    )


class MailerSettings(Section):
    url: SecretUrl
    password: SecretStr | None = None
    connections: Count = Field(default=8, ge=1, le=1000)
    """For one command, all its processes together."""
    oauth_token: SecretStr | None = None
    oauth_token_command: list[str] | None = Field(default=None, min_length=1)
    """A program and its arguments; it prints a fresh token."""
    ca_file: Text | None = None
    require_tls: bool = False
    allow_plaintext_login: bool = False
    timeout: PositiveDuration | None = None
    """Overrides the reply time-outs of RFC 5321."""
    messages_per_connection: Count | None = Field(default=None, ge=1)

    @property
    def is_rehearsal(self) -> bool:
        return self.url.get_secret_value().lower().startswith("file:")


class QueueSettings(Section):
    url: SecretUrl = SecretStr("embedded")
    window: Count = Field(default=8, ge=1, le=10_000)
    """How many batches of one run may wait in the queue."""


class WorkerSettings(Section):
    lease: PositiveDuration = timedelta(seconds=30)
    """How long a dead worker's claims last."""
    retry_after: Duration = timedelta(seconds=10)
    """The first backoff after a temporary refusal; it doubles up to `retry_cap`."""
    retry_cap: Duration = timedelta(hours=1)
    max_attempts: Count = Field(default=12, ge=1, le=1000)
    batch_size: Count = Field(default=500, ge=1, le=10_000)
    """The most deliveries in a batch."""
    processes: Count | None = Field(default=None, ge=1, le=64)
    """The most processes that send. By default, one for each core, up to eight."""
    wait: Duration = timedelta(minutes=1)
    """How long `run` waits, with nothing to send, for a retry or a dead lease."""


class SourceSettings(Section):
    """Exactly one of `file`, or `url` with `sql`. A bare string in the TOML means `file`."""

    file: Text | None = None
    url: SecretUrl | None = None
    sql: Text | None = None
    """A query, or a path that ends in `.sql`."""
    columns: dict[str, Annotated[Literal["text", "number", "date", "boolean"], _ANY_CASE]] = {}
    """Cells of a text file stay text unless they are named here."""

    @model_validator(mode="before")
    @classmethod
    def _string_means_file(cls, value: object) -> object:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        given = {key for key in ("file", "url", "sql") if getattr(self, key) is not None}
        if given not in ({"file"}, {"url", "sql"}):
            raise ValueError("Give either `file`, or both `url` and `sql`.")
        return self


class DatasetSettings(SourceSettings):
    by: Text | None = None
    """The column that holds a recipient's id. Without it, everyone gets all rows."""


class ReportSettings(Section):
    every: Literal["day", "week", "month"] | None = None
    cron: Cron | None = None
    on: str | int | None = Field(default=None, validate_default=True)
    """The send day: a weekday's full name in lower case, or 1 to 31, or `last`."""
    at: TimeOfDay = time(9)
    timezone: Zone = ZoneInfo("UTC")
    """The clock that periods are measured by."""
    sender: Mailbox = Field(alias="from")
    reply_to: Mailbox | None = None
    headers: dict[HeaderName, str] = {}
    """Each value is a template, as the subject is."""
    subject: Text
    html: Text | None = None
    text: Text | None = None
    recipients: SourceSettings
    data: dict[DatasetName, DatasetSettings] = {}
    skip_if_empty: Text | None = None
    """A dataset: whoever has no rows in it gets no mail."""
    on_unknown: Annotated[Literal["hold", "resend", "assume_sent"], _ANY_CASE] = "hold"
    """What becomes of a mail that the server may or may not have taken."""
    resend_after: Duration = timedelta(minutes=15)
    """How long `on_unknown = "resend"` waits for late evidence."""

    @field_validator("every", mode="before")
    @classmethod
    def _read_unit(cls, value: object) -> object:
        word = fold_word(value)
        return _ADVERBS.get(str(word), word)

    @field_validator("on", mode="before")
    @classmethod
    def _read_send_day(cls, value: object, info: ValidationInfo) -> str | int | None:
        if "every" not in info.data:  # It is wrong itself, and has its own message.
            return None
        if info.data["every"] == "week":
            return parse_weekday("monday" if value is None else value)
        if info.data["every"] == "month":
            return parse_day_of_month(1 if value is None else value)
        if value is not None:
            raise ValueError('This applies only with every = "week" or "month". Remove it.')
        return None

    @field_validator("at")
    @classmethod
    def _is_not_beside_cron(cls, value: time, info: ValidationInfo) -> time:
        if info.data.get("cron"):
            raise ValueError("`cron` already gives the time. Remove `at`.")
        return value

    @field_validator("headers")
    @classmethod
    def _names_each_header_once(cls, headers: dict[str, str]) -> dict[str, str]:
        if len({name.lower() for name in headers}) < len(headers):
            raise ValueError("Two header names differ only in letter case. Keep one.")
        return headers

    @field_validator("skip_if_empty")
    @classmethod
    def _names_a_dataset(cls, name: str | None, info: ValidationInfo) -> str | None:
        datasets = info.data.get("data")
        if name is None or datasets is None or name in datasets:
            return name
        known = ", ".join(datasets) or "it has none"
        raise ValueError(f"Name a dataset of this report ({known}).{did_you_mean(name, datasets)}")

    @model_validator(mode="after")
    def _has_schedule_and_body(self) -> Self:
        if (self.every is None) == (self.cron is None):
            raise ValueError('Give exactly one of `every` ("day", "week" or "month") and `cron`.')
        if self.html is None and self.text is None:
            raise ValueError("The mail has no body. Give `html` or `text`, the path of a template.")
        return self


class Settings(Section):
    root: Path
    """The project's folder. It is not a key of the file."""
    tenant: Name = "default"
    """Projects with different tenants can share a database."""
    database: SecretUrl = SecretStr("sqlite:///.mailcall/ledger.db")
    public_url: WebUrl | None = None
    """The base of the links that Mailcall puts in mail, with no final slash."""
    mailer: MailerSettings
    queue: QueueSettings = QueueSettings()
    worker: WorkerSettings = WorkerSettings()
    reports: dict[Name, ReportSettings]

    def report(self, name: str) -> ReportSettings:
        if name not in self.reports:
            raise NotFoundError(
                f"There is no report {name[:80]!r}. This project has: "
                f"{', '.join(self.reports) or 'none'}.{did_you_mean(name, self.reports)}"
            )
        return self.reports[name]
