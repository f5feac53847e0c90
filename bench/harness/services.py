"""A stand-in, over TLS, for AWS and for the API that a flow calls. It agrees to everything."""

import json
import re
import time
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qsl

import botocore

from tests.support.aws_stub import Stub, loopback_certificate, subscriptions

_JSON = {"Content-Type": "application/json", "x-amzn-RequestId": "7a62c49f-347e-4fc4-9331-6e8e7a96aa73"}
_SENT = {"MessageId": "219f8380-5770-4cc2-8c3e-5c715e145f5e", "MD5OfMessageBody": "0" * 32}
_PRODUCT = json.dumps({"sku": "A7", "name": "Anvil", "price": 12.5, "stock": 40, "tags": ["iron", "heavy"]})


class Services(Stub):
    def __init__(self, folder):
        certificate = loopback_certificate(folder)
        super().__init__(self._answer_in_time, certificate)
        self.latency = 0.0
        """Seconds before each of AWS's answers."""
        self.api_latency = 0.0
        self.subscribed = True
        """Whether the events topic has a subscriber. A function publishes only if it has."""
        # Reading the authorities is part of a real cold start, so every client gets a full list.
        authorities = Path(folder, "authorities.pem")
        usual = Path(botocore.__file__).with_name("cacert.pem")
        authorities.write_bytes(usual.read_bytes() + b"\n" + certificate.read_bytes())
        self.env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_SESSION_TOKEN": "t" * 900,
            "AWS_CA_BUNDLE": str(authorities),
            "SSL_CERT_FILE": str(authorities),
        }

    def _answer_in_time(self, request):
        if latency := self.api_latency if request.path.startswith("/products") else self.latency:
            time.sleep(latency)
        return self.answer_to(request)

    def answer_to(self, request):
        if operation_of(request) == "ListSubscriptionsByTopic":
            return subscriptions(self.subscribed)
        return _answer(request)

    def operations(self):
        return Counter(map(operation_of, self.requests))


def queued_in(requests):
    """How many messages were sent to queues."""
    sends = [request for request in requests if operation_of(request).startswith("SendMessage")]
    return sum(len(json.loads(request.body).get("Entries", [None])) for request in sends)


def published_in(requests):
    """The events that were published, each with its attributes."""
    events = []
    for request in requests:
        form = dict(parse_qsl(request.body.decode())) if operation_of(request) == "PublishBatch" else {}
        for member in [key.removesuffix(".Message") for key in form if key.endswith(".Message")]:
            attributes = {
                name: form[key.removesuffix("Name") + "Value.StringValue"]
                for key, name in form.items()
                if key.startswith(f"{member}.") and key.endswith(".Name")
            }
            events.append([json.loads(form[f"{member}.Message"]), attributes])
    return events


def operation_of(request):
    if action := re.match(rb"Action=(\w+)", request.body):
        return action[1].decode()
    return request.headers.get("x-amz-target", request.method).rpartition(".")[2]


def _answer(request):
    match operation_of(request):
        case "PublishBatch":
            members = "".join(
                f"<member><Id>{name.decode()}</Id><MessageId>{_SENT['MessageId']}</MessageId></member>"
                for name in re.findall(rb"\.Id=([^&]*)", request.body)
            )
            result = f"<PublishBatchResult><Failed/><Successful>{members}</Successful></PublishBatchResult>"
            return 200, {"Content-Type": "text/xml"}, f"<PublishBatchResponse>{result}</PublishBatchResponse>"
        case "SendMessage":
            return 200, _JSON, json.dumps(_SENT)
        case "SendMessageBatch":
            sent = [{"Id": entry["Id"], **_SENT} for entry in json.loads(request.body)["Entries"]]
            return 200, _JSON, json.dumps({"Successful": sent, "Failed": []})
        case "UpdateItem" if b"ALL_NEW" in request.body:
            return 200, _JSON, json.dumps({"Attributes": _new_item(json.loads(request.body))})
        case "BatchWriteItem":
            return 200, _JSON, json.dumps({"UnprocessedItems": {}})
        case "GET":
            return 200, _JSON, _PRODUCT
        case _:
            return 200, _JSON, "{}"


def _new_item(update):
    """What an update's plain SET and ADD actions make of an item that did not exist."""
    names, values = update.get("ExpressionAttributeNames", {}), update["ExpressionAttributeValues"]
    actions = re.findall(r"([#\w]+)[ =]+(:\w+)", update["UpdateExpression"])
    return {**update["Key"], **{names.get(name, name): values[value] for name, value in actions}}
