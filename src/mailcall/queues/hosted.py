"""What SQS and Infrai share: their URLs, their layout of queues and their batches.

Neither can filter what a consumer receives, so each lane of each scope has a queue of its own.
Those are made on demand beside the one that the URL names, which keeps the dead letters. That one
must exist, so that a wrong account or region is an error and not a second, idle set of queues.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar
from urllib.parse import parse_qsl, urlsplit

from mailcall.config.settings import QueueSettings
from mailcall.model.errors import ConfigError, did_you_mean
from mailcall.queues.envelope import Lane

T = TypeVar("T")

BATCH_ENTRIES = 10

# SQS allows 80 characters, and a lane's queue adds up to 23 to these and ".fifo".
_NAME = re.compile(r"[A-Za-z0-9_-]{1,52}(\.fifo)?")


def parse_url(settings: QueueSettings, *known: str) -> tuple[str, dict[str, str]]:
    """Give the queue's name and the options. Errors quote no value, since one may be a secret."""
    scheme, _, rest = settings.url.get_secret_value().strip().partition("://")
    name, _, query = rest.partition("?")
    name = name.removesuffix("/")
    where = "mailcall.toml: the url under [queue]"
    if not _NAME.fullmatch(name):
        raise ConfigError(
            f"{where} must name a queue in up to 52 letters, digits, hyphens or underscores, "
            f'as in "{scheme.lower()}://mailcall". Credentials come from the environment.'
        )
    options = {key.lower(): value for key, value in parse_qsl(query, keep_blank_values=True)}
    for key in options:
        if key not in known:
            raise ConfigError(
                f"{where} has an unknown option. It takes: {', '.join(known)}."
                f"{did_you_mean(key, known)}"
            )
    if "endpoint" in options and not _is_plain_web_url(options["endpoint"]):
        raise ConfigError(
            f"{where} needs a web address with no password as its endpoint, "
            "such as https://queues.example.com."
        )
    return name, options


def _is_plain_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_server = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_server and parts.scheme in ("http", "https") and "@" not in parts.netloc


def lane_queue_name(name: str, scope: str, lane: Lane) -> str:
    stem, dot, suffix = name.partition(".")
    return f"{stem}-{scope}-{lane}{dot}{suffix}"


def in_batches(entries: Iterable[T], size: Callable[[T], int], max_bytes: int) -> Iterator[list[T]]:
    """Group entries for calls that take ten, of `max_bytes` in all."""
    batch: list[T] = []
    total = 0
    for entry in entries:
        weight = size(entry)
        if batch and (len(batch) == BATCH_ENTRIES or total + weight > max_bytes):
            yield batch
            batch, total = [], 0
        batch.append(entry)
        total += weight
    if batch:
        yield batch
