"""What the inspector's buttons do. Each takes its form's fields, as text."""

from __future__ import annotations

import threading
import time
from typing import Any
from urllib.parse import quote

from flowless.compiler.env_config import redactor_of
from flowless.compiler.service import Function, Service
from flowless.language.problems import UserError, unknown
from flowless.local import queue_admin
from flowless.local.dev import console
from flowless.local.dev.host import latest_runs
from flowless.local.dev.workspace import Workspace
from flowless.local.routing import feed_of
from flowless.local.schedules import fire
from flowless.runtime import direct
from flowless.runtime.queues.redrive import DeadLetter
from flowless.runtime.values import dumps, from_json, to_json

MAX_SHOWN = 20_000
"""Characters of an answer."""
MAX_LETTERS = 20
_LETTER_SHOWN = 500

Fields = dict[str, str]


class Controls:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._world = workspace.world
        self._last_tick = 0

    def request(self, fields: Fields) -> dict[str, Any]:
        gateway = self._workspace.router.gateways[self._service(fields).name]
        target = quote(fields.get("target", "").strip(), safe="/?&=%+:@,;!$'()*[]", errors="replace")
        if not target.startswith("/"):
            raise UserError('the path must start with "/"')
        headers = [_header(line) for line in fields.get("headers", "").splitlines() if line.strip()]
        body = fields.get("body", "").encode(errors="replace")
        latest_runs.set([])
        response = gateway.request(fields.get("method", "GET"), target, headers, body)
        return {
            **_latest_run(),
            "summary": f"HTTP {response.status}",
            "failed": response.status >= 400,
            "headers": "\n".join(f"{name}: {value}" for name, value in response.headers),
            "body": _cut(response.body.decode(errors="replace"), MAX_SHOWN),
        }

    def invoke(self, fields: Fields) -> dict[str, Any]:
        answer = self._world.host(self._function(fields)).call(direct.request(*_message(fields)))
        body = to_json(answer["result"].get("body")) if "result" in answer else ""
        return {**_latest_run(), "body": _cut(body, MAX_SHOWN)}

    def enqueue(self, fields: Fields) -> dict[str, Any]:
        function, message = self._function(fields), _message(fields)
        if feed_of(function):
            # A feed may call the function itself, which sleeps between the attempts at a record.
            threading.Thread(target=self._feed, args=(function, *message), daemon=True).start()
        else:
            self._world.send(function, *message)
        return {"summary": "queued"}

    def fire(self, fields: Fields) -> dict[str, Any]:
        function = self._function(fields)
        if not function.needs.schedules.schedule:
            raise UserError(f'flow "{function.name}" has no schedule')
        # Ticks of the same second share an event id, and queues would drop the second one's sends.
        self._last_tick = max(int(time.time()), self._last_tick + 1)
        fire(self._world, function, self._last_tick)
        # Some schedules' ticks go through a queue, and have no run yet.
        return {"summary": "fired", **_latest_run()}

    def signal(self, fields: Fields) -> dict[str, str]:
        values = {name: fields.get(name, "") for name in ("signal", "key")}
        value = _json(fields.get("value", ""), "the value")
        return {"summary": self._world.act("signal", {**values, "value": value}, self._service(fields))}

    def cancel(self, fields: Fields) -> dict[str, str]:
        return {"summary": self._world.act("cancel", {"run": fields.get("key", "")}, self._service(fields))}

    def skip(self, fields: Fields) -> dict[str, str]:
        """Move the clock to when the flow's next waiting message is due."""
        store, clock = self._world.account.queues, self._workspace.clock
        waits = [
            wait for queue in self._function(fields).needs.queues.consumes if (wait := store.due_in(queue))
        ]
        if not waits:
            raise UserError("nothing waits in this flow")
        clock.advance(min(waits))
        self._world.activity.set()
        return {
            "summary": f"the time is now {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(clock.time()))}"
        }

    def dead_letters(self, fields: Fields) -> list[dict[str, str]]:
        """The newest."""
        redact = redactor_of(self._service(fields).files.env)
        return [
            {
                "id": shown["id"],
                "error": _cut(shown["error"], _LETTER_SHOWN),
                "body": _cut(dumps(shown["body"], ensure_ascii=False), _LETTER_SHOWN),
            }
            for shown in (letter.to_dict(redact) for letter in self._letters(fields)[::-1][:MAX_LETTERS])
        ]

    def redrive(self, fields: Fields) -> dict[str, int]:
        """The letter with this `id`, or all of the queue's."""
        ids = [letter.id for letter in self._letters(fields) if fields.get("id", letter.id) == letter.id]
        return {"redriven": self._world.redrive(ids)}

    def _feed(self, function: Function, body: Any, vars: dict[str, Any]) -> None:
        try:
            self._world.send(function, body, vars)
        except Exception as error:
            console.say(f"the source of {function.name} did not take the message: {error}")

    def _letters(self, fields: Fields) -> list[DeadLetter]:
        letters = queue_admin.dead_letters([self._service(fields)], self._world.account)
        return [letter for letter in letters if letter.subject == fields.get("queue")]

    def _service(self, fields: Fields) -> Service:
        services = {service.name: service for service in self._workspace.services}
        if (name := fields.get("service", "")) not in services:
            raise UserError(unknown("service", name, services))
        return services[name]

    def _function(self, fields: Fields) -> Function:
        return self._service(fields).function(fields.get("flow", ""))


def _latest_run() -> dict[str, Any]:
    runs = latest_runs.get([])
    return {"pid": runs[0].pid, "summary": runs[0].status, "failed": bool(runs[0].error)} if runs else {}


def _header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon or not name.strip():
        raise UserError(f'a header is written "name: value", but this is "{line}"')
    return name.strip(), value.strip()


def _message(fields: Fields) -> tuple[Any, dict[str, Any]]:
    body, vars = (_json(fields.get(name, ""), name) for name in ("body", "vars"))
    if not isinstance(vars, dict | None):
        raise UserError("vars must be a JSON object")
    return body, vars or {}


def _json(text: str, name: str) -> Any:
    try:
        return from_json(text) if text.strip() else None
    except ValueError as error:
        raise UserError(f"{name} is not valid JSON: {error}") from None


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
