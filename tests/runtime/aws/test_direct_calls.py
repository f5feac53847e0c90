"""A function's usual calls do without an SDK client, and botocore is their oracle."""

import json
import random
import socket
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import botocore.session
import pytest
from botocore import xform_name
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.retries.standard import ThrottledRetryableChecker, TransientRetryableChecker

from flowless.runtime import secrets
from flowless.runtime.aws import sns, sqs
from flowless.runtime.aws.clients import Aws
from flowless.runtime.aws.dynamodb import DYNAMODB
from flowless.runtime.aws.endpoint import endpoint_url
from flowless.runtime.aws.errors import AwsError, flow_error
from flowless.runtime.aws.s3 import S3
from flowless.runtime.errors import FlowError, StateError
from flowless.runtime.http import connections
from flowless.runtime.state.table import Table
from tests.support.aws_stub import HANG_UP, STALL, Stub, loopback_certificate
from tests.support.environment import ACCOUNT, REGION, refusing_url

QUEUE = f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/work"
TOPIC = f"arn:aws:sns:{REGION}:{ACCOUNT}:events"
MESSAGE = {"QueueUrl": QUEUE, "MessageBody": "hello"}
EVENTS = {"TopicArn": TOPIC, "PublishBatchRequestEntries": [{"Id": "0", "Message": "hello"}]}
PROTOCOLS = {
    "dynamodb": DYNAMODB,
    "s3": S3,
    "sqs": sqs.SQS,
    "ssm": secrets.SSM,
    "secretsmanager": secrets.SECRETS_MANAGER,
}
KEY = {"TableName": "state", "Key": {"pk": {"S": "a"}}}
OBJECT = {"Bucket": "own-bucket", "Key": "a", "ExpectedBucketOwner": ACCOUNT}

SENT = 200, {}, json.dumps({"MessageId": "m1", "MD5OfMessageBody": "0f", "SequenceNumber": "7"})
PUBLISHED_ONE = (
    200,
    {},
    "<PublishResponse><PublishResult><MessageId>m1</MessageId></PublishResult></PublishResponse>",
)
PUBLISHED = (
    200,
    {},
    """<PublishBatchResponse xmlns="http://sns.amazonaws.com/doc/2010-03-31/"><PublishBatchResult>
    <Failed>
      <member><Id>b</Id><SenderFault>false</SenderFault><Code>X</Code><Message>é &lt; no</Message></member>
      <member><Id>c</Id><SenderFault>true</SenderFault><Code>Y</Code><Message/></member>
    </Failed>
    <Successful><member><MessageId>m1</MessageId><Id>a</Id></member></Successful>
    </PublishBatchResult><ResponseMetadata><RequestId>r</RequestId></ResponseMetadata></PublishBatchResponse>""",
)


@pytest.fixture(autouse=True)
def in_lambda(monkeypatch):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "function")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "to/ken+=")
    monkeypatch.setenv("_X_AMZN_TRACE_ID", "Root=1-5b;Lineage=1:a87bd80c:0 é\n")


@pytest.fixture(scope="module")
def served():
    with Stub(None) as stub:
        yield stub, Aws(REGION, ACCOUNT, endpoint_url=stub.url)


@pytest.fixture
def waits(monkeypatch):
    """The retry delays, which are skipped."""
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    return delays


def both_ways(served, service, method, params, answers):
    """The outcome and the requests of a call, made directly and then through botocore."""
    stub, aws = served
    if method[0].isupper():
        protocol, operation, method = PROTOCOLS[service], method, xform_name(method)

        def direct(aws, params):
            return aws.call(protocol, operation, params)
    else:
        direct = getattr({"sqs": sqs, "sns": sns}[service], method)
    results = []
    for call in (lambda: direct(aws, params), lambda: getattr(aws.client(service), method)(**params)):
        stub.requests.clear()
        stub.answer = lambda _: answers[min(len(stub.requests), len(answers)) - 1]
        try:
            outcome = {key: value for key, value in call().items() if key != "ResponseMetadata"}
            if service == "s3":
                outcome = {"Body": outcome["Body"].read()} if "Body" in outcome else {}
        except Exception as exception:
            error = flow_error(exception)
            outcome = error.kind, error.aws_code or str(error.status), error.status
        results.append((outcome, list(stub.requests)))
    return results


