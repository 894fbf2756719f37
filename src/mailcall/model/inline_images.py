"""A mail's HTML as a browser can show it."""

import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import unquote

from mailcall.model.results import AttachedFile

_CID_URL = re.compile(r"""cid:([^\s"'<>)]+)""")


def with_images(html: str, files: Iterable[AttachedFile]) -> str:
    """Replace each `cid:` URL by a `data:` URL."""
    images = {
        file.content_id: f"data:{file.content_type};base64,{b64encode(file.data).decode()}"
        for file in files
        if file.content_id
    }
    return _CID_URL.sub(lambda url: images.get(unquote(url[1]), url[0]), html)
