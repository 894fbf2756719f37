from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.composing import ANN, frozen

from mailcall.compose import Content, decode_snapshot, encode_snapshot
from mailcall.compose.codec import pack, unpack
from mailcall.model.address import Address
from mailcall.model.errors import LedgerError, SourceError
from mailcall.model.rows import Snapshot

BERLIN = ZoneInfo("Europe/Berlin")
ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=-3.5)), BERLIN])
VALUES = st.recursive(
    st.one_of(
        *(st.none(), st.booleans(), st.integers(), st.floats(), st.decimals(), st.text()),
        *(st.binary(), st.dates(), st.timedeltas(), st.uuids()),
        st.times().map(lambda value: value.replace(fold=0)),
        st.datetimes(timezones=ZONES).map(lambda value: value.replace(fold=0)),
    ),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(0, 9), inner),
    max_leaves=5,
)


@given(VALUES)
@example(Decimal("1.50"))
@example([2**64, -(2**63) - 1])
@example(datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=BERLIN))
def test_values_come_back_with_their_type_and_spelling(value):
    snapshot = Snapshot(ANN, {"value": value}, {"rows": [{"value": value}]})
    assert repr(decode_snapshot(encode_snapshot(snapshot))) == repr(snapshot)


def test_a_value_of_another_type_is_refused():
    with pytest.raises(SourceError, match="cannot be stored"):
        encode_snapshot(Snapshot(ANN, {"value": object()}))


def test_content_survives_storage():
    content = frozen(shared={"top": [{"n": Decimal("1.50")}]}, reply_to=Address("a@example.com"))
    assert Content.decode(content.encode()) == content


def test_content_from_a_newer_release_is_refused():
    with pytest.raises(LedgerError, match="Upgrade"):
        Content.decode(pack(unpack(frozen().encode()) | {"format": 99}))
