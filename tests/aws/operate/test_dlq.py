"""`flowless dlq` on a deployed service, whose workers fail until a switch is set."""

import base64
import json
import time

import pytest
from botocore.exceptions import ClientError

from flowless.aws.account import Account
from flowless.aws.deployed import DeployedStack
from flowless.aws.operate import dlq
from flowless.aws.operate.dlq_choice import Choice
from flowless.aws.sqs import depths
from flowless.language.problems import UserError
from tests.support.cli import cli
from tests.support.commands import command
from tests.support.flows import write_service
from tests.support.waiting import eventually

SERVICE = """
    service: {name: letters}
    aws: {events: {level: "off"}}
    queues: [{subject: ordered, fifo: true}]
    connectors:
      - {name: cluster, type: kafka, settings: {clusterArn: "arn:aws:kafka:us-east-1:111111111111:cluster/main/a-1"}}
    processors:
      - {name: mended, type: object-read, settings: {key: '"mended"', as: mended, default: "false"}}
      - {name: check, type: if, settings: {condition: "!vars.mended", then: [{type: fail, message: '"broken"'}]}}
      - {name: done, type: log, settings: {message: '"done " + string(body.n) + " " + correlationID + " " + string(size(body.pad))'}}
    flows:
      - name: api
        source: {type: http, settings: {path: /in, correlationIdHeader: X-Trace, maxBodyBytes: 3000000}}
        process:
          - {type: object-write, key: '"mended"', value: body.mended}
          - type: foreach
            items: body.ordered
            body: [{type: set-payload, value: vars.item}, {type: queue-dispatch, subject: '"ordered"', groupId: '"g"'}]
          - {type: if, condition: 'has(vars.query.publish)', then: [{type: publish-event, subject: '"placed"', value: body.event}]}
      - {name: in-turn, source: {type: queue, settings: {subject: ordered}}, process: [{ref: mended}, {ref: check, name: gate}, {ref: done}]}
      - {name: mailer, source: {type: events, settings: {subject: placed}}, process: [{ref: mended}, {ref: check}, {ref: done}]}
      - name: reader
        source: {type: kafka, settings: {topic: orders}}
        process: [{ref: mended}, {ref: check}, {type: log, message: '"read " + string(body.n) + " " + vars.kafkaKey'}]
      - name: patient
        source: {type: queue, settings: {subject: slow}}
        process:
          - {type: log, message: '"began " + string(body.n)'}
          - type: retry
            jitter: false
            initialDelay: 6s
            process: [{type: if, condition: vars.attempt < 2, then: [{type: fail, kind: intermittent, message: '"down"'}]}]
          - {type: paginate, next: "null", process: [{ref: mended}, {ref: check}]}
          - {ref: done}
      - {name: nightly, source: {type: cron, settings: {schedule: "@yearly", payload: now}}, process: [{type: log, message: '"tick " + body'}]}
"""
TICK = {"flowless.tick": 1, "time": "2027-01-01T00:00:00Z"}
FAILED_RUN = {
    "requestContext": {"condition": "RetriesExhausted", "approximateInvokeCount": 3},
    "requestPayload": TICK,
    "responsePayload": {"errorMessage": "no report"},
}


class Deployed:
    def __init__(self, ministack, folder):
        self.ministack, self.folder = ministack, folder
        self.summary = cli("deploy", folder, "--yes", "--json", env=ministack.env()).ok().json()

    def post(self, mended, ordered=(), event=None):
        body = {"mended": mended, "ordered": ordered, "event": event}
        path = "/in?publish=1" if event else "/in"
        assert (
            self.ministack.http(self.summary["apiId"], "POST", path, body, {"X-Trace": "t-1"}).status == 200
        )

    def dlq(self, action, *args):
        return cli("dlq", action, self.folder, *args, env=self.ministack.env())

    def logged(self, flow):
        lines = self.ministack.logs(f"/aws/lambda/{self.summary['functions'][flow]}")
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record["message"] for record in records if record.get("level") == "INFO"]


@pytest.fixture(scope="module")
def deployed(ministack, tmp_path_factory):
    return Deployed(ministack, write_service(tmp_path_factory.mktemp("letters"), SERVICE))


@pytest.fixture
def stack(deployed, monkeypatch):
    for name, value in deployed.ministack.env().items():
        monkeypatch.setenv(name, value)
    return DeployedStack.find(Account(), "letters", "dev")


def wait_for_dead_letters(stack, key, count):
    url = stack.queue_url(stack.description["queues"][key]["deadLetterLogicalId"])
    sqs, name = stack.account.client("sqs"), "ApproximateNumberOfMessages"
    eventually(
        lambda: (
            sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[name])["Attributes"][name] == str(count)
        ),
        90,
    )


