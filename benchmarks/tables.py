"""Results as Markdown."""

from collections.abc import Iterator
from statistics import median

from benchmarks.results import Results
from benchmarks.senders import MAILCALL, title
from benchmarks.targets import Verdict, verdicts
from benchmarks.trial import Trial

_COLUMNS = {
    "size": ("Recipients", ",.0f"),
    "mails_per_second": ("Mails/s", ",.0f"),
    "cpu_ms_per_mail": ("CPU ms/mail", ".2f"),
    "total_pss_mib": ("All processes, MiB", ".0f"),
    "largest_rss_mib": ("Largest process, MiB", ".0f"),
    "bytes_per_mail": ("Bytes/mail", ",.0f"),
}


def paragraphs(results: Results) -> Iterator[str]:
    for delay_ms in (0, results.delay_ms):
        if groups := [results.of(sender, delay_ms=delay_ms) for sender in results.rates(delay_ms)]:
            yield f"Sink at {delay_ms} ms, {results.connections} connections:"
            yield _medians(groups)
    if ratios := list(_ratio_rows(results)):
        yield _table(["Peer", "Mailcall's rate over it, at 0 ms", "Rounds"], ratios)
    if all(groups := [results.of(MAILCALL, size=size) for size in results.scale_sizes]):
        yield _medians(groups)
    rows = [[each.what, each.target, each.measured, _word(each)] for each in verdicts(results)]
    yield _table(["What", "Target", "Measured", "Result"], rows)


def _medians(groups: list[list[Trial]]) -> str:
    rows = []
    for trials in groups:
        medians = [
            format(median(getattr(trial, field) for trial in trials), style)
            for field, (_, style) in _COLUMNS.items()
        ]
        rows.append([title(trials[0].sender), str(len(trials)), *medians])
    return _table(["Sender", "Trials", *(heading for heading, _ in _COLUMNS.values())], rows)


def _ratio_rows(results: Results) -> Iterator[list[str]]:
    for peer in results.peers():
        if ratios := results.ratios_to(peer):
            yield [title(peer), f"{median(ratios):.2f}", ", ".join(f"{r:.2f}" for r in ratios)]


def _word(verdict: Verdict) -> str:
    if not verdict.as_specified:
        return "Not judged with these options"
    return "Met" if verdict.met else "Missed"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [headings, *rows]]
    lines.insert(1, "|---" * len(headings) + "|")
    return "\n".join(lines)
