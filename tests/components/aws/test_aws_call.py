import json

import pytest
from botocore.loaders import Loader
from botocore.model import ServiceModel

import flowless
from flowless.compiler import iam
from flowless.compiler.compile import compile_service
from tests.support import flows
from tests.support.aws_calls import intercepting, recording, refused
from tests.support.flows import problems_of, run_blocks, write_service
from tests.support.iam_actions import known_actions


def one_flow(blocks):
    return flows.one_flow(blocks) + "\nservice: {name: demo}"


def call(service, operation, params="", more=""):
    return f"- {{type: aws-call, service: {service}, operation: {operation}, params: {{{params}}}, {more}}}\n"


def test_text_json_and_binary_make_the_round_trip(tmp_path):
    where = """Bucket: '"box"', Key: '"k"'"""
    blocks = call("s3", "put_object", f"{where}, Body: body, ContentType: 'null'") + call(
        "s3", "GetObject", where
    )
    service = flowless.load(write_service(tmp_path, one_flow(blocks)))
    with recording() as calls:
        for sent, received in (("grüß", "grüß"), ({"a": 1}, '{"a":1}'), ({"base64": "/wA="},) * 2):
            result = service.invoke("f", sent)
            assert (result.error, result.body["Body"]) == (None, received)
    assert result.body["LastModified"].endswith("Z")
    assert "ResponseMetadata" not in result.body
    assert {c.params["ExpectedBucketOwner"] for c in calls if "Object" in c.operation} == {
        service.world.aws.account
    }
    assert "maxResponseBytes, 10,485,760" in service.invoke("f", "x" * 10_485_761).error


def test_pages_are_joined_up_to_a_bound(tmp_path):
    def keys(params="", more=""):
        blocks = call("s3", "ListObjectsV2", f"""Bucket: '"box"', {params}""", more)
        service = flowless.load(write_service(tmp_path, one_flow(blocks)))
        s3 = service.world.aws.client("s3")
        s3.create_bucket(Bucket="box")
        for key in "abcde":
            s3.put_object(Bucket="box", Key=key)
        result = service.invoke("f")
        return result.error or "".join(found["Key"] for found in result.body["Contents"])

    assert keys("MaxKeys: '2'") == "ab"
    assert keys("MaxKeys: '2'", "paginate: true, maxPages: 3") == "abcde"
    assert "more than 2 pages" in keys("MaxKeys: '2'", "paginate: true, maxPages: 2")

    def two_at_a_time(call, proceed):
        if call.operation == "ListObjectsV2":
            call.params["MaxKeys"] = 2
        return proceed()

    with intercepting(two_at_a_time):
        assert keys() == "abcde"


def test_refusals_are_classified(tmp_path):
    service = flowless.load(write_service(tmp_path, one_flow(call("ssm", "GetParameter", "Name: body"))))
    missing = service.invoke("f", "nothing")
    assert ("ParameterNotFound" in missing.error, missing.run.error.kind) == (True, "logical")
    assert "Invalid type for parameter Name" in service.invoke("f", 5).error

    def throttle(call, proceed):
        raise refused(call)

    with intercepting(throttle):
        assert service.invoke("f", "x").run.error.kind == "intermittent"


@pytest.mark.parametrize(
    ("block", "problem"),
    [
        (call("dynamdb", "Scan"), 'unknown AWS service "dynamdb"; did you mean "dynamodb"?'),
        (call("s3", "get_objet"), 'did you mean "GetObject"?'),
        (
            call("s3", "GetObject", "bucket: body, Key: body"),
            '4:70: unknown GetObject parameter "bucket"; did you mean "Bucket"?',
        ),
        (call("s3", "GetObject", "Bucket: body"), 'GetObject needs the parameter "Key"'),
        (call("sqs", "ListQueues", "MaxResults: '\"ten\"'"), '"MaxResults": Invalid type'),
        (call("sts", "GetCallerIdentity", "", "paginate: true"), "has no pages"),
        (call("logs", "StartLiveTail"), "streams events"),
        (call("sqs", "ListQueues", "", "resources: [my-queue]"), '"my-queue" is not an ARN'),
    ],
)
def test_a_call_is_checked_against_the_model(tmp_path, block, problem):
    (found,) = problems_of(write_service(tmp_path, one_flow(block)))
    assert problem in found


