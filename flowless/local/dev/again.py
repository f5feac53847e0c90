"""A run's request or message as a form to edit, and back. Masked values never leave the server."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from flowless.language.problems import UserError
from flowless.local.debug.masks import Mask, unmasked
from flowless.local.debug.records import VALUE_BYTES
from flowless.local.debug.saving import CLIENT_HEADERS, Request
from flowless.local.dev.entry import Entry
from flowless.local.dev.forms import Fields, pretty
from flowless.local.routing import subscriptions_of
from flowless.runtime.values import from_json, to_json


def form_for(entry: Entry) -> dict[str, Any]:
    """`action` names the call that takes the `fields`."""
    input, mask = entry.data().input, entry.mask()
    if entry.is_request_cut or not input.is_whole:
        raise UserError(f"the message was over {VALUE_BYTES // 1024} KB, so only its start is kept")
    if entry.request:
        return {"action": "request", "fields": _request_fields(entry.request, mask)}
    shown = mask.message(input)
    fields = {"body": pretty(shown["body"]), "vars": pretty(shown["vars"]), "group": entry.group or ""}
    # Other sources make their message from a record, which the run does not have.
    queues = subscriptions_of(entry.function)
    is_queued = queues and not (input.raw or queues[0].arn or queues[0].batch)
    return {"action": "enqueue" if is_queued else "invoke", "fields": fields}


def _request_fields(request: Request, mask: Mask) -> Fields:
    headers = [(name, value) for name, value in request.headers if not CLIENT_HEADERS.fullmatch(name)]
    text = request.body.decode(errors="replace")
    try:
        body = pretty(mask.value(from_json(text)))
    except ValueError:
        body = mask.text(text)
    return {
        "method": request.method,
        "target": mask.text(request.target),
        "headers": "\n".join(f"{name}: {_shown_header(name, value, mask)}" for name, value in headers),
        "body": body,
    }


def _shown_header(name: str, value: str, mask: Mask) -> str:
    return str(next(iter(mask.value({name: value}).values())))


def restored(edited: Request, entry: Entry) -> Request:
    """An untouched body is sent byte for byte, so that its signature still holds."""
    if not (original := entry.request):
        return edited
    mask = entry.mask()
    real = {(name, _shown_header(name, value, mask)): value for name, value in original.headers}
    headers = [(name, real.get((name, value), value)) for name, value in edited.headers]
    body, text = edited.body, edited.body.decode()
    if text == _request_fields(original, mask)["body"].replace("\r\n", "\n"):
        body = original.body
    else:
        with suppress(ValueError):
            sent, changed = from_json(original.body.decode()), from_json(text)
            if (whole := unmasked(changed, mask.value(sent), sent)) != changed:
                body = to_json(whole).encode()
    return Request(edited.method, _target(edited.target, original.target, mask), headers, body)


def _target(edited: str, original: str, mask: Mask) -> str:
    (path, mark, query), (real_path, _, real_query) = edited.partition("?"), original.partition("?")
    segments = {mask.text(segment): segment for segment in real_path.split("/")}
    pairs = {mask.text(f"?{pair}")[1:]: pair for pair in real_query.split("&")}
    path = "/".join(segments.get(segment, segment) for segment in path.split("/"))
    return path + mark + "&".join(pairs.get(pair, pair) for pair in query.split("&"))
