"""The files of a version's mails, and the body that holds them."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jinja2 import Environment

from mailcall.compose.content import Content
from mailcall.compose.files import file_entity, tidy
from mailcall.compose.filling import fill
from mailcall.compose.inline import inline_image, show
from mailcall.compose.mime import base64_lines, multipart_entity, text_entity
from mailcall.model.errors import TooLargeError
from mailcall.model.mail import MAX_ATTACHMENT_BYTES, MAX_MESSAGE_BYTES, Attachment

_MAX_FILLED_NAME = 4000


def image_function(images: Mapping[str, bytes]) -> Callable[[str], str]:
    """Make the templates' `image`."""
    by_path = {path: inline_image(data, posixpath.basename(path)) for path, data in images.items()}
    return lambda path: show(by_path[path])


class Enclosures:
    """Make one per version, so that what all mails share is encoded once."""

    def __init__(self, content: Content, plain: Environment) -> None:
        self._shared = tuple(Attachment(name, data) for name, data in content.files)
        self._names = {
            source: plain.get_template(name) for source, name in content.filenames.items()
        }
        common = (*content.images.values(), *(file.data for file in self._shared))
        self._encoded = {data: base64_lines(data) for data in common}

    def gather(
        self,
        own: Sequence[Attachment],
        images: Mapping[str, Attachment],
        html: str | None,
        names: dict[str, Any],
    ) -> tuple[Attachment, ...]:
        """List one mail's files: the images that its HTML shows, then the attachments."""
        if not (own or images or self._shared):
            return ()
        shown = [image for url, image in images.items() if html and url in html]
        named = [self._named(file, names) for file in (*self._shared, *own)]
        files = tuple(map(tidy, (*shown, *named)))
        for file in files:
            if len(file.data) > MAX_ATTACHMENT_BYTES:
                raise TooLargeError(
                    f"An attachment has {len(file.data):,} bytes, and the limit is "
                    f"{MAX_ATTACHMENT_BYTES:,}. Attach less, or link to the file."
                )
        return files

    def body(self, text: str, html: str | None, files: Sequence[Attachment], key: str) -> bytes:
        """At its fullest: mixed(alternative(text, related(html, images)), attachments)."""
        entity, attached = text_entity(b"plain", text, key), files
        if html is not None:
            page = text_entity(b"html", html, key)
            if images := [self._entity(file) for file in files if file.content_id]:
                page = multipart_entity(
                    b'related; type="text/html"', [page, *images], label=f"r.{key}"
                )
                attached = [file for file in files if not file.content_id]
            entity = multipart_entity(b"alternative", [entity, page], label=key)
        if attached:
            parts = [entity, *map(self._entity, attached)]
            entity = multipart_entity(b"mixed", parts, label=f"m.{key}")
        if len(entity) > MAX_MESSAGE_BYTES:
            raise TooLargeError(
                f"The mail has {len(entity):,} bytes once encoded, and the limit is "
                f"{MAX_MESSAGE_BYTES:,}. Attach less, or link to the files."
            )
        return entity

    def _named(self, file: Attachment, names: dict[str, Any]) -> Attachment:
        template = self._names.get(file.filename)
        return replace(file, filename=fill(template, names, _MAX_FILLED_NAME)) if template else file

    def _entity(self, file: Attachment) -> bytes:
        return file_entity(file, self._encoded.get(file.data) or base64_lines(file.data))
