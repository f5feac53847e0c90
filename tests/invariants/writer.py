"""Writes one version of a case as a service's flow file."""

import json

import yaml

from tests.invariants.tree import AFTER, CONSUMERS, LOOP_VARIABLES, OUTAGES, START

PADDING = "x" * 120_000
_IS_PLANNED = 'vars.error.message.contains("planned")'
_PASS_ON_OTHERS = {"type": "if", "condition": f"!{_IS_PLANNED}", "then": [{"type": "fail"}]}
_NOTHING = {"type": "delete-variable", "settings": {"name": "nothing"}}
_WORK = {"type": "queue", "settings": {"subject": "work"}}
_SOURCES = {
    "queue": _WORK,
    "fifo": _WORK,
    "events": {"type": "events", "settings": {"subject": "work"}},
    # With seconds, ticks go through a queue even if the flow has no wait.
    "cron": {"type": "cron", "settings": {"schedule": "1 0 0 * * *", "payload": '"m0"'}},
    "http": {"type": "http", "settings": {"path": "/work", "durable": True}},
    "file": {"type": "file", "settings": {"format": "lines"}},
}
_SENDS = {
    "queue": {"type": "queue-dispatch", "subject": '"sink"'},
    "event": {"type": "publish-event", "subject": '"news"'},
    "call": {"type": "flow-ref", "flow": "aside", "oneWay": True},
}
_CONSUMER_SOURCES = {
    "queue": {"source": {"type": "queue", "settings": {"subject": "sink"}}},
    "event": {"source": {"type": "events", "settings": {"subject": "news"}}},
    "call": {},
}


def as_json(case, version):
    """JSON is YAML, and quicker to write."""
    return json.dumps(Writer(case, version).service()).replace('"service":', "service:", 1)


def as_yaml(case, version):
    service = json.loads(json.dumps(Writer(case, version).service()))
    return yaml.safe_dump(service, sort_keys=False, default_flow_style=None, width=160)