def botocore_signature(request, service, region=REGION):
    names = request.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    again = AWSRequest(request.method, f"http://{request.headers['host']}{request.path}", data=request.body)
    auth = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials(ACCOUNT, "test"), service, region)
    assert {"host", *(name for name in request.headers if name.startswith("x-amz-"))} <= set(names)
    for name in names:
        again.headers[name] = request.headers[name]
    again.context["timestamp"] = request.headers["x-amz-date"]
    signature = auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again)
    scope, headers = auth.scope(again), ";".join(names)
    return f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders={headers}, Signature={signature}"


def random_message(rng, body_key):
    def text():
        return "".join(rng.choices("ab09 +&=%/\\\"'<>~*.\t\r\né日😀", k=rng.randint(1, 30)))

    values = [
        lambda: {"DataType": "String", "StringValue": text()},
        lambda: {"DataType": "Binary", "BinaryValue": rng.randbytes(20)},
    ]
    optional = {
        "MessageGroupId": text(),
        "MessageDeduplicationId": text(),
        "MessageAttributes": {text(): rng.choice(values)() for _ in range(rng.randint(0, 10))},
    }
    return {body_key: text(), **{key: value for key, value in optional.items() if rng.random() < 0.7}}


@pytest.mark.parametrize("seed", range(15))
def test_requests_and_results_are_botocores(served, seed):
    rng = random.Random(seed)

    def entries(body_key):
        return [{"Id": f"e{n}", **random_message(rng, body_key)} for n in range(rng.randint(1, 10))]

    one = {"QueueUrl": QUEUE, "DelaySeconds": seed, **random_message(rng, "MessageBody")}
    for service, method, params, answer in [
        ("sqs", "send_message", one, SENT),
        ("sns", "publish", {"TopicArn": TOPIC, **random_message(rng, "Message")}, PUBLISHED_ONE),
        ("sns", "publish_batch", {**EVENTS, "PublishBatchRequestEntries": entries("Message")}, PUBLISHED),
    ]:
        (result, [ours]), (expected, [theirs]) = both_ways(served, service, method, params, [answer])
        read = json.loads if service == "sqs" else lambda body: sorted(parse_qsl(body.decode(), True))
        assert isinstance(result, dict)
        assert result == expected
        assert (ours.method, ours.path, read(ours.body)) == (theirs.method, theirs.path, read(theirs.body))
        assert_same_headers(ours, theirs, service)


def assert_same_headers(ours, theirs, service):
    own_business = ("user-agent", "authorization", "content-length", "x-amz-date", "amz-sdk-", "expect")
    # S3 checks the body against the signed hash, which makes these checksums needless.
    own_business += ("x-amz-checksum-", "x-amz-sdk-checksum-")
    wanted = {name: value for name, value in theirs.headers.items() if not name.startswith(own_business)}
    assert wanted.keys() >= {"x-amzn-trace-id", "x-amz-security-token"}
    assert {name: ours.headers.get(name) for name in wanted} == wanted
    assert ours.headers["authorization"] == botocore_signature(ours, service)


