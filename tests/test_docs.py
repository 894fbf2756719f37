"""The manual stays in step with the product."""

import re
from pathlib import Path

import pytest

from mailcall import Reason

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_reason_code_is_explained():
    table = (ROOT / "docs/guarantees.md").read_text("utf-8").partition("## Reason codes")[2]
    assert set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == set(Reason)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:|#|\{)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
