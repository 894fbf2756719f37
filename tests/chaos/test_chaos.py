"""Short chaos runs, and proof that their verdict can be a failure."""

import contextlib
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from chaos import audit, trial
from chaos.audit import Cut, Evidence, Order
from chaos.sink import Handover
from chaos.stacks import PostgresStack, SqliteStack
from support.rabbitmq import ONE_RABBITMQ


def play(plan, open_stack, *arguments):
    # Not under pytest's own folder, which PostgreSQL's user may not enter.
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as cleanup:
        stack = open_stack(Path(name), cleanup, *arguments, mount=True)
        result = trial.run(plan, stack, Path(name))
    print(result)
    return result


@ONE_RABBITMQ
@pytest.mark.timeout(900)
def test_the_promise_holds_through_every_kind_of_fault(rabbitmq):
    result = play(trial.Plan(seed=1, kills=8, rounds=1, limit=400), PostgresStack, rabbitmq)

    assert result.violations == []
    assert result.effects["kill"] == 8
    for kind in (*trial.FAULTS, *trial.SERVER_FAULTS, *trial.ACTIONS):
        assert result.effects[kind.__name__] == 1


@pytest.mark.timeout(400)
def test_without_the_fence_a_frozen_worker_is_caught_sending_duplicates():
    plan = trial.Plan(seed=1, kills=0, rounds=1, limit=120, only=("freeze",), fence=False)

    assert "duplicate" in kinds_of(play(plan, SqliteStack).violations)


SENT, UNKNOWN = ("sent", None), ("unknown", "worker_lost")


def mail(address, connection=1, **changes):
    facts = {"began": 5, "reached_dot": True, "kept": True, "period": "P", "edition": 1}
    return Handover(address, connection, **facts | changes)


def kinds_of(violations):
    return {violation.partition(":")[0] for violation in violations}


def verdict(ledger, handovers, **more):
    ledger = {("P", address): entry for address, entry in ledger.items() if entry}
    everyone = sorted({"ann", *(address for _, address in ledger)})
    evidence = Evidence(everyone, 2, handovers, Counter(), {"P"}, ledger=ledger, **more)
    return kinds_of(audit.violations(evidence))


@pytest.mark.parametrize(
    ("entry", "mails", "expected"),
    [
        (SENT, 1, set()),
        (SENT, 2, {"duplicate"}),
        (SENT, 0, {"omission"}),
        (None, 0, {"omission"}),
        (("pending", None), 0, {"omission"}),
        (("cancelled", "operator"), 0, {"omission"}),
        (("suppressed", "erased"), 0, {"omission"}),
        (("failed", "bad_mailbox"), 0, {"omission"}),
        (("failed", "attempts_spent"), 1, {"unrecorded mail"}),
        (UNKNOWN, 1, {"excess unknown"}),
    ],
)
def test_the_ledger_must_agree_with_the_sink(entry, mails, expected):
    assert verdict({"ann": entry}, [mail("ann") for _ in range(mails)]) == expected


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (Order("cancel", "P", returned=4), {"sent despite cancel"}),
        (Order("erase", address="ann", returned=4), {"sent despite erase"}),
        (Order("revise", "P", edition=2, returned=4), {"sent despite revise"}),
        (Order("revise", "P", edition=1, returned=4), set()),
        (Order("cancel", "P", returned=6), set()),
        (Order("cancel", "P", "bob", returned=4), set()),
        (Order("cancel", "P"), set()),
    ],
)
def test_an_order_binds_the_mails_that_begin_after_it_has_returned(order, expected):
    assert verdict({"ann": SENT}, [mail("ann")], orders=[order]) == expected


@pytest.mark.parametrize(
    ("handovers", "is_excused"),
    [
        ([mail("ann", 1), mail("bob", 2)], True),
        ([mail("ann", 1), mail("bob", 9, reply_lost=True)], True),
        ([mail("ann", 1), mail("bob", 9)], False),
        ([mail("ann", 1), mail("bob", 1, reached_dot=False, kept=False)], False),
        ([mail("ann", 1), mail("bob", 2), mail("cy", 3)], False),
    ],
)
def test_a_kill_excuses_one_unknown_on_each_of_the_workers_connections(handovers, is_excused):
    ledger = {handover.address: UNKNOWN for handover in handovers}

    found = verdict(ledger, handovers, cuts=[Cut("kill", {1, 2, 3})])

    assert found == (set() if is_excused else {"excess unknown"})


def test_a_kill_does_not_excuse_a_mail_that_its_connection_had_moved_on_from():
    handovers, cuts = [mail("ann"), mail("bob")], [Cut("kill", {1})]

    assert verdict({"ann": UNKNOWN, "bob": SENT}, handovers, cuts=cuts) == {"excess unknown"}
