"""How a run reads on a terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mailcall.cli.output import cell, say
from mailcall.model.states import DeliveryState, Reason, RunState

if TYPE_CHECKING:
    from mailcall.model.results import RunStatus


def counts(run: "RunStatus") -> str:
    return ", ".join(f"{count:,} {state}" for state, count in run.counts.items() if count)


def headline(run: "RunStatus") -> str:
    rehearsal = " (rehearsal)" if run.rehearsal else ""
    tally = f", {counts(run)} of {run.total:,}" if run.total else ""
    return f"{run.report} {run.period}{rehearsal}: {run.state}{tally}"


def print_run(run: "RunStatus") -> None:
    say(headline(run))
    for line in _advice(run):
        say(f"  {line}")


def _advice(run: "RunStatus") -> Iterator[str]:
    which = f"{run.report} --period {run.period}"
    if run.reason:
        yield f"{run.reason}: {run.detail}" if run.detail else run.reason
    if run.reason is Reason.BUILD_ERROR:
        yield f"Nothing was sent. Mend the cause, then: mailcall run {which}"
    if run.dropped:
        yield f"{run.dropped:,} repeated row(s) of the source were dropped."
    if run.counts[DeliveryState.FAILED]:
        yield f"See why some failed: mailcall deliveries {which} --state failed"
    if run.counts[DeliveryState.UNKNOWN]:
        yield (
            "Unknown mails may or may not have arrived. Check the relay's log, then: "
            f"mailcall resolve {which} --as sent|resend|failed"
        )
    if run.next_due_at:
        now = " --now" if run.state is RunState.SCHEDULED else ""
        yield f"More is due at {cell(run.next_due_at)}. To go on: mailcall run {which}{now}"
