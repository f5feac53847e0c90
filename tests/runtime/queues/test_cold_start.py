"""What the real bundles load, under AWS's runtime client."""

import json

from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.environment import ACCOUNT
from tests.support.flows import write_service
from tests.support.lambda_events import sqs_event, sqs_record
from tests.support.lambda_function import LambdaFunction

SERVICE = """
    flows:
      - name: sender
        process:
          - {type: queue-dispatch, subject: '"work"'}
          - {type: flow-ref, flow: later, oneWay: true}
      - {name: later, process: []}
      - {name: worker, source: {type: queue, settings: {subject: work}}, process: []}
"""


def test_a_sender_and_a_worker_load_no_sdk(tmp_path):
    out = tmp_path / "out"
    cli("build", write_service(tmp_path / "service", SERVICE), "--out", out).ok()
    with Stub(lambda request: (200, {}, json.dumps({"MessageId": "1"}))) as sqs:
        env = {"AWS_ENDPOINT_URL": sqs.url, "FLOWLESS_ACCOUNT": ACCOUNT, "PYTHONPROFILEIMPORTTIME": "1"}
        with LambdaFunction.from_build(out, "sender", env) as sender:
            assert sender.invoke({"n": 1}).response == {"n": 1}
        assert len(sqs.requests) == 2
        with LambdaFunction.from_build(out, "worker", env) as worker:
            assert worker.invoke(sqs_event(sqs_record({"n": 1}))).response == {"batchItemFailures": []}
    assert [request.headers["x-amz-target"] for request in sqs.requests[2:]] == [
        "DynamoDB_20120810.PutItem"
    ] * 2
    assert "queues.inbox" in worker.log and "botocore" not in worker.log
    assert "queues.envelope" in sender.log
    assert "botocore" not in sender.log and "queues.objects" not in sender.log
