"""Mistakes about queues, found before anything runs."""

import pytest

from flowless.compiler.compile import compile_service
from tests.support.flows import problems_of, write_service

WORKER = "{name: worker, source: {type: queue, settings: {subject: work}}, process: []}"
BATCHES = WORKER.replace("work}", "work, batch: {size: 50}}")
ARN = "'arn:aws:sqs:us-east-1:333333333333:legacy'"


def sender(settings, source="", block="queue-dispatch"):
    return f"{{name: sender, {source}process: [{{type: {block}, {settings}}}]}}"


TO_WORK = """subject: '"work"'"""
HTTP = "source: {type: http, settings: {path: /a}}, "


@pytest.mark.parametrize(
    ("flows", "queues", "expected"),
    [
        ([WORKER, sender("""subject: '"wrok"'""")], "", 'nothing consumes "wrok"; did you mean "work"?'),
        ([sender(TO_WORK)], "", "give a flow a queue source, or name its service under queues:"),
        ([WORKER.replace("work}", """'"work"'}"""), sender(TO_WORK)], "", "take the inner quotes off"),
        ([sender("subject: body.to")], "", "no subject to choose from"),
        ([WORKER, sender("""subject: '" "'""")], "", '"subject" is empty'),
        ([WORKER, sender("subject: '7'")], "", 'nothing consumes "7"'),
        ([WORKER, sender(TO_WORK, block="publish-event")], "", "queue-dispatch would reach it"),
        ([WORKER.replace("queue", "events"), sender(TO_WORK)], "", "publish-event would reach it"),
        ([WORKER, sender(TO_WORK)], "{subject: work, fifo: true}", 'needs a "groupId"'),
        ([WORKER, sender(f"{TO_WORK}, groupId: body.a")], "", "keeps order only if"),
        ([WORKER, sender(f"{TO_WORK}, awaitReply: true, timeout: 40s", HTTP)], "", "ends after 29s"),
        ([WORKER, sender(f"{TO_WORK}, awaitReply: true, timeout: 2m")], "", '"timeout" is 120s'),
        ([sender(f"{TO_WORK}, awaitReply: true")], f"{{subject: work, arn: {ARN}}}", "no reply can come"),
        (
            [
                sender(
                    f"{TO_WORK}, awaitReply: true, groupId: body.a",
                    "source: {type: queue, settings: {subject: work}}, ",
                )
            ],
            "{subject: work, fifo: true}",
            "the reply would never come",
        ),
        (
            [
                sender(f"{TO_WORK}, awaitReply: true", "source: {type: queue, settings: {subject: back}}, "),
                WORKER.replace(
                    "[]", """[{type: queue-dispatch, subject: '"back"', awaitReply: true, groupId: body.a}]"""
                ),
            ],
            "{subject: back, fifo: true}",
            "the reply would never come",
        ),
        ([WORKER], "{subject: wrk}", 'did you mean "work"?'),
        ([WORKER], "{subject: work, service: other}", "but a flow here does so"),
        ([], "{subject: work, account: '222222222222'}", 'the entry needs "service"'),
        ([], "{subject: work, service: other, maxReceives: 2}", 'belongs in service "other"'),
        ([], "{subject: work, service: other, account: 12345}", "12 digits"),
        ([], f"{{subject: work, arn: {ARN}, fifo: true}}", "disagrees with the ARN"),
        ([WORKER], f"{{subject: work, arn: {ARN}, region: us-east-1}}", 'cannot stand beside "arn"'),
        ([WORKER], "{subject: work, allow: [{account: '*'}]}", "12 digits"),
        ([WORKER], "{subject: work, allow: [{}]}", 'say which "service" may send'),
        (
            [WORKER.replace("work}", "work, timeout: 90s}")],
            "{subject: work, visibilityTimeout: 30s}",
            "at least 123s",
        ),
        (
            [
                WORKER.replace("work}", "work, timeout: 90s}").replace(
                    "process", "aws: {timeout: 60}, process"
                )
            ],
            "",
            "own limit of 60s",
        ),
        (
            [WORKER.replace("process", "workers: 1, process")],
            "{subject: work, fifo: false}",
            "needs a FIFO queue",
        ),
        ([WORKER, WORKER.replace("worker,", "rival, workers: 1,")], "", "neither can keep a strict order"),
        ([WORKER, sender("flow: worker, oneWay: true", block="flow-ref")], "", "cannot be called one-way"),
        ([WORKER, sender(f"""{TO_WORK}, slip: '["wrok"]'""")], "", 'did you mean "work"?'),
        ([WORKER, sender(f"{TO_WORK}, replyTo: body.to, awaitReply: true")], "", 'leave out "replyTo"'),
        ([WORKER.replace("work}", "work, forwardsTo: [far]}")], "", '"far"'),
        ([WORKER.replace("work}", "work, onDeadLetter: hold}")], "", "needs fifo: true"),
        ([BATCHES], "{subject: work, fifo: true}", 'cannot have "batch"'),
        ([BATCHES.replace("50", "50, period: 0s")], "", 'needs a "period"'),
        ([BATCHES, sender(f"{TO_WORK}, awaitReply: true")], "", "taken in batches"),
        (
            [WORKER, sender(TO_WORK, HTTP.replace("/a", "/a, durable: true, headers: [Cookie]"))],
            "",
            "is a credential",
        ),
        ([WORKER.replace("subject", "sbuject"), sender(TO_WORK)], "", 'did you mean "subject"?'),
    ],
)
def test_one_mistake_gives_one_message(tmp_path, flows, queues, expected):
    write_service(tmp_path, f"service: {{name: demo}}\nflows: [{', '.join(flows)}]\nqueues: [{queues}]\n")
    [problem] = problems_of(tmp_path)
    assert expected in problem


def test_an_account_id_keeps_its_leading_zero(tmp_path):
    queues = "[{subject: work, service: other, account: 012345670123}]"
    write_service(tmp_path, f"service: {{name: demo}}\nflows: [{sender(TO_WORK)}]\nqueues: {queues}\n")
    assert "'012345670123'" in compile_service(tmp_path).functions["sender"].source


@pytest.mark.parametrize(
    ("chain", "is_warned"), [("{type: log}", True), ("{type: log}, {type: fail}", False)]
)
def test_an_error_chain_that_only_logs_is_warned_of(tmp_path, chain, is_warned):
    worker = WORKER.replace("process:", f"error: [{chain}], process:")
    notices = compile_service(write_service(tmp_path, f"flows: [{worker}]")).notices
    assert any("only logs" in notice.message for notice in notices) == is_warned
