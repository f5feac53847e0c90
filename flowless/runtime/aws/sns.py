"""Publishing to a topic, in SNS's query protocol."""

from __future__ import annotations

from functools import lru_cache

from flowless.runtime.aws.clients import Protocol
from flowless.runtime.aws.errors import xml_refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from http.client import HTTPResponse
    from xml.etree.ElementTree import Element

    from flowless.runtime.aws.clients import Aws, Json, Request, Work


def publish(aws: Aws, params: Json, region: str | None = None, *, deadline: float | None = None) -> Json:
    """boto3's `publish` to a topic, given up at `deadline`, a `time.time()`. Raises AwsError."""
    return aws.call(_SNS, "Publish", params, region, deadline)


def publish_batch(
    aws: Aws,
    params: Json,
    region: str | None = None,
    *,
    deadline: float | None = None,
    meanwhile: Work = None,
) -> Json:
    """boto3's `publish_batch`, likewise. The result always lists `Successful` and `Failed`."""
    return aws.call(_SNS, "PublishBatch", params, region, deadline, meanwhile)


def has_subscriptions(aws: Aws, topic: str, *, deadline: float | None = None) -> bool:
    """Whether a topic in the home region lists any, confirmed or not."""
    page = aws.call(_SNS, "ListSubscriptionsByTopic", {"TopicArn": topic}, None, deadline)
    return bool(page["Subscriptions"] or page.get("NextToken"))


class _Sns(Protocol):
    service = "sns"

    def encode(self, operation: str, params: Json, host: str) -> Request:
        headers = {"content-type": "application/x-www-form-urlencoded; charset=utf-8", "host": host}
        return "POST", "", headers, _form(operation, params)

    def decode(self, operation: str, response: HTTPResponse, body: bytes) -> Json:
        if response.status >= 300:
            raise xml_refusal(operation, response.status, body)
        return _result(body)


_SNS = _Sns()


def _form(operation: str, params: Json) -> bytes:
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
    return "".join(parts).encode()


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


def _result(body: bytes) -> Json:
    from xml.etree.ElementTree import ParseError, fromstring

    try:
        root = fromstring(body)
    except ParseError:
        raise ValueError("the response is not XML") from None
    if message_id := root.findtext("{*}PublishResult/{*}MessageId"):
        return {"MessageId": message_id}
    if (page := root.find("{*}ListSubscriptionsByTopicResult")) is not None:
        subscriptions = [_entry(member) for member in page.iterfind("{*}Subscriptions/*")]
        return {"Subscriptions": subscriptions, "NextToken": page.findtext("{*}NextToken")}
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
