"""What the Python peers share: the job as the harness gives it, the mail, and SMTP connections."""

import csv
import json
import queue
import smtplib
import sys
from collections.abc import Iterator
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import formataddr, formatdate, make_msgid
from functools import cache
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import jinja2

SENDER = "reports@example.com"
HOSTNAME = "client.example.com"

Row = dict[str, str]

job = SimpleNamespace(**json.loads(Path("job.json").read_text(encoding="utf-8")))
preparing = sys.argv[1:] == ["prepare"]

_TEMPLATE_NAMES = ["subject.txt", "body.txt", "body.html"]
_POLICY = compat32.clone(linesep="\r\n", max_line_length=998)
_idle: queue.LifoQueue[smtplib.SMTP] = queue.LifoQueue()


def rows() -> Iterator[Row]:
    with Path(job.recipients).open(newline="", encoding="utf-8") as file:
        yield from csv.DictReader(file)


def batches(size: int) -> Iterator[list[Row]]:
    remaining = rows()
    while batch := list(islice(remaining, size)):
        yield batch


def template_sources() -> list[str]:
    return [Path(job.templates, name).read_text(encoding="utf-8") for name in _TEMPLATE_NAMES]


def mailbox(row: Row) -> str:
    return formataddr((row["name"], row["email"]))


def unsubscribe_headers(row: Row) -> dict[str, str]:
    return {
        "List-Unsubscribe": f"<{row['opt_out_url']}>",
        "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
    }


def compose(row: Row) -> bytes:
    """With `email.mime`, which is several times as fast as `EmailMessage`."""
    subject, text, html = (template.render(row) for template in _templates())
    parts = [MIMEText(text, "plain", "utf-8"), MIMEText(html, "html", "utf-8")]
    # Base64 cannot contain this boundary, and choosing one would search the whole mail.
    message = MIMEMultipart("alternative", "=_part", parts)
    headers = {
        "From": SENDER,
        "To": mailbox(row),
        "Subject": subject,
        "Date": formatdate(),
        "Message-ID": make_msgid(domain=HOSTNAME),
    }
    for name, value in (headers | unsubscribe_headers(row)).items():
        message[name] = value
    return message.as_bytes(policy=_POLICY)


def send(row: Row, message: bytes) -> None:
    """Keep a connection for each concurrent caller. One that fails is dropped."""
    try:
        connection = _idle.get_nowait()
    except queue.Empty:
        connection = smtplib.SMTP("127.0.0.1", job.smtp_port, HOSTNAME, timeout=60)
    connection.sendmail(SENDER, [row["email"]], message)
    _idle.put(connection)


@cache
def _templates() -> list[jinja2.Template]:
    return [
        jinja2.Template(source, autoescape=name.endswith(".html"))
        for name, source in zip(_TEMPLATE_NAMES, template_sources(), strict=True)
    ]
