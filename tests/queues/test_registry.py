import sys
from datetime import timedelta

import pytest

from mailcall.config.settings import QueueSettings
from mailcall.model.errors import ConfigError
from mailcall.queues.registry import create_queue


def refusal(url):
    with pytest.raises(ConfigError) as raised:
        create_queue(QueueSettings(url=url), database=None, scope="s", visibility=timedelta(1))
    return str(raised.value)


def test_a_misspelt_queue_gets_a_suggestion():
    assert "Did you mean 'embedded'?" in refusal("embeded")


@pytest.mark.parametrize("url", ["pigeon://user:hunter2@loft.test", "user:hunter2@loft.test"])
def test_an_unknown_queue_is_refused_without_showing_its_password(url):
    assert "hunter2" not in refusal(url)


@pytest.mark.parametrize(
    ("extra", "package", "url"),
    [
        ("bullmq", "bullmq", "bullmq+redis://127.0.0.1"),
        ("kafka", "confluent_kafka", "kafka://127.0.0.1"),
    ],
)
def test_a_missing_client_gives_the_command_that_installs_it(extra, package, url, monkeypatch):
    for name in [name for name in sys.modules if name.startswith(f"mailcall.queues.{extra}")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    assert f"pip install '.[{extra}]'" in refusal(url)
