"""The IAM actions and resources of AWS operations. botocore's models do not state them."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from botocore.model import OperationModel

ACTIONS_FILE = Path(__file__).with_name("iam_actions.txt")

_PREFIXES = {
    "cloudcontrol": "cloudformation",
    "cloudwatch": "cloudwatch",
    "iot-data": "iot",
    "iot-jobs-data": "iotjobsdata",
    "iotsecuretunneling": "iot",
    "mturk": "mechanicalturk",
    "resourcegroupstaggingapi": "tag",
}
"""Where it is not the name that requests are signed with."""

_NOT_NAMED_AFTER_OPERATIONS = {
    *("apigateway", "apigatewayv2", "budgets", "cloudsearchdomain", "geo-maps", "keyspaces", "neptunedata"),
    *("neptune-graph", "s3control", "sso", "sso-oidc"),
}

_ITEM_WRITES = "PutItem UpdateItem DeleteItem ConditionCheckItem"
_STATEMENTS = "PartiQLSelect PartiQLInsert PartiQLUpdate PartiQLDelete"
_RENAMED = {
    "apigatewaymanagementapi": dict.fromkeys(
        ("DeleteConnection", "GetConnection", "PostToConnection"), "ManageConnections"
    ),
    "bedrock-runtime": {"Converse": "InvokeModel", "StartAsyncInvoke": "InvokeModel"},
    "dynamodb": {
        "BatchExecuteStatement": _STATEMENTS,
        "ExecuteStatement": _STATEMENTS,
        "ExecuteTransaction": _STATEMENTS,
        "TransactGetItems": "GetItem",
        "TransactWriteItems": _ITEM_WRITES,
    },
    "kms": {"ReEncrypt": "ReEncryptFrom ReEncryptTo"},
    "lambda": {"GetLayerVersionByArn": "GetLayerVersion", "Invoke": "InvokeFunction"},
    "redshift-data": {"GetStatementResultV2": "GetStatementResult"},
    "sns": {"PublishBatch": "Publish"},
    "sqs": {f"{name}Batch": name for name in ("ChangeMessageVisibility", "DeleteMessage", "SendMessage")},
    "sts": {"GetCallerIdentity": ""},
    "timestream-query": {"Query": "Select DescribeEndpoints"},
    "verifiedpermissions": {
        "BatchGetPolicy": "GetPolicy",
        "BatchIsAuthorized": "IsAuthorized",
        "BatchIsAuthorizedWithToken": "IsAuthorizedWithToken",
    },
}

# Half of S3's operations have an action of another name, so only those listed here are derived.
_S3_OBJECT_ACTIONS = {
    **{name: name for name in ("AbortMultipartUpload", "DeleteObject", "GetObject", "PutObject")},
    **{
        f"{verb}Object{part}": f"{verb}Object{part}" for verb in ("Get", "Put") for part in ("Acl", "Tagging")
    },
    **dict.fromkeys(("CompleteMultipartUpload", "CreateMultipartUpload", "UploadPart"), "PutObject"),
    **dict.fromkeys(("CopyObject", "UploadPartCopy"), "GetObject PutObject"),
    **dict.fromkeys(("GetObjectAttributes", "HeadObject"), "GetObject"),
    "DeleteObjects": "DeleteObject",
    "DeleteObjectTagging": "DeleteObjectTagging",
    "ListParts": "ListMultipartUploadParts",
    "RestoreObject": "RestoreObject",
}
_S3_BUCKET_ACTIONS = {
    **{name: name for name in ("CreateBucket", "DeleteBucket", "GetBucketLocation", "GetBucketTagging")},
    **dict.fromkeys(("HeadBucket", "ListObjects", "ListObjectsV2"), "ListBucket"),
    "ListBuckets": "ListAllMyBuckets",
    "ListMultipartUploads": "ListBucketMultipartUploads",
    "ListObjectVersions": "ListBucketVersions",
}
_S3_VERSIONED = re.compile(r"^(GetObject|DeleteObject|PutObject(?=Acl|Tagging))")

_NAMED_BY = {
    "dynamodb": {"TableName": "table/{}"},
    "firehose": {"DeliveryStreamName": "deliverystream/{}"},
    "kinesis": {"StreamARN": "", "StreamName": "stream/{}"},
    "kms": {"KeyId": "key/{}"},
    "lambda": {"FunctionName": "function:{}"},
    "logs": {"logGroupName": "log-group:{}:*"},
    "secretsmanager": {"SecretId": "secret:{}-??????"},
    "sns": {"TopicArn": "", "TargetArn": ""},
    "sqs": {"QueueName": "{}", "QueueUrl": ""},
    "ssm": {"Path": "parameter/{}", "Name": "parameter/{}", "Names": "parameter/{}"},
    "stepfunctions": {"stateMachineArn": "", "executionArn": ""},
    "sts": {"RoleArn": ""},
}
"""The parameter that names an operation's resource, and the end of its ARN where it is not one already."""

