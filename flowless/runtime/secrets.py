"""Fetches the variables that have a `from`, and rebuilds the flow when one of them is rotated."""

from __future__ import annotations

import json
from collections.abc import Callable
from time import time
from typing import TYPE_CHECKING, Any

from aws_lambda_powertools.utilities import parameters

from flowless.runtime.env import redactor

if TYPE_CHECKING:
    from flowless.runtime.lambda_host import LambdaHost

_MAX_AGE = 300
_RETRY_AFTER = 60
"""Seconds for which the old values serve after a failed refresh, so that an outage slows few requests."""
_READ_TIMEOUT = 2.0
_PROVIDERS: dict[str, Any] = {"ssm": parameters.SSMProvider, "secretsmanager": parameters.SecretsProvider}


class SecretUnavailable(Exception):
    """Fails the invocation before any message is touched, so that AWS delivers them all again."""


class Secrets:
    def __init__(self, host: LambdaHost, wire: Callable[[dict[str, str]], None]) -> None:
        self._host = host
        self._wire = wire
        self._max_age = _MAX_AGE
        self._providers: dict[tuple[str, str | None], Any] = {}
        self._plain: dict[str, str] = {}
        self._wired: dict[str, str] | None = None
        self._due = 0.0
        self._fault = ""

    def start(self, plain: dict[str, str]) -> None:
        """Never raises for a failed fetch: each invocation then tries again, and can answer properly."""
        self._plain = plain
        if (seconds := plain.get("POWERTOOLS_PARAMETERS_MAX_AGE", "")).isdecimal():
            self._max_age = int(seconds)
        self._host.redact = redactor(self._host.config["env"], plain)
        self._refresh()

    def ready(self) -> bool:
        if time() >= self._due:
            self._refresh()
        return self._wired is not None

    def refuse(self, event: Any) -> dict[str, Any]:
        if self._host.metrics:
            self._host.metrics.count_failure()
        if self._host.config["synchronous"] and isinstance(event, dict) and "routeKey" in event:
            headers = {"content-type": "application/json"}
            return {"statusCode": 503, "headers": headers, "body": '{"error":"try again later"}'}
        raise SecretUnavailable(self._fault)

    def _refresh(self) -> None:
        host, former = self._host, self._wired
        declared = host.config["env"]
        try:
            fetched = {name: self._fetch(name, e["from"]) for name, e in declared.items() if "from" in e}
            if (env := {**self._plain, **fetched}) != former:
                self._rewire(env, former)
        except SecretUnavailable as error:
            self._fault = host.redact(str(error))
            if former is None:
                host.logger.write("error", "the flow cannot start", fields={"error": self._fault})
            else:
                host.logger.write("warn", "the earlier secrets stay in use", fields={"error": self._fault})
                self._due = time() + min(_RETRY_AFTER, self._max_age)
        else:
            self._due = time() + self._max_age

    def _rewire(self, env: dict[str, str], former: dict[str, str] | None) -> None:
        try:
            self._wire(env)
            self._wired = env
        except Exception as error:
            if former is not None:
                self._wire(former)
            raise SecretUnavailable(f"the fetched values do not fit the flow: {error}") from None
        finally:
            # A rotated value may stay valid for a while, and messages in flight can still hold it.
            self._host.redact = redactor(self._host.config["env"], env, former or {})

    def _fetch(self, name: str, source: str) -> str:
        store, _, path = source.partition(":")
        path, _, member = path.partition("#")
        region = path.split(":")[3] if path.startswith("arn:") else None
        options = {"decrypt": True} if store == "ssm" else {}
        try:
            if (store, region) not in self._providers:
                client = self._host.aws.client(store, region, read_timeout=_READ_TIMEOUT)
                self._providers[store, region] = _PROVIDERS[store](boto3_client=client)
            value = self._providers[store, region].get(path, max_age=self._max_age, **options)
        except Exception as error:
            raise SecretUnavailable(f"env {name}: cannot read {source}: {error}") from None
        try:
            text: str = value.decode() if isinstance(value, bytes) else value
            found = json.loads(text)[member] if member else text
        except (ValueError, LookupError, TypeError):
            wanted = f'a JSON object with the key "{member}"' if member else "UTF-8 text"
            raise SecretUnavailable(f"env {name}: {store}:{path} is not {wanted}") from None
        return found if isinstance(found, str) else json.dumps(found)
