"""CORS, answered by the function: the gateway's own is one setting for the whole API, fixed at deployment."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.components.http.connector import Cors
    from flowless.plugin import Invocation, Trigger


def with_cors(cors: Cors, serve: Trigger) -> Trigger:
    origins = frozenset(origin.lower().rstrip("/") for origin in cors.allowed_origins)
    names_origin = cors.allow_credentials or "*" not in origins
    always = {"access-control-allow-credentials": "true" if cors.allow_credentials else ""}
    on_response = _filled(always | {"access-control-expose-headers": ", ".join(cors.exposed_headers)})
    on_preflight = _filled(
        {
            **always,
            "access-control-allow-methods": ", ".join(cors.allowed_methods).upper(),
            "access-control-allow-headers": ", ".join(cors.allowed_headers),
            "access-control-max-age": "" if cors.max_age is None else str(int(cors.max_age)),
        }
    )

    def serve_with_cors(event: Any, invocation: Invocation) -> dict[str, Any]:
        sent = event.get("headers") or {}
        is_preflight = event.get("requestContext", {}).get("http", {}).get("method") == "OPTIONS"
        response: dict[str, Any] = (
            {"statusCode": 204, "headers": {}} if is_preflight else serve(event, invocation)
        )
        headers = response["headers"]
        # On every response, or a cache would hand one origin's answer to another.
        headers["vary"] = f"{headers['vary']}, Origin" if "vary" in headers else "Origin"
        origin = sent.get("origin")
        if origin and ("*" in origins or origin.lower() in origins):
            headers["access-control-allow-origin"] = origin if names_origin else "*"
            if is_preflight and (asked := sent.get("access-control-request-headers")):
                headers["access-control-allow-headers"] = asked
            headers.update(on_preflight if is_preflight else on_response)
        return response

    return serve_with_cors


def _filled(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if value}
