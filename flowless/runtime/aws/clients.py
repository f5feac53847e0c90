"""The owner of a function's AWS clients. Nothing heavy is imported until one is used."""

from __future__ import annotations

import os

from flowless.runtime.fragile import Lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from http.client import HTTPResponse
    from typing import Any

    Json = dict[str, Any]
    Credentials = tuple[str, str, str | None]
    """Key, secret and session token."""
    Request = tuple[str, str, dict[str, str], bytes]
    """Method, escaped path, headers with names in lower case, and body."""
    Work = Callable[[], object] | None
    """Called each time that a request has been sent, before its answer is read."""

# Three attempts that all time out, with the waits between them, still end within an HTTP flow's 29 s.
CONNECT_TIMEOUT = 2.0
READ_TIMEOUT = 6.0
ATTEMPTS = 3

# Region prefix, partition, DNS suffix. The first match wins.
_PARTITIONS = (
    ("cn-", "aws-cn", "amazonaws.com.cn"),
    ("us-gov-", "aws-us-gov", "amazonaws.com"),
    ("eusc-", "aws-eusc", "amazonaws.eu"),
    ("us-iso-", "aws-iso", "c2s.ic.gov"),
    ("us-isob-", "aws-iso-b", "sc2s.sgov.gov"),
    ("eu-isoe-", "aws-iso-e", "cloud.adc-e.uk"),
    ("us-isof-", "aws-iso-f", "csp.hci.ic.gov"),
)


def partition_of(region: str) -> tuple[str, str]:
    """The partition that a region is in, and its DNS suffix."""
    for prefix, partition, suffix in _PARTITIONS:
        if region.startswith(prefix):
            return partition, suffix
    return "aws", "amazonaws.com"


def region_of(name: str) -> str:
    """The region of an ARN. Empty for a plain name, which a client then looks for in its home region."""
    return name.split(":")[3] if name.startswith("arn:") else ""


class Protocol:
    """How one service writes its requests and answers, for the calls that do without an SDK client."""

    service: str

    def encode(self, operation: str, params: Json, host: str) -> Request:
        raise NotImplementedError

    def decode(self, operation: str, response: HTTPResponse, body: bytes) -> Json:
        """Raises AwsError, or ValueError if the answer is garbled."""
        raise NotImplementedError


class Aws:
    """Access to AWS for one account and home region, by the SDK's conventions. Threads can share it."""

    def __init__(self, region: str, account: str, *, endpoint_url: str | None = None) -> None:
        self.region = region
        self.account = account
        self.partition = partition_of(region)[0]
        self.endpoint_url = endpoint_url
        self._shared: dict[object, Any] = {}
        self._lock = Lock()

    def region_for(self, region: str | None) -> str:
        """Where a call meant for `region` goes."""
        return region or self.region

    def call(
        self,
        protocol: Protocol,
        operation: str,
        params: Json,
        region: str | None = None,
        deadline: float | None = None,
        meanwhile: Work = None,
        /,
    ) -> Json:
        """A call without an SDK client, given up at `deadline`, a `time.time()`. Raises AwsError."""
        result: Json = self.shared(_endpoint, protocol, self.region_for(region)).call(
            operation, params, deadline, meanwhile
        )
        return result

    def client(
        self,
        service: str,
        region: str | None = None,
        *,
        read_timeout: float = READ_TIMEOUT,
        validate: bool = True,
    ) -> Any:
        """A boto3 client, made once and safe to share between threads. Long polls need a `read_timeout`.

        Without `validate`, it leaves the check of each call's parameters to AWS, which saves CPU time.
        """
        return self.shared(_client, service, self.region_for(region), read_timeout, validate)

    def shared(self, make: Callable[..., Any], *args: object) -> Any:
        """The result of `make(self, *args)`, which runs once however many threads ask."""
        key = (make, args)
        if key not in self._shared:
            with self._lock:
                if key not in self._shared:
                    self._shared[key] = make(self, *args)
        return self._shared[key]

    def queue_url(self, name: str, account: str | None = None, region: str | None = None) -> str:
        """A queue's URL. SQS reads the account and name from it, whichever endpoint takes the call."""
        region = self.region_for(region)
        origin = self.endpoint_url or f"https://sqs.{region}.{partition_of(region)[1]}"
        return f"{origin.rstrip('/')}/{account or self.account}/{name}"

    def credentials(self) -> Credentials:
        # The first link of the SDK's chain, and the one that Lambda fills.
        env = os.environ
        if (key := env.get("AWS_ACCESS_KEY_ID")) and (secret := env.get("AWS_SECRET_ACCESS_KEY")):
            return key, secret, env.get("AWS_SESSION_TOKEN") or None

        from flowless.runtime.aws import sdk

        return sdk.current_credentials(self.shared(type(self)._new_session))

    def _new_client(self, service: str, region: str, **settings: Any) -> Any:
        from flowless.runtime.aws import sdk

        session = self.shared(type(self)._new_session)
        return sdk.new_client(session, service, region, self.endpoint_url, **settings)

    def _new_session(self) -> Any:
        from botocore.session import Session

        return Session()


def _client(aws: Aws, service: str, region: str, read_timeout: float, validate: bool) -> Any:
    return aws._new_client(service, region, read_timeout=read_timeout, parameter_validation=validate)


def _endpoint(aws: Aws, protocol: Protocol, region: str) -> Any:
    from flowless.runtime.aws.endpoint import Endpoint

    return Endpoint(aws, protocol, region)
