"""An events topic, as an answer for `Stub`."""

import json
from urllib.parse import parse_qsl

from tests.support.aws_stub import subscriptions


class Topic:
    """Plays SNS. `trouble(fields)` may answer in its place."""

    def __init__(self):
        self.events = []
        self.actions = []
        self.listing = subscriptions(1)
        self.trouble = lambda fields: None
        self.refused_ids = []

    def __call__(self, request):
        fields = dict(parse_qsl(request.body.decode()))
        self.actions.append(fields["Action"])
        if answer := self.trouble(fields):
            return answer
        if fields["Action"] == "ListSubscriptionsByTopic":
            return self.listing
        if fields["Action"] == "Publish":
            self.events.append(json.loads(fields["Message"]))
            return 200, {}, "<R><PublishResult><MessageId>1</MessageId></PublishResult></R>"
        outcomes = {"Successful": "", "Failed": ""}
        for key, id in fields.items():
            if key.endswith(".Id"):
                refused = id in self.refused_ids
                outcomes["Failed" if refused else "Successful"] += f"<member><Id>{id}</Id></member>"
                if refused:
                    self.refused_ids.remove(id)
                else:
                    self.events.append(json.loads(fields[key.replace(".Id", ".Message")]))
        return 200, {}, f"<R><Result>{''.join(f'<{k}>{v}</{k}>' for k, v in outcomes.items())}</Result></R>"


def refusal(status, code):
    return status, {}, f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"
