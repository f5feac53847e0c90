"""The `aws:` key of a service or a flow. Editors and docs/reference/settings.md show the descriptions."""

from __future__ import annotations

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from flowless.language.entries import Entry, Seconds, Text
from flowless.language.models import Account, Region, matching
from flowless.language.references import SSM, is_function

SERVICE_ONLY = ("account", "region", "domain", "resources")
"""Keys that make no sense on one flow."""

_RESERVED_VARIABLES = (
    r"FLOWLESS_\w*|LAMBDA_(TASK_ROOT|RUNTIME_DIR)|AWS_((DEFAULT_)?REGION|EXECUTION_ENV|ACCESS_KEY(_ID)?"
    r"|SECRET_ACCESS_KEY|SESSION_TOKEN|LAMBDA_(FUNCTION_\w+|INITIALIZATION_TYPE|LOG_(GROUP|STREAM)_NAME|RUNTIME_API))"
)
_RETENTION_DAYS = (1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731)
_RETENTION_DAYS_OF_YEARS = (1096, 1827, 2192, 2557, 2922, 3288, 3653)


def _text_matching(pattern: str, rule: str) -> AfterValidator:
    """CloudFormation that gives text is left to CloudFormation."""
    check: Any = matching(pattern, rule).func
    return AfterValidator(
        lambda value: check(value) if isinstance(value, str) and not SSM.fullmatch(value) else value
    )


def _text_or_function(value: Any) -> Any:
    if not (isinstance(value, str) or is_function(value)):
        raise ValueError("must be text, or a CloudFormation function such as {Ref: MyTable}")
    found = isinstance(value, str) and SSM.fullmatch(value)
    return f"{{{{resolve:ssm:{found[1]}}}}}" if found and found[1] else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _retention(days: int) -> int:
    allowed = _RETENTION_DAYS + _RETENTION_DAYS_OF_YEARS
    if days not in allowed:
        raise ValueError(f"must be a number of days that CloudWatch takes: {', '.join(map(str, allowed))}")
    return days


def _tags(tags: dict[str, str]) -> dict[str, str]:
    for key, value in tags.items():
        if key.lower().startswith(("aws:", "flowless:")):
            raise ValueError(f'has the key "{key}", whose prefix is reserved')
        if not (re.fullmatch(r"[\w .:/=+@-]{1,128}", key) and re.fullmatch(r"[\w .:/=+@-]{1,256}", value)):
            raise ValueError(
                f'has a bad entry "{key}": AWS takes letters, digits, spaces and _.:/=+@-, '
                "1 to 128 of them in a key and 1 to 256 in a value"
            )
    return tags


def _environment(variables: dict[str, Any]) -> dict[str, Any]:
    for name in variables:
        if not re.fullmatch(r"[A-Za-z]\w+", name, re.ASCII):
            raise ValueError(
                f'has the name "{name}", but Lambda takes a letter, and then letters, digits and _'
            )
        if re.fullmatch(_RESERVED_VARIABLES, name):
            raise ValueError(f'has the name "{name}", which Lambda or flowless sets')
    return variables


def _scalar_as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, int | float) else value


