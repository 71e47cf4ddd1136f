"""Files on S3, behind the part of `pathlib.Path` that Dubio uses, so that a folder and a bucket read alike.

A failure is an `OutageError` that names the object and the remedy, and never a key or a signature.
"""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from ..errors import InputError, OutageError
from ..files import Location
from .secret_files import read_password

if TYPE_CHECKING:
    from obstore.store import S3Store

SCHEME = "s3://"
SECRET_VARIABLE = "DUBIO_S3_SECRET"


class ConflictError(OutageError):
    """Another writer changed the object first."""


@dataclass(frozen=True)
class S3Access:
    """How S3 is reached. It holds no secret, and so may be shown, or sent to another process."""

    endpoint: str = ""
    region: str = ""
    key_id: str = ""
    secret_file: str = ""
    is_wanted: bool = True
    """False where --storage is not on S3, so that no announcement makes a service look for credentials."""

    def __post_init__(self) -> None:
        if self.endpoint and not re.fullmatch(r"https?://[^/@?#\s]+(/[^@?#\s]*)?", self.endpoint):
            raise InputError("--s3-endpoint is not a URL such as https://s3.example.com, without a password.")

    def options(self) -> dict[str, str]:
        """With the secret. Without a key id, the client looks for AWS's variables, and then for a role."""
        if not self.is_wanted:
            raise InputError("It lies on S3. Give this service the --storage of the feedback service.")
        secret = os.environ.get(SECRET_VARIABLE, "")
        if self.secret_file:
            secret = read_password(Path(self.secret_file), "--s3-secret-file")
        if bool(secret) != bool(self.key_id):
            raise InputError(f"Give --s3-key-id together with --s3-secret-file or {SECRET_VARIABLE}.")
        options = {
            "aws_endpoint": self.endpoint.rstrip("/"),
            "aws_region": self.region,
            "aws_access_key_id": self.key_id,
            "aws_secret_access_key": secret,
        }
        return {name: value for name, value in options.items() if value}

    @property
    def is_plain_http(self) -> bool:
        return urlsplit(self.endpoint).scheme == "http"


@dataclass(frozen=True)
class ObjectStatus:
    """What `Path.stat` gives, as far as an object has it."""

    st_size: int
    st_mtime: float


class S3Path:
    """An object, or a prefix of objects. A write replaces an object whole, or not at all.

    >>> str(S3Path.parse("s3://fraud/eu/", S3Access()) / "models")
    's3://fraud/eu/models'
    """

    # No dataclass, which msgspec would take apart: in a message it is its URL, as a `Path` is.
    def __init__(self, bucket: str, key: str, access: S3Access) -> None:
        self.bucket, self.key, self.access = bucket, key, access

    @classmethod
    def parse(cls, url: str, access: S3Access) -> Self:
        bucket, _, key = url.removeprefix(SCHEME).rstrip("/").partition("/")
        parts = key.split("/") if key else []
        is_plain = all(re.fullmatch(r"[\w.=-]+", part, re.ASCII) and part.strip(".") for part in parts)
        if not (re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", bucket) and is_plain):
            raise InputError(
                "A place on S3 is s3://BUCKET/PREFIX, in letters, digits, dots, dashes and underscores. "
                "Give its server in --s3-endpoint, and its keys in --s3-key-id and --s3-secret-file."
            )
        return cls(bucket, key, access)

    def __str__(self) -> str:
        return f"{SCHEME}{self.bucket}/{self.key}".rstrip("/")

    def __repr__(self) -> str:
        return f"S3Path({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, S3Path) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.bucket, f"{self.key}/{name}".lstrip("/"), self.access)

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def stem(self) -> str:
        return PurePosixPath(self.key).stem

    def absolute(self) -> Self:
        return self

    def read_bytes(self) -> bytes:
        return self.read_tagged()[0]

    def read_range(self, start: int, end: int) -> bytes:
        with self._client() as client:
            return bytes(client.get_range(self.key, start=start, end=end))

    def read_tagged(self) -> tuple[bytes, str]:
        """The content, and the tag that `write_if` takes."""
        with self._client() as client:
            found = client.get(self.key)
            tag = found.meta["e_tag"] or ""
            return bytes(found.bytes()), tag

    def write_bytes(self, data: bytes, /) -> None:
        with self._client() as client:
            client.put(self.key, data, use_multipart=False)

    def write_if(self, data: bytes, tag: str | None) -> None:
        """Write only over the content with this tag, or with None only where there is no object."""
        with self._client() as client:
            client.put(self.key, data, mode="create" if tag is None else {"e_tag": tag}, use_multipart=False)

    def stat(self) -> ObjectStatus:
        with self._client() as client:
            found = client.head(self.key)
        return ObjectStatus(found["size"], found["last_modified"].timestamp())

    def exists(self) -> bool:
        """Whether it is an object. A prefix is none."""
        try:
            self.stat()
        except FileNotFoundError:
            return False
        return True

    def unlink(self, missing_ok: bool = False) -> None:
        """S3 does not tell whether there was anything to delete."""
        with self._client() as client:
            client.delete(self.key)

    def glob(self, pattern: str) -> Iterator[Self]:
        """The objects under this prefix that match. `*` stays within a name, and `**/*` is every object."""
        wanted = pattern.split("/")
        with self._client() as client:
            if len(wanted) == 1:
                found = client.list_with_delimiter(self.key or None)["objects"]
            else:
                found = client.list(self.key or None).collect()
        for entry in found:
            names = entry["path"].removeprefix(self.key).lstrip("/").split("/")
            patterns = ["*"] * (len(names) - len(wanted) + 1) + wanted[1:] if wanted[0] == "**" else wanted
            if len(names) == len(patterns) and all(map(fnmatchcase, names, patterns)):
                yield type(self)(self.bucket, entry["path"], self.access)

    @contextmanager
    def _client(self) -> Iterator["S3Store"]:
        from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

        try:
            yield _store(self.bucket, self.access, tuple(self.access.options().items()))
        except (AlreadyExistsError, PreconditionError):
            raise ConflictError(f"{self} was changed by another writer. Try again.") from None
        except (BaseError, OSError) as error:
            if isinstance(error, FileNotFoundError) and "NoSuchBucket" not in str(error):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self)) from None
            raise explained(self, error) from None