def grants(folder, block):
    function = compile_service(write_service(folder, one_flow(block)), purpose="build").functions["f"]
    text = json.dumps([[grant.actions, grant.resources] for grant in function.needs.grants])
    for long, short in (("${AWS::Partition}", "aws"), ("${AWS::Region}", "R"), ("${AWS::AccountId}", "A")):
        text = text.replace(long, short)
    return " ".join(
        word
        for part in json.loads(text, object_hook=lambda d: d["Fn::Sub"])
        for words in part
        for word in words
    )


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (
            call("s3", "HeadObject", "Bucket: '\"b1\"', Key: body, VersionId: body"),
            "s3:GetObject s3:GetObjectVersion arn:aws:s3:::b1/*",
        ),
        (call("s3", "ListObjectsV2", "Bucket: '\"b1\"'"), "s3:ListBucket arn:aws:s3:::b1"),
        (
            call("lambda", "Invoke", "FunctionName: '\"fn\"'", "region: eu-west-1"),
            "lambda:InvokeFunction arn:aws:lambda:eu-west-1:A:function:fn arn:aws:lambda:eu-west-1:A:function:fn:*",
        ),
        (
            call("dynamodb", "Query", "TableName: '\"orders\"'"),
            "dynamodb:Query arn:aws:dynamodb:R:A:table/orders arn:aws:dynamodb:R:A:table/orders/index/*",
        ),
        (
            call(
                "sqs",
                "SendMessageBatch",
                "QueueUrl: '\"https://sqs.eu-west-1.amazonaws.com/012345678901/q\"', Entries: body",
            ),
            "sqs:SendMessage arn:aws:sqs:eu-west-1:012345678901:q",
        ),
        (
            call("ssm", "GetParameter", "Name: '\"/app/x\"'"),
            "ssm:GetParameter arn:aws:ssm:R:A:parameter/app/x",
        ),
        (
            call("secretsmanager", "GetSecretValue", "SecretId: '\"db\"'"),
            "secretsmanager:GetSecretValue arn:aws:secretsmanager:R:A:secret:db-??????",
        ),
        (
            call("cloudwatch", "PutMetricData", "Namespace: body", "resources: ['*']"),
            "cloudwatch:PutMetricData *",
        ),
        (call("sts", "GetCallerIdentity"), ""),
        (
            "- {type: dynamodb-write, table: orders}",
            "dynamodb:BatchWriteItem dynamodb:DescribeTable arn:aws:dynamodb:R:A:table/orders",
        ),
        (
            "- {type: dynamodb-write, table: orders, key: [id], condition: x}",
            "dynamodb:PutItem arn:aws:dynamodb:R:A:table/orders",
        ),
    ],
)
def test_the_grant_names_the_resource(tmp_path, block, expected):
    assert grants(tmp_path, block) == expected


@pytest.mark.parametrize(
    ("block", "asked"),
    [
        (call("s3", "GetObject", "Bucket: body, Key: body"), "resources"),
        (call("kms", "Encrypt", "KeyId: '\"alias/app\"', Plaintext: body"), "resources"),
        (call("s3", "GetBucketEncryption", "Bucket: '\"b1\"'"), "actions"),
        (
            call(
                "cloudfront",
                "CreateDistributionWithTags",
                "DistributionConfigWithTags: body",
                "resources: ['*']",
            ),
            "actions",
        ),
    ],
)
def test_a_grant_that_cannot_be_derived_is_asked_for_and_never_widened(tmp_path, block, asked):
    with pytest.raises(flowless.LoadError, match=f'under "{asked}"'):
        grants(tmp_path, block)


