"""The owner of a function's AWS clients. Nothing heavy is imported until one is used."""

from __future__ import annotations

from _thread import RLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Json = dict[str, Any]
    Interceptor = Callable[["Call", Callable[[], Json]], Json]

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


class Call:
    """One AWS call as an interceptor sees it: `sqs`, `SendMessage`, and boto3's keyword arguments."""

    def __init__(self, aws: Aws, service: str, operation: str, region: str, params: Json) -> None:
        self.aws = aws
        self.service = service
        self.operation = operation
        self.region = region
        self.params = params


class Aws:
    """Access to AWS for one account and home region.

    In Lambda, `endpoint_url` and `credentials` are None and the SDK's conventions apply. With
    `credentials`, a (key, secret) pair, no AWS setting, profile or proxy of the user's is read.
    `only_region` sends the calls meant for any region to `region`.
    """

    interceptor: Interceptor | None = None
    """Called as `interceptor(call, proceed)` around each call, retries included, and returns its response.
    Local runs set it on an instance. Tests may set it on the class, as a `staticmethod`."""

    def __init__(
        self,
        region: str,
        account: str,
        *,
        endpoint_url: str | None = None,
        credentials: tuple[str, str] | None = None,
        only_region: bool = False,
    ) -> None:
        if credentials and not endpoint_url:
            raise ValueError("credentials are for a local stand-in for AWS, so they need an endpoint_url")
        self.region = region
        self.account = account
        self.partition = partition_of(region)[0]
        self.endpoint_url = endpoint_url
        self.credentials = credentials
        self.only_region = only_region
        self._shared: dict[object, Any] = {}
        self._lock = RLock()

    def region_for(self, region: str | None) -> str:
        """Where a call meant for `region` goes."""
        return self.region if self.only_region or not region else region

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
        return self.shared(Aws._new_client, service, self.region_for(region), read_timeout, validate)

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

    def _new_client(self, service: str, region: str, read_timeout: float, validate: bool) -> Any:
        from flowless.runtime.aws import sdk

        return sdk.new_client(self, service, region, read_timeout, validate)
