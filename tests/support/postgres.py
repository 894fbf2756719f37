"""A throwaway PostgreSQL cluster on loopback, and fixtures for a fresh database."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from support.servers import LOOPBACK, free_port, require


class Postgres:
    def __init__(self, folder: Path, *, fsync: bool = True):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs = require("initdb", *debian).resolve().parent
        self._folder = folder
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self.port = free_port()
        self._run("initdb", "-U", "mailcall", "-A", "trust", "-E", "UTF8", "--locale=C", "-N")
        with (folder / "data/postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '{LOOPBACK}'\n"
                f"port = {self.port}\n"
                "unix_socket_directories = ''\n"
                f"fsync = {fsync}\n"
            )

    @property
    def running(self) -> bool:
        return (self._folder / "data/postmaster.pid").exists()

    def start(self) -> None:
        self._run("pg_ctl", "start", "--wait", "--log", "server.log")

    def stop(self, mode: str = "fast") -> None:
        """Drop every connection and stop. The mode "immediate" is a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def url(self, database: str) -> str:
        return f"postgresql://mailcall@{LOOPBACK}:{self.port}/{database}"

    @contextmanager
    def fresh_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"create database {name}")
        try:
            yield self.url(name)
        finally:
            if not self.running:
                self.start()
            self._execute(f"drop database {name} with (force)")

    def _execute(self, statement: str) -> None:
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self._programs / program, "-D", self._folder / "data", *arguments],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{program} failed:\n{done.stdout}{done.stderr}"


@pytest.fixture(scope="session")
def postgres():
    # Not under pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="mailcall-postgres-") as folder:
        cluster = Postgres(Path(folder), fsync=False)  # Tests crash it, but never the machine.
        cluster.start()
        yield cluster
        if cluster.running:
            cluster.stop("immediate")


@pytest.fixture
def postgres_url(postgres):
    with postgres.fresh_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'ledger.db'}"
    return request.getfixturevalue("postgres_url")
