"""Mailcall through its command line, with the default ledger, queue and durability."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.processes import Command
from benchmarks.workload import TEMPLATES, Job

TITLE = "Mailcall"

_SETTINGS = """\
[mailer]
url = "smtp://127.0.0.1:{job.smtp_port}"
connections = {job.connections}

[reports.weekly]
every = "week"
from = "reports@example.com"
subject = '{subject}'
html = "templates/body.html"
text = "templates/body.txt"
inline_css = false  # No peer inlines CSS, and all must send the same mail.
recipients = "recipients.csv"

[reports.weekly.headers]
List-Unsubscribe = "<{{{{ opt_out_url }}}}>"
List-Unsubscribe-Post = "List-Unsubscribe=One-Click"
"""


@contextmanager
def prepared(job: Job, more_settings: str = "") -> Iterator[Command]:
    shutil.copytree(TEMPLATES, job.folder / "templates")
    (job.folder / "recipients.csv").hardlink_to(job.recipients)
    subject = (TEMPLATES / "subject.txt").read_text(encoding="utf-8").strip()
    settings = more_settings + _SETTINGS.format(job=job, subject=subject)
    (job.folder / "mailcall.toml").write_text(settings, encoding="utf-8")
    yield [sys.executable, "-m", "mailcall", "-C", job.folder, "run", "weekly", "--now"]
