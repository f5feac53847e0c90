"""What a flow's form holds at first: a message from its suites, or else one that fits its schema."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from flowless.compiler.service import Function, Service
from flowless.language.loader import is_suite_name
from flowless.language.problems import Problems
from flowless.local.debug.reading import Input, data_of
from flowless.local.dev.forms import Fields
from flowless.local.dev.schema_examples import example_of
from flowless.local.gateway import Gateway
from flowless.local.routing import subscriptions_of
from flowless.local.testing.checks import SentCheck
from flowless.local.testing.reader import read_suite
from flowless.local.testing.suite import Case, Queued, Request, Step
from flowless.runtime.values import dumps


def examples_of(service: Service, gateway: Gateway) -> dict[str, Fields]:
    """By flow."""
    root = service.files.root
    paths = sorted(filter(is_suite_name, [*root.glob("*"), *root.glob("tests/*")]))
    cases = [case for path in paths for case in _cases(path, root)]
    found: dict[str, Fields] = {}
    for flow, fields in (*_entered(cases, service, gateway), *_dispatched(cases, service)):
        found.setdefault(flow, fields)
    for name, function in service.functions.items():
        if name not in found and (schema := function.needs.routes.schema):
            found[name] = {"body": _text(example_of(schema.root, schema.parts("")))}
    return found


def _cases(path: Path, root: Path) -> list[Case]:
    # `flowless test` reports a suite's mistakes.
    return read_suite(path, root, Problems()).cases if path.is_file() else []


def _entered(cases: list[Case], service: Service, gateway: Gateway) -> Iterator[tuple[str, Fields]]:
    for step in (step for case in cases for step in case.steps if _succeeds(step)):
        action = step.action.input if isinstance(step.action, Queued) else step.action
        if isinstance(action, Input) and (function := service.functions.get(step.flow.text)):
            yield function.name, _fields(action, function)
        elif isinstance(action, Request):
            path = unquote(action.target.partition("?")[0])
            if match := gateway.match(action.method, path):
                headers = "\n".join(map(": ".join, action.headers))
                body = action.body.decode(errors="replace")
                yield (
                    match.function.name,
                    {"method": action.method, "target": action.target, "headers": headers, "body": body},
                )


def _succeeds(step: Step) -> bool:
    output, status = step.expect.outcome.output, step.expect.status
    stated = status or (output.vars.get("httpStatus") if output else None)
    return output is not None and not (stated and isinstance(stated.value, int) and stated.value >= 400)


def _dispatched(cases: list[Case], service: Service) -> Iterator[tuple[str, Fields]]:
    """What a case expects to be sent to a flow shows what that flow takes."""
    consumers = {
        it.subject: function for function in service.functions.values() for it in subscriptions_of(function)
    }
    for tallies in (tallies for case in cases for tallies in case.all_tallies):
        for subject, series in (tallies.dispatched or {}).items():
            for record in series.records:
                if subject in consumers and isinstance(record, SentCheck) and record.message.body:
                    vars = {name: data_of(node) for name, node in record.message.vars.items()}
                    yield (
                        consumers[subject].name,
                        _fields(Input(data_of(record.message.body), vars), consumers[subject]),
                    )


def _fields(input: Input, function: Function) -> Fields:
    if not (endpoint := function.needs.routes.endpoint):
        return {"body": _text(input.body), "vars": _text(input.vars or None)}

    def value_of(found: re.Match[str]) -> str:
        return quote(str(input.vars.get(found[1], 1)), safe="")

    return {
        "target": re.sub(r"\{([^}.]*)\.*\}", value_of, endpoint.path.text.replace("{$}", "")),
        "headers": f"content-type: {input.content_type or 'application/json'}",
        "body": input.body if input.content_type else _text(input.body),
    }


def _text(value: Any) -> str:
    return "" if value is None else dumps(value, ensure_ascii=False)
