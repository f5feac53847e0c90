"""The inspector's calls about the data of runs, which it gives only when asked, and masked."""

from __future__ import annotations

import json
from typing import Any

from flowless.compiler.service import Function
from flowless.language.problems import UserError
from flowless.local.debug.masks import Mask, parsed
from flowless.local.debug.recorder import FAILED
from flowless.local.debug.records import PassRecord, RunRecord, Snapshot
from flowless.local.debug.saving import RecordedRuns, save_case
from flowless.local.dev.again import form_for
from flowless.local.dev.changes import marked
from flowless.local.dev.entry import Entry
from flowless.local.dev.excerpts import excerpts_of
from flowless.local.dev.forms import Fields, entry_in, function_in, pretty
from flowless.local.dev.workspace import Workspace
from flowless.local.log_lines import log_text

Json = dict[str, Any]

_ENDS = ("start", "end")


class Debugger:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def block(self, fields: Fields) -> Json:
        """A block's source, and with a `run` one `pass` through it: by default, the last that failed."""
        if not fields.get("run"):
            return _written(function_in(fields, self._workspace), fields)
        entry = entry_in(fields, self._workspace)
        record, node = entry.data(), fields.get("node", "")
        shown, mask = _written(entry.function, fields), entry.mask(record)
        if node in _ENDS and fields.get("flow") == entry.function.name:
            after = record.output if entry.state and node == "end" else None
            request = entry.request and {
                "request": f"{entry.request.method} {entry.request.target}",
                **entry.request.data,
            }
            calls = [{"title": "The request", "request": pretty(mask.value(request))}] if request else []
            return {**shown, **_data(record.input, after, mask), "calls": calls if node == "start" else []}
        key = f"{fields.get('flow')}:{node}"
        passes = [each for each in record.passes if each.block == key]
        asked = [each for each in passes if str(each.number) == fields.get("pass")]
        chosen = (asked or [each for each in passes if each.ending == FAILED][-1:] or passes)[:1]
        return {
            **shown,
            "count": record.counts.get(key, 0),
            "passes": sorted((each.number, each.ending) for each in passes),
            **(_pass(chosen[0], mask) if chosen else {}),
        }

    def search(self, fields: Fields) -> list[str]:
        """The pids of the runs that hold every word of `text`."""
        words = fields.get("text", "").casefold().split()
        # Data is kept as JSON.
        forms = [{word, json.dumps(word, ensure_ascii=False)[1:-1]} for word in words]
        found = []
        for pid, entry in self._workspace.journal.entries().items():
            text = _searchable(entry, entry.data()).casefold()
            if all(any(form in text for form in either) for either in forms):
                found.append(pid)
        return found

    def again(self, fields: Fields) -> Json:
        first = _first_of(entry_in(fields, self._workspace), self._workspace.journal.entries())
        return {**form_for(first), "run": first.pid}

    def save(self, fields: Fields) -> Json:
        workspace = self._workspace
        entries = workspace.journal.entries()
        first = _first_of(entry_in(fields, workspace), entries)
        runs = [
            it for it in entries.values() if it is first or (it.is_resumed and _root(it, entries) is first)
        ]
        if not all(each.state for each in runs):
            raise UserError("the run has not ended yet")
        function = first.function
        now = function_in({"service": function.service.name, "flow": function.name}, workspace)
        if now.source != function.source:
            raise UserError("the flow has changed since this run; run it again, and save that run")
        request = None if first.is_request_cut else first.request
        recorded_runs = RecordedRuns(
            function, [each.data() for each in runs], first.clock_time, runs[-1].error, request
        )
        saved = save_case(recorded_runs, fields.get("name", ""), workspace.path_of(now.service))
        return {**saved._asdict(), "path": str(saved.path)}


def _root(entry: Entry | None, entries: dict[str, Entry]) -> Entry | None:
    """The run in which the message entered the flow, before any wait."""
    while entry and entry.is_resumed:
        earlier = [
            other
            for other in entries.values()
            if other.flow == entry.flow
            and other.started < entry.started
            and (other.event_id == entry.event_id or other.pid == entry.parent)
        ]
        entry = next(
            (other for other in reversed(earlier) if not other.is_resumed), earlier[0] if earlier else None
        )
    return entry


def _first_of(entry: Entry, entries: dict[str, Entry]) -> Entry:
    if first := _root(entry, entries):
        return first
    raise UserError("this run went on after a wait, and the run in which its message arrived is not kept")


def _written(function: Function, fields: Fields) -> Json:
    service, node = function.service, fields.get("node", "")
    if flow := service.flows.get(fields.get("flow", "")):
        if node in _ENDS:
            excerpts = excerpts_of(flow.source, flow, service) if flow.source and node == "start" else []
            return {"title": f"{node.capitalize()} of {flow.name}", "excerpts": excerpts}
        for block in flow.walk():
            if block.id == node:
                return {"title": block.label, "excerpts": excerpts_of(block, flow, service)}
    raise UserError("the flow has no such block")


def _pass(this: PassRecord, mask: Mask) -> Json:
    calls = [mask.json(text) for text in this.calls]
    error = this.error and mask.json(this.error)
    return {
        "pass": this.number,
        "ending": this.ending,
        "error": error["error"] if isinstance(error, dict) else error,
        **_data(
            this.before, None if this.ending == FAILED and this.before == this.after else this.after, mask
        ),
        "logs": [mask.text(log_text(parsed(text))) for text in this.logs],
        "calls": list(map(_call, calls)),
        "leftOut": this.left_out,
    }


def _call(call: Any) -> Json:
    if not isinstance(call, dict) or "seconds" not in call:
        return {"title": "A call", "request": pretty(call)}
    shown = {"title": call["title"], "request": pretty(call["request"])}
    if call["answer"] is None:
        return shown
    return {**shown, "answer": pretty(call["answer"]), "ms": round(call["seconds"] * 1000)}


def _data(before: Snapshot, after: Snapshot | None, mask: Mask) -> Json:
    old, new = mask.message(before), mask.message(after or before)
    sides = {part: marked(old[part], new[part]) for part in ("body", "vars")}
    return {
        "in": {part: lines[0] for part, lines in sides.items()},
        "out": after and {part: lines[1] for part, lines in sides.items()},
        "isShortened": not (before.is_whole and (after or before).is_whole),
    }


def _searchable(entry: Entry, record: RunRecord) -> str:
    request = entry.request and [entry.request.target, *(value for _, value in entry.request.headers)]
    own = [entry.pid, entry.event_id, entry.correlation_id, entry.function.name, entry.group]
    return "\n".join(filter(None, (*own, entry.error, entry.reason, *(request or ()), *record.texts)))
