"""A daily report on a stopped clock, steered through `Project` in the test's own process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.clock import FakeClock
from support.projects import PERIOD, REPORT

ANN, BOB, CY = "ann@example.com", "bob@example.com", "cy@example.com"
NEXT = "2025-03-04"
NEXT_IS_DUE = "2025-03-05T09:00:00Z"


class Desk:
    def __init__(self, project, smtp):
        self.clock = FakeClock("2025-03-04T09:00:30Z")
        self._project = project
        self._smtp = smtp

    def __call__(self, method, *arguments, period=PERIOD, **options):
        """Call a method of `Project` for the report, with the settings as they are now."""
        with self._load() as project:
            result = getattr(project, method)(REPORT, *arguments, period=period, **options)
            return list(result) if method == "deliveries" else result

    def work(self):
        with self._load() as project:
            project.tick()
            project.work(drain=True)

    def build(self):
        """Leave the period built and unsent. It goes out with `run --now`."""
        self("reschedule", to=self.clock().replace(hour=12))
        assert self("run").state == "scheduled"

    def counts(self, period=PERIOD):
        """The states that have any deliveries. Every look also proves that the run balances."""
        status = self("status", period=period)
        assert sum(status.counts.values()) == status.total
        return {str(state): count for state, count in status.counts.items() if count}

    def reasons(self, period=PERIOD):
        found = self("deliveries", period=period)
        return {each.recipient: each.reason for each in found if each.reason}

    def bodies(self):
        return [(m.recipient, m.message.get_content().strip()) for m in self._smtp.mails]

    @contextmanager
    def in_flight(self, stage, reply=None):
        """Run the period, with Bob's first mail stalled at a stage until the block ends."""
        self._project.configure(mailer={"connections": 1})
        arrived, released = threading.Event(), threading.Event()

        def script(*step):
            if step == (stage, BOB, 1):
                arrived.set()
                released.wait()
                return reply
            return None

        self._smtp.script = script
        with ThreadPoolExecutor() as pool:
            running = pool.submit(self, "run")
            try:
                assert arrived.wait(30)
                yield
            finally:
                released.set()
            running.result()

    def _load(self):
        return self._project.load(self.clock)


@pytest.fixture
def desk(project, smtp, database_url):
    project.configure(database=database_url, mailer={"url": smtp.url}, worker={"wait": "0s"})
    desk = Desk(project, smtp)
    # The scheduler sends only what falls due after it first saw the report.
    project.load(desk.clock).tick()
    return desk
