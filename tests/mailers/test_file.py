import os

import pytest

from mailcall.model.errors import MailerError
from mailcall.model.outcome import Verdict


async def test_a_mail_appears_whole_and_private_only_after_the_intent(mailer_for, send, tmp_path):
    outbox = tmp_path / "outbox"

    async def intent():
        return not list(outbox.glob("*.eml"))

    outcome = await send(mailer_for("file://outbox"), mime=b"Hello\r\n", intent=intent)

    assert outcome.verdict is Verdict.ACCEPTED
    assert {file.name: file.read_bytes() for file in outbox.iterdir()} == {"key.eml": b"Hello\r\n"}
    assert (outbox / "key.eml").stat().st_mode & 0o777 == 0o600
    assert outbox.stat().st_mode & 0o777 == 0o700


async def test_a_refused_intent_leaves_nothing(mailer_for, send, tmp_path):
    async def refused():
        return False

    mailer = mailer_for(f"file://{tmp_path}/My%20Mail")

    assert (await send(mailer, intent=refused)).verdict is Verdict.WITHHELD
    assert mailer.folder == tmp_path / "My Mail"
    assert not list(mailer.folder.iterdir())


async def test_an_unusable_folder_holds_the_mailer(mailer_for, send, tmp_path):
    (tmp_path / "outbox").touch()
    mailer = mailer_for("file://outbox")

    assert (await send(mailer)).verdict is Verdict.HELD
    with pytest.raises(MailerError, match="Cannot write to"):
        await mailer.check()


async def test_drafts_left_by_a_crash_are_swept(mailer_for, send, tmp_path):
    old, recent = tmp_path / ".a.mailcall-draft", tmp_path / ".b.mailcall-draft"
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))

    await send(mailer_for("file://."))

    assert (old.exists(), recent.exists()) == (False, True)
