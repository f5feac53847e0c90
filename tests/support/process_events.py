"""Holds a stream of process events to the contract in docs/reference/operating.md. It uses none of flowless's code."""

import json
from collections import Counter, defaultdict

from jsonschema import Draft202012Validator


def _object(required, optional=(), **rest):
    return {"type": "object", "properties": {**required, **dict(optional)}, "required": [*required], **rest}


_TEXT = {"type": "string"}
_NAME = {"type": "string", "minLength": 1}
_COUNT = {"type": "integer", "minimum": 0}
_TAGS = {"type": "array", "items": _NAME}
_NODE = {"flow": _NAME, "node": _NAME}
_EDGES = {"type": "array", "items": _object({**_NODE, "edgeId": _NAME, "tags": _TAGS})}
_IDS = ("ctxId", "requestID", "parentPid", "parentFlow", "parentNode")
_OUTCOMES = {
    "completed": ("ok", "recovered", "drop", "stop", "deferred", "parked"),
    "failed": ("error", "timeout"),
    "stopped": ("cancel",),
}
_DETAILS = {
    "proc.start": _object(
        {**_NODE, "eventID": _TEXT, "detailLevel": {"enum": ["full", "lifecycle"]}},
        {**dict.fromkeys(_IDS, _TEXT), "correlationID": {**_TEXT, "maxLength": 128}},
    ),
    "proc.finish": _object(
        {"status": {"enum": [*_OUTCOMES]}, "outcome": _NAME, "durationMs": _COUNT}, {"error": _NAME}
    ),
    "node.enter": _object({"type": _NAME, "title": _NAME, "attempt": _COUNT}),
    "node.exit": _object(
        {"status": {"enum": ["ok", "error"]}, "durationMs": _COUNT}, {"error": _NAME, "untraced": _COUNT}
    ),
    "edge.select": _object({"taken": _EDGES, "pruned": _EDGES}, {"reason": _object({"tags": _TAGS})}),
    "flow.jump": _object({"to": _object(_NODE)}, {"ret": _object(_NODE)}),
    "log": _object({"msg": _TEXT}),
}
_DETAIL_SCHEMAS = {kind: Draft202012Validator(schema) for kind, schema in _DETAILS.items()}
_KEYS = {"v": int, "pid": str, "seq": int, "ts": int, "kind": str, "level": str, "src": str, "detail": dict}


def check_events(events, forbid=()):
    """Assert that events, as dicts or JSON text, keep the contract and hold none of the `forbid` texts."""
    faults = violations(events, forbid)
    assert not faults, "\n".join(faults[:20])


def violations(events, forbid=()):
    """What is wrong with the events, which may come in any order."""
    faults, runs, sound_details = [], defaultdict(list), set()
    for number, given in enumerate(events, 1):
        event = json.loads(given) if isinstance(given, str) else given
        text = json.dumps(event, ensure_ascii=False)
        found = [f"holds {each!r}" for each in forbid if json.dumps(each, ensure_ascii=False)[1:-1] in text]
        found += _envelope_faults(event) or _detail_faults(event, sound_details)
        faults += [f"line {number}: {fault}: {text[:300]}" for fault in found]
        if not found:
            runs[event["pid"]].append(event)
    if faults or not runs:
        return faults or ["there are no events"]
    return [f"run {pid}: {fault}" for pid, run in runs.items() for fault in _run_faults(run)]


def _envelope_faults(event):
    kind = event.get("kind")
    if event.get("v") != 1 or kind not in _DETAILS:
        return ["is not a version 1 event of a known kind"]
    has_node = "node" in event if kind == "log" else not kind.startswith("proc.")
    expected = {**_KEYS, "flow": str, "node": str} if has_node else _KEYS
    if {key: type(value) for key, value in event.items()} != expected:
        return [f"must have exactly these keys and types: {expected}"]
    if event["src"] != "rt" or not 10**12 <= event["ts"] < 10**13:
        return ["must come from `rt`, with a time in milliseconds"]
    return []


