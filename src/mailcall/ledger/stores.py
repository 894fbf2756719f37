"""Where artifacts can live outside the database: a folder, or S3."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Protocol
from urllib.parse import parse_qsl, unquote, urlsplit

from mailcall.model.errors import ConfigError, StoreError, import_extra

_REMEDY = "Write `artifacts` as file://folder or s3://bucket/prefix."
_S3_OPTIONS = ("endpoint", "region")


class Store(Protocol):
    """Every method raises StoreError while the store cannot be used."""

    def put(self, name: str, data: bytes) -> None:
        """Return once the object is durable."""

    def get(self, name: str) -> bytes | None:
        """Give None if the store is there and the object is not."""

    def delete(self, names: Sequence[str]) -> None:
        """An object that is gone already is no error."""


@lru_cache(maxsize=32)
def open_store(url: str, root: Path) -> Store:
    """Refuse a bad URL, without touching the store."""
    scheme, _, place = url.partition("://")
    if scheme.lower() == "file" and place:
        return Folder(root / Path(unquote(place)).expanduser())
    if scheme.lower() == "s3":
        return Bucket(url)
    raise ConfigError(f"Artifacts can live in a folder or in S3. {_REMEDY}")


class Folder:
    """Objects are written in place, because a crash would leave a temporary file unknown."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def put(self, name: str, data: bytes) -> None:
        with self._outage():
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._path / name, "wb", opener=_private) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            self._sync()

    def get(self, name: str) -> bytes | None:
        with self._outage():
            with suppress(FileNotFoundError):
                return (self._path / name).read_bytes()
            self._path.stat()  # A volume that is not mounted has lost nothing.
            return None

    def delete(self, names: Sequence[str]) -> None:
        with self._outage():
            self._path.stat()
            for name in names:
                (self._path / name).unlink(missing_ok=True)
            self._sync()

    def _sync(self) -> None:
        if os.name == "posix":
            folder = os.open(self._path, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    @contextmanager
    def _outage(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot use the artifact store at {self._path}: {error.strerror}. "
                "Check that the folder is mounted on this machine, is writable and has room."
            ) from error


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Bucket:
    def __init__(self, url: str) -> None:
        if "@" in url:  # The URL is kept in the ledger, and shown.
            raise ConfigError(
                "`artifacts` must not hold credentials. "
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
            )
        try:
            parts = urlsplit(url)
        except ValueError:
            raise ConfigError(f"`artifacts` is not a URL. {_REMEDY}") from None
        options = dict(parse_qsl(parts.query))
        if not re.fullmatch(r"[\w.-]+", parts.netloc) or options.keys() - set(_S3_OPTIONS):
            raise ConfigError(f"{_REMEDY} After a `?`, S3 takes only `endpoint` and `region`.")
        endpoint = options.get("endpoint") or os.environ.get("AWS_ENDPOINT_URL")
        if endpoint and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", endpoint):
            raise ConfigError("Write the `endpoint` of `artifacts` as https://host:port.")
        self._name = f"s3://{parts.netloc}{parts.path}"
        obstore = import_extra("obstore", extra="s3")
        self._errors = (obstore.exceptions.BaseError, OSError, ValueError)
        with self._outage():
            self._store = obstore.store.S3Store(
                parts.netloc,
                prefix=unquote(parts.path).strip("/") or None,
                client_options={
                    "allow_http": bool(endpoint and endpoint.startswith("http://")),
                    "connect_timeout": timedelta(seconds=5),
                    "timeout": timedelta(seconds=60),
                },
                # Only a hiccup is retried here. The ledger waits out anything longer.
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
                **options,
            )

    def put(self, name: str, data: bytes) -> None:
        with self._outage():
            # The parts of an unfinished multipart upload would outlive a delete.
            self._store.put(name, data, use_multipart=False)

    def get(self, name: str) -> bytes | None:
        with self._outage():
            try:
                return bytes(self._store.get(name).bytes())
            except FileNotFoundError as error:
                if _s3_code(error) != "NoSuchKey":  # A missing bucket is a 404 too.
                    raise
                return None

    def delete(self, names: Sequence[str]) -> None:
        with self._outage():
            self._store.delete(list(names))

    @contextmanager
    def _outage(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            # The body of an answer is left out: it can quote the access key.
            cause = _s3_code(error) or re.split(r"[\n<]", str(error))[0]
            raise StoreError(
                f"Cannot use the artifact store at {self._name}: {cause}. Check the bucket, its "
                "endpoint and region, and that the AWS credentials may put, get, list and delete."
            ) from error


def _s3_code(error: BaseException) -> str | None:
    found = re.search(r"<Code>(\w+)</Code>", str(error))
    return found[1] if found else None
