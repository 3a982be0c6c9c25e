"""Object stores by URL, configured by the usual environment variables."""

import os
import re
from datetime import timedelta

from obstore.store import ObjectStore, from_url


def open_bucket(url: str) -> ObjectStore:
    endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
    is_plain = url.startswith("http://") or (url.startswith("s3") and endpoint.startswith("http://"))
    return from_url(
        url,
        client_options={"allow_http": True} if is_plain else None,
        retry_config={"max_retries": 8, "retry_timeout": timedelta(seconds=30)},
    )


def cause_of(error: BaseException) -> str:
    """One line out of an error, which from obstore is a page of debugging output."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    if said := re.search(r"<Message>(.+?)</Message>", text) or re.search(r'\bmessage: "(.+?)"', text):
        return said[1]
    return text.partition("\n")[0]
