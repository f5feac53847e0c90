"""Holds a function's calls on its service's own queues, table and bucket to its role. moto checks no policy."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from flowless.aws.stack import queues, schedules, state
from flowless.aws.stack.builder import Stack

_WRITES = {"Put": "PutItem", "Update": "UpdateItem", "Delete": "DeleteItem"}
_NAMES = ("QueueName", "TableName", "BucketName")


def denials(function, call):
    """The actions of the call that the role lacks, each with its resource and key."""
    stack, own = _stack_of(function.service)
    return [
        (function.name, action, name, key)
        for action, name, key in _requests(call)
        if name in own
        and not any(_allows(stack, each, action, name, key) for each in stack.statements[function.name])
    ]


@lru_cache(maxsize=8)
def _stack_of(service):
    stack = Stack(service)
    for part in (queues, schedules, state):
        part.add(stack)
    given = {queue.name for each in service.functions.values() for queue in each.needs.queues.consumes}
    return stack, given | {_name(stack, {"Fn::GetAtt": [id]}) for id in stack.resources}


def _requests(call):
    params, operation = call.params, call.operation
    if call.service == "sqs":
        yield f"sqs:{operation.removesuffix('Batch')}", params.get("QueueUrl", "").rpartition("/")[2], ""
    elif call.service == "s3":
        actions = {"CopyObject": ("GetObject", "PutObject"), "ListObjectsV2": ("ListBucket",)}
        bucket = re.sub(r"\d{12}.*", "", params.get("Bucket", ""))
        for action in actions.get(operation, (operation,)):
            yield f"s3:{action}", bucket, params.get("Key") or params.get("Prefix", "")
    elif operation == "TransactWriteItems":
        for kind, write in (each for item in params["TransactItems"] for each in item.items()):
            yield f"dynamodb:{_WRITES[kind]}", write["TableName"], _partition(write)
    elif operation == "BatchWriteItem":
        for table, writes in params["RequestItems"].items():
            for write in (each for request in writes for each in request.values()):
                yield "dynamodb:BatchWriteItem", table, _partition(write)
    elif call.service == "dynamodb":
        yield f"dynamodb:{operation}", params.get("TableName", ""), _partition(params)


def _partition(request):
    values = request.get("Key") or request.get("Item") or request.get("ExpressionAttributeValues", {})
    return (values.get("pk") or values.get(":pk") or {}).get("S", "")


def _allows(stack, statement, action, name, key):
    conditions = [each for test in statement.get("Condition", {}).values() for each in test.values()]
    if action not in statement["Action"]:
        return False
    for resource in statement["Resource"]:
        patterns = conditions[0] if conditions else ["*"]
        if "Fn::Join" in resource:
            resource, path = resource["Fn::Join"][1]
            patterns = [path.removeprefix("/")]
        if _name(stack, resource) == name and any(fnmatchcase(key, pattern) for pattern in patterns):
            return True
    return False


def _name(stack, resource):
    if "Fn::GetAtt" not in resource:
        return resource.rpartition(":")[2] if isinstance(resource, str) else None
    properties = stack.resources[resource["Fn::GetAtt"][0]]["Properties"]
    name = next((properties[key] for key in _NAMES if key in properties), None)
    return name["Fn::Sub"].partition("${")[0] if isinstance(name, dict) else name
