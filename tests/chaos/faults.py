"""The faults of the machinery. Each tries once, and tells whether it really took effect."""

import re
import signal
import time

from chaos.sink import STAGES
from chaos.world import LEASE

_NO_ROOM = re.compile("No space left|disk is full|File too large|disk I/O error")


def kill(world, random):
    with world.worker_in_flight(random, random.choice(STAGES)) as worker:
        if worker:
            with world.cutting("kill", [worker]):
                code = worker.command.finish(0)
            if code is not None:
                world.violations.append(f"crash: {worker.command.name} ended by itself with {code}")
            world.replace(worker)
    return bool(worker)


def freeze(world, random):
    """It counts if the others work on past its lease, so that it wakes to claims that are gone."""
    with world.worker_in_flight(random, random.choice(STAGES)) as worker:
        if not worker:
            return False
        worker.command.signal(signal.SIGSTOP)
        try:
            time.sleep(LEASE * 1.5)
            handovers = len(world.sink.log)
            time.sleep(LEASE)
            others_went_on = len(world.sink.log) > handovers
        finally:
            worker.command.signal(signal.SIGCONT)
        time.sleep(0.5)  # Let it act on what it believes, before it is killed.
    world.effects["freezes during which no other worker sent"] += not others_went_on
    return others_went_on


def lost_replies(world, random):
    """The sink keeps some of these mails and not others, which no sender can tell apart."""
    waiting = world.sink.replies_to_lose
    waiting += [True, False, random.random() < 0.5]
    return _soon(lambda: not waiting)


def storm(world, random):
    sink, before = world.sink, world.sink.deferred.copy()
    sink.storming = True
    time.sleep(random.uniform(1, 2))
    sink.storming = False
    return sink.deferred.copy() != before


def dropped_messages(world, _random):
    dropped = _soon(lambda: world.stack.drop_messages(world.scope))
    world.effects["messages dropped"] += dropped
    return bool(dropped)


def duplicated_messages(world, _random):
    copied = _soon(lambda: world.stack.duplicate_messages(world.scope))
    world.effects["messages duplicated"] += copied
    return bool(copied)


def database_restart(world, random):
    """Two in three are crashes."""
    if not _soon(lambda: _mail_is_in_flight(world)):
        return False
    with world.cutting("outage"):
        world.stack.postgres.stop(random.choice(["immediate", "immediate", "fast"]))
        time.sleep(random.uniform(0, LEASE * 1.5))
        world.stack.postgres.start()
    return True


def broker_restart(world, _random):
    if not _soon(lambda: _mail_is_in_flight(world)):
        return False
    world.stack.broker.stop()
    world.stack.broker.start()
    return True


def full_disk(world, random):
    """It counts once a worker has logged a write that failed for want of room."""

    def complaints():
        return sum(len(_NO_ROOM.findall(command.stderr)) for command in list(world.commands))

    def pids():
        return [worker.command.pid for worker in world.workers]

    if not _soon(lambda: _mail_is_in_flight(world)):
        return False
    before = complaints()
    with world.cutting("outage"):
        with world.stack.full_disk(pids) as fill:
            felt = _soon(lambda: fill() or complaints() > before, seconds=8)
            time.sleep(random.uniform(0.5, LEASE * 1.5))
        world.stack.recover()
    return felt


def _mail_is_in_flight(world):
    return any(worker.relay.in_flight for worker in world.workers)


def _soon(condition, seconds=4):
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return result
