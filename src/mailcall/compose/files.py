"""A file as a MIME entity: a safe name (RFC 2231), a content type and base64."""

import posixpath
import re
from urllib.parse import quote

from mailcall.model.mail import Attachment

MAX_NAME_CHARACTERS = 150

_OFFICE = "application/vnd.openxmlformats-officedocument"
_UNKNOWN = "application/octet-stream"
# Not `mimetypes`, whose answers differ between machines: a retry must give the same bytes.
_TYPES = {
    ".csv": "text/csv",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".gif": "image/gif",
    ".html": "text/html",
    ".ics": "text/calendar",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".json": "application/json",
    ".md": "text/markdown",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".svg": "image/svg+xml",
    ".tsv": "text/tab-separated-values",
    ".txt": "text/plain",
    ".webp": "image/webp",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".xml": "application/xml",
    ".zip": "application/zip",
}
# Base64 is forbidden for the two composite types.
_IS_TYPE = re.compile(r"(?!message/|multipart/)[a-z]{1,20}/[a-z0-9.+_-]{1,127}").fullmatch
# Controls, what Windows forbids, and the marks of direction that can disguise an ending.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f/\\:*?"<>|\u2028-\u202e\u2066-\u2069\ud800-\udfff]+')
_NOT_IN_ID = re.compile(r"[^A-Za-z0-9._@-]")
_PIECE = 48


def type_of(filename: str) -> str:
    return _TYPES.get(posixpath.splitext(filename)[1].lower(), _UNKNOWN)


def tidy(file: Attachment) -> Attachment:
    """Give the file with a content type, and with nothing that could break out of a header."""
    name = _UNSAFE.sub("_", file.filename).strip(" .") or "attachment"
    if len(name) > MAX_NAME_CHARACTERS:
        ending = posixpath.splitext(name)[1][:16]
        name = name[: MAX_NAME_CHARACTERS - len(ending)] + ending
    declared = (file.content_type or type_of(name)).partition(";")[0].strip().lower()
    content_id = file.content_id and _NOT_IN_ID.sub("_", file.content_id[:200])
    return Attachment(name, file.data, declared if _IS_TYPE(declared) else _UNKNOWN, content_id)


def file_entity(file: Attachment, base64_lines: bytes) -> bytes:
    """`file` has been through `tidy`."""
    charset = "; charset=utf-8" if str(file.content_type).startswith("text/") else ""
    disposition = "inline" if file.content_id else "attachment"
    lines = [
        f"Content-Type: {file.content_type}{charset}",
        f"Content-Disposition: {disposition};\r\n {_filename_parameter(file.filename)}",
        *([f"Content-ID: <{file.content_id}>"] if file.content_id else []),
        "Content-Transfer-Encoding: base64\r\n\r\n",
    ]
    return "\r\n".join(lines).encode() + base64_lines


def _filename_parameter(name: str) -> str:
    if name.isascii() and len(name) <= _PIECE:
        return f'filename="{name}"'
    pieces = ["utf-8''"]
    for character in name:  # Some readers decode each piece alone, so none splits a character.
        if len(pieces[-1]) >= _PIECE:
            pieces.append("")
        pieces[-1] += quote(character, safe="")
    if len(pieces) == 1:
        return f"filename*={pieces[0]}"
    return ";\r\n ".join(f"filename*{number}*={piece}" for number, piece in enumerate(pieces))