@pytest.mark.slow
def test_derived_actions_exist_in_iam_for_every_service():
    known, wrong, derived, asked = known_actions(), [], 0, []
    for service in Loader().list_available_services("service-2"):
        # A loader keeps every model that it has read.
        model = ServiceModel(Loader().load_service_model(service, "service-2"), service)
        for operation in map(model.operation_model, model.operation_names):
            actions = iam.actions_of(operation, ["VersionId", "ACL", "Tagging"])
            if actions is None:
                asked.append((service, operation.name))
            for action in actions or ():
                prefix, name = action.split(":")
                derived += 1
                if name.lower() not in known.get(prefix, ()):
                    wrong.append(action)
    assert not wrong, "python -m tests.support.iam_actions renews the list"
    assert derived > 10 * len(asked) > 0
    listed = {**iam._RENAMED, "s3": {**iam._S3_OBJECT_ACTIONS, **iam._S3_BUCKET_ACTIONS}}
    assert not [(service, name) for service, name in asked if name in listed.get(service, ())]


def scan(service, table="orders"):
    return sorted(service.world.aws.client("dynamodb").scan(TableName=table)["Items"], key=str)


def test_items_arrive_exact_and_the_later_of_two_wins(tmp_path):
    service = flowless.load(
        write_service(tmp_path, one_flow("- {type: dynamodb-write, table: orders, key: [id], as: n}"))
    )
    last = {"id": 2**63 - 1, "amount": 1234567890123.45, "more": {"tags": ["a", True, None]}}
    rows = [{"id": 2**63 - 1}, *({"id": n} for n in range(60)), last]
    result = service.invoke("f", rows)
    assert (result.body, result.vars) == (rows, {"n": {"written": 61, "skipped": 1}})
    assert len(scan(service)) == 61
    assert {
        "id": {"N": "9223372036854775807"},
        "amount": {"N": "1234567890123.45"},
        "more": {"M": {"tags": {"L": [{"S": "a"}, {"BOOL": True}, {"NULL": True}]}}},
    } in scan(service)
    assert (
        'item 1 needs a number or a text that is not empty as its key "id"'
        in service.invoke("f", [{"id": 99}, {}]).error
    )
    assert len(scan(service)) == 61


@pytest.mark.parametrize("taken", [7, 0])
def test_unprocessed_items_are_sent_again(tmp_path, taken):
    def take_some(call, proceed):
        if call.operation != "BatchWriteItem":
            return proceed()
        batch = call.params["RequestItems"]["orders"]
        call.params["RequestItems"] = {"orders": batch[:taken]}
        if taken:
            proceed()
        return {"UnprocessedItems": {"orders": batch[taken:]} if batch[taken:] else {}}

    service = flowless.load(
        write_service(tmp_path, one_flow("- {type: dynamodb-write, table: orders, key: [id]}"))
    )
    with intercepting(take_some):
        result = service.invoke("f", [{"id": n} for n in range(30)])
    assert (len(scan(service)), result.error and result.run.error.kind) == (
        (30, None) if taken else (0, "intermittent")
    )


def test_a_condition_compares_with_the_new_item(tmp_path):
    block = "- {type: dynamodb-write, table: orders, key: [id], as: n, condition: 'attribute_not_exists(id) OR #v < :v'}"
    service = flowless.load(write_service(tmp_path, one_flow(block)))
    result = service.invoke("f", [{"id": "a", "v": 1}, {"id": "a", "v": 3}, {"id": "a", "v": 2}])
    assert (result.vars["n"], scan(service)) == (
        {"written": 2, "skipped": 1},
        [{"id": {"S": "a"}, "v": {"N": "3"}}],
    )


def test_without_a_key_the_table_must_exist(tmp_path):
    assert 'give "key"' in run_blocks(tmp_path, "- {type: dynamodb-write, table: orders}", {"id": 1}).error
