"""Signing in to the console. Sessions are in the ledger, so every node honours them."""

import secrets

from mailcall.ledger import sessions, tokens
from mailcall.ledger.database import to_millis
from mailcall.model.errors import UsageError
from mailcall.model.results import Token
from mailcall.model.states import SESSION_LIFETIME, TokenScope
from mailcall.pipeline.context import Context


def sign_in(context: Context, token_secret: str) -> str:
    token_secret = token_secret.strip()
    with context.database.read() as tx:
        token = tokens.find(tx, context.scope.tenant, token_secret)
    if token is None:
        raise UsageError("That token is unknown or revoked.")
    if token.scope is TokenScope.TRIGGER:
        raise UsageError("A trigger token cannot read. Use one with the scope read or admin.")
    secret = secrets.token_hex(32)
    with context.database.write() as tx:
        sessions.add(tx, secret, token_secret, to_millis(SESSION_LIFETIME))
    return secret


def signed_in(context: Context, secret: str) -> Token | None:
    with context.database.read() as tx:
        return sessions.find_token(tx, context.scope.tenant, secret)


def sign_out(context: Context, secret: str) -> None:
    with context.database.write() as tx:
        sessions.remove(tx, secret)
