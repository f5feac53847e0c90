"""What the inspector's buttons do. Each takes its form's fields, as text.

A form that was filled in from a `run` gets back the values that were masked in it.
"""

from __future__ import annotations

import threading
import time
from typing import Any
from urllib.parse import quote

from flowless.compiler.service import Function
from flowless.language.problems import UserError
from flowless.local.debug.saving import Request
from flowless.local.dev import console
from flowless.local.dev.again import restored
from flowless.local.dev.forms import (
    Fields,
    edited_message,
    entry_in,
    function_in,
    headers_in,
    json_in,
    message_in,
    service_in,
)
from flowless.local.dev.host import latest_runs, serve_request
from flowless.local.dev.workspace import Workspace
from flowless.local.routing import feed_of
from flowless.local.schedules import fire
from flowless.runtime import direct
from flowless.runtime.values import to_json

MAX_SHOWN = 20_000
"""Characters of an answer."""
_LONGEST_GROUP = 128
_SECONDS_TO_SETTLE = 2

Json = dict[str, Any]


class Controls:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._world = workspace.world
        self._last_tick = 0

    def request(self, fields: Fields) -> Json:
        gateway = self._workspace.router.gateways[service_in(fields, self._workspace).name]
        target = quote(fields.get("target", "").strip(), safe="/?&=%+:@,;!$'()*[]", errors="replace")
        if not target.startswith("/"):
            raise UserError('the path must start with "/"')
        body = fields.get("body", "").encode(errors="replace")
        request = Request(fields.get("method", "GET"), target, headers_in(fields), body)
        if fields.get("run"):
            request = restored(request, entry_in(fields, self._workspace))
        latest_runs.set([])
        response = serve_request(gateway, request, self._workspace.journal)
        return {
            **_latest_run(),
            "summary": f"HTTP {response.status}",
            "failed": response.status >= 400,
            "headers": "\n".join(f"{name}: {value}" for name, value in response.headers),
            "body": _cut(response.body.decode(errors="replace")),
        }

    def invoke(self, fields: Fields) -> Json:
        body, vars = self._message(fields)
        request = direct.request(body, vars)
        if fields.get("run") and entry_in(fields, self._workspace).data().input.raw:
            match body:
                case {"contentType": str(type), "rawData": str(text)} if "encoding" not in body:
                    request = direct.request(text, vars, type)
                case _:
                    raise UserError(
                        'raw content can run again only as UTF-8 text: {"contentType", "rawData"}'
                    )
        answer = self._world.host(function_in(fields, self._workspace)).call(request)
        return {
            **_latest_run(),
            "body": _cut(to_json(answer["result"].get("body"))) if "result" in answer else "",
        }

    def enqueue(self, fields: Fields) -> Json:
        function, message = function_in(fields, self._workspace), self._message(fields)
        group, since = fields.get("group", "").strip() or "all", int(time.time() * 1000)
        if len(group) > _LONGEST_GROUP or not all("!" <= letter <= "~" for letter in group):
            raise UserError(f"a group has up to {_LONGEST_GROUP} ASCII letters, digits and punctuation marks")
        if feed_of(function):
            # A feed may call the function itself, which sleeps between the attempts at a record.
            threading.Thread(target=self._feed, args=(function, *message), daemon=True).start()
        else:
            self._world.send(function, *message, group)
        return {"summary": "queued", "since": since}

    def fire(self, fields: Fields) -> Json:
        function = function_in(fields, self._workspace)
        if not function.needs.schedules.schedule:
            raise UserError(f'flow "{function.name}" has no schedule')
        # Ticks of the same second share an event id, and queues would drop the second one's sends.
        self._last_tick = max(int(time.time()), self._last_tick + 1)
        fire(self._world, function, self._last_tick)
        # Some schedules' ticks go through a queue, and have no run yet.
        return {"summary": "fired", **_latest_run()}

    def signal(self, fields: Fields) -> Json:
        values = {name: fields.get(name, "") for name in ("signal", "key")}
        return self._act("signal", {**values, "value": json_in(fields, "value")}, fields)

    def cancel(self, fields: Fields) -> Json:
        return self._act("cancel", {"run": fields.get("key", "")}, fields)

    def skip(self, fields: Fields) -> Json:
        """Move the clock to `until`, or else to when the flow's next waiting message is due."""
        clock, since = self._workspace.clock, time.time()
        # A run under way would find that its time is up.
        while self._world.overhead.runs:
            if time.time() > since + _SECONDS_TO_SETTLE:
                raise UserError("a run is under way, and would time out; skip ahead when it has ended")
            time.sleep(0.01)
        if isinstance(until := json_in(fields, "until"), int | float):
            # Timers are set to whole seconds.
            waits = [until + 1 - clock.time()]
        else:
            queues = function_in(fields, self._workspace).needs.queues.consumes
            waits = [wait for queue in queues if (wait := self._world.account.queues.due_in(queue))]
        if not waits:
            raise UserError("nothing waits in this flow")
        clock.advance(min(waits))
        self._world.activity.set()
        now = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(clock.time()))
        return {"summary": f"the time is now {now}", "since": int(since * 1000)}

    def _act(self, action: str, values: Json, fields: Fields) -> Json:
        since = int(time.time() * 1000)
        return {
            "since": since,
            "summary": self._world.act(action, values, service_in(fields, self._workspace)),
        }

    def _feed(self, function: Function, body: Any, vars: Json) -> None:
        try:
            self._world.send(function, body, vars)
        except Exception as error:
            console.say(f"the source of {function.name} did not take the message: {error}")

    def _message(self, fields: Fields) -> tuple[Any, Json]:
        if not fields.get("run"):
            return message_in(fields)
        entry = entry_in(fields, self._workspace)
        return edited_message(fields, entry.data().input, entry.mask())


def _latest_run() -> Json:
    runs = latest_runs.get([])
    if not runs:
        return {}
    failure = runs[0].failure
    summary = "rejected" if failure and not runs[0].error else runs[0].status
    return {"pid": runs[0].pid, "summary": summary, "failed": bool(failure)}


def _cut(text: str) -> str:
    return text if len(text) <= MAX_SHOWN else f"{text[:MAX_SHOWN]}…"
