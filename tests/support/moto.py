"""moto's server on loopback, standing in for AWS."""

import logging
import os

import pytest
from support.servers import LOOPBACK

REGION = "eu-west-1"


@pytest.fixture(scope="session")
def moto_endpoint():
    """The server's URL. From here on the environment holds dummy credentials, and no others."""
    from moto.server import ThreadedMotoServer  # Slow, so only for the tests that need it.

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(LOOPBACK, port=0, verbose=False)
    server.start()
    endpoint = f"http://{LOOPBACK}:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            # Even a client that is given no endpoint stays on this machine.
            "AWS_ENDPOINT_URL": endpoint,
        }.items():
            patch.setenv(name, value)
        yield endpoint
    server.stop()
