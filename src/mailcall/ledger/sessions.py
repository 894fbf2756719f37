"""Sign-ins to the console. Each stands for a token, and is worth nothing without it."""

import sqlalchemy as sa

from mailcall.ledger import tokens
from mailcall.ledger.database import Transaction
from mailcall.ledger.tables import sessions
from mailcall.model.results import Token


def add(tx: Transaction, secret: str, token_secret: str, lifetime: int) -> None:
    tx.execute(sessions.delete().where(sessions.c.expires_at <= tx.now))
    tx.execute(
        sessions.insert().values(
            hash=tokens.hash_secret(secret),
            token_hash=tokens.hash_secret(token_secret),
            expires_at=tx.now + lifetime,
        )
    )


def find_token(tx: Transaction, tenant: str, secret: str) -> Token | None:
    query = sa.select(sessions.c.token_hash).where(_is(secret), sessions.c.expires_at > tx.now)
    token_hash = tx.execute(query).scalar()
    return None if token_hash is None else tokens.find_by_hash(tx, tenant, token_hash)


def remove(tx: Transaction, secret: str) -> None:
    tx.execute(sessions.delete().where(_is(secret)))


def _is(secret: str) -> sa.ColumnElement[bool]:
    return sessions.c.hash == tokens.hash_secret(secret)
