"""Deploys that meet waiting messages, with IAM enforced."""

import json
import re
import time
from collections import Counter
from contextlib import suppress

import pytest

from flowless.aws.deploy import operations
from tests.support.cli import cli
from tests.support.release import checkout
from tests.support.waiting import eventually

JSON = {"content-type": "application/json"}

PATIENTLY = "backoff: fixed, initialDelay: 6s, jitter: false, maxAttempts: 50"
SERVICE = """
aws: {events: {level: "off"}}
processors:
  - {name: gate, type: object-read, settings: {key: '"gate"', as: gate, default: '"shut"'}}
  - name: stuck
    type: if
    settings: {condition: vars.gate != "open", then: [{type: fail, kind: intermittent}]}
flows:
  - name: api
    source: {type: http, settings: {path: "/to/{subject}"}}
    process: [{type: queue-dispatch, subject: vars.subject}]
  - name: admin
    source: {type: http, settings: {path: /open}}
    process: [{type: object-write, key: '"gate"', value: '"open"'}]
  - name: order
    source: {type: queue, settings: {subject: order}}
    process:
      # above
      - {type: queue-dispatch, subject: '"charge"'}
      - {ref: gate}
      - {type: if, condition: vars.gate != "open", then: [{type: fail}]}
      - {type: log, message: '"DID order"'}
  - name: charge
    source: {type: queue, settings: {subject: charge}}
    process: [{type: log, message: '"DID charge " + body'}]
  - name: call
    source: {type: queue, settings: {subject: call}}
    process:
      # above
      - {type: log, message: '"DID before retry"'}
      - RETRY
      - {type: log, message: '"DID retry"'}
      # below
  - name: pace
    source: {type: queue, settings: {subject: pace}}
    process:
      # above
      - {type: log, message: '"DID before throttle " + body'}
      - {type: throttle, limit: 1, interval: 20s}
      - {type: log, message: '"DID throttle " + body'}
  - name: fan
    source: {type: queue, settings: {subject: fan}}
    process:
      # above
      - {type: split}
      - {type: log, message: '"DID element " + body'}
      - {type: if, condition: body == "b", then: [RETRY]}
      - {type: aggregate}
      - {type: log, message: '"DID split " + body.join("")'}
  - name: batcher
    source: {type: queue, settings: {subject: rows}}
    process:
      # above
      - {type: aggregate, correlation: '"all"', completionSize: "3"}
      - {type: log, message: '"DID group " + string(size(body))'}
  - name: ship
    source: {type: queue, settings: {subject: ship}}
    process:
      # above
      - {type: log, message: '"DID before barrier"'}
      - {type: barrier, timeout: 10m, await: [{flow: charge, key: body, by: body}]}
      - {type: log, message: '"DID barrier"'}
  - name: sync
    source: {type: queue, settings: {subject: sync}}
    process:
      # above
      - type: paginate
        next: 'vars.page < 3 ? vars.page : null'
        process:
          - {type: if, condition: vars.page == 2, then: [RETRY]}
          - {type: log, message: '"DID page " + string(vars.page)'}
      - {type: log, message: '"DID paginate"'}
""".replace("RETRY", f"{{type: retry, {PATIENTLY}, process: [{{ref: gate}}, {{ref: stuck}}]}}")

SENT = {
    "order": ["o"],
    "call": ["c"],
    "pace": "12",
    "fan": [["a", "b"]],
    "rows": "12",
    "ship": ["s"],
    "sync": "y",
}
SO_FAR = ["charge o", "before retry", "before throttle 1", "before throttle 2", "element a", "element b"]
SO_FAR += ["before barrier", "page 1"]
AT_THE_END = ["order", "retry", "throttle 1", "throttle 2", "split ab", "group 3", "charge s", "barrier"]
AT_THE_END += [*SO_FAR, "page 2", "page 3", "paginate"]

INSERTED = SERVICE.replace("# above", "- {type: log}")
RENAMED = INSERTED.replace("{type: aggregate, c", "{type: aggregate, name: rows, c")
RENAMED = RENAMED.replace("{type: split}", "{type: split, name: parts}")
WITH_A_SECOND_RETRY = RENAMED.replace("# below", "- {type: retry, process: [{ref: gate}]}")


