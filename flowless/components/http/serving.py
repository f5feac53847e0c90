"""API Gateway's requests into messages, and runs into its responses."""

from __future__ import annotations

from json import dumps

from flowless.plugin import DROP, MAX_PAYLOAD_BYTES, PARKED, from_json, to_json, to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from flowless.plugin import Message, Run

"""Lambda's limit on an event, and on a result."""
INVALID_BODY = "invalid request body"

# JSON takes six bytes at most for a character.
_SURELY_FITS = MAX_PAYLOAD_BYTES // 7
_CONTROLS_AS_SPACES = dict.fromkeys([*range(32), 127], " ")


def json_response(status: int, body: dict[str, Any], **headers: str) -> dict[str, Any]:
    headers["content-type"] = "application/json"
    return {"statusCode": status, "headers": headers, "body": to_json(body)}


class Refusal(Exception):
    """A request that is answered without running the flow."""

    def __init__(self, status: int, error: str, cause: str = "", **headers: str) -> None:
        if cause:
            # In a header, since clients written for Octo know the body by heart.
            headers["x-error-cause"] = _header_text(cause[:300].encode("ascii", "replace").decode())
        # A 404 reads as the gateway's own.
        self.response = json_response(status, {"message" if status == 404 else "error": error}, **headers)


def read_path(pattern: str, path: str) -> dict[str, Any]:
    """The variables of a path that came by a route with other names, or with none. It is decoded already."""
    found = {}
    segments = path.split("/")
    for index, part in enumerate(pattern.split("/")):
        rest = segments[index:]
        if part.endswith("...}"):
            found[part[1:-4]] = "/".join(rest)
        elif part == "{$}":
            if rest not in ([], [""]):
                raise Refusal(404, "Not Found")
        elif part.startswith("{"):
            if not rest or not rest[0]:
                raise Refusal(404, "Not Found")
            found[part[1:-1]] = rest[0]
    return found


def read_query(query: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Each key's first value, and all its values. The gateway's own map joins them with commas."""
    pairs = [pair.partition("=")[::2] for pair in query.replace("+", " ").split("&") if pair]
    if "%" in query:
        from urllib.parse import unquote

        pairs = [(unquote(key), unquote(value)) for key, value in pairs]
    values: dict[str, list[str]] = {}
    for key, value in pairs:
        values.setdefault(key, []).append(value)
    return {key: each[0] for key, each in values.items()}, values


def body_reader(
    raw: bool, binary: bool, variable: str, limit: int
) -> Callable[[dict[str, Any], str, Message], None]:
    too_large = f"the body is larger than the limit of {limit:,} bytes"

    def read(event: dict[str, Any], content_type: str, message: Message) -> None:
        text = event.get("body") or ""
        if binary or event.get("isBase64Encoded") or content_type[:10].lower() == "multipart/":
            from flowless.components.http.content import read_request

            read_request(event, content_type, message, raw, binary, variable, limit)
            return
        if (len(text) if text.isascii() else len(text.encode(errors="replace"))) > limit:
            raise Refusal(413, INVALID_BODY, too_large)
        if variable:
            message.vars[variable] = text
        read_text(text, content_type, message, raw)

    return read


def read_text(text: str, content_type: str, message: Message, raw: bool) -> None:
    if not text:
        return
    if raw:
        message.set_raw(content_type, text)
        return
    try:
        message.body = from_json(text)
    except ValueError as error:
        raise Refusal(400, INVALID_BODY, f"the body is not JSON: {error}") from None


def responder(header_names: Sequence[str]) -> Callable[[Run], dict[str, Any]]:
    listed = [(name, name.lower()) for name in header_names]

    def respond(run: Run) -> dict[str, Any]:
        # A block that parks the message may have built the answer.
        if run.error or (run.outcome in (DROP, PARKED) and not run.answer):
            return _unfinished(run)
        message = run.message
        # A half-made body never leaves, nor the status and headers that were meant for it.
        vars, status = message.vars, 200
        if run.recovered_with is not None:
            vars, status = run.recovered_with, 500
            message.set_body({"error": "flow failed", "eventID": run.event_id})
        if (
            "httpStatus" in vars
            and type(given := vars["httpStatus"]) in (int, float)
            and given in range(100, 600)
        ):
            status = int(given)
        headers: dict[str, str] = {}
        response: dict[str, Any] = {"statusCode": status, "headers": headers}
        for name, key in listed:
            _add_header(response, key, vars.get(name))
        body = message.body
        if body is None or status in (204, 304):
            return response
        if message.raw:
            headers["content-type"] = _header_text(body["contentType"]) or "application/octet-stream"
            text = to_text(body["rawData"])
            if "encoding" in body:
                from flowless.plugin.content import as_base64, media_type

                headers["content-type"] = _header_text(media_type(body))
                text, response["isBase64Encoded"] = as_base64(body), True
        else:
            headers["content-type"] = "application/json"
            try:
                text = to_json(body)
            except ValueError as error:
                return _unsendable(run, str(error))
        response["body"] = text
        if len(text) > _SURELY_FITS and (size := _size(response, message.raw)) > MAX_PAYLOAD_BYTES:
            return _unsendable(
                run, f"it takes {size:,} bytes, and Lambda returns {MAX_PAYLOAD_BYTES:,} at most"
            )
        return response

    return respond


def _size(response: dict[str, Any], is_raw: bool) -> int:
    """As Lambda's runtime writes it. In JSON text, that escapes only quotes and backslashes."""
    if is_raw:
        return len(dumps(response, ensure_ascii=False).encode())
    text: str = response["body"]
    escapes = text.count('"') + (text.count("\\") if "\\" in text else 0)
    return (
        _size({**response, "body": ""}, True)
        + (len(text) if text.isascii() else len(text.encode()))
        + escapes
    )


def _header_text(text: str) -> str:
    return text if text.isprintable() else text.translate(_CONTROLS_AS_SPACES).strip()


def _add_header(response: dict[str, Any], key: str, value: Any) -> None:
    is_cookie = key == "set-cookie"
    for item in value if is_cookie and type(value) is list else (value,):
        if isinstance(item, str | int | float) and (text := _header_text(to_text(item))):
            if is_cookie:
                response.setdefault("cookies", []).append(text)
            else:
                response["headers"][key] = text


def _unfinished(run: Run) -> dict[str, Any]:
    if run.outcome == "timeout":
        return json_response(504, {"error": "flow timed out"})
    if run.error and run.error.is_wait and run.error.status == 429:
        wait = {"retry-after": str(-int(-(run.error.retry_after or 1) // 1))}
        return json_response(429, {"error": "too many requests", "eventID": run.event_id}, **wait)
    if run.error:
        return json_response(500, {"error": "flow failed", "eventID": run.event_id})
    if run.outcome == PARKED:
        return json_response(202, {"status": "accepted", "eventID": run.event_id})
    return {"statusCode": 204, "headers": {}}


def _unsendable(run: Run, reason: str) -> dict[str, Any]:
    host = run.message.host
    fields = {"error": f"the response cannot be sent: {reason}"}
    host.logger.write("error", "flow failed", f"{host.flow.name}:end", run.message, fields)
    return json_response(500, {"error": "flow failed", "eventID": run.event_id})
