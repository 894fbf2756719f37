"""Markdown to HTML, with no value ever read as Markdown.

The template is filled with each value sealed. What is left around the values is the mail's
outline, which many recipients share, so each outline is converted once.
"""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from mailcall.compose.markdown_layout import STYLES, page
from mailcall.compose.sandbox import Sandbox

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Halves of surrogate pairs, which stored data cannot hold.
_OPEN, _CLOSE = "\ud800", "\ud801"
_SEALED = re.compile(f"{_OPEN}([0-9a-fA-F]*){_CLOSE}")
_SLOT = re.compile(r"<!--0zqv(\d+)z-->|0zqv(\d+)z")
_BLOCK = re.compile(r"\s*<(?:!--|(?:table|div|p|ul|ol|h[1-6]|hr|style|center)\b)", re.IGNORECASE)
_STATEMENT_LINE = re.compile(
    r"^[ \t]*((?:(?:\{%(?![-+]?\s*(?:include|raw)\b)(?:(?!%\}).)*(?<!-)%\}|\{#(?:(?!#\}).)*#\})"
    r"[ \t]*)+)\r?\n",
    re.MULTILINE,
)
_MAX_CACHED_OUTLINE = 20_000


class MarkdownSandbox(Sandbox):
    def __init__(self, sources: Mapping[str, str]) -> None:
        super().__init__(sources, html=True)

    @staticmethod
    def print_html(value: Any) -> str:
        return f"{_OPEN}{_unsealed(Sandbox.print_html(value)).encode().hex()}{_CLOSE}"

    def preprocess(self, source: str, name: str | None = None, filename: str | None = None) -> str:
        """A line of statements leaves no empty line, which would end a table or loosen a list."""
        return _STATEMENT_LINE.sub(lambda found: found[1].rstrip() + "{#\n#}", source)


def to_html(filled: str) -> str:
    values: list[str] = []

    def slot(found: re.Match[str]) -> str:
        word = f"0zqv{len(values)}z"
        values.append(bytes.fromhex(found[1]).decode())
        if not _BLOCK.match(values[-1]):
            return word
        return f"<!--{word}-->"  # At the start of a line, Markdown puts no paragraph around this.

    outline = _SEALED.sub(slot, filled)
    convert = _cached_page if len(outline) < _MAX_CACHED_OUTLINE else _page
    return _SLOT.sub(lambda found: values[int(found[1] or found[2])], convert(outline))


def _unsealed(text: str) -> str:
    return _SEALED.sub(lambda found: bytes.fromhex(found[1]).decode(), text)


def _page(outline: str) -> str:
    parser = _parser()
    blocks = parser.parse(outline)
    for block in blocks:
        for token in (block, *(block.children or ())):
            if token.nesting >= 0 and token.tag in STYLES:
                token.attrSet("style", f"{STYLES[token.tag]}{token.attrGet('style') or ''}")
                token.attrSet("class", f"md-{token.tag}")
    return page(parser.renderer.render(blocks, parser.options, {}))


_cached_page = lru_cache(maxsize=256)(_page)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable(["table", "strikethrough"])
