"""Pieces of workflows, and what an operator sees of them."""

import json

from flowless.compiler.edits.outline import outline_of
from flowless.components.workflow.operating import Runs, describe, records_in

FAIL = "{type: fail, message: '\"no\"'}"
UNLESS_MENDED = (
    "{type: object-read, key: '\"mended\"', as: mended, default: 'false'}, "
    f"{{type: if, condition: '!vars.mended', then: [{FAIL}]}}"
)
MENDER = "- {name: mend, process: [{type: object-write, key: '\"mended\"', value: 'true'}]}\n"
SIGNALLER = (
    "- {name: tell, source: {type: queue, settings: {subject: tell}}, process: "
    "[{type: signal, signal: ok, key: body.key, value: body.value}]}\n"
)


def did(what):
    return f"{{type: log, name: did-{what.replace(' ', '-')}, message: 'toJson([\"{what}\", vars.?idempotencyKey.orValue(null)])'}}"


def step(name, *more, undo=True, compensate=()):
    """It logs its name, and `undo <name>` when it is compensated."""
    chain = ", ".join([did(f"undo {name}"), *compensate]) if undo else ""
    return f"{{type: step, name: {name}, process: [{', '.join([did(name), *more])}], compensate: [{chain}]}}"


def wait_for(more="", key="string(body)", timeout="72h"):
    return f"{{type: wait-for, signal: ok, key: '{key}', timeout: {timeout}, as: got, {more}}}"


def effects(app):
    """What `did` has logged, each with its idempotency key."""
    found = (record for record in app.records if ":did-" in record["location"] and "error" not in record)
    return [tuple(json.loads(record["message"])) for record in found]


def story(app):
    return [what for what, _ in effects(app)]


def runs_of(app):
    return Runs(app.stores, outline_of(app.services[0]))


def listed(app):
    return [describe(record) for record in records_in(app.stores)]


def signal(app, key, value=True, horizon=60):
    outcome = runs_of(app).signal("ok", str(key), value)
    app.settle(horizon)
    return outcome


def mend_and_redrive(app, horizon=60, **how):
    app.run("mend")
    assert app.redrive(**how) == 1
    app.settle(horizon)
