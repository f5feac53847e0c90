import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore import exceptions

from flowless.local.clients import LocalAws
from flowless.runtime.aws import sqs
from flowless.runtime.aws.clients import Aws
from flowless.runtime.aws.errors import AwsError, flow_error
from flowless.runtime.errors import FlowError
from tests.support.aws_calls import intercepting, recording, refused, timed_out
from tests.support.aws_stub import Stub
from tests.support.environment import ACCOUNT, OTHER_ACCOUNT, REGION, refusing_url

MESSAGE = {"QueueUrl": "queue", "MessageBody": "hello"}


@pytest.fixture
def stub():
    with Stub(lambda _: (200, {}, json.dumps({"MessageId": "m1"}))) as stub:
        yield stub


def local(stub):
    return LocalAws(REGION, ACCOUNT, stub.url, ("LOCAL", "secret"))


def test_a_local_run_ignores_the_users_aws_settings(stub, monkeypatch, tmp_path):
    (tmp_path / "broken").write_text("not [a config")
    for name, value in {
        "AWS_PROFILE": "missing",
        "AWS_CONFIG_FILE": str(tmp_path / "broken"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "broken"),
        "AWS_SESSION_TOKEN": "the-users",
        "AWS_ENDPOINT_URL_SQS": refusing_url(),
        "AWS_USE_FIPS_ENDPOINT": "true",
        "AWS_DEFAULTS_MODE": "nonsense",
        "http_proxy": refusing_url(),
        "no_proxy": "",
    }.items():
        monkeypatch.setenv(name, value)
    aws = local(stub)
    aws.client("sqs").send_message(**MESSAGE)
    sqs.send_message(aws, MESSAGE)
    assert len(stub.requests) == 2
    for request in stub.requests:
        assert "Credential=LOCAL/" in request.headers["authorization"]
        assert "x-amz-security-token" not in request.headers


def test_local_credentials_cannot_be_aimed_at_aws():
    with pytest.raises(ValueError, match="needs a URL"):
        LocalAws(REGION, ACCOUNT, "")


def test_threads_share_one_client_for_each_region():
    aws = Aws(REGION, ACCOUNT)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(aws.client, ["sqs"] * 8))) == 1
    assert aws.client("sqs", "eu-west-1").meta.region_name == "eu-west-1"


def test_queue_urls_are_derived():
    assert Aws(REGION, ACCOUNT).queue_url("a") == f"https://sqs.us-east-1.amazonaws.com/{ACCOUNT}/a"
    assert (
        Aws("cn-north-1", ACCOUNT).queue_url("a.fifo", OTHER_ACCOUNT, "cn-northwest-1")
        == f"https://sqs.cn-northwest-1.amazonaws.com.cn/{OTHER_ACCOUNT}/a.fifo"
    )


def test_an_interceptor_sees_calls_on_both_paths(stub):
    aws = local(stub)
    client = aws.client("sqs")
    with recording() as calls:
        client.send_message(**MESSAGE)
        sqs.send_message(aws, MESSAGE)
    sqs.send_message(aws, MESSAGE)
    seen = [(call.service, call.operation, call.region, call.params) for call in calls]
    assert seen == [("sqs", "SendMessage", REGION, MESSAGE)] * 2
    assert len(stub.requests) == 3


def test_injected_faults_look_like_real_ones(stub):
    def throttle(call, proceed):
        raise refused(call, "RequestThrottled")

    def lose_answer(call, proceed):
        proceed()
        raise timed_out(call)

    aws = local(stub)
    with intercepting(throttle), pytest.raises(aws.client("sqs").exceptions.RequestThrottled):
        aws.client("sqs").send_message(**MESSAGE)
    for fault, sent in [(throttle, 0), (lose_answer, 1)]:
        with intercepting(fault), pytest.raises(AwsError) as caught:
            sqs.send_message(aws, MESSAGE)
        assert (caught.value.kind, len(stub.requests)) == ("intermittent", sent)


def client_error(status, code, operation="PutItem", **members):
    response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}, **members}
    return exceptions.ClientError(response, operation)


def cancelled(*codes):
    reasons = [{"Code": code} for code in codes]
    return client_error(400, "TransactionCanceledException", CancellationReasons=reasons)


@pytest.mark.parametrize(
    ("exception", "kind"),
    [
        (client_error(400, "ProvisionedThroughputExceededException"), "intermittent"),
        (client_error(400, "TransactionConflictException"), "intermittent"),
        (client_error(400, "KMSThrottlingException"), "intermittent"),
        (client_error(400, "KmsThrottled"), "intermittent"),
        (client_error(400, "DatabaseResumingException"), "intermittent"),
        (client_error(400, "ReplicatedWriteConflictException"), "intermittent"),
        (client_error(400, "ServiceQuotaExceededException", "Converse"), "intermittent"),
        (client_error(400, "ServiceQuotaExceededException", "CreateSchedule"), "logical"),
        (cancelled("None", "ThrottlingError"), "intermittent"),
        (cancelled("TransactionConflict", "None"), "intermittent"),
        (cancelled("TransactionConflict", "ConditionalCheckFailed"), "logical"),
        (cancelled(), "logical"),
        (client_error(429, "Other"), "intermittent"),
        (client_error(500, "InternalError"), "intermittent"),
        (client_error(400, "ValidationException"), "logical"),
        (client_error(403, "AccessDenied"), "logical"),
        (exceptions.EndpointConnectionError(endpoint_url="there"), "intermittent"),
        (exceptions.ReadTimeoutError(endpoint_url="there"), "intermittent"),
        (exceptions.ResponseStreamingError(error="cut"), "intermittent"),
        (exceptions.ParamValidationError(report="no key"), "logical"),
        (FlowError("already sorted", kind="intermittent"), "intermittent"),
    ],
)
def test_errors_are_sorted_by_whether_they_may_pass(exception, kind):
    assert flow_error(exception).kind == kind


def test_threads_that_meet_their_first_errors_together_get_the_same_classes(stub):
    client, start, interval = local(stub).client("dynamodb"), threading.Barrier(8), sys.getswitchinterval()

    def first_error(_):
        start.wait()
        return client.exceptions.ConditionalCheckFailedException

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert len(set(pool.map(first_error, range(8)))) == 1
    finally:
        sys.setswitchinterval(interval)
