"""Object stores by URL, configured by the usual environment variables."""

import os
import re
from datetime import timedelta

from obstore.store import ObjectStore, from_url

from thermoseg.errors import UsageError

PATIENCE = "THERMOSEG_S3_PATIENCE"  # seconds for which a failing request is tried again


def bucket_settings() -> tuple[tuple[str, str], ...]:
    """What a connection depends on, so that a cached one does not outlive a change of credentials."""
    return tuple(item for item in os.environ.items() if item[0].startswith(("AWS_", PATIENCE)))


def open_bucket(url: str, patient: bool = True) -> ObjectStore:
    if not (seconds := os.environ.get(PATIENCE) or "30").isdecimal():
        raise UsageError(f"{PATIENCE} is '{seconds}': give a whole number of seconds")
    pauses = timedelta(milliseconds=100), timedelta(seconds=1)
    endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
    is_plain = url.startswith("http://") or (url.startswith("s3") and endpoint.startswith("http://"))
    return from_url(
        url,
        client_options={"allow_http": True} if is_plain else None,
        retry_config={
            "max_retries": 10_000 if patient else 1,
            "retry_timeout": timedelta(seconds=int(seconds)),
            "backoff": {"init_backoff": pauses[0], "max_backoff": pauses[1], "base": 2},
        },
    )


def cause_of(error: BaseException) -> str:
    """One line out of an error, which from obstore is a page of debugging output."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    if said := re.search(r"<Message>(.+?)</Message>", text) or re.search(r'\bmessage: "(.+?)"', text):
        return said[1]
    return text.partition("\n")[0]
