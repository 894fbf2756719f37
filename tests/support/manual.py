"""The manual's Markdown, and a reader who follows a page in a real shell."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

from markdown_it import MarkdownIt
from typer.testing import CliRunner

from mailcall.cli import app

ROOT = Path(__file__).parents[2]

# What differs from one reader's screen to the next: instants and weeks.
_VARYING = re.compile(r"\d{4}-(?:W\d\d|\d\d-\d\dT[\d:.]+Z)")


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str
    lead: str
    """The paragraph before it."""

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    @property
    def file_name(self):
        """The file that it is to be saved as: its paragraph ends in "`name.ext`:"."""
        found = re.search(r"`(\w+\.\w+)`:$", self.lead)
        return found and found[1]

    @property
    def session(self):
        """Each command of a `console` block, with the output shown for it."""
        steps = re.split(r"^[$#] ", self.text, flags=re.MULTILINE)[1:]
        return [tuple(step.split("\n", 1)) for step in steps]


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def _spans(page, kind):
    return [span for token in _tokens(page) for span in token.children or () if span.type == kind]


def blocks(page):
    lead = ""
    for token in _tokens(page):
        if token.type == "inline":
            lead = token.content
        elif token.type == "fence":
            yield Block(page, token.map[0] + 1, token.info, token.content, lead)
            lead = ""


def code_spans(page):
    return [span.content for span in _spans(page, "code_inline")]


def links(page):
    images = [span.attrs["src"] for span in _spans(page, "image")]
    return images + [span.attrs["href"] for span in _spans(page, "link_open")]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = _tokens(page)
    titles = [tokens[i + 1].content for i, each in enumerate(tokens) if each.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def looks_like(shown, output):
    """Whether `output` is what the page shows, where `...` stands for anything."""
    shown, output = (_VARYING.sub("WHEN", text).strip() for text in (shown, output))
    return bool(re.fullmatch(".*".join(map(re.escape, shown.split("..."))), output, re.DOTALL))


class Shell:
    """Bash, whose folder and variables last from one command to the next."""

    def __init__(self, home, **variables):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.folder = home
        self.variables = {**os.environ, "HOME": str(home), "PATH": path, **variables}
        self._state = home / ".state"

    def run(self, command):
        """Give all that it prints. It must succeed."""
        words = shlex.split(command, comments=True)
        if words[0] == "mailcall" and "&&" not in words:
            return self._run_mailcall(words[1:])
        script = f"{{\n{command}\n}} && env -0 > {shlex.quote(str(self._state))}"
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert done.returncode == 0, f"$ {command}\n{done.stdout}"
        entries = self._state.read_text("utf-8").rstrip("\0").split("\0")
        self.variables = dict(entry.split("=", 1) for entry in entries)
        self.folder = Path(self.variables["PWD"])
        return done.stdout

    def _run_mailcall(self, arguments):
        """In this process, since starting a dozen more would take most of the test's time."""
        with chdir(self.folder), mock.patch("signal.signal"):
            done = CliRunner().invoke(app, arguments, env=self.variables, catch_exceptions=False)
        assert done.exit_code == 0, f"$ mailcall {shlex.join(arguments)}\n{done.output}"
        return done.output