def renew_now(stack):
    """The keeper's scheduled run, as if every letter were due."""
    [keeper] = stack.description["keepers"]
    target = stack.account.client("scheduler").get_schedule(Name=keeper["name"])["Target"]
    event = {**json.loads(target["Input"]), "renewAfter": 0}
    answer = stack.account.client("lambda").invoke(FunctionName=target["Arn"], Payload=json.dumps(event))
    assert "FunctionError" not in answer, answer["Payload"].read()


def test_invoke_runs_a_copy_of_a_dead_letter_and_saves_it_as_a_case(deployed, stack):
    deployed.post(False, event={"n": 7, "pad": "x" * 1_500_000})
    deployed.post(False, event={"n": 8, "pad": ""})
    [key] = [key for key in stack.description["queues"] if key.startswith("placed")]
    wait_for_dead_letters(stack, key, 2)
    large, small = sorted(dlq.list_dead_letters(stack, Choice([key])).letters, key=lambda it: it.body["n"])
    try:
        failed = command(
            "invoke", deployed.folder, "--dead-letter", small.id, "--save-case", "seen", "--json"
        )
        assert (failed.returncode, failed.json()["error"]) == (1, small.error)
        assert small.error in (deployed.folder / "seen_test.yaml").read_text()
        command("test", deployed.folder).ok()

        mended = json.dumps({"mailer.mended": {"default": {"vars": {"mended": True}}}})
        fixed = command("invoke", deployed.folder, "--dead-letter", large.event_id, "--mocks", mended).ok()
        assert fixed.json()["event_id"] == large.event_id and "done 7 t-1 1500000" in fixed.stderr
        missing = command("invoke", deployed.folder, "--dead-letter", "nope")
        assert missing.returncode == 1 and "no dead letter with id nope" in missing.stderr
        wait_for_dead_letters(stack, key, 2)
    finally:
        dlq.discard(stack, Choice([key]), lambda letters: None)


def test_a_groups_dead_letters_are_listed_kept_and_replayed_in_order(deployed, stack):
    deployed.post(False, [{"n": n, "pad": ""} for n in range(12)])
    wait_for_dead_letters(stack, "ordered", 12)
    letters = deployed.dlq("list", "--json").ok().json()["deadLetters"]
    assert [letter["body"]["n"] for letter in letters] == list(range(12))
    facts = {
        "subject": "ordered",
        "flow": "in-turn",
        "block": "gate",
        "attempts": 1,
        "groupId": "g",
        "correlationID": "t-1",
    }
    assert facts.items() <= letters[0].items()
    renew_now(stack)
    again = dlq.list_dead_letters(stack, Choice()).letters
    assert [letter.to_dict() for letter in again] == letters
    assert not [letter for letter in again if letter.received["MessageId"] == letter.id]

    deployed.post(True)
    rehearsal = deployed.dlq("redrive", "--dry-run", "--filter", 'body.n < 2 && error.block == "gate"').ok()
    assert (
        "2 dead letters would be sent again" in rehearsal.stderr and letters[1]["eventID"] in rehearsal.stdout
    )
    assert 'block "gate": block "fail": broken' in rehearsal.stdout

    def refuse_the_second(params, **_):
        if '"n":1,' in params["Entries"][0]["MessageBody"]:
            raise ClientError({"Error": {"Code": "InternalError"}}, "SendMessage")

    events = stack.account.client("sqs").meta.events
    events.register("provide-client-params.sqs.SendMessageBatch", refuse_the_second)
    report = dlq.redrive(stack, Choice(["in-turn"]))
    events.unregister("provide-client-params.sqs.SendMessageBatch", refuse_the_second)
    assert (len(report.letters), len(report.failures)) == (1, 11)

    started = time.monotonic()
    assert len(dlq.redrive(stack, Choice(["ordered"]), rate=5).letters) == 11
    assert time.monotonic() - started > 2
    eventually(lambda: len(deployed.logged("in-turn")) == 12, 90)
    assert deployed.logged("in-turn") == [f"done {n} t-1 0" for n in range(12)]
    wait_for_dead_letters(stack, "ordered", 0)


