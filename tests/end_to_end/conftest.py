"""One period of a daily report, sent to a scripted SMTP server."""

import contextlib
from pathlib import Path

import pytest
import sqlalchemy as sa
from support.projects import PERIOD, REPORT

import mailcall

FAULTS = Path(__file__).with_name("faults.py")


class Daily:
    def __init__(self, project):
        self._project = project

    def start(self, *, period=PERIOD, fault=None):
        """Start `mailcall run` as a process, with one of faults.py planted in it if asked."""
        options = {"program": (FAULTS, fault)} if fault else {}
        return self._project.start("run", REPORT, "--period", period, "--json", **options)

    def command(self, name, *arguments, code=None):
        return self._project.cli(name, REPORT, "--period", PERIOD, *arguments, code=code)

    def run(self, *, period=PERIOD, clock=None):
        """Run in this process, which is quicker."""
        with self._load(clock) as project:
            return project.run(REPORT, period=period)

    def status(self):
        with self._load() as project:
            return project.status(REPORT, period=PERIOD)

    def counts(self):
        """The states that have any deliveries. Every look also proves that the run balances."""
        status = self.status()
        assert sum(status.counts.values()) == status.total
        return {str(state): count for state, count in status.counts.items() if count}

    def deliveries(self):
        with self._load() as project:
            return {each.recipient: each for each in project.deliveries(REPORT, period=PERIOD)}

    def addresses(self, state):
        return {each.email for each in self.deliveries().values() if each.state == state}

    def explain(self, who):
        with self._load() as project:
            (explanation,) = project.explain(who)
        return explanation

    @contextlib.contextmanager
    def ledger(self):
        """A plain connection to the ledger's database, which commits each statement."""
        default = f"sqlite:///{self._project.path}/.mailcall/ledger.db"
        url = self._project.settings.get("database", default)
        engine = sa.create_engine(
            url.replace("postgresql:", "postgresql+psycopg:"),
            poolclass=sa.NullPool,
            isolation_level="AUTOCOMMIT",
        )
        with engine.connect() as connection:
            yield connection

    def _load(self, clock=None):
        return mailcall.Project.load(self._project.path, clock=clock)


@pytest.fixture
def daily(project, smtp):
    project.configure(mailer={"url": smtp.url})
    return Daily(project)


@pytest.fixture
def on_each_database(project, database_url):
    """Run the test on SQLite and on PostgreSQL, with leases that soon run out."""
    project.configure(database=database_url, worker={"lease": "1s"})
