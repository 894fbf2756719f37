"""The one way to make a client for an AWS service."""

from typing import Any

from mailcall.model.errors import ConfigError, import_extra

CONNECT_SECONDS = 5


def create_client(
    service: str,
    *,
    region: str | None = None,
    endpoint_url: str | None = None,
    read_seconds: float = 30,
    connections: int = 10,
) -> Any:
    """Make a boto3 client that tries each call once: only its caller knows if a repeat is safe.

    Credentials, and a region that is not given, come from where boto3 always finds them.
    That can block, so call this off the event loop.
    """
    boto3 = import_extra("boto3", extra="aws")
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, NoRegionError

    config = Config(
        retries={"total_max_attempts": 1, "mode": "standard"},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=read_seconds,
        max_pool_connections=connections,
    )
    try:
        # A session of its own, since boto3's default one is not safe among threads.
        session = boto3.Session(region_name=region)
        return session.client(service, endpoint_url=endpoint_url, config=config)
    except NoRegionError:
        raise ConfigError(
            f"{service.upper()} needs a region. Add one to its url, as in ?region=eu-west-1, "
            "or set AWS_DEFAULT_REGION."
        ) from None
    except (BotoCoreError, ValueError) as error:
        raise ConfigError(f"The AWS settings for {service.upper()} are wrong: {error}") from error
