"""A throwaway RabbitMQ on loopback. It boots slowly, so its tests share one pytest worker."""

import contextlib
import os
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
from support.servers import LOOPBACK, free_port, is_listening, require, wait_until

ONE_RABBITMQ = pytest.mark.xdist_group("rabbitmq")


class RabbitMq:
    def __init__(self, folder):
        # The one on Debian's PATH is a wrapper that switches to the system's user and folders.
        self._program = require("rabbitmq-server", Path("/usr/lib/rabbitmq/bin"))
        self._folder = folder
        self._process = None
        self.port, self._epmd_port, distribution_port = free_port(), free_port(), free_port()
        self.password = uuid.uuid4().hex
        self.url = f"amqp://mailcall:{self.password}@{LOOPBACK}:{self.port}/"
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {LOOPBACK}:{self.port}\n"
            f"distribution.listener.interface = {LOOPBACK}\n"
            f"default_user = mailcall\ndefault_pass = {self.password}\n"
        )
        self._environment = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(self._epmd_port),
            "RABBITMQ_NODENAME": "mailcall@localhost",
            "RABBITMQ_DIST_PORT": str(distribution_port),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "absent"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "absent.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} "
                "+S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none"
            ),
        }

    def __enter__(self):
        # Erlang would otherwise start an epmd that outlives the tests.
        self._epmd = subprocess.Popen([require("epmd")], env=self._environment)
        wait_until(lambda: is_listening(self._epmd_port))
        return self

    def __exit__(self, *_):
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._epmd.kill()
        self._epmd.wait()

    def start(self):
        output = self._folder / "output"
        with output.open("w") as file:
            self._process = subprocess.Popen(
                [self._program],
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                process_group=0,
            )
        wait_until(lambda: self._process.poll() is not None or is_listening(self.port), timeout=150)
        assert self._process.poll() is None, output.read_text()

    def stop(self):
        self._process.terminate()
        self._process.wait()


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq")) as server:
        server.start()
        yield server
