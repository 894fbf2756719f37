import json
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailcall.queues import Envelope, Lane
from mailcall.queues.envelope import MAX_BODY_BYTES, MAX_ID, UndecodableError

SOUND = Envelope(Lane.SEND, "scope", "batch", 7, ("1", str(MAX_ID)))

ids = st.integers(0, MAX_ID)
names = st.text(st.characters(min_codepoint=1, exclude_categories=["Cs", "Nd"]), min_size=1)


def body(**changes):
    return json.dumps(json.loads(SOUND.encode()) | changes).encode()


MALFORMED = {
    "empty": b"",
    "not UTF-8": b"\xff\xfe",
    "not an object": b"[1]",
    "cut short": SOUND.encode()[:-1],
    "missing keys": b'{"v": 1}',
    "deeply nested": b'{"v": 1, "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    "too large": body(padding="x" * MAX_BODY_BYTES),
    "version as text": body(v="1"),
    "version zero": body(v=0),
    "unknown lane": body(lane="express"),
    "run as boolean": body(run=True),
    "negative run": body(run=-1),
    "run beyond 64 bits": body(run=MAX_ID + 1),
    "reference beyond 64 bits": body(references=[str(MAX_ID + 1)]),
    "reference of 5000 digits": body(references=["9" * 5000]),
    "reference as number": body(references=[1]),
    "references as text": body(references="12"),
    "NUL": body(batch="a\0b"),
    "lone surrogate": body(batch="\ud800"),
}


@given(st.sampled_from(Lane), names, names, ids, st.lists(names | ids.map(str)))
def test_decoding_undoes_encoding(lane, scope, batch, run, references):
    envelope = Envelope(lane, scope, batch, run, tuple(references))
    assert Envelope.decode(envelope.encode()) == envelope


def test_unknown_keys_are_ignored():
    assert Envelope.decode(body(trace={"id": 1})) == SOUND


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_faulty_body_is_malformed(fault):
    with pytest.raises(UndecodableError) as raised:
        Envelope.decode(MALFORMED[fault])
    assert raised.value.category == "malformed"


def test_a_newer_version_is_told_apart_whatever_its_shape():
    with pytest.raises(UndecodableError) as raised:
        Envelope.decode(b'{"v": 2, "run": "other"}')
    assert raised.value.category == "newer_version"


def test_the_error_does_not_quote_the_body():
    personal = body(run="ada@example.com")
    with pytest.raises(UndecodableError) as raised:
        Envelope.decode(personal)
    assert "ada@" not in "".join(traceback.format_exception(raised.value))
