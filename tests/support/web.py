"""A service behind the local gateway."""

import json

from flowless.compiler.compile import compile_service
from flowless.local.gateway import Gateway
from flowless.local.world import World
from tests.support.flows import write_service

OK = (200, {}, '{"ok": true}')


def payload(value, **settings):
    return {"type": "set-payload", "settings": {"value": value, **settings}}


def variable(name, value):
    return {"type": "set-variable", "settings": {"name": name, "value": value}}


def rest(type="rest", **settings):
    return {"type": type, "settings": {"connector": "api", **settings}}


def client(url, **settings):
    return [{"name": "api", "type": "http-client", "settings": {"baseURL": url, **settings}}]


def http_flow(*process, name="f", path="/f", error=None, **settings):
    flow = {"name": name, "source": {"type": "http", "settings": {"path": path, **settings}}}
    return {**flow, "process": list(process) or [payload("body")], **({"error": error} if error else {})}


def write_flows(folder, *flows, files=None, **keys):
    """JSON is YAML, and here each flow is on a line of its own, from line 2."""
    lines = ["flows:", *(f"  - {json.dumps(flow)}" for flow in flows)]
    lines += [f"{key}: {json.dumps(value)}" for key, value in keys.items()]
    return write_service(folder, "\n".join(lines), **(files or {}))


class Api:
    def __init__(self, folder, *flows, **keys):
        self.service = compile_service(write_flows(folder, *flows, **keys))
        self.world = World([self.service])
        self.logs = []
        self.world.write_log = self.logs.append
        self.gateway = Gateway(self.world)

    def __call__(self, method="GET", target="/f", body=b"", headers=None):
        headers = dict(headers or {})
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            headers.setdefault("Content-Type", "application/json")
        return self.gateway.request(method, target, list(headers.items()), body)
