"""One moto server for the whole process, on 127.0.0.1. Each of its tenants has an account and a clock."""

from __future__ import annotations

import io
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, MotoRequestHandler, create_backend_app
from moto.sqs import models as sqs_models
from moto.sqs.exceptions import ReceiptHandleIsInvalid
from werkzeug.serving import make_server
from werkzeug.test import Client
from werkzeug.wsgi import get_input_stream

if TYPE_CHECKING:
    from flowless.runtime.host import Clock

REGION = "us-east-1"

_CREDENTIAL = re.compile(r"Credential=(\w+)/[^/]*/[^/]*/([^/]+)/")


class Tenant(Protocol):
    id: str
    clock: Clock
    bucket_owners: dict[str, tuple[str, str]]
    """Its own register of bucket names, which moto would share among all accounts."""

    def prepare(self, service: str) -> None:
        """Called before each request, to create the resources of that AWS service."""


class _QuietHandler(MotoRequestHandler):
    disable_nagle_algorithm = True

    def log(self, *_: Any) -> None:
        pass


class MotoServer:
    def __init__(self) -> None:
        self.tenants: dict[str, Tenant] = {}
        """By access key. Nobody else is served."""
        self._moto = DomainDispatcherApplication(create_backend_app)
        # Otherwise moto lists its own folder for every request.
        vars(self._moto)["get_backend_for_host"] = cache(self._moto.get_backend_for_host)
        self._lock = threading.RLock()
        self._current = threading.local()
        # moto has no setting for its clock.
        vars(sqs_models).update(unix_time=self._time, unix_time_millis=lambda: self._time() * 1000)
        sqs_models.SQSBackend.change_message_visibility = _change_visibility  # type: ignore[method-assign]
        server = make_server("127.0.0.1", 0, self._serve, threaded=True, request_handler=_QuietHandler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, name="flowless-moto", daemon=True).start()

    @contextmanager
    def serving(self, tenant: Tenant, service: str = "") -> Iterator[None]:
        """Have moto alone, on the tenant's clock. Its conditional writes are not safe between threads."""
        with self._lock, _own_bucket_names(tenant) if service == "s3" else nullcontext():
            outer = getattr(self._current, "clock", time)
            self._current.clock = tenant.clock
            try:
                yield
            finally:
                self._current.clock = outer

    def request(self, tenant: Tenant, service: str, method: str, path: str = "/", **options: Any) -> None:
        """Make a call with no socket and no SDK. `options` are those of werkzeug's client."""
        headers = {
            "Authorization": f"AWS4-HMAC-SHA256 Credential=local/0/{REGION}/{service}/aws4_request",
            "x-moto-account-id": tenant.id,
            **options.pop("headers", {}),
        }
        with self.serving(tenant, service):
            response = Client(self._moto).open(path, self.url, method=method, headers=headers, **options)
        if response.status_code >= 300:
            raise RuntimeError(f"the local {service} refused a request: {response.text}")

    def _time(self) -> float:
        clock: Clock = getattr(self._current, "clock", time)
        return clock.time()

    def _serve(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        signed = _CREDENTIAL.search(environ.get("HTTP_AUTHORIZATION", ""))
        tenant = self.tenants.get(signed[1]) if signed else None
        if not signed or tenant is None:
            start_response("403 Forbidden", [("Content-Length", "0")])
            return []
        environ["HTTP_X_MOTO_ACCOUNT_ID"] = tenant.id
        # Read first, so that a slow client holds nobody up.
        environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
        with self.serving(tenant, signed[2]):
            tenant.prepare(signed[2])
            return list(self._moto(environ, start_response))


def _change_visibility(
    self: sqs_models.SQSBackend, queue_name: str, receipt_handle: str, visibility_timeout: int
) -> None:
    """SQS counts its 12 hours from each receipt. moto counts them from the send, and would refuse."""
    for message in self.get_queue(queue_name)._messages:
        if message.had_receipt_handle(receipt_handle):
            message.change_visibility(visibility_timeout)
            return
    raise ReceiptHandleIsInvalid


@contextmanager
def _own_bucket_names(tenant: Tenant) -> Iterator[None]:
    from moto.s3.models import s3_backends

    shared, s3_backends.bucket_accounts = s3_backends.bucket_accounts, tenant.bucket_owners
    try:
        yield
    finally:
        s3_backends.bucket_accounts = shared


_starting = threading.Lock()
_start = cache(MotoServer)


def moto_server() -> MotoServer:
    with _starting:
        return _start()
