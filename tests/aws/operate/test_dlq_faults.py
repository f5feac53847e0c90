"""`flowless dlq` against an SQS that does what the emulator never does."""

import json
import threading
import time
from collections import Counter

import pytest

from flowless.aws.account import Account
from flowless.aws.deployed import DeployedStack
from flowless.aws.operate import dlq
from flowless.aws.operate.dlq_choice import Choice
from flowless.aws.stack.metadata import with_description
from flowless.language.problems import UserError
from flowless.runtime.queues.limits import DAY
from flowless.runtime.queues.renewal import renewed
from tests.support.aws_stub import Stub

QUEUE = {"flow": "worker", "arn": None, "logicalId": "Work", "deadLetterLogicalId": "Dead"}


class Sqs:
    """One dead-letter queue. `faults[operation, body]` lists whose fault each next try of that entry is."""

    def __init__(self, bodies, **attributes):
        self.bodies = {str(number): body for number, body in enumerate(bodies)}
        self.visible, self.attributes = list(self.bodies), attributes
        self.sent, self.faults, self.calls = [], {}, Counter()
        self.empty_answers, self.told, self.marks, self.held_by_others = 0, {}, {}, 0
        self.sent_from = int(time.time() * 1000)
        self._lock = threading.Lock()

    def __call__(self, request):
        operation, asked = request.headers["x-amz-target"].partition(".")[2], json.loads(request.body)
        with self._lock:
            self.calls[operation] += 1
            if operation == "GetQueueAttributes":
                answer = {
                    "Attributes": {
                        "ApproximateNumberOfMessages": str(len(self.visible) - self.held_by_others)
                    }
                }
                answer["Attributes"]["ApproximateNumberOfMessagesNotVisible"] = str(self.held_by_others)
            elif operation == "ReceiveMessage":
                answer = {"Messages": self._receive()}
            else:
                entries = asked["Entries"]
                assert 0 < len(entries) <= 10 and sum(len(e.get("MessageBody", "")) for e in entries) <= 2**20
                answer = {"Failed": [fault for each in entries if (fault := self._try(operation, each))]}
        return 200, {}, json.dumps(answer)

    def _receive(self):
        self.empty_answers -= 1
        ids = self.visible[:10] if self.empty_answers < 0 else []
        del self.visible[: len(ids)]
        told = {name: {"StringValue": text} for name, text in self.told.items()}
        return [
            {"MessageId": id, "ReceiptHandle": id, "Body": self.bodies[id]}
            | {"MessageAttributes": told | self.marks.get(id, {})}
            | {"Attributes": {"SentTimestamp": str(self.sent_from + int(id)), **self.attributes}}
            for id in ids
        ]

    def _try(self, operation, entry):
        body = entry.get("MessageBody") or self.bodies[entry["ReceiptHandle"]]
        if faults := self.faults.get((operation, body)):
            return {"Id": entry["Id"], "Code": "Injected", "SenderFault": faults.pop(0) == "sender"}
        if operation == "SendMessageBatch":
            self.sent.append(body)
        elif operation == "DeleteMessageBatch":
            del self.bodies[entry["ReceiptHandle"]]
        else:
            self.visible.append(entry["ReceiptHandle"])


@pytest.fixture
def stack_on(monkeypatch):
    with Stub(None) as stub:
        monkeypatch.setenv("AWS_ENDPOINT_URL", stub.url)

        def stack_on(sqs, source="work", kind="queues"):
            stub.answer = sqs
            record = {"StackName": "s-dev", "StackId": "id", "StackStatus": "CREATE_COMPLETE"}
            stack = DeployedStack(Account(), record, with_description({}, {kind: {"work": QUEUE}}))
            stack.physical_ids = {"Work": f"{stub.url}/1/{source}", "Dead": f"{stub.url}/1/dead"}
            return stack

        yield stack_on


def numbered(count):
    return [str(number) for number in range(count)]


def test_many_letters_go_back_oldest_first_in_few_calls(stack_on):
    sqs = Sqs(numbered(500))
    report = dlq.redrive(stack_on(sqs), Choice())
    assert (sqs.sent, sqs.bodies, report.failures) == (numbered(500), {}, [])
    assert sqs.calls.total() < 170


def test_large_letters_are_not_packed_past_a_batchs_size(stack_on):
    sqs = Sqs([letter * 400_000 for letter in "abc"])
    assert len(dlq.redrive(stack_on(sqs), Choice()).letters) == len(sqs.sent) == 3


