"""The OpenAPI 3.1 document of a service's routes."""

from __future__ import annotations

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from flowless.components.core.schema_files import LATEST, SchemaSet
from flowless.components.http.contract import WITH_BODY
from flowless.components.http.webhook_signatures import SCHEMES
from flowless.plugin import QUERY
from flowless.plugin.planning import METHODS, Block, Endpoint, Function, Service, credentials, reads_of

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_TEXT = {"type": "string"}
_FAULT = {"type": "object", "required": ["path", "message"], "properties": {"path": _TEXT, "message": _TEXT}}
_REJECTION = {
    "type": "object",
    "required": ["error", "messages"],
    "properties": {
        "error": {"const": "validation_failed"},
        "messages": {"type": "array", "items": _TEXT},
        "faults": {"type": "array", "items": _FAULT},
    },
}
_ACCEPTED = {
    "type": "object",
    "required": ["status", "eventID"],
    "properties": {"status": {"const": "accepted"}, "eventID": _TEXT},
}
_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
    "aws": {
        "type": "apiKey",
        "in": "header",
        "name": "Authorization",
        "description": "AWS Signature Version 4",
    },
}
_MEDIA_TYPES = {
    "json": "application/json",
    "form": "application/x-www-form-urlencoded",
    "xml": "application/xml",
    "csv": "text/csv",
    "jsonl": "application/x-ndjson",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "text": "text/plain",
    "lines": "text/plain",
    "bytes": "*/*",
}
_NOT_PARAMETERS = ("accept", "authorization", "content-type")
"""OpenAPI describes these headers in other ways."""
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def document(service: Service, version: str, server: str | None = None) -> Json:
    paths: dict[str, Json] = {}
    components: dict[str, Json] = {"schemas": {}, "securitySchemes": {}}
    # Another source may have a route too, which is no part of the API.
    functions = [f for f in service.functions.values() if f.flow.source and f.flow.source.type == "http"]
    served = [(f, endpoint) for f in functions if (endpoint := f.needs.routes.endpoint)]
    # OpenAPI allows one spelling of a path, whatever each flow calls its variables.
    spellings: dict[tuple[object, ...], Endpoint] = {}
    # A flow that lists a method takes it from one that lists none.
    for function, endpoint in sorted(served, key=lambda each: not each[1].methods):
        path = endpoint.path
        spelt = spellings.setdefault(
            tuple("{}" if n else s for s, n in zip(path.shape, path.names, strict=True)), endpoint
        )
        operations = paths.setdefault(spelt.path.text.replace("...}", "}").replace("{$}", ""), {})
        schema = function.needs.routes.schema
        body = _add_schemas(components["schemas"], schema, function.name) if schema else None
        methods = endpoint.methods or (
            WITH_BODY if schema else [m for m in METHODS if m not in ("HEAD", "OPTIONS")]
        )
        for method in methods:
            operation = _operation(function, spelt, method, body, components["securitySchemes"])
            name = function.name if len(methods) == 1 else f"{function.name}.{method.lower()}"
            operations.setdefault(method.lower(), {"operationId": name, **operation})
    return _filled(
        openapi="3.1.0",
        info={"title": service.name, "version": version},
        servers=server and [{"url": server.rstrip("/")}],
        components=_filled(**components),
    ) | {"paths": paths}


def _filled(**members: Any) -> Json:
    return {key: value for key, value in members.items() if value}


def _add_schemas(known: Json, schema: SchemaSet, flow: str) -> Json:
    """Flows share the parts that are equal. Where names clash, this flow's get its name before them."""

    def named(prefix: str) -> Json:
        dialect = {} if schema.dialect == LATEST else {"$schema": schema.dialect}
        parts = schema.parts(_SCHEMAS + prefix).items()
        return {
            prefix + name: {**dialect, **part} if isinstance(part, dict) else part for name, part in parts
        }

    prefix = "" if all(known.get(name, part) == part for name, part in named("").items()) else f"{flow}."
    known.update(named(prefix))
    return {"$ref": _SCHEMAS + prefix + schema.root}