@pytest.mark.parametrize("seed", range(15))
def test_the_other_requests_and_results_are_botocores(served, seed):
    rng = random.Random(seed)
    text = random_message(rng, "text")["text"]
    item = {"pk": {"S": text}, "n": {"N": "1.5"}, "set": {"SS": [text]}, "done": {"BOOL": True}}
    put = {"TableName": "state", "Item": item}
    query = {"TableName": "state", "Limit": 3, "ConsistentRead": True}
    stored = {**OBJECT, "Key": f"a/../{text}//"}
    written = {**stored, "Body": text.encode(), "ContentType": "a/b;  c", "Metadata": {"v": "1"}}
    batch = {"QueueUrl": QUEUE, "Entries": [{"Id": "0", **random_message(rng, "MessageBody")}]}
    hiding = {"QueueUrl": QUEUE, "ReceiptHandle": text, "VisibilityTimeout": seed}
    for service, operation, params, answer in [
        ("dynamodb", "PutItem", put, {"Attributes": item}),
        ("dynamodb", "GetItem", KEY, {"Item": item}),
        ("dynamodb", "Query", query, {"Items": [item], "Count": 1, "LastEvaluatedKey": item}),
        ("dynamodb", "TransactWriteItems", {"TransactItems": [{"Put": put}], "ClientRequestToken": "t"}, {}),
        ("sqs", "SendMessageBatch", batch, {"Failed": [{"Id": "0", "SenderFault": True, "Code": "X"}]}),
        ("sqs", "ChangeMessageVisibility", hiding, ""),
        ("ssm", "GetParameter", {"Name": text, "WithDecryption": True}, {"Parameter": {"Value": text}}),
        ("secretsmanager", "GetSecretValue", {"SecretId": text}, {"SecretString": text}),
        ("s3", "PutObject", written, ""),
        ("s3", "GetObject", stored, text),
        ("s3", "DeleteObject", stored, ""),
    ]:
        answers = [(200, {}, answer if isinstance(answer, str) else json.dumps(answer))]
        (result, [ours]), (expected, [theirs]) = both_ways(served, service, operation, params, answers)
        read = bytes if service == "s3" else json.loads
        assert isinstance(result, dict)
        assert result == expected
        assert (ours.method, ours.path, read(ours.body)) == (theirs.method, theirs.path, read(theirs.body))
        assert_same_headers(ours, theirs, service)


@pytest.mark.parametrize("bucket", ["own-bucket", "has.a.dot"])
@pytest.mark.parametrize("region", [REGION, "eu-west-1", "cn-north-1"])
def test_a_buckets_address_is_botocores(monkeypatch, bucket, region):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_S3_US_EAST_1_REGIONAL_ENDPOINT", "regional")
    aws, params = Aws(region, ACCOUNT), {"Bucket": bucket, "Key": "a b/é"}
    _, path, headers, _ = S3.encode("GetObject", params, endpoint_url(aws, "s3", region).split("//")[1])
    client = botocore.session.Session().create_client(
        "s3", region, config=Config(s3={"addressing_style": "virtual"})
    )
    assert client.generate_presigned_url("get_object", params).startswith(f"https://{headers['host']}{path}?")


def test_a_transaction_keeps_its_token_when_it_is_retried(served, waits):
    stub, aws = served
    stub.requests.clear()
    stub.answer = lambda _: (200, {}, "{}") if len(stub.requests) > 1 else (500, {}, "")
    table = Table(aws, "state")
    for _ in range(2):
        assert table.transact([table.deleting(("a", "b"))]) is None
    first, again, other = (json.loads(request.body)["ClientRequestToken"] for request in stub.requests)
    assert first == again != other


def test_an_item_that_was_garbled_on_its_way_is_read_again(served, waits):
    stub, aws = served
    whole = json.dumps({"Item": {"n": {"N": "1"}}})
    headers, bodies = {"x-amz-crc32": str(zlib.crc32(whole.encode()))}, iter([whole.replace("1", "7"), whole])
    stub.answer = lambda _: (200, headers, next(bodies))
    assert Table(aws, "state").get(("a", "b")) == {"n": 1}


def sqs_error(status, code, legacy=None):
    headers = {"x-amzn-query-error": f"{legacy};Sender"} if legacy else {}
    return status, headers, json.dumps({"__type": f"com.amazonaws.sqs#{code}", "message": "the reason"})


