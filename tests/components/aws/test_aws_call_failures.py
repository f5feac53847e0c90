"""Failures that AWS reports inside a response with the status 200."""

from datetime import UTC, datetime
from functools import cache

import pytest
from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.validate import ParamValidator

import flowless
from flowless.components.aws import failures_plan as aws_failures
from tests.support.aws_calls import intercepting
from tests.support.flows import one_flow, write_service

PASSING, FINAL = "intermittent", "logical"
FAILED = {"Id": "1", "Code": "Nope", "SenderFault": False}
THROTTLED = {"Error": {"Code": "ThrottlingError", "Message": "Nope"}}
UNMET = {"Error": {"Code": "ConditionalCheckFailed", "Message": "Nope"}}
BOUNCED = {"DeliveryStatus": "PERMANENT_FAILURE", "StatusCode": 400, "StatusMessage": "Nope"}
ANSWERS = [
    ("sqs.SendMessageBatch", {"Failed": []}, None),
    ("sqs.SendMessageBatch", {"Failed": [FAILED]}, PASSING),
    ("sqs.SendMessageBatch", {"Failed": [{**FAILED, "SenderFault": True}]}, FINAL),
    ("events.PutEvents", {"FailedEntryCount": 0, "Entries": [{"EventId": "a"}]}, None),
    ("kinesis.PutRecords", {"FailedRecordCount": 1, "Records": [{}, {"ErrorCode": "Nope"}]}, PASSING),
    ("dynamodb.BatchWriteItem", {"UnprocessedItems": {"Nope": [{}]}}, PASSING),
    ("dynamodb.BatchGetItem", {"UnprocessedKeys": {"Nope": {"Keys": [{"id": {"S": "1"}}]}}}, PASSING),
    ("dynamodb.BatchExecuteStatement", {"Responses": [{"Item": {"Error": {"S": "data"}}}]}, None),
    ("dynamodb.BatchExecuteStatement", {"Responses": [{}, UNMET]}, FINAL),
    ("dynamodb.BatchExecuteStatement", {"Responses": [UNMET, THROTTLED]}, PASSING),
    ("lambda.Invoke", {"FunctionError": "Unhandled", "Payload": b"Nope"}, FINAL),
    ("logs.PutLogEvents", {"rejectedEntityInfo": {"errorType": "InvalidEntity"}}, None),
    ("s3.DeleteObjects", {"Errors": [{"Key": "Nope", "Code": "AccessDenied"}]}, FINAL),
    ("sesv2.SendBulkEmail", {"BulkEmailEntryResults": [{"Status": "SUCCESS"}]}, None),
    ("sesv2.SendBulkEmail", {"BulkEmailEntryResults": [{"Status": "FAILED", "Error": "Nope"}]}, PASSING),
    ("pinpoint.SendMessages", {"MessageResponse": {"ApplicationId": "a", "Result": {"+1": BOUNCED}}}, FINAL),
    ("stepfunctions.StartSyncExecution", {"status": "SUCCEEDED"}, None),
    ("stepfunctions.StartSyncExecution", {"status": "FAILED", "error": "Nope"}, FINAL),
    ("ecs.RunTask", {"failures": [{"arn": "Nope", "reason": "RESOURCE:MEMORY"}]}, PASSING),
    ("ecs.DescribeTasks", {"failures": [{"arn": "Nope", "reason": "MISSING"}]}, FINAL),
    ("resourcegroupstaggingapi.TagResources", {"FailedResourcesMap": {"Nope": {"StatusCode": 500}}}, PASSING),
    ("secretsmanager.BatchGetSecretValue", {"Errors": [{"SecretId": "Nope"}]}, PASSING),
    ("ssm.GetParameters", {"InvalidParameters": ["Nope"]}, FINAL),
    ("lightsail.StartInstance", {"operations": [{"errorCode": "Nope"}]}, PASSING),
    ("lightsail.GetOperations", {"operations": [{"errorCode": "Nope"}]}, None),
    ("logs.StopQuery", {"success": True}, None),
    ("cloudtrail.ListImportFailures", {"Failures": [{"ErrorType": "Nope"}]}, None),
    ("lexv2-models.DescribeBot", {"failureReasons": ["Nope"]}, None),
    ("lexv2-models.UpdateBotLocale", {"failureReasons": ["Nope"]}, None),
    ("rds.DeleteIntegration", {"Errors": [{"ErrorCode": "Nope"}]}, None),
    ("secretsmanager.ValidateResourcePolicy", {"ValidationErrors": [{"CheckName": "Nope"}]}, None),
    ("glue.BatchGetJobs", {"JobsNotFound": ["Nope"]}, None),
]


@cache
def model_of(service):
    return ServiceModel(Loader().load_service_model(service, "service-2"), service)


def operation_of(name):
    service, operation = name.split(".")
    return model_of(service).operation_model(operation)


def answered(folder, name, *responses, more="paginate: false"):
    """The run of a call that gets these responses, which must fit botocore's model."""
    service, operation, left = name.split(".")[0], operation_of(name), list(responses)
    for response in responses:
        report = ParamValidator().validate(response, operation.output_shape).generate_report()
        assert [line for line in report.splitlines() if not line.startswith("Missing required")] == []
    params = ", ".join(f"{each}: body" for each in operation.input_shape.required_members)
    block = (
        f"- {{type: aws-call, service: {service}, operation: {operation.name}, params: {{{params}}}, {more}}}"
    )
    with intercepting(lambda call, proceed: dict(left.pop(0))):
        return flowless.load(write_service(folder, one_flow(block) + "\nservice: {name: demo}")).invoke(
            "f", None
        )


@pytest.mark.parametrize(("name", "response", "kind"), ANSWERS, ids=[each[0] for each in ANSWERS])
def test_a_failure_inside_a_200_fails_the_block(tmp_path, name, response, kind):
    result = answered(tmp_path, name, response)
    assert (result.run.error and result.run.error.kind) == kind
    assert "Nope" in result.error if kind else result.body == response


def test_a_flag_that_denies_success_fails_the_block(tmp_path):
    assert "answered with success: false" in answered(tmp_path, "logs.StopQuery", {"success": False}).error


def test_a_flow_can_read_the_failures_itself(tmp_path):
    response = {"Responses": [UNMET]}
    result = answered(tmp_path, "dynamodb.BatchExecuteStatement", response, more="failOnError: false")
    assert (result.error, result.body) == (None, response)


def test_a_failure_on_a_later_page_is_seen(tmp_path):
    pages = {"NextToken": "next"}, {"QueryErrors": [{"Message": "Nope"}]}
    assert "Nope" in answered(tmp_path, "resource-groups.SearchResources", *pages, more="").error
    forbidden = {"Id": "Nope", "StatusCode": "Forbidden", "Timestamps": [datetime.now(UTC)]}
    pages = {"MetricDataResults": [], "NextToken": "next"}, {"MetricDataResults": [forbidden]}
    assert "Nope" in answered(tmp_path, "cloudwatch.GetMetricData", *pages, more="").error


@pytest.mark.parametrize("name", aws_failures._ADDED)
def test_each_listed_check_names_members_and_values_that_the_model_has(name):
    operation = operation_of(name)
    for path, successes, _ in aws_failures.failure_checks(operation):
        shape = operation.output_shape
        for step in path.split("."):
            inner = "value" if shape.type_name == "map" else "member"
            shape = getattr(shape, inner) if step == "*" else shape.members[step]
        assert shape.type_name != "string" or set(successes) <= set(shape.enum)