class Writer:
    def __init__(self, case, version):
        self.case, self.version = case, version
        self.called = {}
        self.name_length = len(case.messages[0])

    def service(self):
        case = self.case
        is_renamed = case.renames_flow and self.version == AFTER
        work = {"name": "work-anew" if is_renamed else "work", "source": _SOURCES[case.source]}
        if case.concurrency:
            settings = {**work["source"]["settings"], "concurrency": case.concurrency}
            work["source"] = {**work["source"], "settings": settings}
        work["process"] = [_set(m="body", n='""'), *self.chain(case.process)]
        if case.error:
            work["error"] = [_PASS_ON_OTHERS, *self.chain(case.error)]
        flows, queues = [work, *self.called.values()], []
        if case.source in ("queue", "fifo", "events"):
            queues.append({"subject": "work", "maxReceives": case.max_receives})
            queues[0] |= {"fifo": True} if case.source == "fifo" else {}
        for to in sorted({block.options["to"] for block in case.blocks() if block.kind == "send"}):
            flows += [
                {"name": name, **_CONSUMER_SOURCES[to], "process": [_log(name)]} for name in CONSUMERS[to]
            ]
            queues += [{"subject": "sink", "fifo": True}] * (to == "queue" and case.fifo_sink)
        for name in sorted({_awaited(block) for block in case.blocks() if block.kind == "barrier"}):
            check = {"type": "validate", "rules": [{"expr": "body.ok"}], "onReject": [_NOTHING]}
            flows.append(
                {"name": name, "source": {"type": "queue", "settings": {"subject": name}}, "process": [check]}
            )
        if case.has("signalled"):
            signal = {"type": "signal", "signal": "go", "key": "body", "value": "eventID"}
            flows.append(
                {
                    "name": "teller",
                    "source": {"type": "queue", "settings": {"subject": "tell"}},
                    "process": [signal],
                }
            )
        service = {"service": {"name": "app"}, "queues": queues, "flows": flows}
        if case.source == "file":
            settings = {"root": "s3://box/data", "localRoot": "files"}
            service["connectors"] = [{"name": "files", "type": "file", "settings": settings}]
        return service

    def chain(self, blocks):
        is_edited = self.version == AFTER
        blocks = [block for block in blocks if block.only in ("", self.version)]
        for index in [index for index, block in enumerate(blocks[:-1]) if block.swaps and is_edited]:
            blocks[index : index + 2] = blocks[index + 1], blocks[index]
        written = []
        for block in blocks:
            parts = self.block(block)
            if name := (is_edited and block.new_name) or block.name:
                for index, part in enumerate(parts):
                    if index == 0 or part["type"] in ("split", "aggregate"):
                        parts[index] = {"name": f"{name}-{index}" if index else name, **part}
            if is_edited and block.wrapper == "if":
                parts = [_if('vars.m != ""', *parts)]
            elif is_edited and block.wrapper:
                parts = [{"type": block.wrapper, "process": parts, "error": [{"type": "fail"}]}]
            written += parts
        return written or [_NOTHING]

    def block(self, block):
        if block.kind == "split":
            return self.split(block)
        if block.kind == "batch":
            return _regroup(block, correlation='"all"', completionTimeout="1m")
        chains = {port: self.chain(chain) for port, chain in block.chains.items()}
        return [self.single(block, block.options, chains)]

    def single(self, block, options, chains):
        kind, label = block.kind, block.label
        match kind:
            case "mark":
                return _log(label)
            case "send":
                is_fifo = options["to"] == "queue" and self.case.fifo_sink
                return _SENDS[options["to"]] | ({"groupId": "vars.m"} if is_fifo else {})
            case "body":
                return {"type": "set-payload", "value": f"[{label}, body]"}
            case "note":
                return {"type": "set-variable", "settings": {"name": "n", "value": f'vars.n + "{label}."'}}
            case "filter":
                return {"type": kind, "condition": _condition(block)}
            case "fail":
                return _if(_condition(block), _fail(f"planned {label}", "logical"))
            case "flaky":
                return _if(f"vars.attempt < {options['until']}", _fail(f"planned {label}", "intermittent"))
            case "outage":
                ends = int(START + OUTAGES[options["failure"]])
                return _if(f"int(now) < {ends}", _fail("outage", options["failure"]))
            case "rethrow":
                return {"type": "fail"}
            case "throttle":
                key = {"key": f'"{options["interval"]}"'} if options["shared"] else {}
                return {"type": kind, "limit": 1, "interval": options["interval"], **key}
            case "delay":
                return {"type": kind, "for": f"{options['seconds']}s"}
            case "signalled":
                ask = {"type": "queue-dispatch", "subject": '"tell"', "delay": f"{options['after']}s"}
                wait = {"type": "wait-for", "signal": "go", "key": "body", "timeout": "2h", "as": "got"}
                pause = [{"type": "delay", "for": "1m"}] * options["is_early"]
                body = [{"type": "set-payload", "value": _place(block)}, ask, *pause, wait]
                return {"type": "enrich", "body": [*body, _entry("took", "body", "vars.got")]}
            case "step":
                did = _entry("did", _place(block), "vars.idempotencyKey")
                if not self.case.is_saga:
                    return {"type": kind, "process": [*chains["process"], did]}
                keep = _set(done=f"[{_place(block)}, vars.idempotencyKey]")
                undo = _entry("undid", "vars.done[0]", "vars.done[1]")
                return {"type": kind, "process": [*chains["process"], keep, did], "compensate": [undo]}
            case "barrier":
                awaited = {"flow": _awaited(block), "key": "vars.m.substring(0, 2)", "by": "body.m"}
                return {"type": kind, "timeout": "6h" if options["opens"] else "1m", "await": [awaited]}
            case "retry":
                settings = {
                    "maxAttempts": options["attempts"],
                    "initialDelay": options["delay"],
                    "jitter": False,
                }
                when = {} if options["takes_all"] else {"when": _IS_PLANNED}
                return {"type": kind, "backoff": "fixed", **settings, **when, **chains}
            case "if":
                return {"type": kind, "condition": _condition(block), **chains}
            case "switch":
                default = {"default": chains["else"]} if "else" in chains else {}
                return {
                    "type": kind,
                    "cases": [{"when": _condition(block), "process": chains["then"]}],
                    **default,
                }
            case "foreach":
                settings = {
                    "items": json.dumps(options["items"]),
                    "as": options["variable"],
                    "mode": options["mode"],
                    "concurrency": options["concurrency"],
                }
                return {"type": kind, **settings, **chains}
            case "paginate":
                page = f"vars.{options['variable']}"
                settings = {"next": f"{page} < {options['pages']} ? {page} : null"}
                settings["reserve"] = "15m" if options["moves"] else "1s"
                settings |= {"key": '"all"'} if options["keyed"] else {}
                process = [_set(**{options["variable"]: "vars.page"}), *chains["process"]]
                return {"type": kind, **settings, "process": process}
            case "enrich":
                keeps = {"body": {"setBody": "body"}, "n": {"setVars": {"n": "vars.n"}}}
                return {
                    "type": kind,
                    **{k: v for each in options["keeps"] for k, v in keeps[each].items()},
                    **chains,
                }
            case "call":
                # A swapped call has a copy in each version, and only one is written.
                self.called[label] = {"name": f"flow{label}", "process": chains["flow"]}
                return {"type": "flow-ref", "flow": f"flow{label}"}
            case "fork":
                return {"type": kind, "branches": list(chains.values())}
            case "handle-errors":
                return {
                    "type": kind,
                    "process": chains["process"],
                    "error": [_PASS_ON_OTHERS, *chains["error"]],
                }
            case "dedupe" | "cache-scope":
                return {"type": kind, "key": _place(block), "ttl": "2400h", **chains}
        raise ValueError(f"no such kind of block: {kind}")

    def split(self, block):
        size, join, length = block.options["size"], block.options["join"], self.name_length
        self.name_length += 2
        parts = [
            {"type": "split", "items": f"[{', '.join(f'[{index}, body]' for index in range(size))}]"},
            _set(m='vars.m + "/" + string(vars.groupIndex)'),
            *self.chain(block.chains["each"]),
        ]
        if join == "none":
            return parts
        if join == "cut":
            return parts + _regroup(block)
        self.name_length = length
        settings = {}
        if join == "late":
            slow = _if('vars.attempt == 1 && vars.m.endsWith("0")', _fail("slow", "intermittent"))
            parts.append({"type": "retry", "initialDelay": "5m", "jitter": False, "process": [slow]})
            settings = {"completionTimeout": "1m"} | (
                {"onLate": "drop"} if block.options["drops_late"] else {}
            )
        return [*parts, {"type": "aggregate", **settings}, _set_anew(block, f"vars.m.substring(0, {length})")]


