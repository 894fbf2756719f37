import pytest

from mailcall.config.settings import MailerSettings
from mailcall.mailers import create_mailer
from mailcall.model.address import Address, parse_address
from mailcall.model.mail import Mail


@pytest.fixture
async def mailer_for(tmp_path):
    mailers = []

    def create(url, **settings):
        mailers.append(create_mailer(MailerSettings(url=url, **settings), tmp_path))
        return mailers[-1]

    yield create
    for mailer in mailers:
        await mailer.close()


@pytest.fixture
def send():
    async def granted():
        return True

    def send(mailer, to="ada@example.com", mime=b"Subject: Hi\r\n\r\nHello\r\n", intent=granted):
        sender = Address("digest@example.com")
        mail = Mail("key", sender, parse_address(to), None, "Hi", "Hello", None, {}, mime)
        return mailer.send(mail, intent)

    return send
