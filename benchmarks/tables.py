"""Trials as Markdown."""

from collections.abc import Iterable
from statistics import median

from benchmarks.trial import Trial

_COLUMNS = {
    "size": ("Recipients", ",.0f"),
    "mails_per_second": ("Mails/s", ",.0f"),
    "cpu_ms_per_mail": ("CPU ms/mail", ".3f"),
    "total_pss_mib": ("All processes, MiB", ".0f"),
    "largest_rss_mib": ("Largest process, MiB", ".0f"),
    "bytes_per_mail": ("Bytes/mail", ",.0f"),
}


def table(groups: Iterable[list[Trial]]) -> str:
    """A row of medians for each group."""
    rows = [["Sender", *(title for title, _ in _COLUMNS.values())]]
    rows.append(["---"] * len(rows[0]))
    for trials in groups:
        medians = [
            format(median(getattr(trial, field) for trial in trials), style)
            for field, (_, style) in _COLUMNS.items()
        ]
        rows.append([trials[0].sender, *medians])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def speed_ratio(ours: list[Trial], theirs: list[Trial]) -> str:
    """Divide within each round, where both senders met the same load on the machine."""
    ratios = [a.mails_per_second / b.mails_per_second for a, b in zip(ours, theirs, strict=True)]
    return (
        f"{ours[0].sender} sends at {median(ratios):.2f} times the rate of {theirs[0].sender} "
        f"(rounds: {', '.join(f'{ratio:.2f}' for ratio in ratios)})."
    )


def memory_ratio(small: Trial, large: Trial) -> str:
    return (
        f"{large.size / small.size:.3g} times the audience takes "
        f"{large.total_pss_mib / small.total_pss_mib:.2f} times the memory."
    )
