import pytest
from email_validator import SPECIAL_USE_DOMAIN_NAMES, validate_email
from hypothesis import given, settings
from hypothesis import strategies as st

from mailcall.model.address import parse_address

_WORDS = st.sampled_from(["ann", "Lee", "7", "x" * 31, "y" * 32, "xn"])
_ODDITIES = st.sampled_from([*"-._+'\"(ü\N{KELVIN SIGN}\N{LATIN SMALL LETTER LONG S}", "--", " "])
_PARTS = st.lists(st.one_of(_WORDS, _WORDS, _WORDS, _ODDITIES), min_size=1, max_size=3).map("".join)
_DOTTED = st.lists(_PARTS, min_size=1, max_size=3).map(".".join)
_ENDINGS = st.sampled_from([".com", ".ORG", ".c", ".c0m", ".42", ".", "", ".locals", ".Local"])


def _ours(text):
    try:
        return parse_address(text).email
    except ValueError:
        return None


def _the_validators(text):
    try:
        valid = validate_email(text, check_deliverability=False, test_environment=True)
    except ValueError:
        return None
    if len(valid.local_part.encode()) > 64:
        return None
    return f"{valid.local_part}@{valid.ascii_domain}"


@settings(max_examples=400)
@given(_DOTTED)
def test_a_local_part_is_judged_as_the_validator_would(local_part):
    text = f"{local_part}@example.com".strip()
    assert _ours(text) == _the_validators(text)


@settings(max_examples=800)
@given(_DOTTED, _ENDINGS)
def test_a_domain_is_judged_as_the_validator_would(name, ending):
    text = f"ann@{name}{ending}".strip()
    assert _ours(text) == _the_validators(text)


@pytest.mark.parametrize(
    "domain",
    [
        *(f"mail.{name}" for name in SPECIAL_USE_DOMAIN_NAMES),
        *(f"{'x' * length}.com" for length in (63, 64)),
        *(f"mail.{'x' * length}" for length in (63, 64)),
        *(f"{'mail.' * 49}{'x' * length}" for length in (5, 6)),
        "ab--cd.com",
        "xn--bcher-kva.de",
        "xn--a.de",
    ],
)
def test_the_edges_of_a_plain_domain_are_the_validators(domain):
    assert _ours(f"ann@{domain}") == _the_validators(f"ann@{domain}")
