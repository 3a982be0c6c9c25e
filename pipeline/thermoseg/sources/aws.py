"""S3 as the AWS command line would reach it: botocore finds the credentials, the region and the endpoint."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

NO_CREDENTIALS = (
    "no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
    "or AWS_SKIP_SIGNATURE=true for a public bucket"
)
# botocore renews credentials 10 minutes before they expire at the latest, and obstore asks 5 minutes early.
ASK_AGAIN = timedelta(minutes=9)


class Account:
    def __init__(self, silence: int) -> None:
        """A request ends when the server has been silent for `silence` seconds."""
        is_public = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1", "yes", "y", "on")
        with _credentials_errors():
            session = Session()
            self._credentials = None if is_public else session.get_credentials()
            if not is_public and self._credentials is None:
                raise PermissionError(errno.EACCES, NO_CREDENTIALS)
            self._client = session.create_client(
                "s3",
                # These two are obstore's names, which botocore does not read.
                region_name=os.environ.get("AWS_REGION") or None,
                endpoint_url=os.environ.get("AWS_ENDPOINT") or None,
                config=Config(read_timeout=silence, signature_version=UNSIGNED if is_public else None),
            )
            if not is_public:
                self._current()  # so that a lapsed login shows here, with its cause
        self.endpoint: str = self._client.meta.endpoint_url

    def store_options(self) -> dict[str, Any]:
        """As obstore takes them."""
        options: dict[str, Any] = {}
        if (region := self._client.meta.region_name) not in (None, "aws-global"):
            options["region"] = region
        if self.endpoint not in ("https://s3.amazonaws.com", f"https://s3.{region}.amazonaws.com"):
            options["endpoint"] = self.endpoint
        if self._credentials is not None and self._credentials.method != "env":
            options["credential_provider"] = self._current
        return options

    def pages(self, bucket: str, prefix: str, delimiter: str) -> Iterator[dict[str, Any]]:
        """A listing as S3 gives it, whatever its keys hold."""
        paginator = self._client.get_paginator("list_objects_v2")
        try:
            yield from paginator.paginate(Bucket=bucket, Prefix=prefix, Delimiter=delimiter)
        except (BotoCoreError, ClientError) as error:
            raise OSError(errno.EIO, str(error)) from None

    def _current(self) -> dict[str, Any]:
        assert self._credentials is not None
        keys = self._credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + ASK_AGAIN,
        }


@contextmanager
def _credentials_errors() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise PermissionError(
            errno.EACCES, f"the AWS credentials or settings are at fault: {cause}"
        ) from None