def _resources(resources: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    for name, resource in resources.items():
        if not re.fullmatch(r"[A-Za-z0-9]{1,255}", name):
            raise ValueError(f'has the id "{name}", but CloudFormation takes only letters and digits')
        if not isinstance(resource.get("Type"), str):
            raise ValueError(f'needs a Type for "{name}", such as AWS::DynamoDB::Table')
    return resources


Value = Annotated[Any, AfterValidator(_text_or_function), WithJsonSchema({"type": ["string", "object"]})]
"""Text, or CloudFormation that gives text."""
Arn = Annotated[Value, _text_matching(r"arn:aws[a-z-]*:[a-z0-9-]+:[a-z0-9-]*:\w*:\S+", "must be an ARN")]
TopicArn = Annotated[
    Value,
    _text_matching(r"arn:aws[a-z-]*:sns:[a-z0-9-]+:\d{12}:[\w-]+", "must be a standard SNS topic's ARN"),
]
_LayerArn = Annotated[
    Value,
    _text_matching(
        r"arn:aws[a-z-]*:lambda:[a-z0-9-]+:\d{12}:layer:[\w-]+:\d+", "must be a layer's ARN, with its version"
    ),
]
_RoleArn = Annotated[Value, _text_matching(r"arn:aws[a-z-]*:iam::\d{12}:role/\S+", "must be a role's ARN")]
_Variable = Annotated[
    Value,
    BeforeValidator(_scalar_as_text),
    WithJsonSchema({"type": ["string", "number", "boolean", "object"]}),
]
_Action = Annotated[str, matching(r"\*|[a-z0-9-]+:[\w*?]+", "must be an IAM action, such as s3:GetObject")]
_Resource = Annotated[Value, _text_matching(r"\*|arn:.+", 'must be an ARN or "*"')]
_ONE_OR_MORE = (BeforeValidator(_as_list), WithJsonSchema({"type": ["array", "string", "object"]}))


class EventsSettings(Entry):
    level: Literal["full", "lifecycle", "off"] = Field(
        default="full",
        description="`lifecycle` sends only the first and the last event of a run. `full` sends about five "
        "events, and three more for each block that ran.",
    )
    topic: TopicArn | None = Field(
        default=None,
        description="The ARN of an SNS topic of yours, in place of the service's own. It always gets the "
        "events, whether or not anyone subscribes.",
    )
    log_text: bool = Field(
        default=False,
        description="Shows every subscriber the first 1,000 characters that each `log` block writes, with "
        "secrets masked. Otherwise its event has only the block's title.",
    )


class AlarmSettings(Entry):
    topic: TopicArn = Field(
        description="The ARN of the SNS topic that is told. It must be in the stack's region, and let "
        "CloudWatch publish."
    )
    dead_letters: bool = Field(
        default=True,
        description="Raises an alarm while a queue or a schedule has dead letters. It clears three minutes "
        "after the last one has gone.",
    )
    failures: int = Field(
        default=1,
        ge=0,
        description="Raises an alarm when a flow has this many failed runs in five minutes, including those "
        "that are retried. A second alarm counts the invocations that Lambda saw fail, which covers crashes. "
        "0 turns both off.",
    )
    message_age: Seconds = Field(
        default=900,
        ge=0,
        description="Raises an alarm when a queue's oldest message is this old, or a flow is this far behind "
        "its Kinesis or DynamoDB stream. Internal queues, and queues given by `arn`, have no such alarm. "
        "0 turns it off.",
    )
    stale_after: Seconds = Field(
        default=0,
        ge=0,
        le=7 * 86400,
        description="Raises an alarm when a scheduled flow has had no success for this long, which can be up "
        "to `168h`. A success is a run that ends with no error, handled or not, and that is not rejected or "
        "left waiting. In a flow with `paginate`, a dropped tick is not one. The time is rounded up to a "
        "minute, past an hour to five minutes, and past a day to an hour. A new alarm is raised until the "
        "flow's first success. 0 turns it off.",
    )


class VpcSettings(Entry):
    subnets: list[Value] = Field(min_length=1, max_length=16, description="The ids of the subnets.")
    security_groups: list[Value] = Field(
        min_length=1, max_length=5, description="The ids of the security groups."
    )


class Permission(Entry):
    effect: Literal["allow", "deny"] = Field(default="allow", description="The statement's effect.")
    actions: Annotated[list[_Action], Field(min_length=1), *_ONE_OR_MORE] = Field(
        description="An IAM action such as `s3:GetObject`, or a list of them."
    )
    resources: Annotated[list[_Resource], Field(min_length=1), *_ONE_OR_MORE] = Field(
        description='An ARN or `"*"`, or a list of them.'
    )
    condition: dict[str, Any] | None = Field(default=None, description="A condition, as IAM writes it.")


class Throttle(Entry):
    rate: float = Field(gt=0, description="The number of requests a second.")
    burst: int | None = Field(
        default=None, ge=1, description="How many requests may come at once. By default it equals `rate`."
    )


class Authorizer(Entry):
    type: Literal["jwt", "iam", "none"] = Field(
        description="`jwt` asks for a bearer token, and `iam` for a request that is signed with AWS "
        "credentials. `none` makes one flow's route public although the service has an authorizer."
    )
    issuer: Annotated[Value, _text_matching(r"https://\S+", "must be an https:// URL")] | None = Field(
        default=None, description="The `https://` URL of the tokens' issuer. `jwt` needs it."
    )
    audience: Annotated[list[Value], *_ONE_OR_MORE] = Field(
        default_factory=list, description="The audience that a token must name, or a list. `jwt` needs it."
    )
    scopes: Annotated[list[Text], *_ONE_OR_MORE] = Field(
        default_factory=list, description="A token must have at least one of these scopes."
    )

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.type == "jwt" and not (self.issuer and self.audience and all(self.audience)):
            raise ValueError("of type jwt needs an issuer and an audience")
        return self


_Authorizer = Annotated[
    Authorizer,
    BeforeValidator(
        lambda value: {"type": value} if isinstance(value, str) else value,
        json_schema_input_type=Authorizer | Literal["iam", "none"],
    ),
]


class Domain(Entry):
    name: Annotated[
        str, matching(r"(\*\.)?([a-z0-9-]+\.)+[a-z0-9-]+", "must be a host name in lower case")
    ] = Field(description="The host name, in lower case.")
    certificate: Arn = Field(description="The ARN of a certificate in ACM, in the stack's region.")
    hosted_zone: Value | None = Field(
        default=None,
        description="The id of the Route 53 zone in which to make the DNS record. Without it, `deploy` "
        "prints the name that your own record must point to.",
    )


class AwsSettings(Entry):
    """What holds for one function in one stage: the service's settings under the flow's."""

    runtime: Literal["python3.13", "python3.14"] = Field(
        default="python3.13", description="The version of Python that the function runs on."
    )
    architecture: Literal["x86_64", "arm64"] = Field(
        default="x86_64", description="The function's processor. Time on `arm64` costs a fifth less."
    )
    memory: int = Field(
        default=1024, ge=128, le=10240, description="The function's memory in MB. Its CPU grows with it."
    )
    timeout: Seconds | None = Field(
        default=None,
        ge=1,
        le=1800,
        description="Lambda's limit on one invocation, from `1s` to `30m`. By default it leaves room for one "
        "run: 29 seconds behind `http`, five minutes for `cron`, and elsewhere the source's `timeout` or "
        "30 seconds.",
    )
    events: EventsSettings = Field(
        default_factory=EventsSettings,
        description="The process events, with which each run reports its way through the flow to SNS.",
    )
    metrics: Literal["off", "failures", "flow", "block"] = Field(
        default="failures",
        description="Which CloudWatch metrics a flow has. Each one is billed by the month. `failures` gives "
        "`Failures`, and with `alarms.staleAfter` also `Successes`. `flow` adds `Runs` and `Duration`. "
        "`block` also adds `Received`, `Sent`, `Errors` and `Latency` for each block, so set it only on the "
        "flow that you are looking into. `off` also leaves out each run's log line, so `flowless trace` then "
        "works only with `--live`, and the alarms `failures` and `staleAfter` must be 0.",
    )
    alarms: AlarmSettings | None = Field(
        default=None,
        description="CloudWatch alarms, which you turn on by naming a topic. A queue follows the settings of "
        "the flow that consumes it.",
    )
    log_retention: Annotated[int, AfterValidator(_retention)] = Field(
        default=30, description="How many days logs are kept. It must be a number that CloudWatch offers."
    )
    tracing: bool = Field(
        default=False,
        description="Sends traces to X-Ray, with a subsegment for each block and for each call of a boto3 "
        "client. They hold no bodies. It adds about 0.2 seconds to a cold start.",
    )
    vpc: VpcSettings | None = Field(
        default=None,
        description="Runs the function in your VPC. It then needs a NAT gateway or endpoints to reach the "
        "AWS services that it uses, such as SQS, DynamoDB, SNS and SSM.",
    )
    tags: Annotated[dict[str, Text], AfterValidator(_tags)] = Field(
        default_factory=dict,
        max_length=45,
        description="Tags, by key. The service's go on the whole stack, and a flow's go on its function, "
        "role and log group.",
    )
    layers: list[_LayerArn] = Field(
        default_factory=list, max_length=5, description="The ARNs of Lambda layers, each with its version."
    )
    environment: Annotated[dict[str, _Variable], AfterValidator(_environment)] = Field(
        default_factory=dict,
        description="Environment variables for layers and libraries, by name. Expressions see only the "
        "variables that are declared under `env:`.",
    )
    reserved_concurrency: int | None = Field(
        default=None,
        ge=0,
        description="The most invocations of the function at once. Its queues then start no more than this.",
    )
    provisioned_concurrency: int = Field(
        default=0,
        ge=0,
        description="How many instances stay started. They are billed while they are idle. Routes, queues "
        "and schedules then call the function's alias `live`.",
    )
    role: _RoleArn | None = Field(
        default=None,
        description="The ARN of a role of yours, in place of the one that flowless makes. Nothing is added "
        "to it, and the plan lists what it must allow.",
    )
    kms_key: Arn | None = Field(
        default=None, description="The ARN of the key that encrypts the function's environment variables."
    )
    permissions: list[Permission] = Field(
        default_factory=list,
        description="A list of further IAM statements for the function's role. A flow's statements are added "
        "to the service's.",
    )
    permissions_boundary: Arn | None = Field(
        default=None,
        description="The ARN of a policy that limits the function's role. The service's holds for every role "
        "in the stack.",
    )
    throttle: Throttle | None = Field(
        default=None, description="Has API Gateway limit the requests to each route."
    )
    authorizer: _Authorizer | None = Field(
        default=None,
        description="Has API Gateway check who calls a route. Without it, routes are public. CORS preflight "
        "requests always are. The word `iam` or `none` can stand for the whole mapping.",
    )
    deployed_env: dict[str, Value] = Field(
        default_factory=dict,
        description="Values on AWS for variables that are declared under `env:`, by name. "
        "`PRICES_BUCKET: {Ref: Prices}` gives a variable the name of one of your `resources`.",
    )

    account: Account | None = Field(
        default=None, description="The id of an AWS account. Commands refuse to work in any other."
    )
    region: Region | None = Field(
        default=None,
        description="An AWS region. Commands refuse to work in any other, and use it when none is set.",
    )
    domain: Domain | None = Field(default=None, description="Serves the routes under your own host name.")
    resources: Annotated[dict[str, dict[str, Any]], AfterValidator(_resources)] = Field(
        default_factory=dict, description="Your own CloudFormation resources, by logical id."
    )