def locate(place: str, access: S3Access) -> Location:
    """The folder or the prefix on S3 that `str` of a location names."""
    if place.startswith(SCHEME):
        return S3Path.parse(place, access)
    if scheme := re.match(r"\w{2,}://", place):
        raise InputError(f"Dubio stores in a folder or under {SCHEME}BUCKET, and not under {scheme[0]}")
    return Path(place)


def storage_options(location: Location) -> dict[str, str] | None:
    """For `deltalake`, beside `str(location.absolute())`. They hold the secret, so never log them."""
    if not isinstance(location, S3Path):
        return None
    plain = {"aws_allow_http": "true"} if location.access.is_plain_http else {}
    # A commit is a conditional write, so that two writers cannot both make the same version.
    return location.access.options() | plain | {"aws_conditional_put": "etag"}


def explained(location: S3Path, error: Exception) -> OutageError:
    """A client's failure as a sentence. Its own text is left out, since a server may quote the request."""
    text, server = str(error), location.access.endpoint or "Amazon S3"
    code = re.search(r"<Code>(\w+)</Code>|status code: (\d{3})", text)
    if "NoSuchBucket" in text:
        fault = f'{server} has no bucket "{location.bucket}". Make it, or correct --storage.'
    elif re.search(r"40[13] (Unauthorized|Forbidden)", text):
        fault = f"{server} refuses access. Check --s3-key-id and its secret, or the role and its policy."
    elif re.search(r"redirect|AuthorizationHeaderMalformed", text, re.IGNORECASE):
        fault = "the bucket is in another region. Name it in --s3-region."
    elif "certificate" in text.lower():
        fault = f"{server} shows a certificate that is not trusted. Name its authority in SSL_CERT_FILE."
    elif code:
        fault = f"{server} answers with {code[1] or code[2]}. `dubio doctor` checks it."
    else:
        fault = f"{server} does not answer, or there are no credentials. Check --s3-endpoint and --s3-key-id."
    return OutageError(f"{location} cannot be reached: {fault}")


@lru_cache(8)
def _store(bucket: str, access: S3Access, options: tuple[tuple[str, str], ...]) -> "S3Store":
    """One client for each set of options, so that connections are kept and a rotated secret is taken up."""
    from obstore.store import S3Store

    return S3Store(
        bucket,
        config=dict(options),  # type: ignore[arg-type]
        client_options={"allow_http": access.is_plain_http, "connect_timeout": "3s", "timeout": "60s"},
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
    )
