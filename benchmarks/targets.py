"""Mailcall's targets, each judged if the results hold its trials."""

from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.results import Results
from benchmarks.senders import CELERY, MAILCALL, MAILCALL_CELERY, title

_MB_PER_MIB = 2**20 / 1e6
_LEAST_SIZE = 20_000


class Verdict(NamedTuple):
    what: str
    target: str
    measured: str
    met: bool
    as_specified: bool = True
    """False if options changed the audience, delay or connections that the target is set for."""


def verdicts(results: Results) -> Iterator[Verdict]:
    for judge in (_speed, _delay, _celery, _scale, _ledger, _help):
        yield from judge(results)


def _speed(results: Results) -> Iterator[Verdict]:
    ratios = {peer: median(each) for peer in results.peers() if (each := results.ratios_to(peer))}
    if ratios:
        peer = min(ratios, key=ratios.__getitem__)
        yield Verdict(
            f"Sink at 0 ms, {results.size:,} recipients",
            "4 times the fastest peer",
            f"{ratios[peer]:.2f} times ({title(peer)})",
            ratios[peer] >= 4,
            results.size >= _LEAST_SIZE,
        )


def _delay(results: Results) -> Iterator[Verdict]:
    if rate := results.rates(results.delay_ms).get(MAILCALL):
        yield Verdict(
            f"Sink at {results.delay_ms} ms, {results.connections} connections",
            f"85% of the limit of {results.limit:,.0f}/s",
            f"{rate / results.limit:.1%} ({rate:,.0f}/s)",
            rate >= 0.85 * results.limit,
            (results.delay_ms, results.connections) == (50, 64) and results.size >= _LEAST_SIZE,
        )


def _celery(results: Results) -> Iterator[Verdict]:
    rates = results.rates()
    if (ours := rates.get(MAILCALL_CELERY)) and (theirs := rates.get(CELERY)):
        yield Verdict(
            "PostgreSQL and Celery",
            "8 times Celery with a task per recipient",
            f"{ours / theirs:.2f} times ({ours:,.0f}/s and {theirs:,.0f}/s)",
            ours >= 8 * theirs,
            results.size >= _LEAST_SIZE,
        )


def _scale(results: Results) -> Iterator[Verdict]:
    smaller, larger = (results.of(MAILCALL, size=size) for size in results.scale_sizes)
    if not (smaller and larger):
        return
    small, large = smaller[0], larger[0]
    specified = (small.size, large.size) == (100_000, 1_000_000)
    megabytes = large.largest_rss_mib * _MB_PER_MIB
    share = large.mails_per_second / small.mails_per_second
    yield Verdict(
        f"Memory at {large.size:,} recipients",
        "At most 150 MB a process",
        f"{megabytes:.0f} MB",
        megabytes <= 150,
        specified,
    )
    yield Verdict(
        f"Rate at {large.size:,} recipients",
        f"80% of the rate at {small.size:,}",
        f"{share:.1%} ({large.mails_per_second:,.0f}/s and {small.mails_per_second:,.0f}/s)",
        share >= 0.8,
        specified,
    )


def _ledger(results: Results) -> Iterator[Verdict]:
    if ours := [trial for trial in results.trials if trial.sender == MAILCALL]:
        worst = max(ours, key=lambda trial: trial.ledger_bytes_per_delivery)
        yield Verdict(
            "Ledger on disk, frozen data included",
            "Under 1,000 bytes a delivery",
            f"{worst.ledger_bytes_per_delivery:,.0f} bytes (at {worst.size:,} recipients)",
            worst.ledger_bytes_per_delivery < 1000,
            worst.size >= _LEAST_SIZE,
        )


def _help(results: Results) -> Iterator[Verdict]:
    if times := results.startup:
        yield Verdict(
            "`mailcall --help`",
            "0.3 s",
            f"{times.help_seconds:.3f} s (`python -c pass`: {times.python_seconds:.3f} s)",
            times.help_seconds <= 0.3,
        )
