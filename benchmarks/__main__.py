"""Measure Mailcall against its peers and its targets."""

import argparse
import os
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import senders, startup, tables
from benchmarks.plan import PARTS, Plan
from benchmarks.processes import WORK, BenchmarkError
from benchmarks.results import Results


def main() -> None:
    options = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop the servers, as on Ctrl-C
    WORK.mkdir(parents=True, exist_ok=True)
    path = options.redraw or options.results
    try:
        results = Results.load(path) if options.redraw else _measure(options)
    except BenchmarkError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    print("", *tables.paragraphs(results), sep="\n\n")

    from benchmarks import plot  # Matplotlib is slow to load.

    plot.draw(results, options.plot or path.with_suffix(".png"))


def _measure(options: argparse.Namespace) -> Results:
    results = _results_so_far(options)
    print(
        f"{results.cores} cores, {results.connections} connections, {results.size:,} recipients, "
        f"load average {os.getloadavg()[0]:.1f}. Results go to {options.results}.",
        file=sys.stderr,
    )
    startup.compile_mailcall()
    plan = Plan(results, options.results, options.peers, options.rounds)
    for part in options.only:
        getattr(plan, part)()
    return results


def _results_so_far(options: argparse.Namespace) -> Results:
    results = Results(
        cores=len(os.sched_getaffinity(0)),
        size=options.size,
        connections=options.connections,
        delay_ms=options.delay_ms,
        scale_sizes=sorted(options.scale_sizes),
    )
    if options.results.exists():
        earlier = Results.load(options.results)
        results.startup, results.trials = earlier.startup, earlier.trials
        if results != earlier:
            raise BenchmarkError(
                f"{options.results} was measured with other sizes, connections, delay or cores. "
                "Repeat its options, or name a new file."
            )
    options.results.parent.mkdir(parents=True, exist_ok=True)
    return results


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    fresh = WORK / f"results-{datetime.now(UTC):%Y%m%d-%H%M%S}.json"
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to measure")
    add("--peers", nargs="*", choices=senders.PEERS, default=senders.PEERS, help="for speed, delay")
    add("--size", type=count, default=20_000, help="recipients, except for scale")
    add("--rounds", type=count, default=3, help="for speed: of Mailcall and the two fastest peers")
    add("--scale-sizes", type=count, nargs=2, default=[100_000, 1_000_000], help="recipients")
    add("--delay-ms", type=count, default=50, help="for delay: before the sink accepts each mail")
    add("--connections", type=count, default=64, help="the most that a sender may open")
    add("--results", type=Path, default=fresh, help="a JSON file to write, or to continue")
    add("--redraw", type=Path, metavar="RESULTS", help="show saved results, and measure nothing")
    add("--plot", type=Path, help="a .png or .svg file to write, if not beside the results")
    return parser


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("use 1 or more")
    return int(text)


if __name__ == "__main__":
    main()
