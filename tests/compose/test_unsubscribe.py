"""The link in a mail, its headers and its token."""

import pytest
from support.composing import ANN, NOW, composer, frozen, mail_from, parsed

from mailcall.model import unsubscribe
from mailcall.model.errors import TemplateError
from mailcall.model.keys import Keys
from mailcall.model.rows import Snapshot

BASE = "https://mail.example.com"
LINK = "{{ unsubscribe_url }}"
ONE_CLICK = "List-Unsubscribe=One-Click"
KEYS = Keys(b"s" * 32, "default")
PERSON = KEYS.person("ann@example.com")
TOKEN = unsubscribe.sign(KEYS, "weekly", PERSON.id_hash, PERSON.address_hash)


def headers(mail):
    message = parsed(mail)
    return message.get_all("List-Unsubscribe"), message.get_all("List-Unsubscribe-Post")


def test_a_long_link_stays_literal_on_one_line():
    base = f"{BASE}/{'x' * 200}"
    made = composer(LINK, public_url=base)
    mail = made.compose(Snapshot(ANN, {}), key="k", date=NOW, token=TOKEN)
    assert mail.html == f"{base}/unsubscribe/{TOKEN}"
    assert f"\r\nList-Unsubscribe: <{mail.html}>\r\n".encode() in mail.mime
    assert b"=?" not in mail.mime
    assert mail.headers["List-Unsubscribe-Post"] == ONE_CLICK


@pytest.mark.parametrize(
    ("settings", "link", "post"),
    [
        ({"unsubscribe_url": "https://x.test/{{ id }}"}, ["<https://x.test/7>"], [ONE_CLICK]),
        ({"unsubscribe_url": "http://x.test/"}, ["<http://x.test/>"], None),
        ({"unsubscribe_url": "mailto:stop@x.test"}, ["<mailto:stop@x.test>"], None),
        ({"unsubscribe_headers": False}, None, None),
        ({"headers": {"list-unsubscribe": "<https://x.test>"}}, ["<https://x.test>"], None),
        (
            {"unsubscribe_url": "https://x.test", "headers": {"List-Unsubscribe-Post": ONE_CLICK}},
            ["<https://x.test>"],
            [ONE_CLICK],
        ),
    ],
)
def test_the_report_decides_on_the_headers(settings, link, post):
    assert headers(mail_from(composer(LINK, public_url=BASE, **settings), id=7)) == (link, post)


def test_data_cannot_break_out_of_the_teams_link():
    made = composer(unsubscribe_url="https://x.test/?u={{ id }}")
    mail = mail_from(made, id="?a?q?é>\r\nBcc: x")
    assert headers(mail)[0] == ["<https://x.test/?u=%3Fa?q?%C3%A9%3E%0D%0ABcc:%20x>"]


@pytest.mark.parametrize("url", ["", "javascript:void(0)", "https://x.test/" + "é" * 200])
def test_a_link_that_cannot_work_fails_the_mail(url):
    with pytest.raises(TemplateError, match="unsubscribe_url: the result must start"):
        mail_from(composer(unsubscribe_url="{{ url }}"), url=url)


def test_without_a_link_only_templates_that_ask_first_are_frozen():
    with pytest.raises(TemplateError, match=r"t/foot.html, line 2: .*`public_url`"):
        frozen("{% include 'foot.html' %}", files={"t/foot.html": f"\n{LINK}"})
    mail = mail_from(composer("Hi{% if unsubscribe_url is defined %}" + LINK + "{% endif %}"))
    assert (mail.html, headers(mail)) == ("Hi", (None, None))


def test_a_token_is_valid_only_whole_and_for_its_own_tenant_and_ledger():
    assert unsubscribe.verify(KEYS, TOKEN) == unsubscribe.Subscription(PERSON, "weekly")
    cut = [TOKEN[:size] for size in range(len(TOKEN))]
    changed = [f"{TOKEN[:at]}{'AB'[c == 'A']}{TOKEN[at + 1 :]}" for at, c in enumerate(TOKEN)]
    for token in (*cut, *changed, f"{TOKEN}.", f"{TOKEN}é", unsubscribe.sample("weekly")):
        assert unsubscribe.verify(KEYS, token) is None
    for keys in (Keys(KEYS.secret, "other"), Keys(b"t" * 32, "default")):
        assert unsubscribe.verify(keys, TOKEN) is None


def test_the_format_of_links_in_old_mail_still_holds():
    assert TOKEN == "D1G0FoeN7ckA9aDyz85XrrOZbsEyRboGefnN_RsGnIv5xLGb-d5df_c_VswEG0FEd2Vla2x5"
    assert len(unsubscribe.sample("weekly")) == len(TOKEN)
