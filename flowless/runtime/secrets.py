"""Fetches the variables that have a `from`, and rebuilds the flow when one of them is rotated."""

from __future__ import annotations

import json
from binascii import a2b_base64
from time import time

from flowless.runtime.aws.clients import region_of
from flowless.runtime.aws.json_protocol import JsonProtocol
from flowless.runtime.env import redactor
from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError
from flowless.runtime.fragile import Lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flowless.runtime.lambda_host import LambdaHost

MAX_AGE_VARIABLE = "POWERTOOLS_PARAMETERS_MAX_AGE"
_MAX_AGE = 300
_RETRY_AFTER = 60
"""Seconds for which the old values serve after a failed refresh, so that an outage slows few requests."""
_FETCH_SECONDS = 6.0
SSM = JsonProtocol("ssm", "AmazonSSM", "1.1")
SECRETS_MANAGER = JsonProtocol("secretsmanager", "secretsmanager", "1.1")
_CHECK_AFTER = 1.0
"""Seconds between the fetches that refusals cause, since a server can refuse every message."""


class SecretUnavailable(Exception):
    """Fails the invocation before any message is touched, so that AWS delivers them all again."""


class Secrets:
    def __init__(self, host: LambdaHost, wire: Callable[[dict[str, str]], None]) -> None:
        self._host = host
        self._wire = wire
        self._max_age = _MAX_AGE
        self._plain: dict[str, str] = {}
        self._wired: dict[str, str] | None = None
        self._due = 0.0
        self._fault = ""
        self._checked = 0.0
        self._checking = Lock()

    def start(self, plain: dict[str, str]) -> None:
        """Never raises for a failed fetch: each invocation then tries again, and can answer properly."""
        self._plain = plain
        if (seconds := plain.get(MAX_AGE_VARIABLE, "")).isdecimal():
            self._max_age = int(seconds)
        self._host.redact = redactor(self._host.config["env"], plain)
        self._refresh()

    def ready(self) -> bool:
        if time() >= self._due:
            self._refresh()
        return self._wired is not None

    def check_rotation(self, refusal: FlowError) -> None:
        """Other runs are using the flow, so it is rebuilt only before the next invocation."""
        if refusal.kind != LOGICAL:
            return
        with self._checking:
            if self._due and time() >= self._checked + _CHECK_AFTER:
                try:
                    if {**self._plain, **self._fetch()} != self._wired:
                        self._due = 0
                except SecretUnavailable:
                    self._due = 0
                self._checked = time()
        if not self._due:
            refusal.kind = INTERMITTENT
            refusal.text += "; a secret may have been rotated, and is fetched again"

    def refuse(self, event: Any) -> dict[str, Any]:
        if self._host.metrics:
            self._host.metrics.count_failure()
        if self._host.config["synchronous"] and isinstance(event, dict) and "routeKey" in event:
            headers = {"content-type": "application/json"}
            return {"statusCode": 503, "headers": headers, "body": '{"error":"try again later"}'}
        raise SecretUnavailable(self._fault)

    def _refresh(self) -> None:
        host, former = self._host, self._wired
        try:
            if (env := {**self._plain, **self._fetch()}) != former:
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

    def _fetch(self) -> dict[str, str]:
        """Each secret is read once, so that a rotation cannot come between two of its members."""
        stored: dict[str, str | bytes] = {}
        values = {}
        for name, entry in self._host.config["env"].items():
            if "from" not in entry:
                continue
            source, _, member = entry["from"].partition("#")
            try:
                if source not in stored:
                    stored[source] = self._read(source)
            except Exception as error:
                raise SecretUnavailable(f"env {name}: cannot read {entry['from']}: {error}") from None
            try:
                values[name] = _text_of(stored[source], member)
            except (ValueError, LookupError, TypeError):
                wanted = f'a JSON object with the key "{member}"' if member else "UTF-8 text"
                raise SecretUnavailable(f"env {name}: {source} is not {wanted}") from None
        return values

    def _read(self, source: str) -> Any:
        store, _, path = source.partition(":")
        aws, region, deadline = self._host.aws, region_of(path), time() + _FETCH_SECONDS
        if store == "ssm":
            found = aws.call(SSM, "GetParameter", {"Name": path, "WithDecryption": True}, region, deadline)
            return found["Parameter"]["Value"]
        secret = aws.call(SECRETS_MANAGER, "GetSecretValue", {"SecretId": path}, region, deadline)
        return secret["SecretString"] if "SecretString" in secret else a2b_base64(secret["SecretBinary"])


def _text_of(stored: str | bytes, member: str) -> str:
    text = stored.decode() if isinstance(stored, bytes) else stored
    found = json.loads(text)[member] if member else text
    return found if isinstance(found, str) else json.dumps(found)
