"""The SMTP sink and its own log, which owes nothing to the ledger.

Each worker has a port of its own, so the log knows whose connection carried each mail.
"""

import contextlib
import random
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass

from support.smtp import CLOSE, STORE_THEN_CLOSE, SmtpServer

STAGES = ("rcpt", "data", "dot", "after-reply")
NOBODY = "nobody"
"""No mailbox that starts so exists."""

_STAMP = re.compile(rb"period (\S+) edition (\d+)")


@dataclass(eq=False)
class Handover:
    """One mail from the go-ahead for its message, which comes before its intent."""

    address: str
    connection: object
    began: float
    reached_dot: bool = False
    reply_lost: bool = False
    kept: bool = False
    period: str | None = None
    """Known only for a mail that was kept, as is its edition."""
    edition: int | None = None


class Sink:
    def __init__(self, seed, delay):
        self.delay = delay
        self.log = []
        self.deferred = Counter()
        self.storming = False
        self.replies_to_lose = []
        self.random = random.Random(f"{seed}/sink")


class Relay:
    """One port of the sink. The thread that serves a connection stands for that connection."""

    def __init__(self, sink):
        self.connections = []
        self._sink = sink
        self._under_way = {}
        self._reached = {stage: threading.Event() for stage in STAGES}
        self._server = SmtpServer(self._script).__enter__()
        self._server.mails = _Filing(self._keep)
        self.port = self._server.port

    @property
    def in_flight(self):
        """How many mails are between their RCPT and their final reply."""
        return sum(each.is_alive() for each in list(self._under_way))

    def wait_for(self, stage, timeout):
        self._reached[stage].clear()
        return self._reached[stage].wait(timeout)

    def close(self):
        """Call once the worker is gone. What it wrote before it went is still read."""
        for connection in self.connections:
            connection.join(30)
        self._server.__exit__()

    def _script(self, stage, address, _seen):
        sink, connection = self._sink, threading.current_thread()
        if stage == "connect":
            self.connections.append(connection)
        if stage not in STAGES:
            return None
        if stage == "rcpt":
            self._under_way[connection] = None
        if stage == "dot":
            self._under_way[connection].reached_dot = True
        self._reached[stage].set()
        if stage in ("rcpt", "dot"):
            time.sleep(sink.delay / 2)
        action = self._choose(stage, address, self._under_way[connection])
        if stage == "data" and not action:
            self._under_way[connection] = Handover(address, connection, time.monotonic())
            sink.log.append(self._under_way[connection])
        elif stage == "after-reply" or (action and stage != "dot"):
            del self._under_way[connection]
        return action

    def _choose(self, stage, address, handover):
        sink = self._sink
        if stage == "rcpt" and address.startswith(NOBODY):
            return "550 5.1.1 No such user"
        if stage == "dot":
            with contextlib.suppress(IndexError):
                is_kept = sink.replies_to_lose.pop()
                handover.reply_lost = True
                return STORE_THEN_CLOSE if is_kept else CLOSE
        if stage != "after-reply" and sink.storming and sink.random.random() < 0.4:
            sink.deferred[address] += 1
            return "451 4.3.0 Try later"
        return None

    def _keep(self, mail):
        handover = self._under_way[threading.current_thread()]
        period, edition = _STAMP.search(mail.raw).groups()
        handover.period, handover.edition, handover.kept = period.decode(), int(edition), True


class _Filing(list):
    """In place of the server's list of mails: hands each on, in its connection's thread."""

    def __init__(self, keep):
        self.append = keep
