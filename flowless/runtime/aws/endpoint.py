"""Signed, retried calls that do without an SDK client, whose making is most of a cold start.

Only the queue send and the topic publish come this way. The tests hold them to botocore's requests,
retries and errors.
"""

from __future__ import annotations

import os
import time
from functools import partial
from http.client import HTTPException
from urllib.parse import quote, urlsplit

from flowless.runtime.aws.clients import ATTEMPTS, CONNECT_TIMEOUT, READ_TIMEOUT, Aws, Call, partition_of
from flowless.runtime.aws.errors import (
    RETRIED_CODES,
    RETRIED_STATUSES,
    THROTTLING_CODES,
    AwsError,
    flow_error,
)
from flowless.runtime.backoff import exponential, jittered
from flowless.runtime.errors import INTERMITTENT
from flowless.runtime.http.connections import Connections, TimeLimit, TooLarge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from http.client import HTTPResponse

    from flowless.runtime.aws.clients import Json

    Credentials = tuple[str, str, str | None]
    """Key, secret and session token."""
    Sign = Callable[["Endpoint", Credentials, dict[str, str], bytes], dict[str, str]]
    """Gives the headers of a POST with its signature among them."""
    Encode = Callable[[str, Json], tuple[dict[str, str], bytes]]
    """From an operation and its parameters to headers and a body."""
    Decode = Callable[[str, HTTPResponse, bytes], Json]
    """From an operation and its answer to the result. Raises AwsError, or ValueError if it is garbled."""
    Work = Callable[[], object] | None
    """Called each time that a request has been sent, before its answer is read."""

_ATTEMPT_SECONDS = CONNECT_TIMEOUT + READ_TIMEOUT
_LONGEST_ANSWER = 1024 * 1024
_UNUSUAL_ENDPOINTS = (
    "AWS_USE_FIPS_ENDPOINT",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
)


class Endpoint:
    """One service in one region."""

    def __init__(
        self, aws: Aws, service: str, region: str, sign: Sign, encode: Encode, decode: Decode
    ) -> None:
        self._aws = aws
        self.service = service
        self.region = region
        self._sign = sign
        self._encode = encode
        self._decode = decode
        url = urlsplit(endpoint_url(aws, service, region))
        self.url = url._replace(path=url.path or "/")
        self._origin = (url.scheme, url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
        authorities = os.environ.get("AWS_CA_BUNDLE") or os.environ.get("REQUESTS_CA_BUNDLE")
        self._connections = Connections(authorities, CONNECT_TIMEOUT)

    def call(self, operation: str, params: Json, deadline: float | None, meanwhile: Work = None) -> Json:
        aws, proceed = self._aws, partial(self._retrying, operation, params, deadline, meanwhile)
        try:
            if aws.interceptor is None:
                return proceed()
            return aws.interceptor(Call(aws, self.service, operation, self.region, params), proceed)
        except AwsError:
            raise
        except Exception as error:
            raise flow_error(error) from error

    def _retrying(self, operation: str, params: Json, deadline: float | None, meanwhile: Work) -> Json:
        headers, body = self._encode(operation, params)
        attempt = 0
        while True:
            seconds = _ATTEMPT_SECONDS if deadline is None else min(_ATTEMPT_SECONDS, deadline - time.time())
            try:
                return self._attempt(operation, headers, body, TimeLimit(seconds, None, meanwhile))
            except AwsError as error:
                wait = _backoff(error, attempt) if attempt + 1 < ATTEMPTS else None
                if wait is None or (deadline is not None and time.time() + wait >= deadline):
                    raise
            time.sleep(wait)
            attempt += 1

    def _attempt(self, operation: str, headers: dict[str, str], body: bytes, time_limit: TimeLimit) -> Json:
        request = ("POST", self.url.path, body, self._signed(headers, body))
        try:
            answer = self._connections.exchange(self._origin, request, time_limit, _LONGEST_ANSWER, True)
            return self._decode(operation, *answer)
        except (OSError, HTTPException, TooLarge, ValueError) as error:
            text = f"{operation} got no answer from {self.url.netloc}: {str(error) or type(error).__name__}"
            raise AwsError(text, kind=INTERMITTENT) from error

    def _signed(self, headers: dict[str, str], body: bytes) -> dict[str, str]:
        signed = self._sign(self, _credentials(self._aws), {"Host": self.url.netloc, **headers}, body)
        signed["User-Agent"] = "flowless"
        # Lambda counts the hops of a message in this header, to stop a loop of functions.
        if (trace := os.environ.get("_X_AMZN_TRACE_ID")) and "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
            signed["X-Amzn-Trace-Id"] = quote(trace, safe="-=;:+&[]{}\"',")
        return signed


def endpoint_url(aws: Aws, service: str, region: str) -> str:
    """Where the SDK would send the call. It is asked only where more than Lambda's variables have a say."""
    if aws.endpoint_url:
        return aws.endpoint_url
    env = os.environ
    usual = "AWS_LAMBDA_FUNCTION_NAME" in env and not any(name in env for name in _UNUSUAL_ENDPOINTS)
    try:
        # The region becomes part of a host name, and the SDK refuses one that could not be.
        if not (usual and region.isascii() and region.replace("-", "").isalnum()):
            return str(aws.client(service, region).meta.endpoint_url)
    except Exception as error:
        raise flow_error(error) from error
    configured = env.get(f"AWS_ENDPOINT_URL_{service.upper()}") or env.get("AWS_ENDPOINT_URL")
    return configured or f"https://{service}.{region}.{partition_of(region)[1]}"


def _credentials(aws: Aws) -> Credentials:
    if aws.credentials:
        return *aws.credentials, None
    # The first link of the SDK's chain, and the one that Lambda fills.
    if (key := os.environ.get("AWS_ACCESS_KEY_ID")) and (secret := os.environ.get("AWS_SECRET_ACCESS_KEY")):
        return key, secret, os.environ.get("AWS_SESSION_TOKEN") or None

    from flowless.runtime.aws import sdk

    return sdk.current_credentials(aws)


def _backoff(error: AwsError, attempt: int) -> float | None:
    """How long the SDK's standard mode waits after this error, or None where it gives up."""
    if error.aws_code in THROTTLING_CODES or error.status == 429:
        longest = 1.0
    elif error.status is None or error.status in RETRIED_STATUSES or error.aws_code in RETRIED_CODES:
        longest = 0.05
    else:
        return None
    return jittered(exponential(attempt, longest))
