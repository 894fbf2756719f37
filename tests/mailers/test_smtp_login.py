import asyncio
import sys
import traceback

import pytest
import uvloop
from pydantic import SecretStr
from support.smtp import SmtpServer

from mailcall.config.settings import MailerSettings
from mailcall.mailers import create_mailer
from mailcall.model.errors import ConfigError, MailerError
from mailcall.model.outcome import Verdict
from mailcall.model.states import Reason

LOGIN = ("ada@example.com", "p@ss/word")


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("tls", ["starttls", "implicit"])
def test_mail_goes_over_tls_after_a_login(send, tmp_path, tls, run):
    large = (b"x" * 900 + b"\r\n") * 8000

    async def main(mailer):
        description = await mailer.check()
        outcomes = [await send(mailer, mime=large), await send(mailer)]
        await mailer.close()
        return description, [outcome.provider_id for outcome in outcomes]

    with SmtpServer(tls=tls, login=LOGIN) as server:
        url = server.url.replace("@", ":p%40ss%2Fword@")
        settings = MailerSettings(url=url, ca_file=server.ca_file, require_tls=True)
        description, queue_ids = run(main(create_mailer(settings, tmp_path)))

    assert ", encrypted, logged in as ada@example.com" in description
    assert queue_ids == ["Q000001", "Q000002"]
    assert server.mails[0].raw == large


@pytest.mark.parametrize(
    ("tls", "settings", "remedy"),
    [
        ("starttls", {}, "set mailer.ca_file"),
        ("implicit", {}, "set mailer.ca_file"),
        ("starttls", {"ca_file": "missing.pem"}, "missing.pem is unreadable"),
        (None, {}, "allow_plaintext_login"),
        (None, {"require_tls": True, "allow_plaintext_login": True}, "require_tls"),
    ],
)
async def test_an_untrusted_connection_never_sees_the_password(
    mailer_for, send, tls, settings, remedy
):
    with SmtpServer(tls=tls, login=LOGIN) as server:
        mailer = mailer_for(server.url, password=LOGIN[1], **settings)
        assert (await send(mailer)).verdict is Verdict.HELD
        with pytest.raises(MailerError, match=remedy):
            await mailer.check()

    assert not [command for command in server.commands if command.startswith("AUTH")]


@pytest.mark.parametrize(
    ("secret", "reason"),
    [
        ({"password": LOGIN[1]}, None),
        ({"password": "wrong"}, Reason.LOGIN_REFUSED),
        ({"oauth_token": LOGIN[1]}, None),
        ({"oauth_token_command": [sys.executable, "-c", "exit(3)"]}, Reason.LOGIN_REFUSED),
        ({"oauth_token_command": ["./missing"]}, Reason.LOGIN_REFUSED),
    ],
)
async def test_only_the_right_secret_logs_in(mailer_for, send, secret, reason):
    with SmtpServer(login=LOGIN) as server:
        outcome = await send(mailer_for(server.url, allow_plaintext_login=True, **secret))

    assert (outcome.reason, len(server.mails)) == (reason, 0 if reason else 1)


async def test_a_refused_token_is_fetched_again(mailer_for, send, tmp_path):
    with SmtpServer(login=LOGIN, tls="starttls") as server:
        mailer = mailer_for(server.url, ca_file=server.ca_file, oauth_token_command=["cat", "t"])
        (tmp_path / "t").write_text("expired\n")
        assert (await send(mailer)).reason is Reason.LOGIN_REFUSED
        (tmp_path / "t").write_text(f"{LOGIN[1]}\n")
        assert (await send(mailer)).verdict is Verdict.ACCEPTED


@pytest.mark.parametrize(
    "url",
    [
        "smpt://ada:hunter2@localhost",
        "ada:hunter2@localhost",
        "smtp://ada:hunter2/x@localhost",
        "smtp://ada:hunter2#x@localhost",
        "smtp://ada:hunter2@",
        "smtp://ada:hunter2@localhost:99999",
        "smtp://ada:hunter2@localhost?tls=1",
        "smtp://:hunter2@localhost",
        "smtp://ada@localhost",
        "file://",
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, tmp_path):
    with pytest.raises(ConfigError, match=r"mailer\.url") as caught:
        create_mailer(MailerSettings.model_construct(url=SecretStr(url)), tmp_path)

    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


async def test_check_soon_names_the_remedy_for_a_port_that_expects_tls(tmp_path, monkeypatch):
    monkeypatch.setattr("mailcall.mailers.smtp.mailer._CHECK_SECONDS", 0.1)
    with SmtpServer(tls="implicit") as server:
        mailer = create_mailer(MailerSettings(url=server.url.replace("smtps", "smtp")), tmp_path)
        with pytest.raises(MailerError, match="needs smtps://"):
            await mailer.check()
