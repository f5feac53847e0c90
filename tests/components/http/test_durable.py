"""An http source with `durable: true`."""

import json

from tests.support.aws_calls import intercepting, refused
from tests.support.lambda_events import http_event
from tests.support.waiting_flows import retry, service, until_attempt
from tests.support.waiting_flows import worlds as worlds


def test_a_durable_request_is_answered_once_it_is_queued(world):
    source = "{type: http, settings: {path: /in, durable: true}}"
    app = world(
        service(
            f"{retry(until_attempt(2))}, {{type: log, name: done, message: 'toJson([body, vars.query, eventID])'}}",
            source,
        )
    )
    call, event = app.host(app.function("work")).call, http_event("POST", "/in?a=1", [7])
    response = call(event)
    assert (response["statusCode"], app.runs) == (202, [])

    def refuse(call, _):
        raise refused(call)

    with intercepting(refuse):
        assert call(event)["statusCode"] == 503
    app.settle()
    assert app.said("done") == [[[7], {"a": "1"}, json.loads(response["body"])["eventID"]]]
