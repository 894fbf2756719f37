"""What a version freezes for all of its recipients."""

from dataclasses import astuple, dataclass
from typing import Self

from mailcall.compose.codec import pack, unpack
from mailcall.model.address import Address
from mailcall.model.errors import LedgerError
from mailcall.model.period import Period
from mailcall.model.rows import Row

# Fields are stored by name. A new one needs a default, so that stored versions still load, and a
# higher number here, so that an older worker refuses what it would send incomplete.
FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class Content:
    report: str
    period: Period
    timezone: str
    sender: Address
    reply_to: Address | None
    templates: dict[str, str]
    """The source of every template, by name. The four fields below hold names."""
    subject: str
    html: str | None
    text: str | None
    headers: dict[str, str]
    shared: dict[str, list[Row]]
    public_url: str | None = None
    unsubscribe: str | None = None
    """The name of the template for the team's own link, which comes before `public_url`."""
    unsubscribe_headers: bool = True

    def encode(self) -> bytes:
        return pack(
            vars(self)
            | {
                "format": FORMAT,
                "period": astuple(self.period),
                "sender": astuple(self.sender),
                "reply_to": astuple(self.reply_to) if self.reply_to else None,
            }
        )

    @classmethod
    def decode(cls, data: bytes) -> Self:
        fields = unpack(data)
        if (stored := fields.pop("format")) > FORMAT:
            raise LedgerError(
                f"This version was built by a newer Mailcall (format {stored}; this one reads "
                f"up to {FORMAT}). Upgrade Mailcall here."
            )
        fields["period"] = Period(*fields["period"])
        fields["sender"] = Address(*fields["sender"])
        fields["reply_to"] = Address(*fields["reply_to"]) if fields["reply_to"] else None
        return cls(**fields)