class Shop:
    def __init__(self, project, ministack):
        self.project, self.ministack = project, ministack

    def write(self, text):
        (self.project.folder / "flows.yaml").write_text(f"service: {{name: {self.project.name}}}{text}")
        return self.project

    def note(self, deployed):
        self.stack = deployed.ok().json()
        return deployed.stderr

    def deploy(self, text, *flags):
        return self.note(self.write(text).deploy(*flags))

    def post(self, path, body=None):
        assert self.ministack.http(self.stack["apiId"], "POST", path, json.dumps(body), JSON).status < 300

    def status(self):
        return self.project.run("status", "--json").ok().json()

    def groups(self):
        return {(it["flow"], it["block"], it["removed"]): it["messages"] for it in self.status()["groups"]}

    def dead_letters(self):
        return sum(queue["deadLetters"] for queue in self.status()["queues"])

    def log(self):
        groups = [f"/aws/lambda/{name}" for name in self.stack["functions"].values()]
        return "\n".join(line for group in groups for line in self.ministack.logs(group))

    def done(self):
        return Counter(re.findall(r'"DID ([\w ]+)"', self.log()))

    def deliver(self, is_on):
        functions = self.ministack.client("lambda")
        for name in self.stack["functions"].values():
            for mapping in functions.list_event_source_mappings(FunctionName=name)["EventSourceMappings"]:
                functions.update_event_source_mapping(UUID=mapping["UUID"], Enabled=is_on)

    def is_running(self):
        [table] = [
            it
            for it in self.ministack.client("dynamodb").list_tables()["TableNames"]
            if self.project.name in it
        ]
        items = self.ministack.client("dynamodb").scan(TableName=table)["Items"]
        return any("lease" in item for item in items if item["pk"]["S"].startswith("inbox#"))

    def leave_a_message_in_each_wait(self):
        for subject, bodies in SENT.items():
            for body in bodies:
                self.post(f"/to/{subject}", body)
        eventually(lambda: self.done().keys() >= set(SO_FAR), 60)
        eventually(lambda: self.dead_letters() == 1 and sum(self.groups().values()) == 3, 30)
        # No wait may end before the deploys have. And unlike Lambda, ministack kills a run when it updates it.
        self.deliver(False)
        time.sleep(1)
        eventually(lambda: not self.is_running(), 30)

    def let_everything_finish(self):
        assert len(self.done()) == len(SO_FAR) + 1, "only one of the two has passed the throttle"
        self.post("/open")
        self.deliver(True)
        self.post("/to/rows", "3")
        self.post("/to/charge", "s")
        self.project.run("dlq", "redrive").ok()
        # The assertion says better what is missing.
        with suppress(AssertionError):
            eventually(lambda: self.done().keys() >= set(AT_THE_END), 75)
            eventually(lambda: not any(it["waiting"] + it["inFlight"] for it in self.status()["queues"]), 30)
        assert self.done() == Counter(AT_THE_END), self.project.run("dlq", "list").stdout + self.log()
        assert (self.dead_letters(), sum(self.groups().values())) == (0, 0)


@pytest.fixture
def shop(project, ministack):
    return Shop(project, ministack)


@pytest.fixture
def released_code(tmp_path_factory):
    return checkout(tmp_path_factory.mktemp("released"))


def test_a_message_in_each_kind_of_wait_finishes_once_after_an_edit(shop):
    shop.deploy(SERVICE)
    shop.leave_a_message_in_each_wait()
    said = shop.deploy(WITH_A_SECOND_RETRY.replace("{type: throttle,", "{type: throttle, name: slowly,"))
    assert 'in flow "call", all that waits goes on where it is\n' in said
    assert shop.project.changes() == []
    shop.let_everything_finish()