def test_an_entry_that_fails_alone_is_tried_again_or_reported_and_never_lost(stack_on):
    sqs = Sqs(numbered(5))
    sqs.faults = {
        ("SendMessageBatch", "0"): ["server"],
        ("SendMessageBatch", "1"): ["sender"],
        ("DeleteMessageBatch", "2"): ["server"],
        ("DeleteMessageBatch", "3"): ["server"] * 3,
    }

    report = dlq.redrive(stack_on(sqs), Choice())

    assert sorted(sqs.sent) == [letter.id for letter in report.letters] == ["0", "2", "3", "4"]
    assert sorted(sqs.visible) == sorted(sqs.bodies) == ["1", "3"]
    assert sorted(report.failures) == [
        "1 could not be sent, and stays: Injected",
        "3 was sent, but is still listed too: Injected",
    ]


def test_nothing_overtakes_a_failed_letter_of_its_group(stack_on):
    sqs = Sqs(numbered(4), MessageGroupId="g")
    sqs.faults = {("SendMessageBatch", "0"): ["server"], ("SendMessageBatch", "2"): ["sender"]}
    dlq.redrive(stack_on(sqs, "work.fifo"), Choice())
    assert (sqs.sent, sorted(sqs.visible)) == (["0", "1"], ["2", "3"])


def test_a_listing_outlasts_empty_answers_and_says_what_stays_hidden(stack_on):
    sqs = Sqs(numbered(3))
    sqs.empty_answers = 2
    sqs.faults = {
        ("ChangeMessageVisibilityBatch", "0"): ["server"],
        ("ChangeMessageVisibilityBatch", "1"): ["sender"],
    }

    report = dlq.list_dead_letters(stack_on(sqs), Choice())

    assert (len(report.letters), sorted(sqs.visible)) == (3, ["0", "2"])
    assert report.notices == [
        "1 dead letter could not be shown again, and will be back within 2 minutes: Injected"
    ]


def test_a_discard_deletes_only_those_that_were_shown(stack_on):
    sqs = Sqs(numbered(25))
    sqs.faults = {("DeleteMessageBatch", "5"): ["sender"]}

    def another_arrives(letters):
        assert len(letters) == 23
        sqs.bodies["99"] = "99"
        sqs.visible.append("99")

    report = dlq.discard(stack_on(sqs), Choice(filter="body > 1"), another_arrives)

    assert sorted(sqs.visible) == sorted(sqs.bodies) == ["0", "1", "5", "99"]
    assert (len(report.letters), report.failures) == (22, ["5 could not be deleted: Injected"])


@pytest.mark.parametrize("action", ["redrive", "discard"])
def test_two_copies_that_a_dead_keeper_left_are_one_letter(stack_on, action):
    sqs = Sqs(numbered(12) * 2)
    for number in range(12):
        first = {
            "MessageId": str(number),
            "Body": "",
            "Attributes": {"SentTimestamp": str(sqs.sent_from + number)},
        }
        sqs.marks[str(12 + number)] = renewed(first, False)["MessageAttributes"]
    sqs.visible.reverse()
    stack = stack_on(sqs)

    listed = dlq.list_dead_letters(stack, Choice())
    assert ([letter.id for letter in listed.letters], listed.notices, len(sqs.visible)) == (
        numbered(12),
        [],
        24,
    )

    report = dlq.redrive(stack, Choice()) if action == "redrive" else dlq.discard(stack, Choice(), len)
    assert (len(report.letters), report.failures, sqs.bodies) == (12, [], {})
    assert sqs.sent == (numbered(12) if action == "redrive" else [])


def test_a_command_waits_for_the_letters_that_the_keeper_holds(stack_on):
    sqs = Sqs(numbered(3))
    sqs.held_by_others, sqs.empty_answers = 3, 3
    dlq.redrive(stack_on(sqs), Choice())
    assert sqs.sent == numbered(3)


def test_a_listing_warns_of_letters_that_nothing_renews(stack_on):
    sqs = Sqs(numbered(2))
    sqs.sent_from -= 9 * DAY * 1000
    [notice] = dlq.list_dead_letters(stack_on(sqs), Choice()).notices
    assert notice.startswith("warning: 2 dead letters should have been renewed") and "deploy again" in notice


def test_a_tick_that_scheduler_gave_up_on_keeps_its_time(stack_on):
    sqs = Sqs([json.dumps({"FunctionName": "arn", "InvocationType": "Event", "Payload": "{}"})])
    sqs.told = {"ERROR_MESSAGE": "denied", "SCHEDULED_TIME": "2027-01-01T06:00:00Z"}
    [letter] = dlq.list_dead_letters(stack_on(sqs, kind="schedules"), Choice()).letters
    assert (letter.error, letter.body) == ("denied", {"flowless.tick": 2, "time": "2027-01-01T06:00:00Z"})


def test_a_stack_without_its_queues_is_explained(stack_on):
    stack = stack_on(Sqs([]))
    stack.physical_ids, stack.status = {}, "ROLLBACK_COMPLETE"
    with pytest.raises(UserError, match="is ROLLBACK_COMPLETE, and lacks its queue"):
        dlq.list_dead_letters(stack, Choice())
