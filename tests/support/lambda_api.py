"""Lambda's side of the Runtime and Extensions APIs, on loopback."""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRACE_ID = "Root=1-5bef4de7-ad49b0e87f6ef6c87fc2e700;Parent=9a9197af755a6419;Sampled=0"


@dataclass
class Invocation:
    """Times are `time.time()` in this process, and None until the thing has happened."""

    event: bytes
    deadline: float
    trace_id: str = TRACE_ID
    request_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    payload: bytes = b""
    failed: bool = False
    """The handler raised, and `response` is the runtime's description of the error."""
    started_at: float = field(default_factory=time.time)
    responded_at: float | None = None
    extension_next_at: float | None = None
    """When the extension asked for its next event, which lets Lambda freeze."""

    @property
    def response(self):
        return json.loads(self.payload)


class LambdaApi(ThreadingHTTPServer):
    def __init__(self, function_arn, extensions):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.function_arn = function_arn
        self.offers_extensions = extensions
        self.changed = threading.Condition()
        self.extensions = []
        self.waiting = {}
        """Who is blocked on `next`, by extension id or "runtime", and the invocation to hand over."""
        self.current = None
        self.init_error = None
        self.initialised = False
        self.closed = False

    def idle(self):
        """Whether the runtime and every extension have asked for their next event."""
        return len(self.waiting) == 1 + len(self.extensions) and not any(self.waiting.values())

    def begin(self, invocation):
        with self.changed:
            self.current = invocation
            self.waiting = dict.fromkeys(self.waiting, invocation)
            self.changed.notify_all()

    def next_for(self, caller):
        with self.changed:
            if caller != "runtime" and self.current:
                self.current.extension_next_at = time.time()
            self.waiting[caller] = None
            self.initialised = self.initialised or self.idle()
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.waiting[caller] or self.closed)
            return self.waiting.pop(caller)

    def close(self):
        with self.changed:
            self.closed = True
            self.changed.notify_all()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not self.closed:
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_):
        pass

    def handle_expect_100(self):
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def reply(self, status, body=b"{}", headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path == "/2018-06-01/runtime/invocation/next":
            self.runtime_next()
        elif self.path == "/2020-01-01/extension/event/next":
            self.extension_next(self.headers["Lambda-Extension-Identifier"])
        else:
            self.reply(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        api = self.server
        with api.changed:
            running = api.current and f"/2018-06-01/runtime/invocation/{api.current.request_id}"
            if self.path == "/2020-01-01/extension/register" and api.offers_extensions:
                self.register(json.loads(body))
            elif self.path == "/2018-06-01/runtime/init/error":
                api.init_error = json.loads(body)
                self.reply(202)
            elif self.path in (f"{running}/response", f"{running}/error"):
                api.current.payload = body
                api.current.failed = self.path.endswith("/error")
                api.current.responded_at = time.time()
                self.reply(202)
            else:
                self.reply(404)
            api.changed.notify_all()

    def register(self, body):
        api = self.server
        # Registration closes with the init phase, and an internal extension may not ask for SHUTDOWN.
        if api.initialised or not self.headers["Lambda-Extension-Name"] or body != {"events": ["INVOKE"]}:
            return self.reply(403)
        api.extensions.append(str(uuid.uuid4()))
        self.reply(200, headers={"Lambda-Extension-Identifier": api.extensions[-1]})

    def runtime_next(self):
        if invocation := self.server.next_for("runtime"):
            headers = {
                "Lambda-Runtime-Aws-Request-Id": invocation.request_id,
                "Lambda-Runtime-Deadline-Ms": int(invocation.deadline * 1000),
                "Lambda-Runtime-Invoked-Function-Arn": self.server.function_arn,
                "Lambda-Runtime-Trace-Id": invocation.trace_id,
            }
            self.reply(200, invocation.event, headers)

    def extension_next(self, identifier):
        if identifier not in self.server.extensions:
            return self.reply(403)
        if invocation := self.server.next_for(identifier):
            event = {
                "eventType": "INVOKE",
                "deadlineMs": int(invocation.deadline * 1000),
                "requestId": invocation.request_id,
                "invokedFunctionArn": self.server.function_arn,
                "tracing": {"type": "X-Amzn-Trace-Id", "value": invocation.trace_id},
            }
            self.reply(200, json.dumps(event).encode(), {"Lambda-Extension-Event-Identifier": uuid.uuid4()})