def test_what_the_last_release_left_waiting_finishes_once_after_an_upgrade(shop, released_code):
    folder = shop.write(SERVICE).folder
    shop.note(cli("deploy", folder, "--yes", "--json", env=released_code))
    shop.leave_a_message_in_each_wait()
    stranded = shop.write(WITH_A_SECOND_RETRY).run("plan", "--json").ok().json()["stranded"]
    assert {it["place"]: it["messages"] for it in stranded}.items() >= {
        '"retry" in flow "call"': "1 message",
        'aggregate in flow "batcher"': "2 messages in 1 open group",
    }.items()

    assert "flowless 0.2 deployed this stack" in shop.deploy(SERVICE)
    [stranded] = shop.write(WITH_A_SECOND_RETRY).run("plan", "--json").ok().json()["stranded"]
    assert stranded["why"].startswith("flowless 0.2 deferred them")
    assert "flowless 0.2, cannot read them" in shop.project.run("rollback", "--yes").stderr
    # The dead letter's send moves down by one, and must keep its id.
    shop.deploy(RENAMED)
    shop.let_everything_finish()


BATCHER = """
aws: {events: {level: "off"}}
flows:
  - name: api
    source: {type: http, settings: {path: /rows}}
    process: [{type: queue-dispatch, subject: '"rows"'}]
  - name: batcher
    source: {type: queue, settings: {subject: rows}}
    process:
      - {type: dedupe, key: body, process: []}
      - {type: aggregate, correlation: '"all"', completionSize: "3"}
      - {type: log, message: '"DID group " + body.sort().join("")'}
      - {type: paginate, next: 'null', key: '"k"', process: []}
"""
UNBATCHED = re.sub(r".*type: (aggregate|dedupe).*\n", "", BATCHER)


def test_the_guards_keep_an_open_group_through_a_rename_a_removal_and_a_rollback(shop):
    shop.deploy(BATCHER)
    for row in "ab":
        shop.post("/rows", row)
    eventually(lambda: shop.groups() == {("batcher", "aggregate", False): 2}, 30)
    shop.deploy(BATCHER.replace("batcher", "collector"))
    assert re.search(r"collector +aggregate +1 +2 ", shop.project.run("status").stdout)

    refused = shop.write(UNBATCHED.replace("batcher", "collector")).deploy()
    assert refused.returncode == 1
    assert 'aggregate (block 2) in flow "collector" holds 2 messages in 1 open group' in refused.stderr
    assert 'dedupe in flow "collector" is gone, and with it the keys that it has seen' in refused.stderr
    assert refused.stderr.count("With --delete-data, the groups stay in the table") == 1
    shop.note(shop.project.deploy("--delete-data"))
    assert shop.groups() == {("collector", "aggregate", True): 2}

    shop.note(shop.project.run("rollback", "--yes", "--json"))
    assert shop.write(BATCHER.replace("batcher", "collector")).changes() == []
    for row in "bc":
        shop.post("/rows", row)
    eventually(lambda: shop.done() == {"group abc": 1}, 30)
    eventually(lambda: [it["flow"] for it in shop.status()["cursors"]] == ["collector"], 30)


def test_a_group_that_opens_while_the_plan_is_read_stops_the_deploy(shop, monkeypatch):
    def open_a_group(question):
        shop.post("/rows", "a")
        eventually(lambda: sum(shop.groups().values()), 30)

    shop.deploy(BATCHER)
    monkeypatch.setattr("flowless_cli.operating.ask", open_a_group)
    refused = shop.write(UNBATCHED).run("deploy")
    assert "no message waits at aggregate (block 2)" in refused.stderr
    assert "would strand waiting messages, so no flow was changed:\n  aggregate" in refused.stderr
    assert shop.groups() == {("batcher", "aggregate", False): 1}


def test_keys_from_a_stack_that_has_since_changed_are_not_deployed(shop, monkeypatch):
    def overtaken(service, say):
        monkeypatch.setattr(operations, "build", build)
        cli("deploy", shop.write(UNBATCHED).folder, "--yes").ok()
        return build(service, say)

    build = operations.build
    shop.deploy(BATCHER)
    monkeypatch.setattr(operations, "build", overtaken)
    assert "another deploy changed the stack" in shop.write(BATCHER.replace('"3"', '"4"')).deploy().stderr
