"""One chaos run: kills, other faults and an operator all at once, then calm, then the verdict."""

import contextlib
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from chaos import actions, audit, faults
from chaos.commands import remove_the_fence
from chaos.world import World
from support.projects import REPORT

from mailcall.model.errors import LedgerError

FAULTS = (
    faults.freeze,
    faults.lost_replies,
    faults.storm,
    faults.dropped_messages,
    faults.duplicated_messages,
    faults.full_disk,
)
SERVER_FAULTS = (faults.database_restart, faults.broker_restart)
ACTIONS = (
    actions.cancel_person,
    actions.cancel_run,
    actions.revise,
    actions.erase,
    actions.killed_cancel,
    actions.killed_revise,
    actions.killed_erase,
)

_SECONDS_TO_SETTLE = 120


@dataclass(frozen=True)
class Plan:
    seed: int
    kills: int
    rounds: int
    """How often every other fault must take effect."""
    limit: float
    """The seconds after which no more faults are tried."""
    only: tuple = ()
    """The names of the other faults, if not all."""
    fence: bool = True


@dataclass(frozen=True)
class Result:
    effects: Counter
    states: Counter
    unknowns: Counter
    mails: int
    violations: list

    def __str__(self):
        tables = {
            "Took effect": self.effects,
            f"Deliveries, against {self.mails:,} mails in the sink": self.states,
            "Unknown, by cause": self.unknowns,
            "Violations": Counter(each.partition(":")[0] for each in self.violations),
        }
        lines = []
        for title, counts in tables.items():
            lines += [title] if counts else []
            lines += [f"{counts[name]:>9,}  {name.replace('_', ' ')}" for name in sorted(counts)]
        return "\n".join([*lines, *self.violations[:20], "FAILED" if self.violations else "PASSED"])


def run(plan, stack, folder):
    with contextlib.ExitStack() as cleanup:
        plant = None if plan.fence else remove_the_fence
        world = World(stack, folder, cleanup, seed=plan.seed, plant=plant)
        _upset(world, plan)
        world.note("calm")
        _settle(world)
        world.note("settled")
        _stop_workers(world)
        _read_ledger(world)
        world.note("stopped")
    evidence = world.evidence
    return Result(
        effects=world.effects,
        states=Counter(state for state, _ in evidence.ledger.values()),
        unknowns=Counter(cause or "none" for cause in audit.explain_unknowns(evidence).values()),
        mails=len(evidence.mails),
        violations=[*audit.violations(evidence), *world.violations],
    )


def _upset(world, plan):
    def rounds_of(kinds):
        chosen = [kind for kind in kinds if not plan.only or kind.__name__ in plan.only]
        again = [kind for kind in chosen if kind is not faults.broker_restart]  # It boots slowly.
        return [list(again if number else chosen) for number in range(plan.rounds)]

    machinery = FAULTS + (SERVER_FAULTS if world.stack.has_servers else ())
    # Each with its longest pause, which in a long run makes all three last about as long.
    lanes = {
        "kills": ([[faults.kill] for _ in range(plan.kills)], 3),
        "machinery": (rounds_of(machinery), 2),
        "operator": (rounds_of(ACTIONS), 2 if plan.rounds == 1 else 6),
    }
    over, deadline = threading.Event(), time.monotonic() + plan.limit
    with ThreadPoolExecutor(len(lanes)) as threads:
        playing = [
            threads.submit(_play, world, random.Random(f"{plan.seed}/{name}"), *lane, over)
            for name, lane in lanes.items()
        ]
        try:
            while time.monotonic() < deadline and not all(each.done() for each in playing):
                if any(each.done() and each.exception() for each in playing):
                    break
                world.supply_work()
                time.sleep(0.5)
        finally:
            over.set()
    missed = Counter(kind.__name__ for each in playing for kind in each.result())
    world.violations += [f"out of time: {name} is {n} short" for name, n in missed.items()]


def _play(world, dice, rounds, longest_pause, over):
    """Try each fault until it has taken effect. Give those that there was no time for."""
    for kinds in rounds:
        dice.shuffle(kinds)
    waiting = [(kind, random.Random(dice.random())) for kinds in rounds for kind in kinds]
    pause = 0
    while waiting and not over.wait(pause):
        kind, its_dice = waiting[0]
        took_effect = False
        with contextlib.suppress(LedgerError):  # An operator cannot look during an outage.
            took_effect = kind(world, its_dice)
        world.effects[kind.__name__] += took_effect
        pause = its_dice.uniform(0, longest_pause) if took_effect else 0.2
        if took_effect:
            world.note(kind.__name__)
            del waiting[0]
    return [kind for kind, _ in waiting]


def _settle(world):
    """With no help from anybody, every run and every erasure must end."""

    def unfinished():
        erasures = world.stack.execute("select id from erasures where completed_at is null")
        return [f"erasure {id_}" for (id_,) in erasures] + [
            f"{run.period} is {run.state}"
            for run in world.runs()
            if run.state not in ("done", "cancelled") or run.finished_at is None
        ]

    world.sink.delay = 0
    deadline = time.monotonic() + _SECONDS_TO_SETTLE
    while (left := unfinished()) and time.monotonic() < deadline:
        time.sleep(0.5)
    world.violations += [f"stuck: {each}" for each in left]


def _stop_workers(world):
    for worker in world.workers:
        deadline = time.monotonic() + 30  # The newest may not be listening for signals yet.
        while '"started"' not in worker.command.stderr and time.monotonic() < deadline:
            time.sleep(0.1)
        worker.command.signal(signal.SIGTERM)
    for worker in world.workers:
        if (code := worker.command.finish(60)) != 0:
            world.violations.append(f"crash: {worker.command.name} ended with {code}")
    for command in world.commands:
        if "Traceback (most recent call last)" in command.stderr:
            world.violations.append(f"crash: {command.name} printed a traceback")
        if any(secret in command.stderr for secret in world.stack.secrets):
            world.violations.append(f"leak: {command.name} logged a password")


def _read_ledger(world):
    """An erased person's rows have no address, but `explain` still finds them."""
    evidence, project = world.evidence, world.project
    erasures = [order for order in evidence.orders if order.verb == "erase"]
    found = [(p, each) for p in evidence.periods for each in project.deliveries(REPORT, period=p)]
    rows = [(period, each.email, each) for period, each in found if each.email]
    for order in erasures:
        theirs = project.explain(order.address)
        rows += [(each.period, order.address, each) for each in theirs]
        if order.returned and any(each.email for each in theirs):
            world.violations.append(f"not erased: {order.address}")
    for period, address, delivery in rows:
        evidence.ledger[period, address] = (delivery.state, delivery.reason)