def _detail_faults(event, sound_details):
    kind, detail = event["kind"], event["detail"]
    # A stream repeats a few details many times, and a schema is slow.
    if (seen := (kind, json.dumps(detail))) not in sound_details:
        if errors := [error.message for error in _DETAIL_SCHEMAS[kind].iter_errors(detail)]:
            return errors
        sound_details.add(seen)
    failed = detail.get("status") in ("error", "failed")
    levels = ("debug", "info", "warn", "error") if kind == "log" else ("error" if failed else "info",)
    rules = {
        "a key with no value must be left out": None not in detail.values(),
        f"the level must be one of {levels}": event["level"] in levels,
    }
    if kind in ("node.exit", "proc.finish"):
        rules["`error` must be there exactly on a failure"] = ("error" in detail) == failed
    if kind == "proc.finish":
        rules["the outcome must fit the status"] = detail["outcome"] in _OUTCOMES[detail["status"]]
    if kind == "edge.select":
        ids = [edge["edgeId"] for edge in detail["taken"] + detail["pruned"]]
        tags = {tag for edge in detail["taken"] for tag in edge["tags"]}
        source = f"{event['flow']}:{event['node']}:"
        rules["each edge must be listed once"] = len(set(ids)) == len(ids)
        rules["each edge must leave this node"] = all(id.startswith(source) for id in ids)
        rules["a reason must be a taken edge's tag"] = tags >= set(detail.get("reason", {}).get("tags", ()))
    return [rule for rule, holds in rules.items() if not holds]


def _run_faults(events):
    events = sorted(events, key=lambda event: event["seq"])
    if [event["seq"] for event in events] != list(range(len(events))):
        return ["seq must count from 0, with no gap or repeat"]
    bounds = [(event["seq"], event["kind"]) for event in events if event["kind"].startswith("proc.")]
    if bounds != [(0, "proc.start"), (len(events) - 1, "proc.finish")]:
        return ["one proc.start must open it, and one proc.finish must close it"]
    start, *steps, _ = events
    if start["detail"]["detailLevel"] == "lifecycle":
        return ["the lifecycle level has only two events"] if steps else []
    if not steps or steps[0]["kind"] != "edge.select" or _node(steps[0]) != _node(start["detail"]):
        return ["the entry's edge.select must follow proc.start"]
    return list(_walk_faults(steps))


def _walk_faults(steps):
    """The branches of a fork can be in one node of a called flow at once, so this counts the passes."""
    arrivals = Counter(map(_node, steps[0]["detail"]["taken"]))
    entered, undecided, decided, terminals, ports = Counter(), Counter(), Counter(), set(), {}
    for event in steps[1:]:
        if "node" not in event:
            continue
        node, kind, detail = _node(event), event["kind"], event["detail"]
        where = f"seq {event['seq']}: {node}"
        if kind == "node.enter":
            entered[node] += 1
            arrivals[node] -= 1
            undecided[node] += 1
            if detail["type"] == "end":
                terminals.add(node)
            if detail["attempt"] != entered[node]:
                yield f"{where} is entered for attempt {entered[node]}, and says {detail['attempt']}"
            if arrivals[node] < 0:
                yield f"{where} is entered, though no edge or jump led to it"
        elif not undecided[node] + decided[node]:
            yield f"{where} has a {kind} while it is not open"
        elif kind == "flow.jump":
            arrivals.update(_node(detail[key]) for key in ("to", "ret") if key in detail)
        elif kind == "edge.select":
            if node in terminals or not undecided[node]:
                yield f"{where} has an edge.select too many"
            undecided[node] -= 1
            decided[node] += 1
            arrivals.update(map(_node, detail["taken"]))
            listed = {(edge["edgeId"], _node(edge)) for edge in detail["taken"] + detail["pruned"]}
            if ports.setdefault(node, listed) != listed:
                yield f"{where} lists other edges than it did before"
        elif kind == "node.exit":
            if node not in terminals and not decided[node]:
                yield f"{where} exits with no edge.select"
            (decided if decided[node] else undecided)[node] -= 1
    yield from (f"{node} never exits" for node in undecided + decided)


def _node(reference):
    return f"{reference['flow']}:{reference['node']}"


def are_whole(events, runs):
    """Whether all events of that many runs have come. A run's last event need not be the last to arrive."""
    lengths = [event["seq"] + 1 for event in events if event["kind"] == "proc.finish"]
    return len(lengths) == runs and sum(lengths) == len(events)
