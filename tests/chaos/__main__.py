"""`make chaos`: see docs/chaos.md."""

import argparse
import contextlib
import secrets
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from chaos import trial
from chaos.stacks import PostgresStack, SqliteStack
from support.rabbitmq import RabbitMq


def parse_options():
    kinds = [kind.__name__ for kind in (*trial.FAULTS, *trial.SERVER_FAULTS, *trial.ACTIONS)]
    parser = argparse.ArgumentParser("make chaos ARGS=", description="See docs/chaos.md.")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--ledger", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--kills", type=int, default=100, help="with mail in flight")
    parser.add_argument("--rounds", type=int, default=3, help="of every other fault")
    parser.add_argument("--only", nargs="+", choices=kinds, default=(), metavar="FAULT")
    parser.add_argument("--limit", type=float, default=900, help="seconds of faults at most")
    parser.add_argument("--no-mount", action="store_true", help="keep the ledger off a tmpfs")
    parser.add_argument("--remove-fence", action="store_true", help="the run must then fail")
    return parser.parse_args()


def open_stack(options, folder, cleanup):
    if options.ledger == "sqlite":
        return SqliteStack(folder, cleanup, mount=not options.no_mount)
    (folder / "rabbitmq").mkdir()
    broker = cleanup.enter_context(RabbitMq(folder / "rabbitmq"))
    broker.start()
    return PostgresStack(folder, cleanup, broker, mount=not options.no_mount)


def main():
    options, began = parse_options(), time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    plan = trial.Plan(
        seed=options.seed,
        kills=options.kills,
        rounds=options.rounds,
        limit=options.limit,
        only=tuple(options.only),
        fence=not options.remove_fence,
    )
    folder = Path(tempfile.mkdtemp(prefix="mailcall-chaos-"))
    print(f"Seed {plan.seed}. The logs are in {folder}, and stay if the run fails.", flush=True)
    with contextlib.ExitStack() as cleanup:
        stack = open_stack(options, folder, cleanup)
        print(f"{stack.name}. The full disk is {stack.disk}.", flush=True)
        result = trial.run(plan, stack, folder)
    print(f"{result} in {time.monotonic() - began:.0f} s, with seed {plan.seed}")
    if result.violations:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
