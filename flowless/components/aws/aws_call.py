from __future__ import annotations

from flowless.components.aws.failures import raise_reported_failure
from flowless.components.aws.values import from_sdk, to_sdk
from flowless.plugin import BinaryExpr, Duration, FlowError, Host, Message, Setting, Step, block
from flowless.plugin.content import deliver, outgoing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

_A_MINUTE = Duration(60)


@block("aws-call", plan="flowless.components.aws.aws_call_plan:plan")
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

    Timestamps are RFC 3339 text. A blob or stream is its text, or `{"base64": …}` where it is not UTF-8;
    as a parameter it can also be bytes, raw content, or any other value, which is sent as JSON. S3 calls
    expect the function's own account to own the bucket, unless `ExpectedBucketOwner` names another or is
    `null`.

    service: As boto3 names it: `s3`, `dynamodb`, `sesv2`.
    operation: `GetObject` or `get_object`.
    params: The operation's parameters. One that gives null is left out.
    as: A variable for the response, which leaves the body as it is.
    resources: The ARNs that the function may call it on, where `{account}`, `{region}` and `{partition}`
        are the stack's. They are derived where a constant parameter names the resource.
    actions: The IAM actions to grant, in place of those derived from the operation.
    region: The default is the function's own.
    paginate: Whether to fetch every page and join them. The default is to, unless `params` sets a page's
        size or start.
    failOnError: Fail if the response says that some of the work failed, such as an entry of a batch.
    maxPages: More pages than this fail the block.
    maxResponseBytes: A larger stream fails the block.
    timeout: How long to wait for an answer before trying again.
    """

    def pages(client: Any, model_name: str, request: dict[str, Any]) -> Any:
        found = client.get_paginator(operation).paginate(**request)

        class Bounded(type(found)):  # type: ignore[misc]
            def __iter__(self) -> Any:
                for number, page in enumerate(super().__iter__(), 1):
                    if number > max_pages:
                        raise FlowError(f"{operation} has more than {max_pages} pages; raise maxPages")
                    # Joining keeps only the results, and the rest of the first page.
                    if fail_on_error:
                        raise_reported_failure(model_name, checks, page)
                    yield page

        # botocore joins the pages itself, and has no bound on their number.
        found.__class__ = Bounded
        return found.build_full_result()

    def run(message: Message) -> None:
        aws = host.aws
        client = aws.client(service, region, read_timeout=timeout)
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
