"""TLS in front of a server on loopback that has none."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import trustme
from support.servers import LOOPBACK


@asynccontextmanager
async def behind_tls(port, ca_file):
    """Give the port of a relay to `port`, and write its authority's certificate to `ca_file`."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(LOOPBACK).configure_cert(context)
    authority.cert_pem.write_to_path(ca_file)

    async def relay(reader, writer):
        from_server, to_server = await asyncio.open_connection(LOOPBACK, port)
        await asyncio.gather(_copy(reader, to_server), _copy(from_server, writer))

    server = await asyncio.start_server(relay, LOOPBACK, 0, ssl=context)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()


async def _copy(reader, writer):
    try:
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
    finally:
        writer.close()