def test_a_large_event_is_redriven_by_its_id(deployed, stack):
    deployed.post(False, event={"n": 1, "pad": "x" * 2_000_000})
    wait_for_dead_letters(stack, "placed/mailer", 1)
    renew_now(stack)
    [letter] = dlq.list_dead_letters(stack, Choice(["placed"], filter="size(body.pad) > 1000")).letters
    assert letter.received["MessageId"] != letter.id

    deployed.post(True)
    done = deployed.dlq("redrive", "--id", letter.event_id, "--id", "absent", "--json")
    assert (done.returncode, done.json()["failures"]) == (1, ["no dead letter with id absent was found"])
    eventually(lambda: deployed.logged("mailer") == ["done 1 t-1 2000000"], 60)


def test_a_kafka_record_is_listed_and_redriven_by_its_flows_name(deployed, stack):
    deployed.post(False)
    key, value = (base64.b64encode(text).decode() for text in (b"k", b'{"n": 4}'))
    record = {"topic": "orders", "partition": 0, "offset": 7, "timestamp": 0, "key": key, "value": value}
    event = {"eventSource": "aws:kafka", "records": {"orders-0": [{**record, "headers": []}]}}
    stack.account.client("lambda").invoke(
        FunctionName=stack.function_name("reader"), Payload=json.dumps(event)
    )

    [letter] = dlq.list_dead_letters(stack, Choice(["reader"])).letters
    assert (letter.body, letter.vars["kafkaOffset"], "broken" in letter.error) == ({"n": 4}, 7, True)

    deployed.post(True)
    assert len(dlq.redrive(stack, Choice(["reader"])).letters) == 1
    eventually(lambda: deployed.logged("reader") == ["read 4 k"], 60)


def test_a_letter_that_waited_goes_on_starts_again_or_is_forgotten(deployed, stack):
    deployed.post(False)
    for n in range(3):
        body = json.dumps({"n": n, "pad": "x" * 200_000})
        stack.account.client("sqs").send_message(
            QueueUrl=deployed.summary["queues"]["slow"], MessageBody=body
        )
    wait_for_dead_letters(stack, "slow", 3)
    renew_now(stack)

    def checkpoints():
        items = stack.account.client("dynamodb").scan(TableName=stack.description["table"])["Items"]
        bucket = stack.description["bucket"].format(account=stack.account.id, region=stack.account.region)
        objects = stack.account.client("s3").list_objects_v2(Bucket=bucket, Prefix="waiting/")
        kept = [item["pk"]["S"].partition("#")[0] for item in items if "expires" not in item]
        return kept.count("inbox"), kept.count("cursor"), objects["KeyCount"]

    assert checkpoints() == (3, 3, 6)
    assert not dlq.discard(stack, Choice(["slow"], filter="body.n == 0"), len).notices
    assert checkpoints() == (2, 2, 4)

    deployed.post(True)
    dlq.redrive(stack, Choice(["slow"], filter="body.n == 1"))
    deployed.dlq("redrive", "--subject", "slow", "--from-start").ok()
    eventually(lambda: sum(line.startswith("done") for line in deployed.logged("patient")) == 2, 60)
    steps = sorted(" ".join(line.split()[:2]) for line in deployed.logged("patient"))
    assert steps == ["began 0", "began 1", "began 2", "began 2", "done 1", "done 2"]


def test_a_failed_tick_is_run_again(deployed, stack):
    url = stack.queue_url(stack.description["schedules"]["nightly"]["deadLetterLogicalId"])
    stack.account.client("sqs").send_message(QueueUrl=url, MessageBody=json.dumps(FAILED_RUN))
    renew_now(stack)
    [letter] = dlq.redrive(stack, Choice(["nightly"])).letters
    assert (letter.error, letter.attempts, letter.body) == ("no report", 3, TICK)
    eventually(lambda: deployed.logged("nightly"), 60)


def test_a_letter_is_discarded_only_with_consent(deployed, stack):
    url = stack.queue_url(stack.description["schedules"]["nightly"]["deadLetterLogicalId"])
    stack.account.client("sqs").send_message(QueueUrl=url, MessageBody="junk")

    def discard(*args):
        return command("dlq", "discard", deployed.folder, "--subject", "nightly", *args)

    assert "add --yes" in discard().stderr
    assert "1 dead letter would be deleted" in discard("--dry-run", "--yes").ok().stderr
    assert [letter["body"] for letter in discard("--yes", "--json").ok().json()["discarded"]] == ["junk"]
    assert not any(depths(stack.account, url).values())


@pytest.mark.parametrize(
    ("choice", "expected"),
    [(Choice(["orderd"]), 'did you mean "ordered"'), (Choice(filter="body."), "--filter")],
)
def test_a_wrong_choice_is_explained(stack, choice, expected):
    with pytest.raises(UserError, match=expected):
        dlq.list_dead_letters(stack, choice)
