"""MIME bodies (RFC 2045 and 2046). An entity is its own headers, an empty line and its content."""

from binascii import b2a_qp
from collections.abc import Sequence

from mailcall.compose.headers import MAX_LINE

# Every boundary starts so. Quoted-printable cannot contain it, and 7bit is used only without it.
_BOUNDARY_MARK = b"=_"


def text_entity(subtype: bytes, text: str) -> bytes:
    """The result ends in CRLF, whether or not the text ends in a line break."""
    data = text.encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.endswith(b"\n"):
        data += b"\n"
    encoding = b"7bit"
    if not _is_7bit(data):
        encoding, data = b"quoted-printable", b2a_qp(data)
    return b"Content-Type: text/%b; charset=utf-8\r\nContent-Transfer-Encoding: %b\r\n\r\n%b" % (
        subtype,
        encoding,
        data.replace(b"\n", b"\r\n"),
    )


def multipart_entity(subtype: bytes, parts: Sequence[bytes], *, label: str) -> bytes:
    """`label` makes the boundary, and must differ from that of an enclosing multipart."""
    boundary = _BOUNDARY_MARK + label.encode()
    pieces = [b'Content-Type: multipart/%b;\r\n boundary="%b"\r\n' % (subtype, boundary)]
    for part in parts:
        pieces += (b"\r\n--%b\r\n" % boundary, part)
    pieces.append(b"\r\n--%b--\r\n" % boundary)
    return b"".join(pieces)


def _is_7bit(data: bytes) -> bool:
    if not data.isascii() or b"\0" in data or b"--" + _BOUNDARY_MARK in data:
        return False
    start = 0
    while start < len(data):  # hop to the last line break within reach
        start = data.rfind(b"\n", start, start + MAX_LINE + 1) + 1
        if not start:
            return False
    return True
