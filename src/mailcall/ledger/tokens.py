"""API tokens. They belong to a tenant, so one made during a rehearsal also works afterwards."""

import hashlib

import sqlalchemy as sa

from mailcall.ledger.database import Transaction, to_instant
from mailcall.ledger.tables import tokens
from mailcall.model.results import Token
from mailcall.model.states import TokenScope

_SHOWN = (tokens.c.name, tokens.c.scope, tokens.c.created_by, tokens.c.created_at)


def add(
    tx: Transaction, tenant: str, name: str, scope: TokenScope, secret: str, creator: str
) -> Token | None:
    """Give None if the name is taken."""
    insert = tx.upsert(tokens).values(
        tenant=tenant,
        name=name,
        hash=hash_secret(secret),
        scope=scope,
        created_by=creator,
        created_at=tx.now,
    )
    return next(iter(_all(tx, insert.on_conflict_do_nothing().returning(*_SHOWN))), None)


def find(tx: Transaction, tenant: str, secret: str) -> Token | None:
    return find_by_hash(tx, tenant, hash_secret(secret))


def find_by_hash(tx: Transaction, tenant: str, hashed: bytes) -> Token | None:
    query = sa.select(*_SHOWN).where(tokens.c.tenant == tenant, tokens.c.hash == hashed)
    return next(iter(_all(tx, query)), None)


def of_tenant(tx: Transaction, tenant: str) -> list[Token]:
    return _all(tx, sa.select(*_SHOWN).where(tokens.c.tenant == tenant).order_by(tokens.c.name))


def remove(tx: Transaction, tenant: str, name: str) -> Token | None:
    delete = tokens.delete().where(tokens.c.tenant == tenant, tokens.c.name == name)
    return next(iter(_all(tx, delete.returning(*_SHOWN))), None)


def hash_secret(secret: str) -> bytes:
    """A secret is 256 random bits, so a slow hash would add nothing but a cost to each request."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _all(tx: Transaction, statement: sa.Executable) -> list[Token]:
    return [
        Token(name=name, scope=scope, created_by=creator, created_at=to_instant(at))
        for name, scope, creator, at in tx.execute(statement)
    ]