def _operation(function: Function, spelt: Endpoint, method: str, body: Json | None, schemes: Json) -> Json:
    assert function.flow.source
    settings = function.flow.source.settings
    security = dict(_security(function))
    schemes.update(security)
    format = "bytes" if settings.raw_body or settings.binary_body else settings.format or "json"
    # Of other formats, the schema describes the value that is read, and not what is sent.
    content = {_MEDIA_TYPES[format]: {"schema": body or {}} if format in ("json", "form") else {}}
    return _filled(
        description=function.flow.entry.description,
        parameters=list(_parameters(function, spelt)),
        requestBody=method in WITH_BODY and {"required": bool(body), "content": content},
        responses=_responses(function, bool(body), bool(security)),
        security=security and [{name: [] for name in security}],
    )


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _parameters(function: Function, spelt: Endpoint) -> Iterator[Json]:
    assert function.flow.source
    settings = function.flow.source.settings
    for name in filter(None, spelt.path.names):
        is_rest = f"{{{name}...}}" in spelt.path.text
        about = {"description": "The rest of the path, which may hold slashes."} if is_rest else {}
        schema = _TEXT if is_rest else {**_TEXT, "pattern": "^[^/]+$"}
        yield {"name": name, "in": "path", "required": True, "schema": schema, **about}
    reads = (
        read.path for block in credentials.blocks_of(function) for read in reads_of(block, function.service)
    )
    queried = sorted({(path[1], path[0] == "queryValues") for path in reads if path[0] in QUERY and path[1:]})
    for name, repeats in dict(queried).items():
        yield {"name": name, "in": "query", "schema": {"type": "array", "items": _TEXT} if repeats else _TEXT}
    headers = {name.lower(): name for name in (*settings.headers, settings.correlation_id_header) if name}
    for key, name in headers.items():
        if key not in _NOT_PARAMETERS:
            yield {"name": name, "in": "header", "schema": _TEXT}


def _security(function: Function) -> Iterator[tuple[str, Json]]:
    """The checks that every request meets. One inside a branch may not apply."""
    if (authorizer := function.aws.authorizer) and authorizer.type != "none":
        name = "bearer" if authorizer.type == "jwt" else "aws"
        yield name, _SECURITY[name]
    for block in _unconditional(function, function.name):
        if block.type == "verify-webhook":
            provider = block.settings.provider
            about = {"description": f"The webhook's signature ({provider})"}
            yield provider, {"type": "apiKey", "in": "header", "name": SCHEMES[provider].header, **about}
        elif block.type == "jwt-validate":
            header = block.settings.token_header
            in_header = {"type": "apiKey", "in": "header", "name": header, "description": "A JWT"}
            yield (
                ("bearer", _SECURITY["bearer"]) if header.lower() == "authorization" else (header, in_header)
            )


def _unconditional(function: Function, flow: str) -> Iterator[Block]:
    for block in function.service.flows[flow].process.blocks:
        yield from _unconditional(function, block.calls) if block.calls else [block]


def _responses(function: Function, has_schema: bool, is_guarded: bool) -> Json:
    routes = function.needs.routes
    own = set() if routes.durable else set(_statuses(function))
    statuses = {400, 404, 413, 429, 500, 503 if routes.durable else 504, *own}
    statuses |= {401} if is_guarded else set()
    statuses |= {403} if is_guarded and function.aws.authorizer else set()
    responses: Json = {} if routes.durable else {"2XX": {"description": "The flow's answer"}}
    for status in filter(None, statuses):
        responses[str(status)] = {"description": _PHRASES.get(status, "The flow's answer")}
    if routes.durable:
        responses["202"] = {"description": "The request is queued", "content": _json(_ACCEPTED)}
    if has_schema:
        # A block can answer 422 with a body of its own.
        shape = {"anyOf": [_REJECTION, {}]} if own & {422, 0} else _REJECTION
        responses["422"] = {"description": "The body is not valid", "content": _json(shape)}
    if 0 in own:
        responses["default"] = {"description": "A status that the flow computes"}
    return dict(sorted(responses.items()))


def _statuses(function: Function) -> Iterator[int]:
    """Those that the blocks set. 0 stands for one that is known only at run time."""
    for block in credentials.blocks_of(function):
        given = block.settings.given
        if block.type == "verify-webhook":
            yield 401
        elif block.type in ("validate", "jwt-validate"):
            yield _status(block.settings.reject_status)
        elif block.type == "set-variable" and given["name"] == "httpStatus":
            yield _status(given["value"].constant)
        elif "httpStatus" in repr(block.settings.node.without(*(c.key for c in block.chains)).plain()):
            yield 0


def _status(value: Any) -> int:
    return value if type(value) is int and 100 <= value < 600 else 0
