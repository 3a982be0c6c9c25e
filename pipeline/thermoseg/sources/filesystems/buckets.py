"""Connections to buckets and web servers, through the library obstore.

A request may be slow for as long as data keeps coming, but it ends if the server falls silent.
"""

import asyncio
import errno
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from obstore.exceptions import PermissionDeniedError, UnauthenticatedError
from obstore.store import HTTPStore, ObjectStore, from_url

from thermoseg.errors import UsageError
from thermoseg.sources.filesystems.machine_role import MACHINE_ROLE, require_credentials
from thermoseg.sources.filesystems.urls import is_link, without_secrets

if TYPE_CHECKING:
    from thermoseg.sources.filesystems.aws import Account

PATIENCE = "THERMOSEG_S3_PATIENCE"  # seconds for which a failing request is tried again
SILENCE = 30  # seconds without an answer that end a request, unless the patience is longer
LONGEST_DOWNLOAD, LONGEST_UPLOAD = timedelta(days=7), timedelta(hours=1)

_PROVIDERS = {"s3": "AWS", "s3a": "AWS", "gs": "GOOGLE", "az": "AZURE", "abfs": "AZURE", "abfss": "AZURE"}
SCHEMES = (*_PROVIDERS, "http", "https")
# obstore reads these from AWS_PROXY_URL and the like only if it is given no client options at all.
_CLIENT_OPTIONS = (
    *("allow_http", "allow_invalid_certificates", "connect_timeout", "http1_only", "http2_only"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "timeout", "user_agent"),
)


def bucket_settings() -> tuple[tuple[str, str], ...]:
    """Return the environment variables that a connection depends on, for use as a cache key."""
    names = (*_PROVIDERS.values(), PATIENCE, MACHINE_ROLE)
    return tuple(item for item in os.environ.items() if item[0].startswith(names))


def is_s3(url: str) -> bool:
    return url.startswith(("s3://", "s3a://"))


def aws_account() -> "Account":
    """Return this process's AWS account, which is set up again when the environment variables change."""
    return _account(bucket_settings(), os.getpid())


@lru_cache(maxsize=4)
def _account(settings: object, process: int) -> "Account":
    from thermoseg.sources.filesystems.aws import Account

    return Account(_silence())


@cache
def _process_of_obstore() -> int:
    """Return the id of the first process that used obstore. A process forked later inherits the answer."""
    return os.getpid()


def is_forked() -> bool:
    """Whether this process was forked after obstore was used, so that any request of obstore's would hang."""
    return _process_of_obstore() != os.getpid()


def _patience() -> int:
    """Return the seconds for which a failing request is tried again."""
    if not (seconds := os.environ.get(PATIENCE) or "30").isdecimal():
        raise UsageError(f"{PATIENCE} is '{seconds}': give a whole number of seconds")
    return int(seconds)


def _silence() -> int:
    """Return the seconds without an answer after which a request is given up."""
    return max(SILENCE, _patience())


def open_bucket(url: str, patient: bool = True, uploading: bool = False) -> ObjectStore:
    """Connect to the object store at a URL. Unless `patient`, a failing request is tried again only once.

    A request ends if the server sends nothing for some time, except on a connection for `uploading`. A server
    sends nothing during an upload, so obstore would end every slow one.
    """
    if is_forked():
        raise OSError(errno.ENOTSUP, 'a forked process cannot do this: start processes by the method "spawn"')
    pauses = timedelta(milliseconds=100), timedelta(seconds=1)
    retries: Any = {
        "max_retries": 10_000 if patient else 1,
        "retry_timeout": timedelta(seconds=_patience()),
        "backoff": {"init_backoff": pauses[0], "max_backoff": pauses[1], "base": 2},
    }
    client: Any = {"timeout": LONGEST_UPLOAD if uploading else LONGEST_DOWNLOAD}
    if not uploading:
        client["read_timeout"] = timedelta(seconds=_silence())
    if url.startswith("http://") or (is_s3(url) and aws_account().endpoint.startswith("http://")):
        client["allow_http"] = True
    if provider := _PROVIDERS.get(url.partition("://")[0]):
        given = {option: os.environ.get(f"{provider}_{option.upper()}") for option in _CLIENT_OPTIONS}
        client |= {option: value for option, value in given.items() if value}
    if is_link(url):  # `from_url` would sign a request to an AWS host anew
        return HTTPStore.from_url(url, client_options=client, retry_config=retries)
    account = {}
    if is_s3(url):
        account = aws_account().store_options(urlsplit(url).netloc)
        client |= aws_account().client_options()
    elif provider:
        require_credentials(provider)
    return from_url(url, client_options=client, retry_config=retries, **account)


def upload(uploading: ObjectStore, watching: ObjectStore, path: str, content: bytes) -> None:
    """Upload an object over a link that may be slow, but give up if the server stops answering.

    `uploading` is a connection from `open_bucket` that waits up to `LONGEST_UPLOAD`. `watching` is an
    ordinary connection, through which the server is asked for a sign of life meanwhile.
    """

    async def watched() -> None:
        sending = asyncio.ensure_future(uploading.put_async(path, content, use_multipart=False))
        try:
            while not (await asyncio.wait([sending], timeout=_silence()))[0]:
                with suppress(FileNotFoundError):
                    await watching.head_async(path)
            sending.result()
        finally:
            sending.cancel()

    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
        thread.submit(asyncio.run, watched()).result()


def cause_of(error: BaseException) -> str:
    """Return a storage error's cause in one line. obstore's own message is a page of debugging output."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    ways = r"<Message>(.+?)</Message>", r'\bmessage: "(.+?)"', r"status code: (\d+ [\w ]+)"
    said = next(filter(None, (re.search(way, text) for way in ways)), None)
    cause = without_secrets(said[1] if said else text.partition("\n")[0])
    if re.search(r"kind: Timeout|TimedOut", text):
        return f"the server did not answer in time; {PATIENCE} gives it more seconds"
    if isinstance(error, PermissionDeniedError | UnauthenticatedError) or "403 Forbidden" in text:
        return f"{cause.rstrip('.')} (are the credentials right, or has a signed link expired?)"
    return cause
