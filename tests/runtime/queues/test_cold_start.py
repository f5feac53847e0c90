"""What the real bundles load, under AWS's runtime client."""

import json
import zipfile

from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.environment import ACCOUNT
from tests.support.flows import write_service
from tests.support.lambda_function import LambdaFunction

SERVICE = """
    flows:
      - name: sender
        process:
          - {type: queue-dispatch, subject: '"work"'}
          - {type: flow-ref, flow: later, oneWay: true}
      - {name: caller, process: [{type: flow-ref, flow: later}]}
      - {name: later, process: []}
      - {name: worker, source: {type: queue, settings: {subject: work}}, process: []}
"""


def test_a_one_way_sender_loads_no_sdk_and_only_senders_carry_a_signer(tmp_path):
    out = tmp_path / "out"
    cli("build", write_service(tmp_path / "service", SERVICE), "--out", out).ok()
    with Stub(lambda request: (200, {}, json.dumps({"MessageId": "1"}))) as sqs:
        env = {"AWS_ENDPOINT_URL": sqs.url, "FLOWLESS_ACCOUNT": ACCOUNT, "PYTHONPROFILEIMPORTTIME": "1"}
        with LambdaFunction.from_build(out, "sender", env) as sender:
            assert sender.invoke({"n": 1}).response == {"n": 1}
    assert len(sqs.requests) == 2
    assert "queues.envelope" in sender.log
    assert "botocore" not in sender.log and "queues.objects" not in sender.log
    for flow in ("caller", "worker"):
        with zipfile.ZipFile(out / f"{flow}.zip") as bundle:
            assert not [name for name in bundle.namelist() if "awscrt" in name]
