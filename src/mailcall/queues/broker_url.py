"""The URL of a Redis or RabbitMQ server, as in `celery+amqp://user:password@host/vhost`."""

from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from mailcall.model.errors import ConfigError

_PORTS = {"amqp": 5672, "amqps": 5671, "redis": 6379, "rediss": 6379}


@dataclass(frozen=True, slots=True)
class BrokerUrl:
    protocol: str
    host: str
    port: int
    space: str
    """The number of a Redis database, or the name of a virtual host."""
    user: str | None
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, text: str, *, example: str) -> Self:
        try:
            url = urlsplit(text.strip())
            protocol = url.scheme.rpartition("+")[2]
            port = url.port or _PORTS[protocol]
        except (ValueError, KeyError):
            problem = "cannot be read. Percent-encode any / ? # [ ] in its password"
            raise bad_url(problem, example) from None
        if not url.hostname or url.query or url.fragment or "@" in url.path:
            raise bad_url("needs a host and takes no options. Percent-encode its password", example)
        is_redis = protocol.startswith("redis")
        space = unquote(url.path[1:]) or ("0" if is_redis else "/")
        if is_redis and not space.isdecimal():
            raise bad_url("must end in the number of a Redis database", example)
        user, password = (unquote(each) if each else None for each in (url.username, url.password))
        return cls(protocol, url.hostname, port, space, user, password)

    @property
    def is_redis(self) -> bool:
        return self.protocol.startswith("redis")

    def __str__(self) -> str:
        product, space = ("Redis", "database") if self.is_redis else ("RabbitMQ", "virtual host")
        return f"{product} at {self.host}:{self.port} ({space} {self.space})"


def bad_url(problem: str, example: str) -> ConfigError:
    return ConfigError(f"mailcall.toml: the url under [queue] {problem}. It looks like {example}.")
