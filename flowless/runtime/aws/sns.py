"""Publishing to a topic, in SNS's query protocol."""

from __future__ import annotations

from functools import lru_cache

from flowless.runtime.aws.errors import refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from http.client import HTTPResponse
    from xml.etree.ElementTree import Element

    from flowless.runtime.aws.clients import Aws, Json
    from flowless.runtime.aws.endpoint import Endpoint, Sign, Work


def publish(aws: Aws, params: Json, region: str | None = None, *, deadline: float | None = None) -> Json:
    """boto3's `publish` to a topic, given up at `deadline`, a `time.time()`. Raises AwsError."""
    endpoint: Endpoint = aws.shared(_endpoint, aws.region_for(region))
    return endpoint.call("Publish", params, deadline)


def publish_batch(
    aws: Aws,
    params: Json,
    region: str | None = None,
    *,
    deadline: float | None = None,
    meanwhile: Work = None,
) -> Json:
    """boto3's `publish_batch`, likewise. The result always lists `Successful` and `Failed`."""
    endpoint: Endpoint = aws.shared(_endpoint, aws.region_for(region))
    return endpoint.call("PublishBatch", params, deadline, meanwhile)


def _endpoint(aws: Aws, region: str) -> Endpoint:
    from flowless.runtime.aws.endpoint import Endpoint

    return Endpoint(aws, "sns", region, _signer(), _encode, _decode)


def _signer() -> Sign:
    """awscrt is too large to ship for publishing alone, but a function that sends to a queue has it."""
    from importlib import import_module

    try:
        # Not an import statement, which would put it in every bundle.
        return import_module("flowless.runtime.aws.crt_signer").sign  # type: ignore[no-any-return]
    except ModuleNotFoundError:
        from flowless.runtime.aws.sdk_signer import sign

        return sign


def _encode(operation: str, params: Json) -> tuple[dict[str, str], bytes]:
    from urllib.parse import quote

    parts = [f"Action={operation}&Version=2010-03-31&TopicArn={quote(params['TopicArn'], safe='')}"]
    batch = enumerate(params.get("PublishBatchRequestEntries", ()), 1)
    entries = {f"&PublishBatchRequestEntries.member.{number}.": entry for number, entry in batch}
    for prefix, entry in (entries or {"&": params}).items():
        fields = [""]
        for key, value in entry.items():
            if key == "MessageAttributes":
                for index, (name, attribute) in enumerate(value.items(), 1):
                    fields += _attribute_fields(index, name, *attribute.items())
            elif key != "TopicArn":
                fields.append(f"{key}={quote(value, safe='')}")
        parts.append(prefix.join(fields))
    return {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}, "".join(parts).encode()


@lru_cache(maxsize=64)
def _attribute_fields(index: int, name: str, *members: tuple[str, str | bytes]) -> list[str]:
    """Attributes repeat from one message to the next."""
    from base64 import b64encode
    from urllib.parse import quote

    fields = [f"MessageAttributes.entry.{index}.Name={quote(name, safe='')}"]
    for key, content in members:
        if key == "BinaryValue":
            content = b64encode(content.encode() if isinstance(content, str) else content)
        fields.append(f"MessageAttributes.entry.{index}.Value.{key}={quote(content, safe='')}")
    return fields


def _decode(operation: str, response: HTTPResponse, body: bytes) -> Json:
    from xml.etree.ElementTree import Element, ParseError, fromstring

    try:
        root = fromstring(body)
    except ParseError:
        root = Element("unreadable")
    if response.status >= 300:
        code = root.findtext(".//{*}Code") or str(response.status)
        raise refusal(operation, response.status, code, root.findtext(".//{*}Message") or "")
    if message_id := root.findtext("{*}PublishResult/{*}MessageId"):
        return {"MessageId": message_id}
    result: Json = {
        outcome: [_entry(member) for member in root.iterfind(f"*/{{*}}{outcome}/*")]
        for outcome in ("Successful", "Failed")
    }
    # A 200 from something that is not SNS must not pass for messages that were published.
    if not any(result.values()):
        raise ValueError("the response names no message")
    return result


def _entry(member: Element) -> Json:
    entry: Json = {field.tag.rpartition("}")[2]: field.text or "" for field in member}
    if "SenderFault" in entry:
        entry["SenderFault"] = entry["SenderFault"] == "true"
    return entry
