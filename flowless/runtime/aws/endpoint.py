"""Signed, retried calls that do without an SDK client, whose making is most of a cold start.

The tests hold them to botocore's requests, retries and errors.
"""

from __future__ import annotations

import os
import time
from http.client import HTTPException
from urllib.parse import quote, urlsplit

from flowless.runtime.aws.clients import ATTEMPTS, CONNECT_TIMEOUT, READ_TIMEOUT, Aws, partition_of
from flowless.runtime.aws.errors import (
    RETRIED_CODES,
    RETRIED_STATUSES,
    THROTTLING_CODES,
    AwsError,
    flow_error,
)
from flowless.runtime.aws.signing import signed_headers
from flowless.runtime.backoff import exponential, jittered
from flowless.runtime.errors import INTERMITTENT
from flowless.runtime.http.connections import Connections, TimeLimit, TooLarge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.aws.clients import Json, Protocol, Request, Work

_ATTEMPT_SECONDS = CONNECT_TIMEOUT + READ_TIMEOUT
_SLOWEST_UPLOAD = 1_000_000
"""Bytes a second."""
_LONGEST_ANSWER = 2**30
_UNUSUAL_ENDPOINTS = (
    "AWS_USE_FIPS_ENDPOINT",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
)


class Endpoint:
    """One service in one region."""

    def __init__(self, aws: Aws, protocol: Protocol, region: str) -> None:
        self._aws = aws
        self._protocol = protocol
        self._region = region
        self._url = urlsplit(endpoint_url(aws, protocol.service, region))
        authorities = os.environ.get("AWS_CA_BUNDLE") or os.environ.get("REQUESTS_CA_BUNDLE")
        self._connections = Connections(authorities, CONNECT_TIMEOUT)

    def call(self, operation: str, params: Json, deadline: float | None, meanwhile: Work) -> Json:
        try:
            return self._retrying(operation, params, deadline, meanwhile)
        except AwsError:
            raise
        except Exception as error:
            raise flow_error(error) from error

    def _retrying(self, operation: str, params: Json, deadline: float | None, meanwhile: Work) -> Json:
        method, path, headers, body = self._protocol.encode(operation, params, self._url.netloc)
        base = self._url.path
        request = method, base.rstrip("/") + path if path else base or "/", headers, body
        longest, attempt = _ATTEMPT_SECONDS + len(body) / _SLOWEST_UPLOAD, 0
        while True:
            seconds = longest if deadline is None else min(longest, deadline - time.time())
            try:
                return self._attempt(operation, request, TimeLimit(seconds, None, meanwhile))
            except AwsError as error:
                wait = _backoff(error, attempt) if attempt + 1 < ATTEMPTS else None
                if wait is None or (deadline is not None and time.time() + wait >= deadline):
                    raise
            time.sleep(wait)
            attempt += 1

    def _attempt(self, operation: str, request: Request, time_limit: TimeLimit) -> Json:
        method, path, headers, body = request
        url = urlsplit(f"{self._url.scheme}://{headers['host']}")
        origin = (url.scheme, url.hostname or "", url.port or (443 if url.scheme == "https" else 80))
        signed = (method, path, body or None, self._signed(request))
        try:
            answer = self._connections.exchange(origin, signed, time_limit, _LONGEST_ANSWER, True)
            return self._protocol.decode(operation, *answer)
        except (OSError, HTTPException, TooLarge, ValueError) as error:
            text = f"{operation} got no answer from {url.netloc}: {str(error) or type(error).__name__}"
            raise AwsError(text, kind=INTERMITTENT) from error

    def _signed(self, request: Request) -> dict[str, str]:
        signed = signed_headers(request, self._protocol.service, self._region, self._aws.credentials())
        signed["user-agent"] = "flowless"
        # Lambda counts the hops of a message in this header, to stop a loop of functions.
        if (trace := os.environ.get("_X_AMZN_TRACE_ID")) and "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
            signed["x-amzn-trace-id"] = quote(trace, safe="-=;:+&[]{}\"',")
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
    name = "SECRETS_MANAGER" if service == "secretsmanager" else service.upper()
    configured = env.get(f"AWS_ENDPOINT_URL_{name}") or env.get("AWS_ENDPOINT_URL")
    return configured or f"https://{service}.{region}.{partition_of(region)[1]}"


def _backoff(error: AwsError, attempt: int) -> float | None:
    """How long the SDK's standard mode waits after this error, or None where it gives up."""
    if error.aws_code in THROTTLING_CODES or error.status == 429:
        longest = 1.0
    elif error.status is None or error.status in RETRIED_STATUSES or error.aws_code in RETRIED_CODES:
        longest = 0.05
    else:
        return None
    return jittered(exponential(attempt, longest))
