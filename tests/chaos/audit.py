"""The verdict: the ledger held against the sink's log, and against what was done to the workers."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from chaos.sink import NOBODY


@dataclass
class Order:
    """An operator's command. Without a period or an address, it is about all of them."""

    verb: str
    period: str | None = None
    address: str | None = None
    edition: int | None = None
    returned: float | None = None
    """None if it was killed or refused, and so may or may not have had its effect."""

    def covers(self, period, address):
        return self.period in (None, period) and self.address in (None, address)


@dataclass(eq=False)
class Cut:
    """The connections that one worker had open when it was killed, or when the ledger failed."""

    cause: str
    connections: set


@dataclass
class Evidence:
    everyone: list
    connections_each: int
    handovers: list
    deferred: Counter
    periods: set = field(default_factory=set)
    orders: list = field(default_factory=list)
    cuts: list = field(default_factory=list)
    ledger: dict = field(default_factory=dict)
    """The state and reason of each delivery, by period and address."""

    @property
    def mails(self):
        return [handover for handover in self.handovers if handover.kept]


def violations(evidence):
    yield from _against_the_sink(evidence)
    yield from _against_the_orders(evidence)
    for (period, address), cause in explain_unknowns(evidence).items():
        if cause is None:
            yield f"excess unknown: {period} {address}"


def _against_the_sink(evidence):
    received = Counter((mail.period, mail.address) for mail in evidence.mails)
    expected = {(period, address) for period in evidence.periods for address in evidence.everyone}
    for key in sorted(expected | set(received)):
        state, reason = evidence.ledger.get(key, (None, None))
        about = f"{' '.join(key)} has {received[key]} mails, and is {state} ({reason})"
        if received[key] > 1:
            yield f"duplicate: {about}"
        if received[key]:
            if state not in ("sent", "unknown"):
                yield f"unrecorded mail: {about}"
        elif not _is_true_reason(evidence, key, state, reason):
            yield f"omission: {about}"


def _is_true_reason(evidence, key, state, reason):
    _, address = key
    match state, reason:
        case "unknown", _:
            return True
        case "cancelled", "operator":
            return any(each.verb == "cancel" and each.covers(*key) for each in evidence.orders)
        case "cancelled" | "suppressed", "erased":
            return any(each.verb == "erase" and each.covers(*key) for each in evidence.orders)
        case ("failed", "bad_mailbox") | ("suppressed", "hard_bounce"):
            return address.startswith(NOBODY)
        case "failed", "attempts_spent":
            return evidence.deferred[address] > 1
    return False


def _against_the_orders(evidence):
    returned = [order for order in evidence.orders if order.returned is not None]
    for mail in evidence.mails:
        for order in returned:
            is_later = mail.began > order.returned and order.covers(mail.period, mail.address)
            if is_later and (order.verb != "revise" or mail.edition < order.edition):
                yield f"sent despite {order.verb}: {mail.period} {mail.address}"


def explain_unknowns(evidence):
    """Give each unknown a cause of its own: "lost reply", that of a `Cut`, or None.

    A lost reply excuses its own mail. A cut excuses one mail on each of its connections, and only
    one that no later dot followed there. Since a mail may have been tried more than once, and the
    sink learns its period only if it keeps it, this is a matching.
    """
    excuses = _excuses_by_address(evidence)
    holders = {}

    def place(key, tried):
        period, address = key
        for handover, excuse in excuses[address]:
            if handover.period in (None, period) and excuse not in tried:
                tried.add(excuse)
                if excuse not in holders or place(holders[excuse], tried):
                    holders[excuse] = key
                    return True
        return False

    causes = {key: None for key, (state, _) in evidence.ledger.items() if state == "unknown"}
    for key in causes:
        place(key, set())
    spent = Counter()
    for (cut, _), key in holders.items():
        spent[cut] += 1
        if cut is None:
            causes[key] = "lost reply"
        elif spent[cut] <= evidence.connections_each:
            causes[key] = cut.cause
    return causes


def _excuses_by_address(evidence):
    kills_last = sorted(evidence.cuts, key=lambda cut: cut.cause == "kill")
    last_cut = {connection: cut for cut in kills_last for connection in cut.connections}
    excuses, passed_a_dot = defaultdict(list), set()
    for handover in reversed(evidence.handovers):
        connection = handover.connection
        if handover.reply_lost:
            excuses[handover.address].insert(0, (handover, (None, handover)))
        elif connection in last_cut and connection not in passed_a_dot:
            excuses[handover.address].append((handover, (last_cut[connection], connection)))
        if handover.reached_dot:
            passed_a_dot.add(connection)
    return excuses
