"""A throwaway Redis on loopback."""

import subprocess
import uuid

import pytest
from support.servers import LOOPBACK, free_port, is_listening, require, wait_until


class Redis:
    def __init__(self, folder):
        self._program = require("redis-server")
        self._folder = folder
        self._process = None
        self.port = free_port()
        self.password = uuid.uuid4().hex
        self.url = f"redis://:{self.password}@{LOOPBACK}:{self.port}/0"

    def start(self):
        settings = {
            "bind": LOOPBACK,
            "port": self.port,
            "requirepass": self.password,
            "appendonly": "yes",
            "save": "",
            "logfile": "server.log",
        }
        arguments = [part for key, value in settings.items() for part in (f"--{key}", str(value))]
        self._process = subprocess.Popen([self._program, *arguments], cwd=self._folder)
        wait_until(lambda: is_listening(self.port))

    def stop(self):
        self._process.terminate()
        self._process.wait()


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis"))
    server.start()
    yield server
    server.stop()
