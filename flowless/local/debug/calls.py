"""Records the requests that blocks make, and their answers.

It wraps the clients in this process alone, so a deployed function has no hook to pay for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from time import perf_counter
from typing import Any, TypeVar
from unittest.mock import patch
from urllib.parse import parse_qsl

from flowless.local import clients
from flowless.local.clients import LocalAws
from flowless.local.debug.recorder import Call, is_in_block, record_call
from flowless.runtime.http.fetching import Fetcher, Request
from flowless.runtime.http.replies import Reply
from flowless.runtime.values import from_json

Answer = TypeVar("Answer")
Json = dict[str, Any]

_LONGEST_BODY = 256 * 1024
_FORM = "application/x-www-form-urlencoded"


@contextmanager
def recording_calls() -> Iterator[None]:
    exchange, earlier = Fetcher.exchange, LocalAws.interceptor

    def over_http(fetcher: Fetcher, request: Request, *rest: Any) -> Reply:
        send = partial(exchange, fetcher, request, *rest)
        return recorded(f"{request.method} {request.url}", lambda: _http(request), send, _reply)

    def to_aws(call: clients.Call, proceed: Callable[[], Json]) -> Json:
        send = partial(earlier, call, proceed) if earlier else proceed
        return recorded(f"{call.service} {call.operation}", lambda: call.params, send, _aws_answer)

    with (
        patch.object(Fetcher, "exchange", over_http),
        patch.object(LocalAws, "interceptor", staticmethod(to_aws)),
    ):
        yield


def recorded(
    title: str, request: Callable[[], Any], send: Callable[[], Answer], describe: Callable[[Answer], Any]
) -> Answer:
    """The request is described last, when it has its signature."""
    if not is_in_block():
        return send()
    started = perf_counter()
    try:
        answer = send()
    except BaseException as error:
        record_call(
            Call(title, request(), {"error": str(error) or type(error).__name__}, perf_counter() - started)
        )
        raise
    record_call(Call(title, request(), describe(answer), perf_counter() - started))
    return answer


def readable(body: bytes | None, headers: Mapping[str, str]) -> Any:
    """As a JSON value where it can be, so that credentials are known by their names."""
    if not body:
        return None
    if len(body) > _LONGEST_BODY:
        return f"({len(body):,} bytes, which is too many to keep)"
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return f"({len(body):,} bytes that are not UTF-8)"
    with suppress(ValueError):
        return from_json(text)
    return dict(parse_qsl(text, True)) if headers.get("content-type", "").lower().startswith(_FORM) else text


def _http(part: Request | Reply) -> Json:
    return {"headers": dict(part.headers), "body": readable(part.body, part.headers)}


def _reply(reply: Reply) -> Json:
    return {"status": reply.status, **_http(reply)}


def _aws_answer(answer: Json) -> Json:
    return {key: value for key, value in answer.items() if key != "ResponseMetadata"}
