"""S3 as the AWS command line would reach it: botocore finds the credentials, the region and the endpoint."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from thermoseg.sources.filesystems.machine_role import HOW_TO_USE_THE_ROLE, MACHINE_ROLE, is_switched_on

NO_CREDENTIALS = (
    "no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
    f"or AWS_SKIP_SIGNATURE=true for a public bucket, {HOW_TO_USE_THE_ROLE}"
)
# botocore renews credentials 10 minutes before they expire at the latest, and obstore asks 5 minutes early.
ASK_AGAIN = timedelta(minutes=9)
SECONDS_TO_FIND_A_REGION = 10


class Account:
    """The user's AWS credentials, endpoint and certificates, with a botocore client that uses them."""

    def __init__(self, silence: int) -> None:
        """Find the credentials and set up the client, whose requests end after `silence` silent seconds."""
        is_public = is_switched_on("AWS_SKIP_SIGNATURE")
        with _reporting_bad_credentials():
            session = Session()
            self._credentials = None if is_public else _find_credentials(session)
            self._authorities = _read_authorities(session)
            proxy = os.environ.get("AWS_PROXY_URL")
            config = Config(
                read_timeout=silence,
                signature_version=UNSIGNED if is_public else None,
                proxies={"http": proxy, "https": proxy} if proxy else None,
            )
            connect = partial(
                session.create_client,
                "s3",
                # These two, like the proxy's, are obstore's names, which botocore does not read.
                region_name=os.environ.get("AWS_REGION") or None,
                endpoint_url=os.environ.get("AWS_ENDPOINT") or None,
            )
            self._client = connect(config=config)
            seconds = min(silence, SECONDS_TO_FIND_A_REGION)
            hasty = Config(connect_timeout=seconds, read_timeout=seconds, retries={"total_max_attempts": 1})
            self._hasty_client = connect(config=config.merge(hasty))
            if not is_public:
                self._current_keys()  # so that a lapsed login shows here, with its cause
        self.endpoint: str = self._client.meta.endpoint_url
        self._regions: dict[str, str] = {}  # by bucket

    def store_options(self, bucket: str) -> dict[str, Any]:
        """Return the region, endpoint and credentials with which obstore reaches a bucket."""
        options: dict[str, Any] = {}
        usual_region = self._client.meta.region_name
        if (region := self._region_of(bucket) or usual_region) not in (None, "aws-global"):
            options["region"] = region
        if self.endpoint not in ("https://s3.amazonaws.com", f"https://s3.{usual_region}.amazonaws.com"):
            options["endpoint"] = self.endpoint
        if self._credentials is not None and self._credentials.method != "env":
            options["credential_provider"] = self._current_keys
        return options

    def client_options(self) -> dict[str, Any]:
        """Return the options that give obstore's HTTP client the user's own certificates, if any."""
        return {"root_certificate": self._authorities} if self._authorities else {}

    def _region_of(self, bucket: str) -> str:
        """Ask the server for a bucket's region, which obstore does not find out. Return "" if that fails.

        The server names the region even when it refuses the request.
        """
        if bucket not in self._regions:
            try:
                answer = self._hasty_client.head_bucket(Bucket=bucket)
            except ClientError as error:
                answer = error.response
            except BotoCoreError:  # the requests that follow have patience, and name the cause
                answer = {}
            headers = answer.get("ResponseMetadata", {}).get("HTTPHeaders", {})
            self._regions[bucket] = headers.get("x-amz-bucket-region", "")
        return self._regions[bucket]

    def pages(self, bucket: str, prefix: str, delimiter: str) -> Iterator[dict[str, Any]]:
        """Yield S3's raw answers to a listing. Unlike obstore, botocore accepts any character in a key."""
        paginator = self._client.get_paginator("list_objects_v2")
        try:
            yield from paginator.paginate(Bucket=bucket, Prefix=prefix, Delimiter=delimiter)
        except (BotoCoreError, ClientError) as error:
            raise OSError(errno.EIO, str(error)) from None

    def download(self, bucket: str, key: str) -> bytes:
        """Return an object's bytes through botocore, which accepts any character in a key."""
        try:
            return bytes(self._client.get_object(Bucket=bucket, Key=key)["Body"].read())
        except self._client.exceptions.NoSuchKey:
            raise FileNotFoundError(errno.ENOENT, "it does not exist") from None
        except (BotoCoreError, ClientError) as error:
            raise OSError(errno.EIO, str(error)) from None

    def _current_keys(self) -> dict[str, Any]:
        assert self._credentials is not None
        keys = self._credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + ASK_AGAIN,
        }


def _find_credentials(session: Session) -> Any:
    if not is_switched_on(MACHINE_ROLE):
        session.get_component("credential_provider").remove("iam-role")
    if (credentials := session.get_credentials()) is None:
        raise PermissionError(errno.EACCES, NO_CREDENTIALS)
    if credentials.method == "assume-role":
        _refuse_mfa(session)
    return credentials


def _refuse_mfa(session: Session) -> None:
    """Refuse a profile that needs an MFA code: botocore would ask on every worker, where nobody answers."""
    profiles = dict(session.full_config["profiles"])
    name = chosen = session.profile or "default"
    while "role_arn" in (profile := profiles.pop(name, {})):  # a profile may be its own source
        if "mfa_serial" in profile:
            raise PermissionError(
                errno.EACCES,
                f"the AWS profile {name} needs an MFA code, which workers cannot ask for: first set the "
                f"variables that `aws configure export-credentials --profile {chosen} --format env` prints",
            )
        name = profile.get("source_profile")


def _read_authorities(session: Session) -> bytes:
    """Read the certificates that AWS_CA_BUNDLE or a profile's `ca_bundle` names, if any."""
    if not (bundle := session.get_config_variable("ca_bundle")):
        return b""
    try:
        return Path(bundle).read_bytes()
    except OSError as error:
        raise ValueError(f"the CA bundle {bundle} cannot be read: {error.strerror}") from None


@contextmanager
def _reporting_bad_credentials() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise PermissionError(
            errno.EACCES, f"the AWS credentials or settings are at fault: {cause}"
        ) from None