def sns_error(status, code):
    error = f"<Error><Type>Sender</Type><Code>{code}</Code><Message>the reason</Message></Error>"
    return (
        status,
        {},
        f'<ErrorResponse xmlns="http://sns.amazonaws.com/doc/2010-03-31/">{error}</ErrorResponse>',
    )


def s3_error(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>the reason</Message></Error>"


RETRIED = ThrottledRetryableChecker._THROTTLED_ERROR_CODES + TransientRetryableChecker._TRANSIENT_ERROR_CODES
REFUSALS = [
    *((400, code) for code in sorted(set(RETRIED))),
    *((status, "Other") for status in (400, 403, 404, 408, 413, 429, 500, 501, 502, 503, 504)),
]
CUT_SHORT = b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"
BROKEN = [
    HANG_UP,
    CUT_SHORT,
    (503, {}, ""),
    (502, {}, "<html><body>Bad gateway</body></html>"),
]


@pytest.mark.parametrize(
    ("service", "method", "params", "success", "failures"),
    [
        (
            "sqs",
            "send_message",
            MESSAGE,
            SENT,
            [
                *(sqs_error(*refusal) for refusal in REFUSALS),
                sqs_error(400, "QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue"),
                sqs_error(403, "RequestThrottled", "RequestThrottled"),
                (413, {}, "HTTP content length exceeded"),
            ],
        ),
        ("sns", "publish_batch", EVENTS, PUBLISHED, [sns_error(*refusal) for refusal in REFUSALS]),
        ("dynamodb", "GetItem", KEY, (200, {}, "{}"), [sqs_error(*refusal) for refusal in REFUSALS]),
        ("s3", "GetObject", OBJECT, (200, {}, "{}"), [s3_error(*refusal) for refusal in REFUSALS]),
    ],
    ids=["sqs", "sns", "dynamodb", "s3"],
)
@pytest.mark.slow
def test_retries_and_errors_are_botocores(
    served, waits, monkeypatch, service, method, params, success, failures
):
    # A fault on a kept connection earns one more try, which has its own test.
    monkeypatch.setattr(connections, "MAX_IDLE_SECONDS", 0)
    stub, _ = served
    # botocore streams an object, so it cannot ask again for one that is cut short.
    broken = [each for each in BROKEN if service != "s3" or each is not CUT_SHORT]
    for number, failure in enumerate(failures + broken):
        # A botocore client stops retrying after many failures.
        if number % 8 == 0:
            aws = Aws(REGION, ACCOUNT, endpoint_url=stub.url)
        for answers in ([failure], [failure, failure, success]):
            ours, theirs = both_ways((stub, aws), service, method, params, answers)
            assert (ours[0], len(ours[1])) == (theirs[0], len(theirs[1])), answers


def test_a_refusal_says_why(served):
    stub, aws = served
    stub.answer = lambda request: (sqs_error if b"QueueUrl" in request.body else sns_error)(403, "Denied")
    with pytest.raises(AwsError, match=r"^SendMessage failed with Denied: the reason$"):
        sqs.send_message(aws, MESSAGE)
    with pytest.raises(AwsError, match=r"^PublishBatch failed with Denied: the reason$"):
        sns.publish_batch(aws, EVENTS)


@pytest.mark.parametrize("body", ["", "{}", "[1]", "<html>Sign in</html>"])
def test_a_200_that_names_no_message_is_not_a_send(served, waits, body):
    stub, aws = served
    stub.answer = lambda _: (200, {}, body)
    for send, params in [(sqs.send_message, MESSAGE), (sns.publish_batch, EVENTS)]:
        with pytest.raises(AwsError) as caught:
            send(aws, params)
        assert caught.value.kind == "intermittent"


@pytest.mark.parametrize("answer", [STALL, sqs_error(400, "ThrottlingException")])
def test_a_deadline_bounds_timeouts_and_retries(served, monkeypatch, answer):
    stub, aws = served
    stub.answer = lambda _: answer
    stub.requests.clear()
    monkeypatch.setattr("flowless.runtime.aws.endpoint.jittered", lambda seconds: seconds)
    with pytest.raises(AwsError) as caught:
        sqs.send_message(aws, MESSAGE, deadline=time.time() + 0.5)
    assert (caught.value.kind, len(stub.requests)) == ("intermittent", 1)
    with pytest.raises(AwsError, match="timed out"):
        sqs.send_message(aws, MESSAGE, deadline=time.time() - 1)
    assert len(stub.requests) == 1


@pytest.fixture
def secure(tmp_path, monkeypatch):
    certificate = loopback_certificate(tmp_path)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
    with Stub(lambda _: SENT, certificate) as stub:
        monkeypatch.setenv("AWS_ENDPOINT_URL", stub.url)
        yield stub, Aws(REGION, ACCOUNT)


def test_a_connection_is_kept_and_one_that_died_in_a_freeze_costs_no_attempt(secure, waits, monkeypatch):
    stub, aws = secure
    sqs.send_message(aws, MESSAGE)
    sqs.send_message(aws, MESSAGE)
    stub.drop_connections()
    sqs.send_message(aws, MESSAGE)
    monkeypatch.setattr(connections, "MAX_IDLE_SECONDS", 0)
    sqs.send_message(aws, MESSAGE)
    assert [request.connection for request in stub.requests] == [0, 0, 1, 2]
    assert waits == []


def test_an_unknown_certificate_is_refused(secure, waits, monkeypatch):
    stub, aws = secure
    monkeypatch.delenv("AWS_CA_BUNDLE")
    with pytest.raises(AwsError, match="CERTIFICATE_VERIFY_FAILED"):
        sqs.send_message(aws, MESSAGE)
    assert stub.requests == []


def test_a_proxy_is_used_unless_the_host_is_exempt(secure, monkeypatch):
    stub, aws = secure
    asked = []

    def copy(source, target):
        while chunk := source.recv(65536):
            target.sendall(chunk)

    def tunnel(listener):
        with listener.accept()[0] as near, socket.create_connection(stub.server_address) as far:
            with near.makefile("rb") as stream:
                asked.extend(iter(stream.readline, b"\r\n"))
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(near, far), daemon=True).start()
            copy(far, near)

    monkeypatch.setenv("https_proxy", refusing_url())
    assert sqs.send_message(Aws(REGION, ACCOUNT), MESSAGE)["MessageId"] == "m1"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tunnel, args=(listener,), daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://me:p%40ss@127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert sqs.send_message(aws, MESSAGE)["MessageId"] == "m1"
    assert b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in asked


