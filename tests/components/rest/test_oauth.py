"""OAuth2's client credentials grant, on an `http-client`."""

import base64
import json
from urllib.parse import parse_qs

import pytest

from tests.support.web import OK


def oauth(provider):
    return {
        "type": "oauth2",
        "tokenURL": provider.url,
        "clientID": "id",
        "clientSecret": "s3cret+",
        "scopes": ["a", "b"],
    }


def test_an_oauth2_token_is_kept_until_it_expires_or_is_refused(server, calling):
    provider = server(
        lambda _: (200, {}, json.dumps({"access_token": f"t{len(provider.requests)}", "expires_in": 600}))
    )
    refused = (401, {}, "")
    stub = server(OK, OK, refused, OK, OK, refused)
    call = calling(stub.url, auth=oauth(provider))
    assert all("body" in call() for _ in range(3))
    call.clock.advance(600)
    assert "body" in call()
    assert call()["error"]["status"] == 401
    assert [r.headers["authorization"][-2:] for r in stub.requests] == [
        "t1",
        "t1",
        "t1",
        "t2",
        "t3",
        "t3",
        "t4",
    ]
    assert parse_qs(provider.requests[0].body.decode()) == {
        "grant_type": ["client_credentials"],
        "scope": ["a b"],
    }
    assert base64.b64decode(provider.requests[0].headers["authorization"][6:]) == b"id:s3cret%2B"


def test_a_provider_that_wants_the_secret_in_the_body(server, calling):
    provider = server(
        lambda r: (200, {}, '{"access_token": "t"}') if b"client_secret" in r.body else (401, {}, "")
    )
    assert calling(server(OK).url, auth=oauth(provider))()["body"] == {"ok": True}


@pytest.mark.parametrize(
    "answer", [(400, {}, "bad s3cret+"), (200, {}, '{"s3cret": 1}'), (307, {"Location": "/elsewhere"}, "")]
)
def test_a_failed_token_request_keeps_the_secret(server, calling, answer):
    provider, stub = server(answer), server(OK)
    message = calling(stub.url, auth=oauth(provider))()["error"]["message"]
    assert "oauth2 token request" in message and "s3cret" not in message
    assert not stub.requests and {request.path for request in provider.requests} == {"/"}


def test_params_go_into_the_token_request(server, calling):
    provider = server((200, {}, '{"access_token": "t"}'))
    calling(server(OK).url, auth=oauth(provider) | {"params": {"audience": "https://crm/ a"}})()
    assert parse_qs(provider.requests[0].body.decode())["audience"] == ["https://crm/ a"]
