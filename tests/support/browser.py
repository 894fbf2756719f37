"""Headless Chromium, from PATH. Its pages reach nothing but loopback.

While it is open, Playwright's event loop occupies the test's thread. So a module that uses it
calls `Project.run` and `Project.work` in another.
"""

import pytest
from playwright.sync_api import expect, sync_playwright
from support.servers import LOOPBACK, require

_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
    "--no-proxy-server",
]


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_ARGUMENTS) as launched,
    ):
        yield launched


@pytest.fixture
def page(browser):
    """A tab without cookies. A script's error, or a breach of the page's policy, fails the test."""
    faults = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        yield tab
    assert faults == []