def test_threads_each_get_their_own_answer(served):
    stub, aws = served
    stub.answer = lambda request: (
        200,
        {},
        json.dumps({"MessageId": json.loads(request.body)["MessageBody"]}),
    )
    bodies = [str(n) for n in range(200)]
    with ThreadPoolExecutor(16) as pool:
        results = pool.map(lambda body: sqs.send_message(aws, {**MESSAGE, "MessageBody": body}), bodies)
    assert [result["MessageId"] for result in results] == bodies


def test_threads_that_start_together_each_read_their_own_item(served):
    stub, _ = served
    stub.answer = lambda request: (200, {}, json.dumps({"Item": json.loads(request.body)["Key"]}))
    stub.requests.clear()
    table, keys = Table(Aws(REGION, ACCOUNT, endpoint_url=stub.url), "state"), [str(n) for n in range(200)]
    with ThreadPoolExecutor(32) as pool:
        assert [item["pk"] for item in pool.map(lambda key: table.get((key, "-")), keys)] == keys
    assert all(
        each.headers["authorization"] == botocore_signature(each, "dynamodb") for each in stub.requests
    )


def test_a_refusal_by_the_table_is_no_verdict_on_a_message(served):
    stub, aws = served
    stub.answer = lambda _: sqs_error(400, "AccessDeniedException")
    with pytest.raises(StateError) as caught:
        Table(aws, "state").get(("a", "b"))
    assert not isinstance(caught.value, FlowError)
    assert flow_error(caught.value).aws_code == "AccessDeniedException"


