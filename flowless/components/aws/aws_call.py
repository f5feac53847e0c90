from __future__ import annotations

from contextvars import ContextVar
from itertools import count

from flowless.components.aws.failures import raise_reported_failure
from flowless.components.aws.values import from_sdk, to_sdk
from flowless.plugin import BinaryExpr, Duration, FlowError, Host, Message, Setting, Step, block
from flowless.plugin.aws import Aws
from flowless.plugin.content import deliver, outgoing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any

_A_MINUTE = Duration(60)
_check_page: ContextVar[Callable[[dict[str, Any]], None] | None] = ContextVar("check_page", default=None)
"""Set while this thread pages, since all threads share the client."""


@block("aws-call", plan="flowless.components.aws.aws_call_plan:plan", network=True)
def aws_call(
    host: Host,
    service: Annotated[str, Setting(fixed=True)],
    operation: Annotated[str, Setting(fixed=True)],
    params: dict[str, BinaryExpr] | None = None,
    as_: str = "",
    resources: Annotated[list[str] | None, Setting(fixed=True, least=1, arn="any:*")] = None,
    actions: Annotated[list[str] | None, Setting(fixed=True, least=1)] = None,
    region: Annotated[str, Setting(fixed=True)] = "",
    paginate: Annotated[bool | None, Setting(fixed=True)] = None,
    fail_on_error: bool = True,
    max_pages: Annotated[int, Setting(least=1)] = 100,
    max_response_bytes: Annotated[int, Setting(least=1)] = 10_485_760,
    timeout: Annotated[Duration, Setting(least=1)] = _A_MINUTE,
    checks: Annotated[Any, Setting(planned=True)] = (),
) -> Step:
    """Call any operation of any AWS service. Its response replaces the body.

    ```yaml
    - type: aws-call
      service: s3
      operation: HeadObject
      params: {Bucket: env.BUCKET, Key: body.key}
      resources: ["arn:aws:s3:::${BUCKET}/*"]
    ```

    The service, the operation, the parameters' names and their constant values are checked against botocore's
    model. Operations that stream events are refused. Lambda's botocore can be older than yours. If it lacks
    the operation, the error says so, and a layer with a newer boto3 fixes that.

    Timestamps are RFC 3339 text. A blob or stream is its text, or `{"base64": …}` where it is not UTF-8. As a
    parameter it can also be bytes, raw content, or any other value, which is sent as JSON. S3 calls expect
    the function's own account to own the bucket, unless `ExpectedBucketOwner` names another or is `null`.

    The function is granted the operation's IAM action on the resource that a constant parameter names. That
    works for S3, DynamoDB, SQS, SNS, Lambda, Kinesis, Firehose, KMS, CloudWatch Logs, Secrets Manager, SSM
    parameters, Step Functions and STS roles. Otherwise `build` asks for `resources`, and never falls back to
    `*`. Put anything else that the call needs, such as `iam:PassRole` or a KMS key, under `aws.permissions`.

    Some calls answer 200 though part of the work failed. By default that fails the block:

    - Entries that failed or were left unprocessed, as in SQS's `SendMessageBatch`, are an intermittent
      failure, unless each entry's code blames the request. A retry sends the whole batch again.
    - A failure of the call's whole work, such as the error of an invoked Lambda function, is logical.
    - Errors that are the subject of the call, such as a job's errors in `GetJob`, are no failure. Nor is a
      plain list of names that were not found, except in SSM's `GetParameters`.

    AWS's models do not mark these parts of a response, so flowless goes by their names and by a list of
    exceptions. It does not see work that fails after the call has answered.

    Local runs call moto, which starts empty. Buckets are made on first use. Anything else must be created by
    a flow, or the block must be mocked.

    service: As boto3 names it: `s3`, `dynamodb`, `sesv2`.
    operation: `GetObject` or `get_object`.
    params: The operation's parameters. One that gives null is left out.
    as: A variable for the response, which leaves the body as it is.
    resources: The ARNs that the function may call it on, where `{account}`, `{region}` and `{partition}`
        are the stack's. They are derived where a constant parameter names the resource.
    actions: The IAM actions to grant, in place of those derived from the operation. `build` asks for them if
        it does not know the operation's action.
    region: The default is the function's own.
    paginate: Whether to fetch every page and join them. The default is to, unless `params` sets a page's
        size or start.
    failOnError: Fail if the response says that some of the work failed, such as an entry of a batch.
    maxPages: More pages than this fail the block.
    maxResponseBytes: A larger stream fails the block.
    timeout: How long to wait for an answer before trying again.
    """

    def pages(client: Any, model_name: str, request: dict[str, Any]) -> Any:
        numbers = count(1)

        def check(page: dict[str, Any]) -> None:
            if next(numbers) > max_pages:
                raise FlowError(f"{operation} has more than {max_pages} pages; raise maxPages")
            # Joining keeps only the results, and the rest of the first page.
            if fail_on_error:
                raise_reported_failure(model_name, checks, page)

        # botocore joins the pages itself, and has no bound on their number.
        before = _check_page.set(check)
        try:
            return client.get_paginator(operation).paginate(**request).build_full_result()
        finally:
            _check_page.reset(before)

    def run(message: Message) -> None:
        aws = host.aws
        client = aws.shared(_client, service, operation, region, timeout)
        model = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[operation])
        given = {name: value(message) for name, value in (params or {}).items()}
        if service == "s3" and model.input_shape and "ExpectedBucketOwner" in model.input_shape.members:
            given.setdefault("ExpectedBucketOwner", aws.account)
        shape = model.input_shape
        if shape and "ContentType" in shape.members and given.get("ContentType") is None:
            sent = outgoing(message, given.get(shape.serialization.get("payload")))
            given["ContentType"] = (sent and sent[1]) or None
        request = to_sdk(given, shape, message)
        if host.local and service == "s3" and "Bucket" in request and operation != "create_bucket":
            client.create_bucket(Bucket=request["Bucket"])
        response = pages(client, model.name, request) if paginate else getattr(client, operation)(**request)
        response.pop("ResponseMetadata", None)
        result = from_sdk(response, max_response_bytes)
        if fail_on_error:
            raise_reported_failure(model.name, checks, result)
        deliver(message, as_, result)

    return run


def _client(aws: Aws, service: str, operation: str, region: str, timeout: float) -> Any:
    """The build checked the operation against the user's botocore, and Lambda's can be older."""
    import botocore.exceptions

    try:
        client = aws.client(service, region, read_timeout=timeout)
    except botocore.exceptions.UnknownServiceError:
        client = None
    if not hasattr(client, operation):
        raise FlowError(
            f"this function's botocore, {botocore.__version__}, is too old for {service}'s {operation}; "
            "add a layer with a newer boto3 under aws.layers"
        )
    client.meta.events.register("after-call", _after_call, unique_id="flowless-pages")
    return client


def _after_call(parsed: dict[str, Any], **_: Any) -> None:
    status = parsed.get("ResponseMetadata", {}).get("HTTPStatusCode", 200)
    if status < 300 and (check := _check_page.get()):
        check(parsed)
