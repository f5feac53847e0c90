"""OAuth2's grants, on an `http-client`."""

import base64
import json
from urllib.parse import parse_qs

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.flows import problems_of
from tests.support.web import OK, Api, client, http_flow, rest, write_flows

GRANTED = (200, {}, '{"access_token": "t0ken"}')
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"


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


def fields_of(request):
    return {name: value for name, [value] in parse_qs(request.body.decode()).items()}


def test_a_provider_that_does_not_unescape_the_secret(server, calling):
    login = "Basic " + base64.b64encode(b"id:s3cret+").decode()
    provider = server(lambda r: GRANTED if r.headers.get("authorization") == login else (401, {}, ""))
    call = calling(server((401, {}, ""), OK).url, auth=oauth(provider))
    assert call()["body"] == {"ok": True}
    assert len(provider.requests) == 3
    calling(server(OK).url, auth=oauth(provider) | {"clientAuth": "basic-raw"})()
    assert len(provider.requests) == 4


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        ({"grantType": "account_credentials", "params": {"account_id": 7}}, {"account_id": "7"}),
        (
            {"grantType": "password", "username": "u", "password": "p&", "clientSecret": ""},
            {"username": "u", "password": "p&", "client_id": "id"},
        ),
        ({"clientAuth": "body", "clientSecret": "s\n"}, {"client_id": "id", "client_secret": "s"}),
    ],
)
def test_other_grants_and_ways_to_send_the_secret(server, calling, settings, fields):
    provider = server(GRANTED)
    calling(server(OK).url, auth=oauth(provider) | settings)()
    [request] = provider.requests
    grant = settings.get("grantType", "client_credentials")
    assert fields_of(request) == {"grant_type": grant, "scope": "a b", **fields}
    assert ("authorization" in request.headers) == ("client_id" not in fields)


def test_a_json_request_a_form_answer_and_a_header_of_the_apis_own(server, calling):
    provider, stub = server((200, {}, "access_token=t0k%2Fen&expires_in=never")), server((403, {}, "t0k/en"))
    settings = {
        "headers": {"Content-Type": "application/json"},
        "clientAuth": "body",
        "tokenHeader": "X-Shop",
    }
    error = calling(stub.url, auth=oauth(provider) | settings)()["error"]
    assert json.loads(provider.requests[0].body)["client_secret"] == "s3cret+"
    assert stub.requests[0].headers["x-shop"] == "t0k/en" and "authorization" not in stub.requests[0].headers
    assert error["body"] == "***"


def test_the_refusal_that_says_most_is_reported(server, calling):
    provider = server((200, {}, '{"error": "invalid_scope"}'), (401, {}, '{"error": "invalid_client"}'))
    assert calling(server(OK).url, auth=oauth(provider))()["error"]["body"] == {"error": "invalid_scope"}


def test_a_wrong_password_is_tried_once(server, calling):
    provider = server((400, {}, '{"error": "invalid_grant", "got": "hunter22"}'))
    auth = oauth(provider) | {"grantType": "password", "username": "u", "password": "hunter22"}
    assert "hunter22" not in str(calling(server(OK).url, auth=auth)())
    assert len(provider.requests) == 1


def test_a_token_goes_to_no_other_origin_and_is_not_renewed_for_one(server, calling):
    provider, other = server(GRANTED), server((401, {}, ""))
    stub = server((307, {"Location": other.url}, ""))
    assert calling(stub.url, auth=oauth(provider) | {"tokenHeader": "X-Shop"})()["error"]["status"] == 401
    assert len(provider.requests) == 1 and "t0ken" not in str(other.requests)


@pytest.mark.parametrize("grant", [JWT_BEARER, "client_credentials"])
def test_a_signed_assertion_signs_in(server, tmp_path, monkeypatch, grant):
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # As it stands in a service account's JSON file.
    monkeypatch.setenv("KEY", pem.decode().replace("\n", "\\n"))
    provider = server(GRANTED)
    assertion = {
        "key": "${KEY}",
        "algorithm": "ES256",
        "claims": {"sub": "", "scope": "x"},
        "header": {"kid": "1"},
    }
    auth = {
        "type": "oauth2",
        "tokenURL": provider.url,
        "clientID": "id",
        "grantType": grant,
        "assertion": assertion,
    }
    connectors = client(server((401, {}, ""), OK).url, auth=auth)
    assert Api(tmp_path, http_flow(rest()), connectors=connectors, env=[{"name": "KEY"}])().json() == {
        "ok": True
    }
    tokens = [
        fields_of(r)["assertion" if grant == JWT_BEARER else "client_assertion"] for r in provider.requests
    ]
    public = jwt.PyJWK(jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True))
    first, second = (jwt.decode(t, public, ["ES256"], audience=provider.url, issuer="id") for t in tokens)
    assert first.keys() == {"iss", "aud", "jti", "iat", "exp", "scope"} and first["jti"] != second["jti"]
    assert jwt.get_unverified_header(tokens[0])["kid"] == "1"


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({}, 'needs "clientSecret"'),
        ({"grantType": "refresh_token"}, 'needs "refreshToken"'),
        ({"grantType": JWT_BEARER}, 'needs "assertion"'),
        ({"grantType": "authorization_code"}, "sign in once"),
        ({"clientSecret": "s", "params": {"refresh_token": "r"}}, 'give it as "refreshToken"'),
        ({"assertion": {"key": "key.pem"}}, "would go into the bundle"),
        ({"clientSecret": "s", "tokenHeader": "a b"}, "cannot be the name of a header"),
    ],
)
def test_what_a_grant_lacks_is_named(tmp_path, settings, text):
    auth = {"type": "oauth2", "tokenURL": "http://127.0.0.1:1", "clientID": "id", **settings}
    [problem] = problems_of(
        write_flows(tmp_path, http_flow(rest()), connectors=client("http://127.0.0.1:1", auth=auth))
    )
    assert text in problem