def test_a_call_is_signed_for_its_region(served):
    stub, _ = served
    stub.answer = lambda _: SENT
    sqs.send_message(Aws(REGION, ACCOUNT, endpoint_url=f"{stub.url}/a%20base"), MESSAGE, "eu-west-1")
    request = stub.requests[-1]
    assert request.path == "/a%20base"
    assert request.headers["authorization"] == botocore_signature(request, "sqs", "eu-west-1")


def test_credentials_outside_the_environment_come_from_the_sdks_chain(served, monkeypatch, tmp_path):
    stub, _ = served
    stub.answer = lambda _: SENT
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(AwsError, match="Unable to locate credentials"):
        sqs.send_message(Aws(REGION, ACCOUNT, endpoint_url=stub.url), MESSAGE)
    (tmp_path / "credentials").write_text("[default]\naws_access_key_id=FILE\naws_secret_access_key=test\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    sqs.send_message(Aws(REGION, ACCOUNT, endpoint_url=stub.url), MESSAGE)
    assert "Credential=FILE/" in stub.requests[-1].headers["authorization"]


@pytest.mark.slow
def test_every_regions_endpoint_is_botocores(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    session = botocore.session.Session()
    for partition in session.get_available_partitions():
        for region in session.get_available_regions("sqs", partition):
            aws = Aws(region, ACCOUNT)
            assert aws.partition == partition
            for service in ("sqs", "sns", "dynamodb", "ssm", "secretsmanager"):
                expected = session.create_client(service, region).meta.endpoint_url
                assert endpoint_url(aws, service, region) == expected


def test_endpoint_settings_apply(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_SNS", refusing_url() + "/sns")
    assert endpoint_url(Aws(REGION, ACCOUNT), "sns", REGION) == refusing_url() + "/sns"
    assert endpoint_url(Aws(REGION, ACCOUNT), "sqs", REGION) == refusing_url()
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    with pytest.raises(AwsError, match="region_name"):
        endpoint_url(Aws(REGION, ACCOUNT), "sqs", "example.test/")
    monkeypatch.setenv("AWS_USE_FIPS_ENDPOINT", "true")
    assert endpoint_url(Aws(REGION, ACCOUNT), "sqs", REGION) == "https://sqs-fips.us-east-1.amazonaws.com"


def test_importing_loads_no_http_client_and_sending_loads_no_sdk(served):
    stub, _ = served
    stub.answer = lambda request: SENT if b"QueueUrl" in request.body else PUBLISHED
    script = f"""
import sys
from flowless.runtime.aws import clients, sns, sqs
aws = clients.Aws({REGION!r}, {ACCOUNT!r}, endpoint_url={stub.url!r})
assert "http.client" not in sys.modules
sqs.send_message(aws, {MESSAGE!r})
sns.publish_batch(aws, {EVENTS!r})
assert "botocore" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_messages_pass_through_an_emulator_whole(ministack):
    aws = Aws(REGION, ACCOUNT, endpoint_url=ministack.url)
    aws.client("sqs").create_queue(QueueName="direct-calls")
    topic = aws.client("sns").create_topic(Name="direct-calls")["TopicArn"]
    url, text = aws.queue_url("direct-calls"), 'a+b &="é😀" %20\n'
    sqs.send_message(aws, {"QueueUrl": url, "MessageBody": text})
    assert aws.client("sqs").receive_message(QueueUrl=url)["Messages"][0]["Body"] == text
    assert sns.publish_batch(aws, {**EVENTS, "TopicArn": topic})["Successful"][0]["Id"] == "0"
    with pytest.raises(AwsError) as caught:
        sqs.send_message(aws, {"QueueUrl": aws.queue_url("missing"), "MessageBody": text})
    assert caught.value.aws_code == "AWS.SimpleQueueService.NonExistentQueue"
