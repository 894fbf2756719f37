"""The examples in examples/triggers, each run with its own tools: `make test-integrations`."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import venv
from collections import Counter
from pathlib import Path

import pytest
from support.servers import LOOPBACK, free_port, is_listening, wait_until

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/triggers"
PEOPLE = ("ann", "bob", "cy")

NO_CALLS_HOME = {
    "DO_NOT_TRACK": "1",
    "SCARF_ANALYTICS": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
    "TEMPORAL_VERSION_CHECK_DISABLED": "1",
    "TRIGGER_TELEMETRY_DISABLED": "1",
}


class Example:
    """One example's folder, its environment under build/, and the programs that it starts."""

    def __init__(self, name, project, cleanup):
        self.folder = EXAMPLES / name
        self.home = ROOT / "build/integrations" / name
        self.variables = {
            **os.environ,
            **NO_CALLS_HOME,
            "PATH": os.pathsep.join(
                [str(self.home / "bin"), str(Path(sys.executable).parent), *os.get_exec_path()]
            ),
            "VIRTUAL_ENV": str(self.home),
            "PYTHONPATH": str(self.folder),
            "MAILCALL_PROJECT": str(project.path),
        }
        self._scratch = project.path.parent
        self._cleanup = cleanup

    def install(self, *, with_mailcall=False):
        """An environment is kept until what it was built from changes."""
        pins = self.folder / "requirements.txt"
        inputs = [pins, ROOT / "pyproject.toml"] if with_mailcall else [pins]
        wanted, built = "".join(map(Path.read_text, inputs)), self.home / "built-from"
        if built.exists() and built.read_text() == wanted:
            return
        venv.create(self.home, clear=True, symlinks=True, with_pip=True)
        installer = shlex.split(os.environ.get("INSTALLER", "pip install"))
        self.run(*installer, "-r", pins, *(["-e", ROOT] if with_mailcall else []))
        built.write_text(wanted)

    def start(self, *command):
        """Start a server, whose output is shown if the test fails."""
        process = subprocess.Popen(command, env=self.variables, cwd=self._scratch)
        self._cleanup.callback(_stop, process)

    def run(self, *command, check=True):
        ended = subprocess.run(
            command, env=self.variables, cwd=self._scratch, capture_output=True, text=True
        )
        assert not (check and ended.returncode), ended.stdout + ended.stderr
        return ended


def _stop(process):
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(20)
    process.kill()
    process.wait()


@pytest.fixture
def reports(project, smtp):
    """The examples' project, sending to the test's SMTP server."""
    shutil.copytree(
        EXAMPLES / "project",
        project.path,
        ignore=shutil.ignore_patterns(".mailcall", "outbox"),
        dirs_exist_ok=True,
    )
    settings = (project.path / "mailcall.toml").read_text()
    project.write("mailcall.toml", settings.replace("file://outbox", smtp.url))
    return project


@pytest.fixture
def example(reports):
    with contextlib.ExitStack() as cleanup:
        yield lambda name: Example(name, reports, cleanup)


@pytest.fixture
def service(reports):
    """A real `mailcall serve`. Gives the variables that the examples find it by."""
    token, port = reports.load().create_token("cron", scope="trigger").token, free_port()
    reports.start("serve", "--port", str(port))
    wait_until(lambda: is_listening(port), timeout=120)
    return {"MAILCALL_URL": f"http://{LOOPBACK}:{port}", "MAILCALL_TOKEN": token}


@pytest.fixture
def expect_one_mail_each(reports, smtp):
    """Wait until the ledger has no work left, then count what the server really received."""
    ledger = reports.load()

    def expect(*periods):
        wait_until(lambda: all(run.state == "done" for run in ledger.runs()), timeout=120)
        assert sorted(run.period for run in ledger.runs()) == sorted(periods)
        assert Counter((mail.recipient, mail.message["Subject"]) for mail in smtp.mails) == {
            (f"{person}@example.com", f"Your report for {period}"): 1
            for person in PEOPLE
            for period in periods
        }

    return expect