_QUEUE_URL = re.compile(r"https://sqs\.([\w-]+)\.[\w.]+/(\d{12})/([\w.-]+)")
_PSEUDO_PARAMETERS = {"account": "AccountId", "region": "Region", "partition": "Partition"}


def in_stack(arn: str) -> Any:
    """The ARN as CloudFormation, with `{account}`, `{region}` and `{partition}` filled in."""
    text = arn.replace("${", "${!")
    for name, parameter in _PSEUDO_PARAMETERS.items():
        text = text.replace(f"{{{name}}}", f"${{AWS::{parameter}}}")
    return {"Fn::Sub": text} if "${AWS::" in text else arn


def example_arn(operation: OperationModel) -> str:
    service = operation.service_model.service_name
    if service == "s3":
        return "arn:aws:s3:::BUCKET/*"
    ending = next(filter(None, _NAMED_BY.get(service, {}).values()), "{}").format("NAME")
    return f"arn:aws:{_prefix(operation)}:{{region}}:{{account}}:{ending}"


def actions_of(operation: OperationModel, given: Collection[str]) -> list[str] | None:
    """None if they are not known. `given` are the names of the call's parameters."""
    service = operation.service_model.service_name
    if service == "s3":
        names = _s3_actions(operation.name, given)
    elif service in _NOT_NAMED_AFTER_OPERATIONS:
        names = None
    else:
        names = _RENAMED.get(service, {}).get(operation.name, operation.name).split()
    prefix = _prefix(operation)
    # IAM accepts a policy with an action that does not exist, and the call is then denied.
    if names is None or not _actions_in_iam(prefix).issuperset(map(str.lower, names)):
        return None
    return [f"{prefix}:{name}" for name in names]


def resources_of(operation: OperationModel, constants: dict[str, Any], region: str) -> list[str] | None:
    """None if the constant parameters do not name them."""
    service = operation.service_model.service_name
    if service == "s3":
        return _s3_resources(operation.name, constants)
    if service == "ssm" and "Parameter" not in operation.name:
        return None
    # Their actions are on what the request makes or names elsewhere.
    if operation.name in ("ReEncrypt", "CreateEventSourceMapping", "ListEventSourceMappings"):
        return None
    for parameter, ending in _NAMED_BY.get(service, {}).items():
        if value := constants.get(parameter):
            start = f"arn:{{partition}}:{_prefix(operation)}:{region or '{region}'}:{{account}}:"
            arns = [_arn(name, start, ending) for name in (value if isinstance(value, list) else [value])]
            found = [arn for arn in arns if arn]
            return _widened(operation, found) if found == arns else None
    return None


@cache
def _actions_in_iam(prefix: str) -> frozenset[str]:
    with ACTIONS_FILE.open(encoding="utf-8") as lines:
        return frozenset(next((line for line in lines if line.startswith(f"{prefix} ")), "").split()[1:])


def _prefix(operation: OperationModel) -> str:
    model = operation.service_model
    if model.service_name.startswith("partnercentral-"):
        return "partnercentral"
    return str(_PREFIXES.get(model.service_name) or model.signing_name.lower())


def _arn(name: str, start: str, ending: str) -> str | None:
    if queue := _QUEUE_URL.fullmatch(name):
        return "arn:{{partition}}:sqs:{}:{}:{}".format(*queue.groups())
    # IAM knows a key by its id, never by an alias.
    if "alias/" in name:
        return None
    if name.startswith("arn:"):
        return name
    return start + ending.format(name.lstrip("/") if "parameter/" in ending else name) if ending else None


def _widened(operation: OperationModel, arns: list[str]) -> list[str]:
    """With the indexes, versions or children that the operation's other parameters can name."""
    members = operation.input_shape.members if operation.input_shape else {}
    for parameter, more in (("IndexName", "/index/*"), ("Qualifier", ":*"), ("Recursive", "/*")):
        if parameter in members:
            return [*arns, *(arn.rstrip("/") + more for arn in arns)]
    return arns


def _s3_actions(name: str, given: Collection[str]) -> list[str] | None:
    listed = _S3_OBJECT_ACTIONS.get(name) or _S3_BUCKET_ACTIONS.get(name)
    if listed is None:
        return None
    actions = listed.split()
    if "VersionId" in given:
        actions += [_S3_VERSIONED.sub(r"\1Version", action) for action in actions]
    if "PutObject" in actions:
        actions += [
            f"PutObject{part}" for key, part in (("Tagging", "Tagging"), ("ACL", "Acl")) if key in given
        ]
    return list(dict.fromkeys(actions))


def _s3_resources(name: str, constants: dict[str, Any]) -> list[str] | None:
    bucket = constants.get("Bucket")
    if name == "ListBuckets":
        return ["*"]
    if not bucket or bucket.startswith("arn:") or "Copy" in name:
        return None
    arn = f"arn:{{partition}}:s3:::{bucket}"
    return [f"{arn}/{constants.get('Key', '*')}" if name in _S3_OBJECT_ACTIONS else arn]