def _regroup(block, **settings):
    """Which messages share a group is chance, so they are parted again."""
    return [
        {"type": "set-payload", "value": "[vars.m, body]"},
        {"type": "aggregate", "completionSize": "2", **settings},
        _if("size(body.filter(each, each != null)) > 2", _fail("the group is too large", "logical")),
        {"type": "split", "items": "body.filter(each, each != null)"},
        _set_anew(block, "body[0]", {"setBody": "body[1]"}),
    ]


def _set_anew(block, name, *more):
    written = _set(m=name, n=f'"{block.label}:"', error="null", **dict.fromkeys(LOOP_VARIABLES, "null"))
    written["transforms"] += more
    return written


def _set(**values):
    return {"type": "multi-transform", "transforms": [{"setVar": k, "value": v} for k, v in values.items()]}


def _log(who):
    return {"type": "log", "message": f'toJson(["seen", {json.dumps(who)}, body, vars])'}


def _entry(verb, place, key):
    """A line of the ledger."""
    return {"type": "log", "message": f'toJson(["{verb}", {place}, {key}])'}


def _place(block):
    parts = ", ".join([str(block.label), "vars.m", *(f"vars.{name}" for name, _ in block.scope.loops)])
    return f"toJson([{parts}])"


def _if(condition, *blocks):
    return {"type": "if", "condition": condition, "then": list(blocks)}


def _fail(text, kind):
    return {"type": "fail", "kind": kind, "message": f'"{text}"'}


def _condition(block):
    name, value, wanted = block.options["condition"]
    if name == "m":
        return f'{"" if wanted else "!"}vars.m.endsWith("{value}")'
    return f"vars.{name} {'==' if wanted else '!='} {json.dumps(value)}"


def _awaited(block):
    """A barrier's error names the flow that it awaited, so one that never opens is a planned failure."""
    return "gate" if block.options["opens"] else "planned"
