"""The `aws:` key of a service or a flow."""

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
    level: Literal["full", "lifecycle", "off"] = "full"
    topic: TopicArn | None = None
    log_text: bool = False
    """Whether the event of a `log` block holds its text, in place of the block's title."""


class AlarmSettings(Entry):
    topic: TopicArn
    dead_letters: bool = True
    failures: int = Field(default=1, ge=0)
    """Failed runs of one flow in five minutes. 0 is no alarm."""
    message_age: Seconds = Field(default=900, ge=0)
    """The age of a queue's oldest message. 0 is no alarm."""
    stale_after: Seconds = Field(default=0, ge=0, le=7 * 86400)
    """How long a scheduled flow may go without a success. 0 is no alarm."""


class VpcSettings(Entry):
    subnets: list[Value] = Field(min_length=1, max_length=16)
    security_groups: list[Value] = Field(min_length=1, max_length=5)


class Permission(Entry):
    effect: Literal["allow", "deny"] = "allow"
    actions: Annotated[list[_Action], Field(min_length=1), *_ONE_OR_MORE]
    resources: Annotated[list[_Resource], Field(min_length=1), *_ONE_OR_MORE]
    condition: dict[str, Any] | None = None


class Throttle(Entry):
    rate: float = Field(gt=0)
    """Requests a second."""
    burst: int | None = Field(default=None, ge=1)


class Authorizer(Entry):
    type: Literal["jwt", "iam", "none"]
    issuer: Annotated[Value, _text_matching(r"https://\S+", "must be an https:// URL")] | None = None
    audience: Annotated[list[Value], *_ONE_OR_MORE] = Field(default_factory=list)
    scopes: Annotated[list[Text], *_ONE_OR_MORE] = Field(default_factory=list)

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
    name: Annotated[str, matching(r"(\*\.)?([a-z0-9-]+\.)+[a-z0-9-]+", "must be a host name in lower case")]
    certificate: Arn
    hosted_zone: Value | None = None


class AwsSettings(Entry):
    """What holds for one function in one stage: the service's settings under the flow's."""

    runtime: Literal["python3.13", "python3.14"] = "python3.13"
    architecture: Literal["x86_64", "arm64"] = "x86_64"
    memory: int = Field(default=1024, ge=128, le=10240)
    timeout: Seconds | None = Field(default=None, ge=1, le=1800)
    events: EventsSettings = Field(default_factory=EventsSettings)
    metrics: Literal["off", "failures", "flow", "block"] = "failures"
    alarms: AlarmSettings | None = None
    log_retention: Annotated[int, AfterValidator(_retention)] = 30
    tracing: bool = False
    vpc: VpcSettings | None = None
    tags: Annotated[dict[str, Text], AfterValidator(_tags)] = Field(default_factory=dict, max_length=45)
    layers: list[_LayerArn] = Field(default_factory=list, max_length=5)
    environment: Annotated[dict[str, _Variable], AfterValidator(_environment)] = Field(default_factory=dict)
    """Variables for layers and libraries. Expressions do not see them."""
    reserved_concurrency: int | None = Field(default=None, ge=0)
    provisioned_concurrency: int = Field(default=0, ge=0)
    role: _RoleArn | None = None
    kms_key: Arn | None = None
    permissions: list[Permission] = Field(default_factory=list)
    permissions_boundary: Arn | None = None
    throttle: Throttle | None = None
    authorizer: _Authorizer | None = None
    deployed_env: dict[str, Value] = Field(default_factory=dict)
    """Declared variables whose value on AWS comes from the stack."""

    account: Account | None = None
    region: Region | None = None
    domain: Domain | None = None
    resources: Annotated[dict[str, dict[str, Any]], AfterValidator(_resources)] = Field(default_factory=dict)
