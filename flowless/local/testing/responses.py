"""Checks the answer to a case's HTTP request."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from flowless.local.testing.checks import Failure, Seen
from flowless.local.testing.differences import brief
from flowless.runtime.values import from_json

if TYPE_CHECKING:
    from flowless.local.gateway import Response
    from flowless.local.testing.suite import Expectation
    from flowless.runtime.host import Clock


def response_failures(
    expect: Expectation, response: Response, run: Seen | None, clock: Clock
) -> Iterator[Failure]:
    """`body` is what the client got, and `vars` are the flow's. With a status, the flow need not complete."""
    body = _body_of(response)
    answer = run["error"] if run and "error" in run else f"body: {brief(body, 600)}"
    if expect.status and expect.status.value != response.status:
        yield Failure(
            expect.status.at, f"expected status {expect.status.value}, got {response.status}", answer
        )
        return
    for name, wanted in expect.headers.items():
        if (got := response.header(name)) != (None if wanted.value is None else wanted.text):
            summary = f"header {name}: expected {brief(wanted.value)}, got {brief(got)}"
            yield Failure(wanted.at, summary, "\n".join(map(": ".join, response.headers)))
    check = expect.outcome
    if check.output is not None and (expect.status or (run and "output" in run)):
        yield from check.output.failures({**(run or {}).get("output", {}), "body": body}, clock)
    elif run is None:
        yield Failure(check.at, f"no flow ran: the request was answered with {response.status}", answer)
    else:
        yield from check.failures(run, clock)


def _body_of(response: Response) -> Any:
    text = response.body.decode(errors="replace")
    if "json" in (response.header("content-type") or ""):
        with suppress(ValueError):
            return from_json(text)
    return text or None
