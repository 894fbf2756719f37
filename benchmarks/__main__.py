"""Compare Mailcall's speed with its peers', and its memory at two sizes of audience."""

import argparse
import os
import signal
import sys
from collections.abc import Callable

from benchmarks import senders, tables
from benchmarks.processes import WORK, BenchmarkError
from benchmarks.trial import Trial, run_trial

_OURS = "mailcall"


def main() -> None:
    options = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop the servers, as on Ctrl-C
    WORK.mkdir(parents=True, exist_ok=True)
    print(
        f"{len(os.sched_getaffinity(0))} cores, {options.connections} connections, "
        f"sink delay {options.delay_ms} ms, load average {os.getloadavg()[0]:.1f}",
        flush=True,
    )
    try:
        if options.only != "memory":
            _compare_speed(options)
        if options.only != "speed":
            _compare_memory(options)
    except BenchmarkError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _compare_speed(options: argparse.Namespace) -> None:
    trials: dict[str, list[Trial]] = {name: [] for name in options.senders}
    order = list(trials)
    for _ in range(options.rounds):
        for name in order:
            trials[name].append(_trial(name, options.size, options))
        order.append(order.pop(0))  # so that nobody always goes first
    print(f"\n{tables.table(trials.values())}\n", flush=True)
    if ours := trials.pop(_OURS, None):
        for theirs in trials.values():
            print(tables.speed_ratio(ours, theirs), flush=True)


def _compare_memory(options: argparse.Namespace) -> None:
    small, large = (_trial(_OURS, size, options) for size in sorted(options.memory_sizes))
    print(f"\n{tables.table([[small], [large]])}\n\n{tables.memory_ratio(small, large)}")


def _trial(sender: str, size: int, options: argparse.Namespace) -> Trial:
    trial = run_trial(sender, size, connections=options.connections, delay_ms=options.delay_ms)
    print(f"{sender}: {size:,} mails at {trial.mails_per_second:,.0f}/s", file=sys.stderr)
    return trial


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add, count = parser.add_argument, _at_least(1)
    add("--only", choices=["speed", "memory"], help="make one of the two comparisons")
    add("--senders", nargs="+", choices=senders.NAMES, default=senders.NAMES, help="for speed")
    add("--size", type=count, default=20_000, help="recipients, for speed")
    add("--rounds", type=count, default=3, help="trials of each sender, for speed")
    add("--memory-sizes", type=count, nargs=2, default=[20_000, 200_000], help="recipients")
    add("--delay-ms", type=_at_least(0), default=0, help="before the sink accepts each mail")
    add("--connections", type=count, default=64, help="the most that a sender may open")
    return parser


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"use {least} or more")
        return int(text)

    return integer


if __name__ == "__main__":
    main()
