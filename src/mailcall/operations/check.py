"""Proving a project without sending anything."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime

from mailcall.compose import Composer
from mailcall.config.settings import Settings
from mailcall.mailers import create_mailer
from mailcall.model.errors import MailcallError, TemplateError
from mailcall.model.results import Checkup, Finding
from mailcall.model.states import Reason
from mailcall.operations import periods
from mailcall.pipeline.context import Context
from mailcall.pipeline.draft import open_draft
from mailcall.pipeline.tasks import run_to_end

_MAILS_TO_RENDER = 200


def check(settings: Settings, open_context: Callable[[], Context], now: datetime) -> Checkup:
    """Check every part, whatever is wrong with the others."""
    findings = [_prove("ledger", lambda: str(open_context().database))]
    if findings[0].level == "ok":
        findings.append(_prove("queue", lambda: run_to_end(_check_queue(open_context()))))
    findings.append(_prove("mailer", lambda: run_to_end(_check_mailer(settings))))
    for name in settings.reports:
        try:
            findings += _check_report(settings, name, now)
        except MailcallError as error:
            findings.append(Finding(subject=f"report {name}", level="error", message=str(error)))
    return Checkup(ok=all(finding.level != "error" for finding in findings), findings=findings)


def _prove(subject: str, describe: Callable[[], str]) -> Finding:
    try:
        return Finding(subject=subject, level="ok", message=describe())
    except MailcallError as error:
        return Finding(subject=subject, level="error", message=str(error))


async def _check_queue(context: Context) -> str:
    queue = context.create_queue()
    try:
        return await queue.open()
    finally:
        await queue.close()


async def _check_mailer(settings: Settings) -> str:
    mailer = create_mailer(settings.mailer, settings.root)
    try:
        return await mailer.check()
    finally:
        await mailer.close()


def _check_report(settings: Settings, name: str, now: datetime) -> Iterator[Finding]:
    subject = f"report {name}"
    period = periods.choose(settings.report(name), None, now)
    mails, skipped = 0, Counter[Reason]()
    examples: dict[Reason, str | None] = {}
    with open_draft(settings, name, period) as draft:
        composer = Composer(draft.content)
        for member in draft.audience:
            if member.skipped:
                skipped[member.skipped] += 1
                examples.setdefault(member.skipped, member.detail)
            elif member.snapshot and (mails := mails + 1) <= _MAILS_TO_RENDER:
                try:
                    composer.compose(member.snapshot, key="check", date=now)
                except TemplateError as error:
                    raise TemplateError(
                        f"For the recipient in row {member.position}: {error}"
                    ) from None
    summary = f"{period.key} has {mails:,} mail(s); {min(mails, _MAILS_TO_RENDER)} rendered"
    if empty := skipped.pop(Reason.EMPTY, 0):
        summary += f"; {empty:,} skipped as empty"
    yield Finding(subject=subject, level="ok", message=summary)
    for reason, count in skipped.items():
        message = f"{count:,} row(s) would be skipped as {reason}. The first: {examples[reason]}"
        yield Finding(subject=subject, level="warning", message=message)
    if dropped := draft.audience.dropped:
        message = f"{dropped:,} row(s) only repeat an earlier one, and would be dropped."
        yield Finding(subject=subject, level="warning", message=message)
