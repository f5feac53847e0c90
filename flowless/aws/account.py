"""The AWS account that a command acts on, and what to tell the user when AWS will not let it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from threading import Event, Lock
from typing import TYPE_CHECKING, Any, TypeVar

from botocore import exceptions as sdk
from botocore import xform_name
from botocore.config import Config
from botocore.session import Session

from flowless.language.problems import UserError

if TYPE_CHECKING:
    from flowless.language.loader import ServiceFiles

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_AT_ONCE = 64
_RETRIES = {
    # It comes first, and should fail fast when AWS is away.
    "sts": {"mode": "standard", "total_max_attempts": 2},
    # A search reads every flow's group, and an account gets a few such calls a second.
    "logs": {"mode": "adaptive", "total_max_attempts": 10},
}
_USUAL_RETRIES = {"mode": "standard", "total_max_attempts": 6}
_EXPIRED = {"ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired"}
_REJECTED = {
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_DENIED = {"403", "AccessDenied", "AccessDeniedException", "AuthorizationError", "UnauthorizedOperation"}
_SIGN_IN_ERRORS = (sdk.SSOError, sdk.TokenRetrievalError, sdk.CredentialRetrievalError)


def error_code(error: sdk.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def error_text(error: sdk.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Message", ""))


def at_once(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    most: int = _MOST_AT_ONCE,
    stop: Event | None = None,
) -> list[Result]:
    """For calls that need not wait for each other. An error or Ctrl-C sets `stop`, for work that is long."""
    with ThreadPoolExecutor(most) as pool:
        try:
            return list(pool.map(work, items))
        except BaseException:
            if stop:
                stop.set()
            raise


class Account:
    """Make AWS calls inside `with account.explained():`."""

    def __init__(self, profile: str | None = None, region: str | None = None) -> None:
        self._profile = profile
        self._clients: dict[str, Any] = {}
        self._lock = Lock()
        # Python's SDK alone, of AWS's tools, overlooks AWS_REGION.
        region = region or os.environ.get("AWS_DEFAULT_REGION") or os.environ.get("AWS_REGION") or None
        self._session = Session(profile=profile)
        if region:
            self._session.set_config_variable("region", region)
        with self.explained():
            self._region: str | None = self._session.get_config_variable("region")

    @classmethod
    def for_stage(cls, files: ServiceFiles, profile: str | None = None, region: str | None = None) -> Account:
        """Refuses another account or region than the stage is pinned to."""
        account, pinned = cls(profile, region), files.aws
        account._region = account._region or pinned.region
        if pinned.region and account.region != pinned.region:
            raise UserError(
                f"{pinned.at('region')}: stage {files.stage} is pinned to {pinned.region}, but the region "
                f"in use is {account.region}; add --region {pinned.region}"
            )
        if pinned.account and account.id != pinned.account:
            raise UserError(
                f"{pinned.at('account')}: stage {files.stage} is pinned to account {pinned.account}, but "
                f"these credentials belong to {account.id}; choose others with --profile"
            )
        return account

    @property
    def region(self) -> str:
        if not self._region:
            raise UserError("no AWS region is set; add --region eu-west-1, say, or set AWS_DEFAULT_REGION")
        return self._region

    @cached_property
    def id(self) -> str:
        with self.explained():
            return str(self.client("sts").get_caller_identity()["Account"])

    def client(self, service: str, region: str | None = None, *, validate: bool = True, **config: Any) -> Any:
        """As `Aws.client`, so that the runtime's code serves here too. `config` is botocore's `Config`."""
        key = repr((service, region := region or self.region, validate, config))
        with self._lock:
            if key not in self._clients:
                usual = Config(
                    retries=dict(_RETRIES.get(service, _USUAL_RETRIES)),
                    connect_timeout=10,
                    max_pool_connections=_MOST_AT_ONCE,
                    parameter_validation=validate,
                )
                try:
                    self._clients[key] = self._session.create_client(
                        service, region, config=usual.merge(Config(**config))
                    )
                except ValueError as error:
                    raise UserError(f"{error}; check the region and AWS_ENDPOINT_URL") from None
            return self._clients[key]

    def call(self, protocol: Any, operation: str, params: dict[str, Any], region: str | None = None) -> Any:
        """As `Aws.call`, but through the SDK, which knows the user's profile."""
        return getattr(self.client(protocol.service, region), xform_name(operation))(**params)

    def pages(self, service: str, operation: str, key: str, **parameters: Any) -> Iterator[Any]:
        """The items under `key` on every page of a listing."""
        for page in self.client(service).get_paginator(operation).paginate(**parameters):
            yield from page.get(key, ())

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the SDK's errors into a UserError that says what to do."""
        try:
            yield
        except sdk.ClientError as error:
            raise UserError(self._refusal(error)) from None
        except sdk.BotoCoreError as error:
            raise UserError(self._failure(error)) from None

    @property
    def _renewal(self) -> str:
        profile = f" --profile {self._profile}" if self._profile else ""
        return f"sign in again (`aws login{profile}` or `aws sso login{profile}`), or set fresh keys"

    def _refusal(self, error: sdk.ClientError) -> str:
        code, text = error_code(error), error_text(error)
        if code in _EXPIRED:
            return f"the AWS credentials have expired; {self._renewal}"
        if code == "RequestTimeTooSkewed" or "Signature expired" in text:
            return "AWS refused the request's time; set this machine's clock"
        if code in _REJECTED:
            return (
                f"AWS does not accept these credentials in {self._region} ({code}); check the keys or "
                "--profile, and that the region is enabled for the account"
            )
        if code in _DENIED:
            return (
                f"access denied to {error.operation_name}: {text.rstrip('.') or code}. Use a --profile that "
                "may do this, or grant it: see docs/reference/permissions.md"
            )
        return f"AWS refused {error.operation_name}: {text} ({code})"

    def _failure(self, error: sdk.BotoCoreError) -> str:
        if isinstance(error, sdk.NoCredentialsError | sdk.PartialCredentialsError):
            return (
                "no AWS credentials were found; run `aws configure` or `aws sso login`, add --profile, "
                "or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if isinstance(error, sdk.ProfileNotFound):
            return f"{error}; `aws configure list-profiles` shows those that exist"
        if isinstance(error, _SIGN_IN_ERRORS):
            return f"the AWS credentials have expired or cannot be fetched ({error}); {self._renewal}"
        if isinstance(error, sdk.ConnectionError | sdk.HTTPClientError):
            endpoint = re.match(r"\w+://[^/]+", str(error.kwargs.get("endpoint_url")))
            return (
                f"no answer from {endpoint[0] if endpoint else 'AWS'} ({type(error).__name__}); check the "
                "network, the region's name and AWS_ENDPOINT_URL"
            )
        return str(error)
