"""Serves the inspector's page and its calls, to this machine's own browser alone."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from importlib.resources import files
from urllib.parse import parse_qsl, unquote

from flowless.language.problems import UserError
from flowless.local.dev import console
from flowless.local.dev.controls import Controls
from flowless.local.dev.debugger import Debugger
from flowless.local.dev.letters import Letters
from flowless.local.dev.views import Views
from flowless.local.dev.workspace import Workspace
from flowless.local.gateway import Response

PREFIX = "/_flowless/"

_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = (
    ("content-security-policy", _POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
)


def is_inspectors(path: str) -> bool:
    return path.startswith(PREFIX) or path == PREFIX[:-1]


class Inspector:
    """Serves the page that `flowless dev` shows in a browser, and the API which that page calls."""

    def __init__(self, workspace: Workspace) -> None:
        self._files = {file.name: file for file in (files(__package__) / "page").iterdir()}
        views, controls = Views(workspace), Controls(workspace)
        debugger, letters = Debugger(workspace), Letters(workspace)
        self._calls: dict[tuple[str, str], Callable[[dict[str, str]], object]] = {
            ("GET", "api/services"): views.services,
            ("GET", "api/updates"): views.updates,
            ("GET", "api/dead-letters"): letters.show,
            ("GET", "api/waiting"): views.waiting,
            ("GET", "api/block"): debugger.block,
            ("GET", "api/search"): debugger.search,
            ("GET", "api/again"): debugger.again,
            ("POST", "api/save"): debugger.save,
            ("POST", "api/request"): controls.request,
            ("POST", "api/invoke"): controls.invoke,
            ("POST", "api/enqueue"): controls.enqueue,
            ("POST", "api/fire"): controls.fire,
            ("POST", "api/signal"): controls.signal,
            ("POST", "api/cancel"): controls.cancel,
            ("POST", "api/skip"): controls.skip,
            ("POST", "api/redrive"): letters.redrive,
            ("POST", "api/discard"): letters.discard,
        }

    def request(self, method: str, target: str, headers: Sequence[tuple[str, str]], body: bytes) -> Response:
        path, _, query = target.partition("?")
        path = unquote(path)
        name = path.removeprefix(PREFIX) or "index.html"
        if reason := _refusal(method, name, dict(headers)):
            return _json(403, {"message": reason})
        if path == PREFIX[:-1]:
            return Response(307, [("location", PREFIX), ("content-length", "0")], b"")
        if method == "GET" and name in self._files:
            return _response(
                200, _TYPES.get(name.rpartition(".")[2], "text/plain"), self._files[name].read_bytes()
            )
        if (method, name) not in self._calls:
            return _json(404, {"message": "Not Found"})
        try:
            fields = _fields(body) if method == "POST" else dict(parse_qsl(query))
            return _json(200, self._calls[method, name](fields))
        except UserError as error:
            return _json(400, {"message": str(error)})
        except Exception as error:
            console.say_crash(f"the inspector's {name} failed", error)
            return _json(500, {"message": f"{type(error).__name__}: {error}"})


def _refusal(method: str, name: str, headers: dict[str, str]) -> str:
    """Any site that the user visits can send requests here, or point its own name at this address."""
    host = headers.get("host", "")
    if not _LOOPBACK_HOST.fullmatch(host) or any(name in headers for name in _PROXY_HEADERS):
        return "the inspector answers only at 127.0.0.1 and localhost, and not through a proxy"
    follows_link = method == "GET" and name == "index.html" and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_link
    if is_foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        return "the inspector answers only its own page"
    if method == "POST" and headers.get("content-type", "").partition(";")[0] != "application/json":
        return "the inspector takes only application/json"
    return ""


def _fields(body: bytes) -> dict[str, str]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not all(isinstance(value, str) for value in fields.values()):
        raise UserError("the body must be a JSON object of strings, under 10 MB")
    return fields


def _json(status: int, value: object) -> Response:
    return _response(status, "application/json", json.dumps(value, separators=(",", ":")).encode())


def _response(status: int, type: str, body: bytes) -> Response:
    headers = [("content-type", f"{type}; charset=utf-8"), ("content-length", str(len(body))), *_HEADERS]
    return Response(status, headers, body)
