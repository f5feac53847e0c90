"""Finds where an operation's response can say, under the status 200, that some of the work failed.

botocore's models have no mark for this. AWS names such members alike, so a rule finds most of them, in the
models of later releases too. The tables hold what a review of every model found beyond the rule.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from botocore.model import OperationModel


class Check(NamedTuple):
    path: str
    """Members, joined by dots. `*` is each entry of a list or map."""
    successes: tuple[Any, ...] = ()
    """The values that mean success. Without any, only an empty value does."""
    is_final: bool = False
    """Whether the same call would always fail again."""


_NAMES_FAILURES = re.compile(r"(?i)error|failed|failure|unprocessed|unsuccessful|NotDeleted|NotCleanedUp")
_NAMES_SUCCESS = re.compile(r"(?i)(is)?success(ful)?")
_READS = re.compile(r"(Get|List|Describe|Search)[A-Z]")
_GIVES_VERDICT = re.compile(r"(Validate|Test)[A-Z]|IsAuthorized")

_SENT = ("SUCCESSFUL",)
_MESSAGES = [
    Check(f"MessageResponse.{each}.*.DeliveryStatus", _SENT) for each in ("Result", "EndpointResult")
]
_ADDED: dict[str, list[Check]] = {
    "appflow.CancelFlowExecutions": [Check("invalidExecutions")],
    "bedrock-agentcore.Evaluate": [Check("evaluationResults.*.errorCode")],
    "cloudcontrol.CreateResource": [Check("ProgressEvent.ErrorCode")],
    "cloudcontrol.DeleteResource": [Check("ProgressEvent.ErrorCode")],
    "cloudcontrol.UpdateResource": [Check("ProgressEvent.ErrorCode")],
    "clouddirectory.BatchRead": [Check("Responses.*.ExceptionResponse")],
    "cloudwatch.GetMetricData": [Check("MetricDataResults.*.StatusCode", ("Complete", "PartialData"))],
    "cognito-idp.VerifySoftwareToken": [Check("Status", ("SUCCESS",), is_final=True)],
    "connect.EvaluateDataTableValues": [Check("Values.*.Error", is_final=True)],
    "dynamodb.BatchExecuteStatement": [Check("Responses.*.Error")],
    "ec2.DeregisterImage": [Check("DeleteSnapshotResults.*.ReturnCode", ("success", "skipped"))],
    "ec2.RevokeSecurityGroupEgress": [Check("UnknownIpPermissions", is_final=True)],
    "ec2.RevokeSecurityGroupIngress": [Check("UnknownIpPermissions", is_final=True)],
    "guardduty.CreateDetector": [Check("UnprocessedDataSources", is_final=True)],
    "lambda.Invoke": [Check("FunctionError", is_final=True)],
    "logs.PutLogEvents": [Check("rejectedLogEventsInfo", is_final=True)],
    "meteringmarketplace.BatchMeterUsage": [Check("Results.*.Status", ("Success",), is_final=True)],
    "opensearch.InsightFeedback": [Check("Status", ("SUCCESS",))],
    "pinpoint.PutEvents": [Check("EventsResponse.Results.*.EventsItemResponse.*.StatusCode", (202,))],
    "pinpoint.SendMessages": _MESSAGES,
    "pinpoint.SendOTPMessage": _MESSAGES,
    "pinpoint.SendUsersMessages": [Check("SendUsersMessageResponse.Result.*.*.DeliveryStatus", _SENT)],
    "quicksight.BatchCreateTopicReviewedAnswer": [Check("InvalidAnswers")],
    "quicksight.BatchDeleteTopicReviewedAnswer": [Check("InvalidAnswers")],
    "resource-groups.ListGroupResources": [Check("QueryErrors", is_final=True)],
    "resource-groups.SearchResources": [Check("QueryErrors", is_final=True)],
    "ses.SendBulkTemplatedEmail": [Check("Status.*.Status", ("Success",))],
    "sesv2.SendBulkEmail": [Check("BulkEmailEntryResults.*.Status", ("SUCCESS",))],
    "ssm.DeleteParameters": [Check("InvalidParameters", is_final=True)],
    "ssm.GetParameters": [Check("InvalidParameters", is_final=True)],
    "ssm.LabelParameterVersion": [Check("InvalidLabels", is_final=True)],
    "ssm.UnlabelParameterVersion": [Check("InvalidLabels", is_final=True)],
    "stepfunctions.StartSyncExecution": [Check("status", ("SUCCEEDED",), is_final=True)],
    "workdocs.AddResourcePermissions": [Check("ShareResults.*.Status", ("SUCCESS",))],
}
_EXEMPT = re.compile(
    # These give an integration's state, and the number of pairs of places with no route between them.
    r"(glue|rds|redshift)\.\w+Integration|geo-routes\.CalculateRouteMatrix"
)
_LIGHTSAIL = {"operation": Check("operation.errorCode"), "operations": Check("operations.*.errorCode")}


def failure_checks(operation: OperationModel) -> list[Check]:
    service = operation.service_model.service_name
    name = f"{service}.{operation.name}"
    if not operation.output_shape or _EXEMPT.fullmatch(name) or _GIVES_VERDICT.match(operation.name):
        return []
    checks = []
    for member, shape in operation.output_shape.members.items():
        if _lists_failures(operation, member):
            checks.append(Check(member))
        elif _READS.match(operation.name):
            continue
        elif shape.type_name == "boolean" and _NAMES_SUCCESS.fullmatch(member):
            checks.append(Check(member, (True,), is_final=True))
        elif service == "lightsail" and member in _LIGHTSAIL:
            checks.append(_LIGHTSAIL[member])
    return checks + _ADDED.get(name, [])


def _lists_failures(operation: OperationModel, member: str) -> bool:
    kind = operation.output_shape.members[member].type_name
    return (
        bool(_NAMES_FAILURES.search(member))
        and (kind in ("list", "map") or member.endswith("Count"))
        and not _describes(operation)
        and not _is_state(operation, member)
    )


def _describes(operation: OperationModel) -> bool:
    """Whether any errors in its response are its subject. A read of a list of things can fail for each."""
    if not _READS.match(operation.name):
        return False
    parameters = operation.input_shape.members.values() if operation.input_shape else ()
    is_of_many = any(shape.type_name == "list" for shape in parameters)
    return not is_of_many or bool(_NAMES_FAILURES.search(operation.name))


def _is_state(operation: OperationModel, member: str) -> bool:
    """Whether it belongs to a resource that the call gives back, so that a read of that shows it too."""
    model, shape = operation.service_model, operation.output_shape.members[member]

    def shows_it(other: Any) -> bool:
        shown = other.output_shape and other.output_shape.members.get(member)
        return bool(shown) and shown.name == shape.name and _describes(other)

    return any(shows_it(model.operation_model(name)) for name in model.operation_names if _READS.match(name))
