"""Signs a connector's requests with the function's role."""

from __future__ import annotations

import re
from hashlib import sha256
from urllib.parse import quote, unquote_to_bytes

from flowless.plugin import FlowError
from flowless.plugin.aws import signed_headers
from flowless.plugin.http import url_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.components.rest.settings import Auth
    from flowless.plugin import Host
    from flowless.plugin.http import Request

NO_SERVICE = 'aws auth needs "service", such as execute-api, since the host of the baseURL does not show it'

_AWS_HOST = r"(.*)\.(?:amazonaws\.com(?:\.cn)?|amazonaws\.eu|on\.aws|api\.aws)"
_REGION = r"[a-z]{2,4}(?:-[a-z]+){1,2}-\d+"
_SERVICES = {
    "execute-api": "execute-api",
    "lambda-url": "lambda",
    "appsync-api": "appsync",
    "es": "es",
    "aoss": "aoss",
    "s3": "s3",
    "aps-workspaces": "aps",
    "vpc-lattice-svcs": "vpc-lattice-svcs",
}
"""The name to sign with, by the label that a service's hosts have."""
_OF_THE_SIGNATURE = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")


def scope_of(host: str) -> tuple[str, str]:
    """The service and the region, as far as a host's name shows them."""
    found = re.fullmatch(_AWS_HOST, host)
    # Earlier labels are the customer's own, such as a bucket's name.
    labels = found[1].split(".")[:-4:-1] if found else []
    service = next((_SERVICES[label] for label in labels if label in _SERVICES), "")
    return service, next((label for label in labels[:2] if re.fullmatch(_REGION, label)), "")


class Signer:
    def __init__(self, host: Host, auth: Auth, api_host: str) -> None:
        service, region = scope_of(api_host)
        self._host = host
        self._service = auth.service or service
        self._region = auth.region or region

    def __call__(self, request: Request) -> None:
        if not self._service:
            raise FlowError(NO_SERVICE)
        # AWS escapes what it receives anew, so only the strictest form is sure to be signed alike.
        path, _, query = request.target.partition("?")
        if self._service == "s3":
            path = quote(unquote_to_bytes(path))
        fields = (field.replace("+", " ").partition("=") for field in query.split("&") if field)
        query = "&".join(f"{_strict(key)}={_strict(value)}" for key, _, value in fields)
        request.target = f"{path}?{query}" if query else path

        body = request.body or b""
        headers = {name: value for name, value in request.headers.items() if name not in _OF_THE_SIGNATURE}
        headers.setdefault("host", url_of(request.origin, "").partition("://")[2])
        if self._service == "aoss":
            headers["x-amz-content-sha256"] = sha256(body).hexdigest()
        elif self._service == "vpc-lattice-svcs":
            headers["x-amz-content-sha256"] = "UNSIGNED-PAYLOAD"
        # Services on the way may change the others, such as a trace's header.
        signed = {name: value for name, value in headers.items() if re.match("host$|content-|x-amz-", name)}
        aws = self._host.aws
        request.headers = headers | signed_headers(
            (request.method, request.target, signed, body),
            self._service,
            self._region or aws.region,
            aws.credentials(),
        )


def _strict(escaped: str) -> str:
    return quote(unquote_to_bytes(escaped), safe="")
